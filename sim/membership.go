package sim

import (
	"slices"
	"time"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/meta"
)

const (
	// rosterInterval is the time between the operator's looks at bookies that are leaving.
	rosterInterval = 200 * time.Millisecond
	// decommissionTries is how often a step asks, if brokers are down or refuse.
	decommissionTries = 10
)

func present(processes []*process) []*process {
	return slices.DeleteFunc(slices.Clone(processes), func(p *process) bool { return p.absent })
}

// join starts a spare. A server that has left does not come back.
func (n *nemesis) join(p *process) {
	if !p.absent || !slices.Contains(n.spares, p) {
		return
	}
	n.spares = slices.DeleteFunc(n.spares, func(spare *process) bool { return spare == p })
	kind := BrokerJoins
	if slices.Contains(n.bookies, p) {
		kind = BookieJoins
	}
	n.world.Count(kind, p.machine.Name())
	p.absent = false
	p.start()
}

func (o *operator) askToDecommission(t *env.Task, id meta.BookieID) error {
	return o.ask(t, func(t *env.Task, a *broker.Admin) error {
		_, err := a.Decommission(t, string(id))
		return err
	})
}

// decommission asks for a bookie's copies to be moved, and turns it off once the registry has dropped it.
func (n *nemesis) decommission(p *process) {
	id, o := p.bookieID(), n.operator
	registered := func() bool { return p.machine.Metadata().Get(meta.BookieKey(id)).Exists() }
	if n.brokers[0] == n.bookies[0] || !registered() || slices.Contains(p.record.leaving, id) {
		return
	}
	p.record.leaving = append(p.record.leaving, id)
	o.node.Do(func() {
		o.node.Env.Root().Go(func(t *env.Task) {
			for tries := 1; o.askToDecommission(t, id) != nil && tries < decommissionTries; tries++ {
				t.Sleep(rosterInterval)
			}
		})
	})
	var watch func()
	watch = func() {
		if registered() {
			n.world.After(rosterInterval, watch)
			return
		}
		n.world.Count(Decommission, p.machine.Name())
		if p.bookieID() == id {
			p.absent = true
			p.machine.Exit()
			p.endLife()
		}
	}
	watch()
}
