package simtest_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/pulsar"
	"geminga/sim"
	"geminga/sim/shrink"
	"geminga/sim/simtest"
)

func nothing(context.Context, pulsar.Client) error { return nil }

func testOf(process, check simtest.Program) simtest.Test {
	return simtest.Test{Seeds: 1, Span: time.Second, Settle: 5 * time.Second, System: func() simtest.System {
		return simtest.System{Processes: []simtest.Program{process}, Check: check}
	}}
}

func replayWithoutFaults(t *testing.T, test simtest.Test) *simtest.Failure {
	t.Helper()
	plan, err := sim.NewGuestPlan(1, 1, time.Second, nil)
	require.NoError(t, err)
	plan.Incidents = nil
	return replay(t, test, plan)
}

func replay(t *testing.T, test simtest.Test, plan sim.Plan) *simtest.Failure {
	t.Helper()
	encoded, err := json.Marshal(plan)
	require.NoError(t, err)
	failure, err := test.Replay(encoded, nil)
	require.NoError(t, err)
	return failure
}

// plansOf returns the seed's own plan, and the shrunk one.
func plansOf(t *testing.T, test simtest.Test, failure *simtest.Failure) (original, shrunk sim.Plan) {
	t.Helper()
	original, err := sim.NewGuestPlan(failure.Seed, 1, cmp.Or(test.Span, 10*time.Second), test.Settings)
	require.NoError(t, err)
	shrunk, err = sim.ParsePlan(failure.Plan)
	require.NoError(t, err)
	return original, shrunk
}

func TestAFailureIsShrunkAndRepeats(t *testing.T) {
	test := billingTest(serve(billing.sendThenAck))
	failure, err := test.Find()
	require.NoError(t, err)
	require.NotNil(t, failure)
	t.Log(failure)
	require.Regexp(t, `^invariant: order \d+ was billed 2 times`, failure.Reason)
	original, shrunk := plansOf(t, test, failure)
	require.LessOrEqual(t, failure.Seed, uint64(30), "the seed must be one that was run, not the shrunk plan's")
	require.NotNil(t, replay(t, test, original), "the seed must fail again")
	require.Greater(t, shrink.SizeOf(original).Faults, 5)
	require.Contains(t, []int{1, 2}, shrink.SizeOf(shrunk).Faults)

	var log strings.Builder
	again, err := test.Replay(failure.Plan, &log)
	require.NoError(t, err)
	require.Equal(t, failure.Reason, again.Reason)
	require.Contains(t, again.String(), "Faults in the plan: ")
	require.Contains(t, log.String(), "was billed 2 times")
	require.Nil(t, replay(t, billingTest(serve(billing.inTransaction)), original))

	_, err = test.Replay([]byte("{"), nil)
	require.Error(t, err)
}

type recordingTB struct {
	*testing.T
	message string
}

func (r *recordingTB) Fatalf(format string, args ...any) { r.message = fmt.Sprintf(format, args...) }

func TestRunReportsTheChosenSeedAndSavesIt(t *testing.T) {
	t.Setenv("GEMINGA_SEED", "7")
	tb := &recordingTB{T: t}
	simtest.Run(tb, testOf(nothing, func(context.Context, pulsar.Client) error { return errors.New("the books are wrong") }))
	require.Contains(t, tb.message, "seed 7: invariant: the books are wrong\nIt needs 0 of")
	require.Contains(t, tb.message, "GEMINGA_SEED=7 go test -run '^"+t.Name()+"$'")
	saved, err := os.ReadFile(filepath.Join(t.ArtifactDir(), "seed-7.json"))
	require.NoError(t, err)
	_, err = sim.ParsePlan(saved)
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(t.ArtifactDir(), "seed-7.html"))
}

func TestShrinkingKeepsTheUsersSettings(t *testing.T) {
	test := testOf(nothing, func(context.Context, pulsar.Client) error { return errors.New("the books are wrong") })
	test.Settings = []string{"metadataStoreSessionTimeoutMillis=6000", "managedLedgerMaxEntriesPerLedger=500"}
	for test.FirstSeed = 1; test.FirstSeed <= 4; test.FirstSeed++ {
		failure, err := test.Find()
		require.NoError(t, err)
		original, shrunk := plansOf(t, test, failure)
		require.Equal(t, original.Settings, shrunk.Settings)
	}
}

func TestAProcessIsRestartedUntilItReturnsNil(t *testing.T) {
	lives := 0
	failure := replayWithoutFaults(t, testOf(func(context.Context, pulsar.Client) error {
		if lives++; lives < 3 {
			return errors.New("not yet")
		}
		return nil
	}, nothing))
	require.Nil(t, failure)
	require.Equal(t, 3, lives)
}

func TestTheClockIsSimulated(t *testing.T) {
	var slept error
	var passed time.Duration
	replayWithoutFaults(t, testOf(nothing, func(ctx context.Context, client pulsar.Client) error {
		clock := client.Clock()
		began := clock.Now()
		ctx, cancel := clock.WithTimeout(ctx, time.Minute)
		defer cancel()
		slept = clock.Sleep(ctx, time.Hour)
		passed = clock.Now().Sub(began)
		return nil
	}))
	require.ErrorIs(t, slept, context.DeadlineExceeded)
	require.InDelta(t, 60, passed.Seconds(), 0.01)
}

func TestARealDeadlineIsRefused(t *testing.T) {
	failure := replayWithoutFaults(t, testOf(func(ctx context.Context, client pulsar.Client) error {
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		_, err := subscribe(ctx, client, "orders")
		return err
	}, nothing))
	require.Regexp(t, "^"+sim.FailedPanic+": ", failure.Reason)
	require.Contains(t, failure.Reason, "use client.Clock().WithTimeout")
}

func TestACrashDuringDeferredCallsEndsQuietly(t *testing.T) {
	test := testOf(func(ctx context.Context, client pulsar.Client) (err error) {
		defer client.Close()
		consumer, err := subscribe(ctx, client, "orders")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, consumer.Close(ctx)) }()
		_, err = consumer.Receive(ctx)
		return err
	}, nothing)
	test.Seeds = 5
	simtest.Run(t, test)
}

func TestStateKeptBetweenRunsIsReported(t *testing.T) {
	runs := 0
	_, err := testOf(nothing, func(context.Context, pulsar.Client) error {
		if runs++; runs == 1 {
			return errors.New("only once")
		}
		return nil
	}).Find()
	require.ErrorIs(t, err, simtest.ErrNotDeterministic)
}
