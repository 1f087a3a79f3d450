package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"geminga/impl/env"
	"geminga/impl/node"
	"geminga/model"
	"geminga/sim/errand"
	"geminga/sim/geo"
	"geminga/sim/workload"
	"geminga/sim/world"
)

const (
	// progressBound is how long a healthy cluster may take over each phase, beyond the length of the
	// scripts. It leaves room for a silent peer to be noticed, a lease to end, and a retry.
	progressBound = 3 * time.Minute
	// operationsMin is the least work for which a run can pass.
	operationsMin = 100
	eventsMax     = 10_000_000
)

// RunOptions choose what a run shows. But for the last two, they never change what it does.
type RunOptions struct {
	Log     io.Writer     // Node logs, faults and marks, in simulated time.
	History io.Writer     // What the clients saw, one event on a line.
	Steps   *[]world.Step // Every event, with the trace hash so far.
	// Judged, if set, is given the history once the checkers have seen it.
	Judged func(*model.History)
	// Patience, if set, cuts a stuck run short. Its failure is then only a guess, for the shrinker to confirm.
	Patience time.Duration
	// IgnoresDisks ends the run with the audit, and so says nothing of what is left on the disks.
	IgnoresDisks bool
}

// run is one plan being carried out.
type run struct {
	plan     Plan
	world    *world.World
	fleet    *fleet
	operator *operator
	workload *workload.Run
	errands  errand.Crew
	geo      *geo.Run // Nil without other clusters.
	geoNode  *world.Node
	crashes  map[string]int // By mark.
	patience time.Duration

	ignoresDisks bool
}

// stuck is a phase that did not end within the progress bound.
type stuck struct{ evidence string }

func (s stuck) Error() string { return s.evidence }

// Run carries out a plan and judges it. It fails only if the plan is not valid or the history cannot
// be written.
func Run(plan Plan, options RunOptions) (Result, error) {
	if err := plan.Validate(); err != nil {
		return Result{}, err
	}
	settings, err := plan.Shape.settings(slices.Concat(premises(plan.Workload), errand.Premises(plan.Errands), plan.Settings))
	if err != nil {
		return Result{}, err
	}
	r := newRun(plan, settings, options)
	w, names := r.world, plan.roster()
	defer w.Close() // Also if a checker panics.
	for _, name := range names.abroad {
		if err := r.fleet.addAbroad(name, plan.Settings); err != nil {
			return Result{}, err
		}
	}
	r.operator = &operator{fleet: r.fleet}
	r.workload = workload.NewRun(plan.Workload, workload.Site{
		Addresses: names.serviceAddresses(), Operator: r.operator, Defaults: defaultsOf(settings), Clock: w.Wall,
		OnAction: func(kind workload.ActionKind, topic string) { w.Count(world.FaultKind(kind), topic) },
	})
	cause := r.play(names)
	history := r.workload.Finish()
	result := r.judge(history, cause)
	w.Close()
	if cause == nil && w.Err() != nil {
		result.fail(failureOf(w.Err()))
	}
	if options.Judged != nil {
		options.Judged(history)
	}
	if options.History != nil {
		_, err = io.WriteString(options.History, history.Text())
	}
	return result, err
}

// newRun returns a run whose world the caller must close.
func newRun(plan Plan, settings node.Settings, options RunOptions) *run {
	w := world.New(plan.Seed, world.Options{
		Log: options.Log, Steps: options.Steps, Buggify: plan.Buggify, EventsMax: eventsMax, SocketBytes: plan.Hardware.SocketBytes,
		NetworkLatency:  time.Duration(plan.Hardware.NetworkLatency),
		DiskLatency:     time.Duration(plan.Hardware.DiskLatency),
		MetadataLatency: time.Duration(plan.Hardware.MetadataLatency),
	})
	return &run{plan: plan, world: w, fleet: newFleet(w, plan.roster(), settings), patience: options.Patience, ignoresDisks: options.IgnoresDisks}
}

