package sim

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// Campaign is a run of consecutive seeds.
type Campaign struct {
	First, Last uint64
	// Duration, if set, is the wall time after which no further seed starts.
	Duration time.Duration
	Workload string // Empty lets each seed pick.
	Jobs     int
	// With Shards above 1, it runs only the seeds that leave Shard when divided by that.
	Shard, Shards uint64
	// SeedTimeout, if set, is the wall time after which a seed is reported as hung.
	SeedTimeout time.Duration
	// RepeatEvery, if set, has one in so many seeds run twice, to see that it runs the same way.
	RepeatEvery uint64
	// Options are for one job only: the output of several would interleave.
	Options RunOptions
}

type outcome struct {
	plan   Plan
	result Result
	err    error
}

// Run calls report with each seed's result, in seed order. It stops at report's first error. When the
// context ends it starts no further seed, and reports those under way.
func (c Campaign) Run(ctx context.Context, report func(Plan, Result) error) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	jobs := max(c.Jobs, 1)
	// The queue lets other jobs go on behind a slow seed, and bounds how far.
	queue := make(chan chan outcome, 16*jobs)
	workers.Go(func() { c.launch(ctx, &workers, jobs, queue) })
	for next := range queue {
		o := <-next
		if o.err == nil {
			o.err = report(o.plan, o.result)
		}
		if o.err != nil {
			return o.err
		}
	}
	return nil
}

func (c Campaign) launch(ctx context.Context, workers *sync.WaitGroup, jobs int, queue chan<- chan outcome) {
	defer close(queue)
	began, slots := time.Now(), make(chan struct{}, jobs)
	for seed := c.First; seed >= c.First && seed <= c.Last; seed++ {
		if c.Shards > 1 && seed%c.Shards != c.Shard {
			continue
		}
		slots <- struct{}{}
		if ctx.Err() != nil || c.Duration > 0 && seed-c.First >= max(c.Shards, 1) && time.Since(began) >= c.Duration {
			return
		}
		next := make(chan outcome, 1)
		select {
		case queue <- next:
		case <-ctx.Done():
			return
		}
		workers.Go(func() {
			next <- c.runSeed(seed)
			<-slots
		})
	}
}

func (c Campaign) runSeed(seed uint64) (o outcome) {
	run := Runner(TimedRun)
	if c.RepeatEvery > 0 && seed/max(c.Shards, 1)%c.RepeatEvery == 0 {
		run = run.twice()
	}
	if c.SeedTimeout > 0 {
		run = run.Within(c.SeedTimeout)
	}
	if o.plan, o.err = NewPlan(seed, c.Workload); o.err == nil {
		o.result, o.err = run(o.plan, c.Options)
	}
	return o
}

// TimedRun is Run with the wall time filled in. A panic outside any node, as in a checker, fails
// the seed and not the whole campaign.
func TimedRun(plan Plan, options RunOptions) (result Result, err error) {
	began := time.Now()
	defer func() {
		if cause := recover(); cause != nil {
			result = Result{Seed: plan.Seed, Workload: plan.WorkloadName, Shape: plan.Shape}
			result.fail(Failure{FailedPanic, fmt.Sprintf("the simulator panicked: %v\n%s", cause, debug.Stack())})
		}
		result.WallMS = time.Since(began).Milliseconds()
	}()
	return Run(plan, options)
}
