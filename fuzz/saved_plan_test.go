package fuzz

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"geminga/sim"
)

// A plan is read as encoding/json reads it, and alike however an editor saves it. One that is taken can be saved again.
func FuzzPlans(f *testing.F) {
	for seed := range 3 {
		f.Add(must(json.Marshal(rapid.Custom(drawPlan).Example(seed))))
	}
	for _, workload := range []string{"geo", "function"} {
		plan := must(sim.NewPlan(1, workload))
		plan.Incidents, plan.Workload.Clients = nil, nil // They are most of its size, and the seeds above have some.
		f.Add(must(json.Marshal(plan)))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		var plan sim.Plan
		var err error
		requireAllocatesAtMost(t, 2000*len(content), func() { plan, err = sim.ParsePlan(content) })
		for _, saved := range savedOtherwise(content) {
			other, otherErr := sim.ParsePlan(saved)
			require.Equal(t, err == nil, otherErr == nil, "%v, and %v", err, otherErr)
			require.Equal(t, plan, other)
		}
		if err != nil {
			return
		}
		saved := must(json.Marshal(plan))
		again, err := sim.ParsePlan(saved)
		require.NoError(t, err)
		require.Equal(t, string(saved), string(must(json.Marshal(again))))
		if json.Valid(content) {
			var reference sim.Plan
			require.NoError(t, json.Unmarshal(content, &reference))
			require.Equal(t, withoutEmptyLists(must(json.Marshal(reference))), withoutEmptyLists(saved))
		}
	})
}

// withoutEmptyLists hides that a plan does not tell an empty list from none.
func withoutEmptyLists(saved []byte) string { return strings.ReplaceAll(string(saved), "[]", "null") }

// savedOtherwise returns plain UTF-8 text as editors on Windows save it.
func savedOtherwise(content []byte) [][]byte {
	if !utf8.Valid(content) || strings.ContainsAny(string(content), "\r\ufeff") {
		return nil
	}
	windows := []byte(strings.ReplaceAll(string(content), "\n", "\r\n"))
	return [][]byte{
		must(unicode.UTF8BOM.NewEncoder().Bytes(windows)),
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(windows)),
	}
}
