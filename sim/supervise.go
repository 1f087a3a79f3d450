package sim

import (
	"fmt"
	"time"

	"geminga/sim/world"
)

// Ways to fail that only a campaign can see.
const (
	FailedHung             = "hung"             // The run did not end in its wall time.
	FailedNondeterministic = "nondeterministic" // Two runs of the plan differed.
)

// Runner carries out one plan.
type Runner func(Plan, RunOptions) (Result, error)

// Within gives up on a run after a wall time. A loop inside one turn cannot be stopped, so the run
// is left behind, and uses a core until the process ends.
func (run Runner) Within(limit time.Duration) Runner {
	return func(plan Plan, options RunOptions) (Result, error) {
		ended := make(chan outcome, 1)
		go func() {
			result, err := run(plan, options)
			ended <- outcome{result: result, err: err}
		}()
		watchdog := time.NewTimer(limit)
		defer watchdog.Stop()
		select {
		case o := <-ended:
			return o.result, o.err
		case <-watchdog.C:
			result := Result{Seed: plan.Seed, Workload: plan.WorkloadName, Shape: plan.Shape, WallMS: limit.Milliseconds()}
			result.fail(Failure{FailedHung, fmt.Sprintf("The run did not end within %v. With --log, the last line shows where it stops.", limit)})
			return result, nil
		}
	}
}

// twice runs a plan again, and fails it at the first event in which the two runs differ.
func (run Runner) twice() Runner {
	return func(plan Plan, options RunOptions) (Result, error) {
		var first, second []world.Step
		options.Steps = &first
		result, err := run(plan, options)
		if err != nil || !result.OK {
			return result, err
		}
		if _, err := run(plan, RunOptions{Steps: &second}); err != nil {
			return result, err
		}
		if evidence := firstDifference(first, second); evidence != "" {
			result.fail(Failure{FailedNondeterministic, evidence})
		}
		return result, nil
	}
}

func firstDifference(first, second []world.Step) string {
	for i := range min(len(first), len(second)) {
		if first[i] != second[i] {
			return fmt.Sprintf("Two runs agree for %d events, and differ in the next.\nFirst run:  %v\nSecond run: %v", i, first[i], second[i])
		}
	}
	if len(first) != len(second) {
		return fmt.Sprintf("Two runs agree until one ends: they have %d and %d events.", len(first), len(second))
	}
	return ""
}
