package sim

import (
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/node"
	"geminga/sim/world"
)

const (
	standaloneName = "standalone"
	brokerPort     = ":6650"
	bookiePort     = ":3181"
	// supervisorDelay is how long a server that gave up stays down.
	supervisorDelay = 500 * time.Millisecond
)

// fleet is the machines of one run, and the supervisor of their processes.
type fleet struct {
	world    *world.World
	settings node.Settings
	byName   map[string]*process

	brokers, bookies, servers, clients []*process
	spares                             []*process // That have yet to join.
	abroad                             []*process // The other clusters.
	ledgerDisks                        int
	// exits says why servers gave up, and unexcused is those of them that no fault explains.
	exits, unexcused []string
}

func newFleet(w *world.World, names roster, settings node.Settings) *fleet {
	f := &fleet{world: w, settings: settings, byName: map[string]*process{}, ledgerDisks: names.ledgerDisks}
	broker := role{node.StartBroker, brokerPort}
	if names.standalone {
		p := f.addBookie(standaloneName)
		p.roles = append(p.roles, broker)
		p.machine.UseLocalMetadata()
		f.brokers = f.servers
		return f
	}
	for _, name := range names.bookies {
		f.addBookie(name)
	}
	for _, name := range names.brokers {
		f.brokers = append(f.brokers, f.add(name, broker))
	}
	f.servers = slices.Concat(f.bookies, f.brokers)
	for _, name := range names.spares {
		f.byName[name].absent = true
		f.spares = append(f.spares, f.byName[name])
	}
	return f
}

func (f *fleet) addBookie(name string) *process {
	p := f.add(name, role{node.StartBookie, bookiePort})
	for range f.ledgerDisks {
		p.machine.AddLedgerDisk()
	}
	f.bookies, f.servers = append(f.bookies, p), append(f.servers, p)
	return p
}

func (f *fleet) add(name string, roles ...role) *process {
	p := &process{fleet: f, machine: f.world.AddMachine(name), roles: roles, settings: &f.settings}
	f.byName[name] = p
	return p
}

func (f *fleet) addClient(name string, script func(*env.Env)) {
	p := f.add(name)
	p.script = script
	f.clients = append(f.clients, p)
}

func (f *fleet) startAll() {
	for _, p := range slices.Concat(f.servers, f.abroad, f.clients) {
		p.start()
	}
}

func (f *fleet) allReady() bool {
	late := func(p *process) bool { return !p.ready() && !p.absent }
	return !slices.ContainsFunc(f.servers, late) && !slices.ContainsFunc(f.abroad, late)
}

func (f *fleet) notReady() []string {
	var names []string
	for _, p := range slices.Concat(f.servers, f.abroad) {
		if !p.ready() && !p.absent {
			names = append(names, p.machine.Name())
		}
	}
	return names
}
