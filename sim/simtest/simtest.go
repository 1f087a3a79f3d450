// Package simtest runs your own programs, written against package pulsar, on simulated clusters under
// faults, and checks your own invariant. When a seed fails, it removes the faults that are not needed.
//
// A program runs on the simulator's one thread, and time passes only inside its calls of the client. So
// it may not start goroutines, wait for channels or locks, do real I/O, or use the real clock or global
// randomness: see docs/testing-your-code.md.
package simtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"geminga/impl/pulsar"
	"geminga/sim"
	"geminga/sim/shrink"
)

const (
	seedsDefault  = 30
	spanDefault   = 10 * time.Second
	settleDefault = 3 * time.Minute
	// shrinkRunsMax bounds shrinking by count, so that a seed shrinks to the same plan on any machine.
	shrinkRunsMax = 100
)

// Program is the main function of one process, which is given a client of its own.
type Program func(ctx context.Context, client pulsar.Client) error

// System is the programs of one run. They may share variables, which outlive crashes as a database would.
type System struct {
	// Setup runs first, with no faults. It should make the subscriptions that must miss nothing.
	Setup Program
	// Feed runs once, during the faults, on a machine that none is aimed at. It sends the input.
	Feed Program
	// Processes are the code under test, on machines client-1, client-2 and so on. Each is started
	// again after a crash or an error, until it returns nil.
	Processes []Program
	// Check is the invariant. It runs once the faults and the feed have ended and Settle has passed.
	Check Program
}

// Test describes a search for faults that break a system. Only System is required.
type Test struct {
	// System is called for each run, and must return programs with fresh state.
	System func() System
	// Seeds is how many to run, counting from FirstSeed. Zero means 30, from 1.
	Seeds, FirstSeed uint64
	// Span is the simulated time within which faults begin. Keep the feed going for as long. Zero means 10 s.
	Span time.Duration
	// Settle is the simulated time that the processes get to catch up. Zero means 3 minutes.
	Settle time.Duration
	// Settings are KEY=VALUE, as for a real server.
	Settings []string
}

// ErrNotDeterministic means that a failing plan ran differently the second time.
var ErrNotDeterministic = errors.New("the same plan ran in two ways: look for goroutines, real time, " +
	"global randomness, map order, or state that is kept between runs")

var errNoSystem = errors.New("the test has no System")

// Find runs seeds until one fails, and shrinks it. It returns nil if all pass.
func (test Test) Find() (*Failure, error) {
	if test.System == nil {
		return nil, errNoSystem
	}
	processes := len(test.System().Processes)
	if processes == 0 || test.Span < 0 || test.Settle < 0 {
		return nil, errors.New("the test needs a process, and a Span and Settle that are not negative")
	}
	for i := range cmp.Or(test.Seeds, seedsDefault) {
		plan, err := sim.NewGuestPlan(cmp.Or(test.FirstSeed, 1)+i, processes, cmp.Or(test.Span, spanDefault), test.Settings)
		if err != nil {
			return nil, err
		}
		result, err := test.runPlan(plan, sim.RunOptions{})
		if err != nil {
			return nil, err
		}
		if !result.OK {
			return test.shrink(plan, result)
		}
	}
	return nil, nil
}

// Replay runs a Failure's Plan, and returns nil if it passes. The plan has settings and faults of its own,
// so of the test only System and Settle count. The log, unless it is nil, gets every node's log and every fault.
func (test Test) Replay(plan []byte, log io.Writer) (*Failure, error) {
	if test.System == nil {
		return nil, errNoSystem
	}
	parsed, err := sim.ParsePlan(plan)
	if err != nil {
		return nil, err
	}
	result, err := test.runPlan(parsed, sim.RunOptions{Log: log})
	if err != nil || result.OK {
		return nil, err
	}
	return failureOf(parsed, result)
}

func (test Test) runPlan(plan sim.Plan, options sim.RunOptions) (sim.Result, error) {
	system := test.System()
	if system.Check == nil {
		return sim.Result{}, errors.New("the system has no Check")
	}
	guests := sim.Guests{
		Setup: guestOf(system.Setup), Feed: guestOf(system.Feed), Check: guestOf(system.Check), Settle: cmp.Or(test.Settle, settleDefault),
	}
	for _, program := range system.Processes {
		guests.Processes = append(guests.Processes, guestOf(program))
	}
	return sim.RunGuests(plan, guests, options)
}

func (test Test) shrink(plan sim.Plan, first sim.Result) (*Failure, error) {
	again, err := test.runPlan(plan, sim.RunOptions{})
	if err != nil {
		return nil, err
	}
	if again.OK || again.TraceHash != first.TraceHash {
		return nil, fmt.Errorf("seed %d failed with %q, but %w", plan.Seed, first.Failures[0].Evidence, ErrNotDeterministic)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	runs := 0
	shrunk, err := shrink.Plan(ctx, plan, func(candidate sim.Plan, options sim.RunOptions) (sim.Result, error) {
		if len(candidate.Workload.Clients) != len(plan.Workload.Clients) || !slices.Equal(candidate.Settings, plan.Settings) {
			return sim.Result{}, errors.New("every process and setting must stay")
		}
		if runs++; runs == shrinkRunsMax {
			stop()
		}
		return test.runPlan(candidate, options)
	})
	if err != nil {
		return nil, err
	}
	failure, err := failureOf(shrunk.Plan, shrunk.Result)
	if err == nil {
		failure.Seed, failure.original = plan.Seed, &plan // Shrinking may give the plan another seed.
	}
	return failure, err
}
