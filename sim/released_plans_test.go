package sim

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var keepPlans = flag.String("keep", "", "write this build's plans to a `directory` that does not exist yet, such as testdata/release-2")

// TestKeepPlans is the generator. For each workload it takes the first seed that has faults and errands.
func TestKeepPlans(t *testing.T) {
	if *keepPlans == "" {
		t.Skip("it runs only with -keep")
	}
	require.NoError(t, os.Mkdir(*keepPlans, 0o755))
	for _, name := range []string{"txn", geoWorkload, functionWorkload} {
		var plan Plan
		for seed := uint64(1); len(plan.Incidents) < 3 || len(plan.Errands) == 0; seed++ {
			var err error
			plan, err = NewPlan(seed, name)
			require.NoError(t, err)
		}
		plan.SavedBy = filepath.Base(*keepPlans)
		text, err := json.Marshal(plan)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(*keepPlans, name+".json"), append(text, '\n'), 0o644))
	}
}

// These stand for the plans that users have saved, and are never written again. Their traces may change.
func TestEveryReleasesPlansLoadWholeAndRun(t *testing.T) {
	paths, err := filepath.Glob("testdata/release-*/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			saved, err := os.ReadFile(path)
			require.NoError(t, err)
			plan, err := ParsePlan(saved)
			require.NoError(t, err)
			loaded, err := json.Marshal(plan)
			require.NoError(t, err)
			require.JSONEq(t, string(saved), string(loaded))

			result, err := Replay(plan, RunOptions{})
			require.NoError(t, err)
			require.Empty(t, result.Failures)
			require.Positive(t, result.Operations)
		})
	}
}

func TestAPlanMayNameAReleasedMarkThatHasGone(t *testing.T) {
	saved, err := os.ReadFile("testdata/release-1/txn.json")
	require.NoError(t, err)
	plan, err := ParsePlan(saved)
	require.NoError(t, err)
	plan.Incidents[0].Mark = "log: gone since"
	require.ErrorContains(t, plan.Validate(), "no mark")

	defer func(list string) { releasedMarkList = list }(releasedMarkList)
	releasedMarkList += "log: gone since\n"
	result, err := Replay(plan, RunOptions{})
	require.NoError(t, err)
	require.Empty(t, result.Failures)
}
