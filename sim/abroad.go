package sim

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"geminga/impl/node"
	"geminga/linearizability"
	"geminga/model"
	"geminga/sim/draw"
	"geminga/sim/geo"
	"geminga/sim/world"
)

// abroadRole names the other clusters of a plan with geo-replication. Each is a standalone.
const abroadRole = "abroad"

// addAbroad adds a cluster whose name is its machine's. Only passing faults are aimed at it, and its disk is not examined.
func (f *fleet) addAbroad(name string, lines []string) error {
	settings, err := Shape{Standalone: true}.settings(slices.Concat(lines, []string{"clusterName=" + name, writeQuorumKey + "=1", ackQuorumKey + "=1"}))
	if err != nil {
		return err
	}
	p := f.add(name, role{node.StartBookie, bookiePort}, role{node.StartBroker, brokerPort})
	p.settings = &settings
	p.machine.UseLocalMetadata()
	f.abroad = append(f.abroad, p)
	return nil
}

// setUpAbroad starts the workload of geo-replication on a machine that no fault aims at.
func (r *run) setUpAbroad(names roster) error {
	if r.plan.Geo == nil {
		return nil
	}
	operators := []*operator{{fleet: r.fleet}}
	sites := []geo.Site{{Name: model.Cluster(described(r.fleet.settings, "clusterName")), Addresses: names.serviceAddresses()}}
	for _, p := range r.fleet.abroad {
		operators = append(operators, &operator{fleet: r.fleet, only: p})
		sites = append(sites, geo.Site{Name: model.Cluster(p.machine.Name()), Addresses: []string{p.machine.Name() + brokerPort}})
	}
	r.geoNode = r.world.AddMachine("geo").Boot(nil)
	for i, o := range operators {
		o.node, sites[i].Ask, sites[i].URL = r.geoNode, o.ask, "pulsar://"+strings.Join(sites[i].Addresses, ",")
	}
	r.geoNode.Do(func() {
		r.geo = geo.NewRun(r.geoNode.Env, r.plan.Geo, sites)
		r.geo.Setup()
	})
	return r.await("the clusters to be joined", 0, r.geo.Finished)
}

func (r *run) judgeAbroad(result *Result, cause error) {
	if r.geo == nil {
		return
	}
	if evidence := linearizability.CheckReplicated(&r.geo.Record, r.geo.Final); evidence != "" {
		result.fail(Failure{string(model.Replicated), evidence})
	}
	if lines := r.geo.Unfinished(); len(lines) > 0 && errors.As(cause, new(stuck)) {
		result.fail(Failure{string(model.Progress), strings.Join(lines, "\n")})
	}
}

// drawLinkIncidents draws the faults between clusters, and those of the other clusters.
func drawLinkIncidents(r *rand.Rand, names roster, span, lease time.Duration) []Incident {
	s := &scheduler{Rand: r, roster: names, lease: lease}
	kinds := subset(r, []world.FaultKind{
		world.Partition, world.OneWayPartition, world.Reset, world.BlackHole, world.SlowNetwork, world.LateData,
		world.Kill, world.PowerLoss, world.Pause, CleanStop, world.SlowDisk,
	}, 4)
	incidents := make([]Incident, 5+r.IntN(10))
	for i := range incidents {
		step := s.step(draw.Pick(r, kinds...))
		if step.On = s.oneOf(names.abroad); step.Peers != nil {
			step.Peers = draw.Pick(r, names.brokers, names.abroad, slices.Concat(names.brokers, names.abroad))
			if r.IntN(2) == 0 {
				step.On, step.Peers = step.Peers, step.On
			}
		}
		incidents[i] = Incident{At: s.within(span), Steps: []Step{step}}
		switch r.IntN(5) {
		case 0, 1:
			incidents[i].Mark = ForwardedMark
		case 2:
			incidents[i].Mark, incidents[i].Steps = draw.Pick(r, geoMarks()...), []Step{s.crash([]string{groupTripper})}
		}
	}
	return incidents
}

// ForwardedMark sets off faults between clusters. Unlike other traps, those are no crash of whoever reaches it.
const ForwardedMark = "topic: an entry went to another cluster"
