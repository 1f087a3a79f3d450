package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/model"
	"geminga/sim/world"
)

func TestAFailedAssertionFailsTheSeed(t *testing.T) {
	c := NewCluster(t, Options{})
	c.Machine("bookie-2").Boot(func(e *env.Env) {
		e.Root().After(time.Second, func() { assert.That(false, "the sky fell") })
	})
	r := &run{world: c.World(), fleet: c.fleet}
	result := r.judge(&model.History{}, r.await("nothing", 0, func() bool { return false }))
	require.False(t, result.OK)
	require.Equal(t, FailedPanic, result.Failures[0].Guarantee)
	for _, want := range []string{"bookie-2", "the sky fell", "run_test.go"} {
		require.Contains(t, result.Failures[0].Evidence, want)
	}
}

func TestAServerThatGivesUpIsRestartedAndCounted(t *testing.T) {
	c := NewCluster(t, Options{Standalone: true})
	c.Subscribe("orders", "billing").Close()
	disk := c.Machine(standaloneName).Disk()
	disk.FailSync = func(string) error {
		disk.FailSync = nil
		return errors.New("input/output error")
	}
	c.Publish("orders", "a")
	require.Len(t, c.fleet.exits, 1)
	require.Contains(t, c.fleet.exits[0], "input/output error")
	require.Contains(t, c.Subscribe("orders", "billing").Drain(), "a")
}

func TestATriggeredStepStrikesTheMachineThatSetItOff(t *testing.T) {
	c := NewCluster(t, Options{Bookies: 3})
	c.Publish("orders", "a")
	c.Advance(time.Minute)
	startNemesis(c.fleet, []Incident{{Steps: []Step{
		{When: OnDiskWrite, Kind: world.PowerLoss, On: []string{groupTripper}, For: Duration(time.Hour)},
	}}})
	c.Advance(triggerPatience / 2)
	require.Empty(t, c.fleet.notReady())
	c.Publish("orders", "b")
	require.Len(t, c.fleet.notReady(), 1)
	require.Contains(t, c.Bookies(), c.fleet.notReady()[0])
}

func TestATrapCrashesWhoeverFirstReachesItsMark(t *testing.T) {
	c := NewCluster(t, Options{Bookies: 3})
	hour := Duration(time.Hour)
	n := startNemesis(c.fleet, []Incident{{At: hour}, {Mark: "never"}, {Mark: "rare", Steps: []Step{{Kind: world.Kill, On: []string{groupTripper}, For: hour}}}})
	c.Advance(time.Second)
	reach := func(machine, mark string) { c.Machine(machine).Boot(func(e *env.Env) { e.Mark(mark) }) }
	reach("bookie-1", "common")
	reach("bookie-2", "rare")
	reach("bookie-3", "rare")
	require.Equal(t, []string{"bookie-2"}, c.fleet.notReady())
	require.Equal(t, 1, c.World().Faults()[CrashAtMark])
	require.Equal(t, map[string]int{"rare": 1, "never": 0}, n.crashes)
}

func TestTrapsAreSetOnEndingsOnlyWhereThereAreTransactions(t *testing.T) {
	require.Subset(t, allMarks(), endingMarks())
	require.Subset(t, append(trapMarks(true), geoMarks()...), allMarks())
	for _, mark := range endingMarks() {
		require.NotContains(t, trapMarks(false), mark)
	}
}

func TestASummarySaysWhereProcessesCrashed(t *testing.T) {
	var s Summary
	reached := map[string]int{"coordinator: abort decided": 5, "coordinator: commit decided": 5, "coordinator: commit finished": 5}
	s.Add(Result{Marks: reached, CrashesAtMarks: map[string]int{"coordinator: commit decided": 2, "coordinator: abort decided": 0}})
	s.Add(Result{Marks: reached, CrashesAtMarks: map[string]int{"coordinator: commit decided": 1, "coordinator: commit finished": 1}})
	require.Contains(t, s.Text(time.Second),
		"crashed at     coordinator: commit decided 3; commit finished 1\nno crash at    coordinator: abort decided\n")
}
