package simtest

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"geminga/sim"
	"geminga/sim/shrink"
)

// Failure is a run that broke the system.
type Failure struct {
	Seed uint64
	// Reason is for people. It has the text of the Check's error, if that is what failed.
	Reason string
	// Plan is the cluster and its faults, as JSON for Replay. From Find it is the smallest that was
	// found to fail in the same way as the seed's own.
	Plan []byte

	plan     sim.Plan
	original *sim.Plan // Nil unless the plan was shrunk.
}

func failureOf(plan sim.Plan, result sim.Result) (*Failure, error) {
	encoded, err := json.MarshalIndent(plan, "", "  ")
	if err != nil {
		return nil, err
	}
	cause := result.Failures[0]
	return &Failure{Seed: plan.Seed, Reason: cause.Guarantee + ": " + cause.Evidence, Plan: encoded, plan: plan}, nil
}

// String gives the failure, and the faults that it needs.
func (f *Failure) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %s\n", f.Seed, f.Reason)
	if faults := shrink.SizeOf(f.plan).Faults; f.original != nil {
		fmt.Fprintf(&text, "It needs %d of the seed's %d faults (%v):", faults, shrink.SizeOf(*f.original).Faults, f.plan.Shape)
	} else {
		fmt.Fprintf(&text, "Faults in the plan: %d (%v):", faults, f.plan.Shape)
	}
	for _, incident := range f.plan.Incidents {
		at := incident.At
		for _, step := range incident.Steps {
			at += step.After
			fmt.Fprintf(&text, "\n  from %v: %s %s", time.Duration(at), step.Kind, targets(incident, step))
			if step.For > 0 {
				fmt.Fprintf(&text, " for %v", time.Duration(step.For))
			}
		}
	}
	return text.String()
}

func targets(incident sim.Incident, step sim.Step) string {
	if incident.Mark == sim.GuestMark {
		return "of the next process at work"
	}
	return strings.Join(step.On, ", ")
}