func (r *run) play(names roster) error {
	if err := r.setUp(names); err != nil {
		return err
	}
	if err := r.workUnderFaults(names); err != nil {
		return err
	}
	if err := r.healAndDrain(); err != nil {
		return err
	}
	return r.audit()
}

func (r *run) setUp(names roster) error {
	r.fleet.startAll()
	if err := r.await("the servers to start", 0, r.fleet.allReady); err != nil {
		return err
	}
	if err := r.setUpAbroad(names); err != nil {
		return err
	}
	return r.visit("setup", r.workload.Setup)
}

func (r *run) workUnderFaults(names roster) error {
	r.startClients(names)
	if r.startErrands(names); r.geo != nil {
		r.geoNode.Do(r.geo.Start)
	}
	nemesis := startNemesis(r.fleet, r.plan.Incidents)
	nemesis.onSkew, r.crashes = r.workload.Skew, nemesis.crashes
	nemesis.operator = r.operator
	return nemesis.playOut()
}

func (r *run) healAndDrain() error {
	r.world.Heal()
	r.world.StopBuggify()
	for _, server := range r.fleet.servers { // A clock that stayed behind would keep delayed messages for days.
		server.machine.SetClockRight()
	}
	r.fleet.restock()
	r.fleet.startAll()
	if err := r.await("the servers to start after the faults", 0, r.fleet.allReady); err != nil {
		return err
	}
	r.workload.Heal()
	if r.errands.Heal(); r.geo != nil {
		r.geo.Heal()
	}
	return r.await("the clients to finish and drain", r.plan.Workload.Duration(), r.settled())
}

func (r *run) audit() error {
	// The audit acks all, and so deletes most ledgers. In the other runs it reads while they are mended.
	var missing error
	if r.world.Stream("audit").IntN(4) != 0 {
		missing = r.awaitDisks("every ledger to have its copies", r.fleet.checkCopies)
	}
	if r.world.Err() != nil {
		return missing
	}
	if err := cmp.Or(r.visit("audit", r.workload.Audit), missing); err != nil || r.ignoresDisks {
		return err
	}
	return r.awaitStorage()
}

func (r *run) startClients(names roster) {
	for i, name := range names.clients {
		r.fleet.addClient(name, func(e *env.Env) { r.workload.Start(i, e) })
		if offset := r.plan.Workload.Clients[i].ClockOffset; offset != 0 {
			r.fleet.byName[name].machine.JumpClock(offset.Duration())
		}
	}
	r.fleet.startAll()
	r.operator.node = r.world.AddMachine("operator").Boot(r.workload.Operate)
}

// settled asks the workload only now and then: the answer takes longer than an event does.
func (r *run) settled() func() bool {
	const interval = 50 * time.Millisecond
	settled := false
	var poll func()
	poll = func() {
		if settled = r.workload.ScriptsDone() && r.workload.Settled() && r.errands.Finished() && (r.geo == nil || r.geo.Finished()); !settled {
			r.world.After(interval, poll)
		}
	}
	poll()
	return func() bool { return settled }
}

// visit runs a job on a client machine of its own.
func (r *run) visit(name string, job func(*env.Env, func())) error {
	done := false
	machine := r.world.AddMachine(name)
	r.operator.node = machine.Boot(func(e *env.Env) { job(e, func() { done = true }) })
	err := r.await("the "+name, 0, func() bool { return done })
	if err == nil {
		machine.Exit()
	}
	return err
}

func (r *run) await(what string, extra time.Duration, condition func() bool) error {
	r.world.Note("sim", "waiting for", what)
	bound := cmp.Or(r.patience, progressBound) + extra
	err := r.world.RunUntil(bound, condition)
	if !errors.Is(err, world.ErrDeadline) {
		return err
	}
	evidence := fmt.Sprintf("With no fault in force, the run waited %v for %s.", bound, what)
	if names := r.fleet.notReady(); len(names) > 0 {
		evidence += "\nNot ready: " + strings.Join(names, ", ")
	}
	if exits := r.fleet.exits; len(exits) > 0 {
		evidence += "\nLast server to give up: " + exits[len(exits)-1]
	}
	return stuck{evidence}
}
