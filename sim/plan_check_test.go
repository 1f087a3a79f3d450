package sim

import (
	"encoding/binary"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func editedPlan(t *testing.T) string {
	text, err := os.ReadFile("testdata/edited.json")
	require.NoError(t, err)
	return string(text)
}

func TestAMistakeInAPlanIsNamed(t *testing.T) {
	const client = "workload.clients[0]."
	for _, edit := range [][3]string{
		{`"version": 2`, `"version": 99, "novelty": 1`, "version: the plan has version 99"},
		{`"version": 2`, `"version": "2"`, `version: "2" is not a whole number`},
		{`"seed": 1,`, `"seed": 1`, "not a plan: line 4, column 3: invalid character"},
		{`"seed": 1`, `"seed": -1`, "seed: -1 is not a whole number of 64 bits, without a sign"},
		{`"seed": 1`, `"seed": 1, "seed": 2`, "seed: it is given twice"},
		{`"seed": 1`, `"seed": 1, "geo": {"others": 3}`, "geo.others: 3 is not within 1 to 2"},
		{`"seed": 1`, `"seed": 1, "geo": {"other": 1}`, "geo.other: there is no such field, only others"},
		{`"seed": 1`, `"seed": 1, "geo": {"others": 1, "absent": "no"}`, `geo.absent: "no" is not a whole number`},
		{`"seed": 1`, `"seed": 1, "geo": {"others": 1, "visits": [{"ending": "drop"}]}`, `geo.visits[0].ending: "drop" is not one of`},
		{`"bookies": 3`, `"bookies": 0`, "shape.bookies: a cluster needs"},
		{`"bookies": 3`, `"bookies": 3000`, "shape.bookies: 3000 is not within 0 to 32"},
		{`"bookies": 3`, `"standalone": true`, "shape.standalone: it has no brokers"},
		{`"200µs"`, `"-1ms"`, "hardware.network_latency: -1ms is not within 0s to 1s"},
		{`"segmentGroupBytes=8KiB"`, `"colour=red"`, `settings: unknown setting "colour"`},
		{`"at": "50ms"`, `"at": 50`, `incidents[0].at: 50 is not a duration such as "1.5s"`},
		{`"at": "50ms"`, `"mark": "log: sealed"`, `incidents[0].mark: this build has no mark "log: sealed"`},
		{`"kill"`, `"flood"`, `incidents[0].steps[0].kind: "flood" is not one of`},
		{`"for": "20ms"`, `"when": "noon"`, `incidents[0].steps[0].when: "noon" is not one of`},
		{`["client-1"]`, `["client-2"]`, `incidents[0].steps[0].on: "client-2" is not one of`},
		{`["client-1"]`, `"client-1"`, `incidents[0].steps[0].on: "client-1" is not a list`},
		{`["client-1"]`, `[]`, `incidents[0].steps[0].on: it names no machine`},
		{`"for": "20ms"`, `"peers": ["bookie-4"]`, `incidents[0].steps[0].peers: "bookie-4" is not one of`},
		{`{"name": "plain"}`, `null`, "workload.topics[1]: null is not an object"},
		{`{"name": "plain"}`, `{"name": "orders"}`, "workload.topics[1].name: there is a topic"},
		{`{"name": "plain"}`, `{"name": "a/b"}`, "workload.topics[1].name: "},
		{`{"name": "plain"}`, `{"name": "plain", "via_namespace": true}`, "workload.topics[1].via_namespace: "},
		{`"ttl_ms": 9000`, `"quota_action": "drop"`, "workload.topics[0].policy.quota_action: "},
		{`"ttl_ms": 9000`, `"quota_bytes": 10`, "workload.topics[0].policy: a quota needs a quota_action"},
		{`"unload"`, `"seek"`, `workload.actions[0].kind: "seek" is not one of`},
		{`"unload", "topic": "orders"`, `"partition-increase", "topic": "plain"`, "workload.actions[0].topic: persistent://public/default/plain is not partitioned"},
		{`"orders-partition-0", "name"`, `"orders", "name"`, "workload.subscriptions[0].topic: persistent://public/default/orders is partitioned"},
		{`"orders-partition-0", "name"`, `"orders-partition-1", "name"`, "workload.subscriptions[0].topic: persistent://public/default/orders never has"},
		{`"orders", "window"`, `"order", "window"`, client + `producers[0].topic: "order" is not one of the plan's topics`},
		{`"window"`, `"Window"`, client + "producers[0].Window: there is no such field, only topic, numbering"},
		{`"messages": 3`, `"messages": 1.5`, client + "producers[0].bursts[0].messages: 1.5 is not a whole number"},
		{`3, "bytes_max": 20`, `9000, "bytes_max": 900000`, client + "producers[0].bursts[0]: messages and bytes_max take the plan past"},
		{`{"type": "shared"`, `{"type": "failover"`, client + "consumers[0].subscription: all mentions of a subscription must agree"},
		{`"drains": true`, `"drains": "yes"`, client + `consumers[0].drains: "yes" is not true or false`},
		{`"hole_percent": 10`, `"hole_percent": 101`, client + "consumers[0].visits[0].hole_percent: 101 is not within 0 to 100"},
		{`"length_ms": 50`, `"length_ms": -5`, client + "readers[0].visits[0].length_ms: -5 is not within 0 to"},
		{`["send"]`, `["send", ""]`, client + `transactors[0].transactions[0].moves[1]: "" is not one of`},
	} {
		require.Equal(t, 1, strings.Count(editedPlan(t), edit[0]), edit[0])
		_, err := ParsePlan([]byte(strings.Replace(editedPlan(t), edit[0], edit[1], 1)))
		require.Error(t, err, edit[1])
		require.Equal(t, edit[2], err.Error()[:min(len(edit[2]), len(err.Error()))])
	}
}

func TestAPlanIsReadHoweverAnEditorSavedIt(t *testing.T) {
	want, err := ParsePlan([]byte(editedPlan(t)))
	require.NoError(t, err)
	windows := "\ufeff" + strings.ReplaceAll(editedPlan(t), "\n", "\r\n")
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	require.NoError(t, err)
	for _, saved := range [][]byte{[]byte(windows), wide} {
		got, err := ParsePlan(saved)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, junk := range []string{"", "\ufeff", "null", "[]", "7", "{}", "{} {}"} {
		_, err := ParsePlan([]byte(junk))
		require.Error(t, err, junk)
	}
}

// leaves returns every number, flag and string of a plan.
func leaves(value reflect.Value) (all []reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for _, member := range value.Fields() {
			all = append(all, leaves(member)...)
		}
	case reflect.Slice:
		for i := range value.Len() {
			all = append(all, leaves(value.Index(i))...)
		}
	default:
		all = append(all, value)
	}
	return all
}

func TestNoEditMakesThePlanPanic(t *testing.T) {
	text := []byte(editedPlan(t))
	rapid.Check(t, func(t *rapid.T) {
		plan, err := ParsePlan(text)
		require.NoError(t, err)
		step, machines := &plan.Incidents[0].Steps[0], append(plan.roster().everyone(), groupOwner, groupSuccessor, groupTripper)
		step.Kind = rapid.SampledFrom(injectedKinds()).Draw(t, "kind")
		step.On = rapid.SliceOfN(rapid.SampledFrom(machines), 1, 2).Draw(t, "on")
		step.Peers = rapid.SliceOfN(rapid.SampledFrom(machines), 0, 2).Draw(t, "peers")
		all := leaves(reflect.ValueOf(&plan).Elem())
		for range 12 { // An edit that is refused is taken back, so that most of the plans run.
			leaf := all[rapid.Uint64().Draw(t, "field")*0x9e3779b97f4a7c15>>32%uint64(len(all))]
			before := reflect.ValueOf(leaf.Interface())
			switch {
			case leaf.CanInt():
				leaf.SetInt(rapid.SampledFrom([]int64{-1 << 63, -1, 0, 1, 2, 7, 100, 1<<63 - 1}).Draw(t, "number"))
			case leaf.Kind() == reflect.String:
				leaf.SetString(rapid.SampledFrom([]string{"", "plain", "orders", "orders-partition-0", "x/y/z"}).Draw(t, "text"))
			case leaf.Kind() == reflect.Bool:
				leaf.SetBool(!leaf.Bool())
			}
			if plan.Validate() != nil {
				leaf.Set(before)
			}
		}
		result, err := Run(plan, RunOptions{})
		require.NoError(t, err)
		for _, failure := range result.Failures {
			require.NotEqual(t, FailedPanic, failure.Guarantee, failure.Evidence)
		}
	})
}
