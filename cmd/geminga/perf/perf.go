// Package perf measures a server that speaks Pulsar's protocol. Producers share one loop and
// consumers another, and neither has a goroutine or a closure per message.
//
// With a rate, each message is due at a time that is fixed beforehand, and its latency counts from
// then, however late it could be sent. A stall so shows in every message that it delays.
package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/host"
)

const (
	pollPeriod     = 5 * time.Millisecond
	progressPeriod = time.Second
	// tasksMax is how many producers or consumers are opened or closed at a time.
	tasksMax = 128
)

// ballast is never touched, so it takes no memory.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 64<<20) })

// SpareCollector keeps a small heap from being collected hundreds of times a second.
func SpareCollector() { ballast() }

// Options describe a run. With both Produce and Consume it measures end to end.
type Options struct {
	Client client.Config
	Host   host.Options
	Topics []string
	// ID marks the messages. Consumers that are given one count each message that has it once, and
	// no other. Zero draws one.
	ID uint64
	// The run ends at whichever limit comes first. Zero is no limit.
	Count    int64
	Duration time.Duration
	// Warmup is the time at the start whose latencies are left out.
	Warmup time.Duration
	// Drain bounds the wait for what is outstanding at the end.
	Drain time.Duration

	Produce *ProduceOptions
	Consume *ConsumeOptions
	// Progress, if set, gets the figures of each second.
	Progress func(Report)
	// OnBegin and OnEnd, if set, run when all is attached and before anything is closed.
	OnBegin, OnEnd func()
	// OnWarm, if set, runs when the Warmup is over, and is told how many messages have come all the way by then.
	OnWarm func(messages int64)
}

// Report is the result of a run, or of one second of it.
type Report struct {
	Seconds float64 `json:"seconds"` // Since the run began.
	// Produced has the latency to the receipt, and Consumed that to delivery.
	Produced *Flow `json:"produced,omitempty"`
	Consumed *Flow `json:"consumed,omitempty"`
	// Unconfirmed messages were due, and were not sent or not confirmed by the end.
	Unconfirmed int64 `json:"unconfirmed"`
	// Missing messages were confirmed and not received. Only an end-to-end run can tell, as with Duplicates.
	Missing    int64 `json:"missing"`
	Duplicates int64 `json:"duplicates"`
}

// side is the producers or the consumers. Its methods run on its own loop.
type side interface {
	open(t *env.Task, e *env.Env, runner *host.Runner, c *client.Client) error
	start()
	// stop takes on no more work.
	stop()
	status() status
	meter() *meter
	close(t *env.Task) error
}

type status struct {
	messages, outstanding, duplicates int64
	// ended means that it takes on no more work.
	ended   bool
	failure error
}

// worker lets the run's goroutine drive a side. A nil one is a side that the run lacks.
type worker struct {
	runner *host.Runner
	side   side
}

func (w *worker) do(work func(side)) {
	if w != nil {
		_ = w.runner.Call(func(*env.Env) error { work(w.side); return nil }) // It fails only once the runner has stopped.
	}
}

func (w *worker) status() (s status) {
	w.do(func(side side) { s = side.status() })
	return s
}

func (w *worker) flow(read func(*meter) *Flow) (flow *Flow) {
	w.do(func(side side) { flow = read(side.meter()) })
	return flow
}

type run struct {
	Options
	id                   uint64
	clock                clock
	began                time.Time
	producers, consumers *worker
}

// Run measures until a limit is reached or the context ends. The report is nil only if the run could
// not begin. There is an error unless all that was due was confirmed and, end to end, received.
func Run(ctx context.Context, options Options) (*Report, error) {
	r := &run{Options: options, id: cmp.Or(options.ID, rand.Uint64()), clock: clock{origin: time.Now()}}
	SpareCollector()
	var workers []*worker
	if r.Consume != nil { // First, so that an end-to-end subscription misses nothing.
		r.consumers = &worker{side: newConsumers(r)}
		workers = append(workers, r.consumers)
	}
	if r.Produce != nil {
		r.producers = &worker{side: newProducers(r)}
		if r.Produce.PerTransaction > 0 {
			r.producers.side = &transactors{producers: newProducers(r)}
		}
		workers = append(workers, r.producers)
	}
	for i, w := range workers {
		w.runner = host.Start(r.Host)
		defer w.runner.Stop()
		if err := r.open(ctx, w); err != nil {
			_ = r.close(workers[:i+1]) // The first error says more.
			return nil, err
		}
	}
	host.GatherHeap()
	if r.OnBegin != nil {
		r.OnBegin()
	}
	r.began = time.Now()
	for _, w := range workers {
		w.do(side.start)
	}
	failure := r.await(ctx)
	for _, w := range workers {
		w.do(side.stop)
	}
	if r.OnEnd != nil {
		r.OnEnd()
	}
	report := r.summarize()
	return report, cmp.Or(failure, report.shortfall(), r.close(workers))
}

