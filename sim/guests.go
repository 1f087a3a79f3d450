package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"geminga/impl/env"
	"geminga/sim/draw"
	"geminga/sim/workload"
)

// Ways in which guests fail.
const (
	failedInvariant = "invariant" // The check returned an error.
	failedSetup     = "setup"     // The setup or the feed did.
)

// GuestMark is for a guest to reach whenever it has news, so that a crash can find it at work.
const GuestMark = "guest: a call returned"

// Guest is a program that runs as a task on a client machine. It is given the cluster's URL.
type Guest func(t *env.Task, e *env.Env, url string) error

// Guests take the place of a plan's workload. Package simtest is their front door, and says what each is for.
type Guests struct {
	Setup, Feed, Check Guest
	Processes          []Guest // One for each client of the plan.
	Settle             time.Duration
}

// NewGuestPlan expands a seed into a cluster, and faults that begin within the span. Its clients have
// no scripts. The settings are near the defaults, because the servers are not what is being tested.
func NewGuestPlan(seed uint64, processes int, span time.Duration, extraSettings []string) (Plan, error) {
	r := stream(seed, shapeStream)
	p := Plan{
		Version: PlanVersion, Seed: seed, Shape: Shape{Brokers: draw.Pick(r, 1, 2, 2, 3), Bookies: 3}, Hardware: drawHardware(r),
		WorkloadName: "your own", Workload: workload.Plan{Clients: make([]workload.Client, processes)},
		Settings: append([]string{
			leaseKey + "=" + draw.Pick(r, "1000", "3000"), "segmentGroupBytes=64KiB",
			// A clock that jumps by days would end the defaults.
			"transactionOutcomeRetentionMinutes=525600", "brokerDeduplicationProducerInactivityTimeoutMinutes=525600",
		}, extraSettings...),
	}
	settings, err := p.Shape.settings(p.Settings)
	if err != nil {
		return Plan{}, fmt.Errorf("settings: %w", err)
	}
	s := &scheduler{Rand: stream(seed, faultStream), roster: p.roster(), lease: leaseTime(settings)}
	s.kinds = subset(s.Rand, s.possibleKinds(), 4)
	p.Incidents = slices.Concat(s.chaos(span), s.desertions(span), s.interruptions(span))
	sortByTime(p.Incidents)
	return p, nil
}

// interruptions crash guests in the middle of their work. At a random time most are idle.
func (s *scheduler) interruptions(span time.Duration) []Incident {
	incidents := make([]Incident, 1+s.IntN(6))
	for i := range incidents {
		crash := s.crash([]string{groupTripper}).after(s.instant(), "")
		incidents[i] = Incident{At: s.within(span), Mark: GuestMark, Steps: []Step{crash}}
	}
	return incidents
}

// guestRun is one plan being carried out with guests.
type guestRun struct {
	*run
	guests   Guests
	url      string
	verdict  *Failure
	lastExit string
}

// RunGuests is Run with guests for a workload, and their check for a judge.
func RunGuests(plan Plan, guests Guests, options RunOptions) (Result, error) {
	if err := plan.Validate(); err != nil {
		return Result{}, err
	}
	names := plan.roster()
	if len(names.clients) != len(guests.Processes) {
		return Result{}, fmt.Errorf("the plan has %d clients, and there are %d processes", len(names.clients), len(guests.Processes))
	}
	settings, err := plan.Shape.settings(plan.Settings)
	if err != nil {
		return Result{}, err
	}
	g := &guestRun{run: newRun(plan, settings, options), guests: guests, url: "pulsar://" + strings.Join(names.serviceAddresses(), ",")}
	defer g.world.Close()
	cause := g.host(names)
	result := g.result()
	if g.verdict != nil {
		result.fail(g.withLastExit(*g.verdict))
	} else if cause != nil {
		result.fail(g.withLastExit(failureOf(cause)))
	}
	return result, nil
}

func (g *guestRun) withLastExit(failure Failure) Failure {
	if g.lastExit != "" {
		failure.Evidence += "\nLast process to return an error: " + g.lastExit
	}
	return failure
}

func (g *guestRun) host(names roster) error {
	g.fleet.startAll()
	if err := g.await("the servers to start", 0, g.fleet.allReady); err != nil {
		return err
	}
	if err := g.await("the setup", 0, g.launch("setup", g.guests.Setup, failedSetup)); err != nil || g.verdict != nil {
		return err
	}
	for i, name := range names.clients {
		g.supervise(name, g.guests.Processes[i])
	}
	g.fleet.startAll()
	fed := g.launch("feed", g.guests.Feed, failedSetup)
	nemesis := startNemesis(g.fleet, g.plan.Incidents)
	for _, incident := range g.plan.Incidents { // A trap springs only while the nemesis has work left.
		nemesis.later(incident.At+Duration(triggerPatience), func() {})
	}
	if err := nemesis.playOut(); err != nil {
		return err
	}
	g.world.Heal()
	for _, p := range slices.Concat(g.fleet.servers, g.fleet.clients) {
		p.machine.SetClockRight()
	}
	g.fleet.startAll()
	if err := g.await("the feed", 0, fed); err != nil || g.verdict != nil {
		return err
	}
	if err := g.world.Run(g.guests.Settle); err != nil {
		return err
	}
	return g.await("the check", 0, g.launch("check", g.guests.Check, failedInvariant))
}

// launch runs a guest once, on a machine that no fault aims at, and returns a test for its end.
func (g *guestRun) launch(name string, guest Guest, failsAs string) (ended func() bool) {
	done := guest == nil
	if !done {
		g.world.AddMachine(name).Boot(func(e *env.Env) {
			e.Root().Go(func(t *env.Task) {
				if err := guest(t, e, g.url); err != nil {
					g.world.Note(name, "failed:", err.Error())
					g.verdict = &Failure{failsAs, err.Error()}
				}
				done = true
			})
		})
	}
	return func() bool { return done }
}

// supervise starts a guest again after each crash and each error, until it returns nil.
func (g *guestRun) supervise(name string, guest Guest) {
	finished := false
	g.fleet.addClient(name, func(e *env.Env) {
		p := g.fleet.byName[name]
		life := p.life
		e.Root().Go(func(t *env.Task) {
			if finished {
				return
			}
			err := guest(t, e, g.url)
			if finished = err == nil; finished {
				return
			}
			g.world.After(0, func() {
				if p.life == life {
					g.lastExit = p.exitAndRestart(err)
				}
			})
		})
	})
}
