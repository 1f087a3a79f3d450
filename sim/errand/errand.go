// Package errand is the work that goes on beside a plan's workload and that a history cannot describe:
// topics that come and go, an operator's questions, a client's conveniences, a peer that breaks the
// protocol. Each errand has a namespace of its own, and checks what it is told as it goes.
package errand

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/model"
	"geminga/sim/cast"
	"geminga/sim/field"
	"geminga/sim/workload"
)

// wrongAnswer names the failure of a request that no guarantee speaks of, such as a listing.
const wrongAnswer model.Guarantee = "wrong-answer"

const tick = cast.Tick

// Kind is what an errand does in each round.
type Kind string

// The kinds. Each has a file.
const (
	Catalog     Kind = "catalog"
	Deletion    Kind = "deletion"
	Broadcast   Kind = "broadcast"
	Application Kind = "application"
	Outcomes    Kind = "outcomes"
	Inspection  Kind = "inspection"
	Rogue       Kind = "rogue"
	Neighbours  Kind = "neighbours"
	Steering    Kind = "steering"
	Tenancy     Kind = "tenancy"
	Schemas     Kind = "schemas"
	Policing    Kind = "policing"
	Porter      Kind = "porter"
	Compaction  Kind = "compaction"
	Function    Kind = "function"
)

func kinds() []Kind {
	return []Kind{Catalog, Deletion, Broadcast, Application, Outcomes, Inspection, Rogue, Neighbours, Steering, Tenancy, Schemas, Policing, Porter, Compaction, Function}
}

// Validate refuses an unknown kind.
func (k Kind) Validate() error { return field.OneOf(k, kinds()...) }

// Errand is rounds of one kind, each after a pause. No round begins once faults have stopped, and one
// that is under way must then end.
type Errand struct {
	Kind   Kind              `json:"kind"`
	Pauses []workload.Millis `json:"pauses_ms"`
}

// Draw gives a seed its errands, spread over the span.
func Draw(r *rand.Rand, span time.Duration) (errands []Errand) {
	const odds = 8
	for _, kind := range kinds() {
		if r.IntN(odds) == 0 {
			errands = append(errands, DrawOf(kind, r, span))
		}
	}
	return errands
}

// DrawOf gives an errand of one kind.
func DrawOf(kind Kind, r *rand.Rand, span time.Duration) Errand {
	pauses := make([]workload.Millis, 2+r.IntN(5))
	if kind == Application || kind == Neighbours || kind == Steering || kind == Tenancy || kind == Compaction { // Their rounds are long.
		pauses = pauses[:1+r.IntN(2)]
	}
	if kind == Function { // Its one round takes about half of the span.
		pauses, span = pauses[:1], span/3
	}
	for i := range pauses {
		pauses[i] = workload.Millis(r.Int64N(span.Milliseconds()/int64(len(pauses)) + 1))
	}
	return Errand{Kind: kind, Pauses: pauses}
}

// Premises are the settings that errands rest on.
func Premises(errands []Errand) []string {
	settings := tenancyPremises(errands)
	if slices.ContainsFunc(errands, func(e Errand) bool { return e.Kind == Function }) { // A clock may jump by days.
		settings = append(settings, "brokerDeduplicationProducerInactivityTimeoutMinutes=525600")
	}
	return settings
}

// Site is the cluster that errands are run on.
type Site struct {
	Addresses []string
	// Ask makes one attempt at a call, on whichever broker will do.
	Ask func(*env.Task, cast.Call) error
	// Topics are the workload's. Errands only look at them.
	Topics []workload.Topic
}

// Objection is something that no correct cluster could have said or done.
type Objection struct {
	Guarantee model.Guarantee
	Evidence  string
}

// Crew runs a plan's errands. The zero value has none.
type Crew struct {
	cast.Cast
	Objections []Objection

	site Site
}

// Start runs the errands side by side, on a node that must not crash.
func (c *Crew) Start(e *env.Env, site Site, errands []Errand) {
	c.site = site
	for i, errand := range errands {
		name := fmt.Sprintf("errand-%d-%s", i, errand.Kind)
		if errand.Kind == Neighbours {
			c.startTenants(e, name, errand)
		} else {
			c.start(e, name, meta.NamespaceName("public/"+name), func(r *runner) { r.run(errand) })
		}
	}
}

func (c *Crew) start(e *env.Env, name string, namespace meta.NamespaceName, work func(*runner)) {
	r := &runner{Crew: c, env: e, name: name, namespace: namespace}
	c.Go(e, &r.Actor, name, func() { work(r) })
}

func (r *runner) run(errand Errand) {
	round := map[Kind]func(){
		Catalog: (&cataloguer{runner: r}).round, Deletion: (&deleter{runner: r}).round, Broadcast: r.broadcast,
		Application: r.application, Outcomes: (&arbiter{runner: r}).round, Inspection: r.inspect, Rogue: r.misbehave,
		Steering: r.steer, Tenancy: r.keepHouse,
		Schemas:    (&registrar{runner: r}).round,
		Policing:   (&warden{runner: r}).round,
		Porter:     r.guardGate,
		Compaction: (&archivist{runner: r}).round,
		Function:   r.runFunction,
	}[errand.Kind]
	r.createNamespace()
	r.repeat(errand, round)
}

func (r *runner) repeat(errand Errand, round func()) {
	for _, pause := range errand.Pauses {
		if r.Pause(pause.Duration()); r.Healed() {
			return
		}
		round()
	}
}
