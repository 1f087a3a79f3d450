package env_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
)

type job func()

func (run job) Run() { run() }

func TestAScatteredJobRunsWithAllThatFollowsAndALongQueueTakesTurns(t *testing.T) {
	r := newRig(t)
	batch := r.Root().NewBatchTrigger(r.noting("batch"))
	var want []string
	triggers := make([]env.Trigger, 300)
	for i := range triggers {
		name := strconv.Itoa(i)
		triggers[i].InitScattered(r.Root(), job(func() {
			r.note(name)
			r.Root().Post(r.noting("after " + name))
			batch.Fire()
		}), nil)
		triggers[i].Fire()
		triggers[i].Fire()
		want = append(want, name, "after "+name)
	}
	r.turn(0, append(want[:2*256:2*256], "batch")...)
	deadline, needed := r.NextDeadline()
	require.True(t, needed)
	require.Equal(t, r.Now(), deadline)
	r.turn(0, append(want[2*256:], "batch")...)
	r.requireIdle()
}

func TestADelayedTriggerCountsFromItsFirstFiringAndEndsWithItsScope(t *testing.T) {
	r := newRig(t)
	closed := r.Root().Child()
	var first, second, quick, never env.Trigger
	first.InitDelayed(r.Root(), 10*time.Second, job(r.noting("first")), nil)
	second.InitDelayed(r.Root(), 10*time.Second, job(r.noting("second")), nil)
	quick.InitDelayed(r.Root(), time.Second, job(r.noting("quick")), nil)
	never.InitDelayed(closed, 10*time.Second, job(r.noting("never")), nil)

	first.Fire()
	never.Fire()
	closed.Close()
	r.turn(4 * time.Second)
	first.Fire()
	second.Fire()
	quick.Fire()
	r.turn(time.Second, "quick")
	r.turn(5*time.Second - 1)
	r.turn(1, "first")
	first.Fire()
	r.turn(4*time.Second, "second")
	r.turn(6*time.Second, "first")
	r.requireIdle()
}
