package sim

import (
	"errors"
	"fmt"

	"geminga/linearizability"
	"geminga/model"
	"geminga/sim/world"
)

// result is a pass, with the figures of the run so far.
func (r *run) result() Result {
	w := r.world
	return Result{
		Seed: r.plan.Seed, OK: true, Workload: r.plan.WorkloadName, Shape: r.plan.Shape, Faults: w.Faults(), Exits: r.fleet.exits,
		TraceHash: fmt.Sprintf("%016x", w.TraceHash()), SimulatedMS: w.Now().Milliseconds(), Events: w.Events(),
	}
}

func (r *run) judge(history *model.History, cause error) Result {
	result := r.result()
	result.Marks, result.CrashesAtMarks = r.world.Marks(), r.crashes
	report := linearizability.Check(history)
	result.Operations = report.Operations
	cutShort := r.world.Err() != nil
	if cutShort {
		result.fail(failureOf(cause))
	}
	for _, violation := range report.Violations {
		if !cutShort || violation.Guarantee != model.Progress && !violation.Stall { // A stopped world says nothing about progress.
			result.fail(Failure{Guarantee: string(violation.Guarantee), Evidence: violation.Evidence})
		}
	}
	r.judgeAbroad(&result, cause)
	r.judgeErrands(&result, cause)
	if cause != nil && !cutShort {
		result.fail(failureOf(cause))
	}
	if len(r.fleet.unexcused) > 0 {
		result.fail(Failure{FailedExit, "A server gave up, and no fault explains it: " + r.fleet.unexcused[0]})
	}
	if result.OK && result.Operations < operationsMin {
		result.fail(Failure{FailedTooLittleWork, fmt.Sprintf("Only %d operations were confirmed, and a pass needs %d.", result.Operations, operationsMin)})
	}
	return result
}

func failureOf(cause error) Failure {
	switch {
	case errors.As(cause, new(*world.Panic)):
		return Failure{FailedPanic, cause.Error()}
	case errors.Is(cause, world.ErrRunaway):
		return Failure{FailedRunaway, cause.Error()}
	default:
		return Failure{string(model.Progress), cause.Error()}
	}
}
