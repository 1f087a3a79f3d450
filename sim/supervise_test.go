package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestARunThatNeverEndsIsReported(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	var stuck Runner = func(Plan, RunOptions) (Result, error) {
		<-release
		return Result{OK: true}, nil
	}
	result, err := stuck.Within(time.Millisecond)(Plan{Seed: 7}, RunOptions{})
	require.NoError(t, err)
	require.False(t, result.OK)
	require.EqualValues(t, 7, result.Seed)
	require.Equal(t, FailedHung, result.Failures[0].Guarantee)
}

func TestTwoRunsThatDifferAreReportedAtTheFirstDifference(t *testing.T) {
	plan, err := NewPlan(1, "publish")
	require.NoError(t, err)
	result, err := Runner(Run).twice()(plan, RunOptions{})
	require.NoError(t, err)
	require.True(t, result.OK, result.Failures)

	runs := 0
	var forgetful Runner = func(plan Plan, options RunOptions) (Result, error) {
		if runs++; runs == 2 {
			plan.Incidents = nil
		}
		return Run(plan, options)
	}
	result, err = forgetful.twice()(plan, RunOptions{})
	require.NoError(t, err)
	require.Equal(t, FailedNondeterministic, result.Failures[0].Guarantee)
	require.Regexp(t, `agree for [1-9]\d+ events`, result.Failures[0].Evidence)
}