// sideBySide does the work for each index below count, and returns the first failure.
func sideBySide(t *env.Task, count int, work func(t *env.Task, index int) error) (failure error) {
	next, running := 0, min(count, tasksMax)
	var ended env.Signal
	for range running {
		t.Scope().Go(func(t *env.Task) {
			for next < count && failure == nil {
				next++
				if err := work(t, next-1); failure == nil {
					failure = err
				}
			}
			running--
			ended.Broadcast()
		})
	}
	for running > 0 {
		ended.Wait(t)
	}
	return failure
}

func (r *run) open(ctx context.Context, w *worker) error {
	return w.runner.RunTask(ctx, func(t *env.Task, e *env.Env) error {
		c, err := client.New(e, e.Root(), r.Client)
		if err != nil {
			return err
		}
		w.side.meter().loop = e.Loop
		return w.side.open(t, e, w.runner, c)
	})
}

func (r *run) close(workers []*worker) (err error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), r.Drain, errors.New("the server did not confirm the close"))
	defer cancel()
	for _, w := range workers {
		err = cmp.Or(err, w.runner.RunTask(ctx, func(t *env.Task, _ *env.Env) error { return w.side.close(t) }))
	}
	return err
}

// await returns when all is done, or when the drain has had its time. Sides time their own work, so
// the polling does not show in the figures.
func (r *run) await(ctx context.Context) error {
	leader := cmp.Or(r.producers, r.consumers)
	var drainEnd time.Time
	onWarm := r.OnWarm
	for nextProgress := progressPeriod; ; time.Sleep(pollPeriod) {
		if ctx.Err() != nil {
			leader.do(side.stop)
		}
		lead, consumed := leader.status(), r.consumers.status()
		if err := cmp.Or(lead.failure, consumed.failure); err != nil {
			return err
		}
		if onWarm != nil && time.Since(r.began) >= r.Warmup {
			onWarm(cmp.Or(r.consumers, r.producers).status().messages)
			onWarm = nil
		}
		if lead.ended && drainEnd.IsZero() {
			drainEnd = time.Now().Add(r.Drain)
		}
		caughtUp := r.consumers == nil || consumed.messages >= lead.messages
		if lead.ended && (lead.outstanding == 0 && caughtUp || time.Now().After(drainEnd)) {
			return nil
		}
		if r.Progress != nil && time.Since(r.began) >= nextProgress {
			nextProgress += progressPeriod
			r.Progress(r.report((*meter).sinceLastLook))
		}
	}
}

func (r *run) report(read func(*meter) *Flow) Report {
	return Report{Seconds: time.Since(r.began).Seconds(), Produced: r.producers.flow(read), Consumed: r.consumers.flow(read)}
}

func (r *run) summarize() *Report {
	report, produced, consumed := r.report((*meter).whole), r.producers.status(), r.consumers.status()
	report.Unconfirmed, report.Duplicates = produced.outstanding, consumed.duplicates
	if r.consumers != nil {
		report.Missing = max(0, produced.messages-consumed.messages)
	}
	return &report
}

func (r *Report) shortfall() error {
	switch {
	case r.Unconfirmed > 0:
		return fmt.Errorf("%d messages were due and not confirmed, and are in no latency figure: lower the rate, or wait longer with --drain", r.Unconfirmed)
	case r.Missing > 0:
		return fmt.Errorf("%d confirmed messages were not received in time", r.Missing)
	}
	return nil
}
