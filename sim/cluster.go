package sim

import (
	"cmp"
	"io"
	"time"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/sim/world"
)

// clientMachine is where a Cluster's producers, consumers and raw connections run.
const clientMachine = "client"

// TB is the part of testing.TB that a Cluster needs.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Options shape a Cluster. The zero value is one broker and three bookies, with default settings.
type Options struct {
	Brokers, Bookies int
	Standalone       bool
	Settings         []string // KEY=VALUE
	Seed             uint64
	Log              io.Writer // Such as t.Output().
}

// Cluster is a simulated cluster for a test that tells one story. Time passes only inside its methods.
// A method that cannot do its job within three simulated minutes fails the test, and so does a panic
// in any node. Machines are named broker-1, bookie-1 and so on, or standalone.
type Cluster struct {
	t         TB
	fleet     *fleet
	addresses []string
	node      *world.Node
	client    *client.Client
	producers map[string]*client.Producer
	consumers map[[2]string]*Consumer // By topic and subscription.
}

// NewCluster returns a cluster whose servers are all ready. It ends with the test.
func NewCluster(t TB, options Options) *Cluster {
	t.Helper()
	shape := Shape{Brokers: cmp.Or(options.Brokers, 1), Bookies: cmp.Or(options.Bookies, 3)}
	if options.Standalone {
		shape = Shape{Standalone: true}
	}
	w := world.New(options.Seed, world.Options{Log: options.Log})
	t.Cleanup(w.Close)
	c := &Cluster{t: t, producers: map[string]*client.Producer{}, consumers: map[[2]string]*Consumer{}}
	c.check("shape the cluster", shape.validate())
	c.addresses = shape.roster().serviceAddresses()
	settings, err := shape.settings(options.Settings)
	c.check("apply the settings", err)
	c.fleet = newFleet(w, shape.roster(), settings)
	c.fleet.startAll()
	c.Await("the servers are ready", c.fleet.allReady)
	c.node = w.AddMachine(clientMachine).Boot(nil)
	c.makeClient()
	return c
}

// AddCluster starts a standalone of that name, in the same world, as a cluster of its own. Both clusters know all the machines.
func (c *Cluster) AddCluster(name string, settings ...string) *Cluster {
	c.t.Helper()
	c.check("add a cluster", c.fleet.addAbroad(name, settings))
	c.Restart(name)
	other := &Cluster{
		t: c.t, fleet: c.fleet, addresses: []string{name + brokerPort}, node: c.node,
		producers: map[string]*client.Producer{}, consumers: map[[2]string]*Consumer{},
	}
	other.makeClient()
	return other
}

func (c *Cluster) makeClient() {
	c.t.Helper()
	c.Do("make a client", func(_ *env.Task, e *env.Env) (err error) {
		c.client, err = c.newClient(e)
		return err
	})
}

func (c *Cluster) newClient(e *env.Env) (*client.Client, error) {
	config := client.DefaultConfig(c.addresses...)
	config.OperationTimeout = 0
	return client.New(e, e.Root(), config)
}

func (c *Cluster) check(what string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", what, err)
	}
}

// World gives access to every fault, and to marks and metadata.
func (c *Cluster) World() *world.World { return c.fleet.world }

// Client is the client behind Publish, for use inside Do.
func (c *Cluster) Client() *client.Client { return c.client }

// Do runs a task on the client machine, to its end.
func (c *Cluster) Do(what string, body func(*env.Task, *env.Env) error) {
	c.t.Helper()
	var err error
	c.check(what, c.node.RunTask(progressBound, func(task *env.Task) { err = body(task, c.node.Env) }))
	c.check(what, err)
}

// Wall is the time by the client machine's clock.
func (c *Cluster) Wall() (now env.WallTime) {
	c.node.Do(func() { now = c.node.Env.Wall() })
	return now
}

// Advance lets time pass.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	c.check("let time pass", c.World().Run(d))
}

