package main

import (
	"encoding/xml"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/cmd/interop/cluster"
)

func (r *results) add(q quantity, values ...float64) {
	for round, value := range values {
		r.Samples = append(r.Samples, sample{Row: q.row, Work: q.work, System: q.system, Round: round, Figures: figures{q.figure: value}})
	}
}

func targetOf(ours quantity) target {
	return targets()[slices.IndexFunc(targets(), func(t target) bool { return t.ours == ours })]
}

func TestATargetGoesByTheMediansAndNeedsBothSides(t *testing.T) {
	r, ours := new(results), quantity{pipelined, publish, geminga, rate}
	goal := targetOf(ours)
	r.add(ours, 900, 199, 100)
	require.Equal(t, notMeasured, r.judge(goal).outcome)
	r.add(goal.theirs, 100, 100, 50)
	require.Equal(t, verdict{"199", "100", "1.99 (1.00–18.0)", notMet}, r.judge(goal))
	r.add(ours, 201)
	require.Equal(t, met, r.judge(goal).outcome)
	r.Failures = []failure{{Row: pipelined, System: geminga}}
	require.Contains(t, r.judge(goal).outcome, notMet)
}

func TestASmallerRunMeetsNoTarget(t *testing.T) {
	r, memory, bytes := &results{Options: options{Million: 10}}, quantity{million, createTopics, geminga, peakMemory}, quantity{sustained, publish, geminga, bandwidth}
	r.add(memory, 50)
	r.add(bytes, 900)
	r.add(targetOf(bytes).theirs, 100)
	r.add(quantity{sustained, publish, geminga, seconds}, 30.1, 12)
	require.Equal(t, "not measured: only 10 topics", r.judge(targetOf(memory)).outcome)
	require.Equal(t, "not measured: only 12.0 s", r.judge(targetOf(bytes)).outcome)
}

func TestWritingThePageKeepsItsProse(t *testing.T) {
	page, err := os.ReadFile("../" + pagePath)
	require.NoError(t, err)
	path, r := filepath.Join(t.TempDir(), "page.md"), new(results)
	require.NoError(t, os.WriteFile(path, page, 0o644))
	r.add(quantity{batched, publish, kafka, rate}, 123_456)
	require.NoError(t, writePage(path, r))
	require.NoError(t, writePage(path, r))
	require.Equal(t, 1, strings.Count(readText(path), "| publish | Kafka, no sync | 123k |"))
	require.Contains(t, readText(path), "## Method")
	require.NoError(t, xml.Unmarshal([]byte(readText(filepath.Join(filepath.Dir(path), chartName))), new(struct{})))
}

func TestFlagsSayWhatIsWrong(t *testing.T) {
	for line, want := range map[string]string{
		"-rows odd": "not one of", "-rounds 0": "positive", "-rows paced": "pipelined", "-rows backlog -systems kafka": "none of", "-serve kafka": "-serve",
	} {
		_, err := parse(strings.Fields(line))
		require.ErrorContains(t, err, want)
	}
}

func TestOnlyAWholeRunReplacesTheSavedOne(t *testing.T) {
	for line, want := range map[string]string{"": wholeResults, "-quick single": partResults, "-rows single -renew " + wholeResults: partResults, "-out x": "x"} {
		o, err := parse(strings.Fields(line))
		require.NoError(t, err)
		require.Equal(t, want, o.out, line)
	}
}

func TestListenersOfAProcessAreFound(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	listener, err := net.Listen("tcp", address("0"))
	require.NoError(t, err)
	found, err := cluster.ListenersOf(os.Getpid())
	require.NoError(t, err)
	require.Len(t, found, 1)
	require.Equal(t, listener.Addr().String(), found[0].String())
	require.NoError(t, listener.Close())
}

func TestRenewingReplacesWholeRowsAndSaysSo(t *testing.T) {
	whole := &results{Samples: []sample{{Row: topics}, {Row: topics, Round: 1}, {Row: million}}}
	later := &results{Samples: []sample{{Row: topics, Round: 7}}, Systems: []description{{Name: geminga, Version: "v9"}}}
	for range 2 {
		require.NoError(t, whole.renew(later, []string{topics}))
	}
	require.Equal(t, []sample{{Row: million}, {Row: topics, Round: 7}}, whole.Samples)
	require.Len(t, whole.Renewals, 1)
	require.Contains(t, whole.summary(), "`topics` are from a run of their own")
	require.Contains(t, whole.summary(), "v9")
	later.Machine = "another"
	require.Error(t, whole.renew(later, []string{topics}))
}
