package geo

import (
	"fmt"

	"geminga/impl/assert"
	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/model"
	"geminga/sim/cast"
)

const (
	tick = cast.Tick

	namespace           = meta.NamespaceName("geo/geo")
	auditSubscription   = "audit"
	roamersSubscription = "roaming"
)

// Site is one cluster.
type Site struct {
	Name      model.Cluster
	Addresses []string
	URL       string
	// Ask makes one attempt at a call, on whichever broker will do.
	Ask func(*env.Task, cast.Call) error
}

// Run acts out a plan on a node that must not crash. The order of calls is Setup, Start and Heal.
type Run struct {
	cast.Cast
	// Record is what the checker judges. Final means that every consumer has read to its end.
	Record model.Replication
	Final  bool

	plan    *Plan
	sites   []Site
	env     *env.Env
	topic   wire.Topic
	members []wire.Topic // Those that publishers in the first cluster may use.
}

// actor is one task of a run.
type actor struct {
	*Run
	cast.Actor
}

// NewRun returns a run that has not begun.
func NewRun(e *env.Env, plan *Plan, sites []Site) *Run {
	name, err := wire.ParseTopic("persistent://" + string(namespace) + "/letters")
	assert.That(err == nil, "the replicated topic has a bad name")
	r := &Run{plan: plan, sites: sites, env: e, topic: name, members: broker.Members(name, plan.Partitions)}
	for _, site := range sites {
		r.Record.Replicas = append(r.Record.Replicas, model.Replica{Cluster: site.Name, Logs: make([][]model.Copy, len(r.members)+1)})
	}
	return r
}

func (r *Run) spawn(name string, work func(*actor)) *actor {
	a := &actor{Run: r}
	r.Go(r.env, &a.Actor, "replication's "+name, func() { work(a) })
	return a
}

// Start begins the scripts, and the audit that follows them.
func (r *Run) Start() {
	var scripts []*actor
	for i, publisher := range r.plan.Publishers {
		scripts = append(scripts, r.spawn(fmt.Sprintf("publisher-%d", i), func(a *actor) { a.publish(publisher) }))
	}
	scripts = append(scripts, r.spawn("roamer", (*actor).roam), r.spawn("operator", (*actor).grow))
	r.spawn("audit", func(a *actor) { a.audit(scripts) })
}

func (r *Run) site(number int) int { return max(number, 0) % len(r.sites) }

func (a *actor) await(what string, holds func() bool) {
	for a.Doing = "waiting for " + what; !holds(); {
		a.Task.Sleep(tick)
	}
}

func (a *actor) persist(site int, doing string, attempt func() error, final ...error) {
	_ = a.Persist(doing+" in "+string(a.sites[site].Name), attempt, final...) // A final error is as good as success.
}

// ask persists until a call has succeeded, or finds that an earlier attempt had.
func (a *actor) ask(site int, doing string, call cast.Call) {
	a.persist(site, doing, func() error { return a.sites[site].Ask(a.Task, call) }, broker.ErrExists)
}

func (a *actor) stats(site int, member wire.Topic) (stats topic.Stats) {
	a.ask(site, "asking for the statistics of "+member.String(), func(t *env.Task, admin *broker.Admin) (err error) {
		stats, err = admin.Stats(t, member)
		return err
	})
	return stats
}

func (a *actor) awaitStats(site int, member wire.Topic, what string, holds func(topic.Stats) bool) {
	for stats := a.stats(site, member); !holds(stats); stats = a.stats(site, member) {
		a.Doing = fmt.Sprintf("waiting for %s on %s in %s, whose replicators are %+v", what, member, a.sites[site].Name, stats.Replicators)
		a.Task.Sleep(5 * tick)
	}
}

// connect returns a client that the caller must close.
func (a *actor) connect(site int) *client.Client {
	config := cast.ClientConfig(a.sites[site].Addresses)
	config.DiscoveryInterval = 0
	c, err := client.New(a.env, a.env.Root(), config)
	assert.That(err == nil, "a client of the replicated topic is badly configured")
	return c
}

func (a *actor) subscribe(site int, c *client.Client, options client.ConsumerOptions) (consumer *client.Consumer) {
	options.WaitIfBusy = true
	a.persist(site, "subscribing to "+options.Topic, func() (err error) {
		consumer, err = c.Subscribe(a.Task, options)
		return err
	})
	return consumer
}