// Await lets time pass until the condition holds.
func (c *Cluster) Await(what string, condition func() bool) {
	c.t.Helper()
	c.check("wait until "+what, c.World().RunUntil(progressBound, condition))
}

// Machine returns a server's machine, or the client's.
func (c *Cluster) Machine(name string) *world.Machine {
	c.t.Helper()
	if name == clientMachine {
		return c.node.Machine()
	}
	return c.server(name).machine
}

func (c *Cluster) server(name string) *process {
	c.t.Helper()
	p := c.fleet.byName[name]
	if p == nil {
		c.t.Fatalf("the cluster has no server %q", name)
	}
	return p
}

// Brokers returns the brokers' names.
func (c *Cluster) Brokers() []string { return namesOf(c.fleet.brokers) }

// Bookies returns the bookies' names.
func (c *Cluster) Bookies() []string { return namesOf(c.fleet.bookies) }

func namesOf(processes []*process) []string {
	names := make([]string, len(processes))
	for i, p := range processes {
		names[i] = p.machine.Name()
	}
	return names
}

// Crash kills servers. They stay down until Restart or Heal.
func (c *Cluster) Crash(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.server(name).crash(world.Kill)
	}
}

// PowerCut is Crash with the loss of what was not synced.
func (c *Cluster) PowerCut(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.server(name).crash(world.PowerLoss)
	}
}

// Stop ends a server cleanly, and waits until it has exited.
func (c *Cluster) Stop(name string) {
	c.t.Helper()
	p := c.server(name)
	p.stop(func() {})
	c.Await(name+" has stopped", func() bool { return !p.machine.Running() })
}

// Start starts a server that is down, and does not wait for it.
func (c *Cluster) Start(name string) {
	c.t.Helper()
	c.server(name).start()
}

// Restart starts servers, killing first any that run, and waits until they are ready.
func (c *Cluster) Restart(names ...string) {
	c.t.Helper()
	c.Crash(names...)
	for _, name := range names {
		c.server(name).start()
	}
	for _, name := range names {
		c.Await(name+" is ready", c.server(name).ready)
	}
}

// Pause freezes a server until the fault ends.
func (c *Cluster) Pause(name string) *world.Fault {
	c.t.Helper()
	return c.server(name).machine.Pause()
}

// Partition parts a machine from the named others, or from all, until the fault ends. The metadata
// store stays in reach: see CutOffMetadata.
func (c *Cluster) Partition(name string, from ...string) *world.Fault {
	c.t.Helper()
	if len(from) == 0 {
		return c.Machine(name).Partition(c.World().Machines()...)
	}
	var others []*world.Machine
	for _, other := range from {
		others = append(others, c.Machine(other))
	}
	return c.Machine(name).Partition(others...)
}

// CutOffMetadata parts a server from the metadata store, until the fault ends.
func (c *Cluster) CutOffMetadata(name string) *world.Fault {
	c.t.Helper()
	return c.server(name).machine.CutOffMetadata()
}

// Heal ends every fault, starts the servers that are down, and waits until all are ready.
func (c *Cluster) Heal() {
	c.t.Helper()
	c.World().Heal()
	c.fleet.startAll()
	c.Await("the servers are ready", c.fleet.allReady)
}

// SetRack gives a bookie its rack, from its next start.
func (c *Cluster) SetRack(name, rack string) {
	c.t.Helper()
	c.setOn(name, "rack", rack)
}

// SetGroup is SetRack for the group that bookie affinities name.
func (c *Cluster) SetGroup(name, group string) {
	c.t.Helper()
	c.setOn(name, "bookieGroup", group)
}

func (c *Cluster) setOn(name, key, value string) {
	c.t.Helper()
	p := c.server(name)
	p.settings = new(*p.settings) // Servers share theirs until now.
	c.check("set "+key, p.settings.Set(key, value))
}
