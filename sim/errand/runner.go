package errand

import (
	"fmt"
	"time"

	"geminga/impl/assert"
	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/model"
	"geminga/sim/cast"
	"geminga/sim/draw"
)

// runner is one errand under way.
type runner struct {
	*Crew
	cast.Actor
	written   letter // The last.
	env       *env.Env
	name      string
	namespace meta.NamespaceName
	objected  bool

	credentials client.Credentials
}

// require objects unless something holds. Only an errand's first objection is kept: the rest follow from it.
func (r *runner) require(holds bool, broken model.Guarantee, format string, args ...any) {
	if !holds && !r.objected {
		r.objected = true
		evidence := fmt.Sprintf("%s, while %s: %s", r.name, r.Doing, fmt.Sprintf(format, args...))
		r.env.Log.Error(evidence)
		r.Objections = append(r.Objections, Objection{broken, evidence})
	}
}

func (r *runner) chance(percent int) bool { return r.env.Rand.IntN(100) < percent }

// admin persists with a call, and reports whether it succeeded.
func (r *runner) admin(doing string, call cast.Call, final ...error) bool {
	return r.Persist(doing, func() error { return r.askImpatiently(call) }, final...) == nil
}

// askImpatiently often gives a call up halfway, as a request that times out would.
func (r *runner) askImpatiently(call cast.Call) error {
	if r.Healed() || r.chance(70) {
		return r.site.Ask(r.Task, call)
	}
	patience := time.Millisecond << r.env.Rand.IntN(7)
	return r.site.Ask(r.Task, func(t *env.Task, a *broker.Admin) error {
		scope := t.Scope().Child()
		defer scope.Close()
		scope.After(patience, scope.Close)
		return env.DoIn(t, scope, func(t *env.Task) error { return call(t, a) })
	})
}

// insist persists until it has something.
func insist[T any](r *runner, doing string, attempt func() (T, error)) (value T) {
	_ = r.Persist(doing, func() (err error) { // With no final error, it cannot fail.
		value, err = attempt()
		return err
	})
	return value
}

// query persists with a call that has a result.
func query[T any](r *runner, doing string, call func(*env.Task, *broker.Admin) (T, error)) T {
	return insist(r, doing, func() (value T, err error) {
		err = r.site.Ask(r.Task, func(t *env.Task, a *broker.Admin) (err error) {
			value, err = call(t, a)
			return err
		})
		return value, err
	})
}

// ownerOf returns the address of the broker that serves a topic.
func (r *runner) ownerOf(name wire.Topic) string {
	return query(r, "finding the owner of "+name.String(), func(t *env.Task, a *broker.Admin) (string, error) {
		address, _, err := a.Lookup(t, name)
		return address, err
	})
}

func (r *runner) topic(local string) wire.Topic { return r.topicIn("persistent", local) }

func (r *runner) topicIn(scheme, local string) wire.Topic {
	name, err := wire.ParseTopic(scheme + "://" + string(r.namespace) + "/" + local)
	assert.That(err == nil, "an errand's own topic has a bad name")
	return name
}

func (r *runner) createNamespace() {
	options := broker.NamespaceOptions{Bundles: draw.Pick[uint32](r.env.Rand, 1, 1, 2)}
	r.admin("creating its namespace", func(t *env.Task, a *broker.Admin) error { return a.CreateNamespace(t, r.namespace, options) }, broker.ErrExists)
}

func (r *runner) recreateNamespace() {
	r.admin("deleting its namespace", func(t *env.Task, a *broker.Admin) error { return a.DeleteNamespace(t, r.namespace, true) }, broker.ErrNotFound)
	r.createNamespace()
}

func (r *runner) createTopic(name wire.Topic, partitions int) {
	properties := map[string]string{"errand": r.name}
	r.admin("creating "+name.String(), func(t *env.Task, a *broker.Admin) error {
		if partitions == 0 {
			return a.CreateTopic(t, name, properties)
		}
		return a.CreatePartitionedTopic(t, name, partitions, properties)
	}, broker.ErrExists)
}

// deleteTopic asks politely at first. After a failure it sometimes stays away, which leaves a deletion
// that was cut short to the brokers.
func (r *runner) deleteTopic(name wire.Topic) {
	const absence = 12 * time.Second
	force := r.chance(70)
	remove := func(t *env.Task, a *broker.Admin) error { return a.DeleteTopic(t, name, force) }
	r.Doing = "deleting " + name.String()
	if !r.Failed(r.askImpatiently(remove)) {
		return
	}
	if force && r.chance(50) {
		r.Pause(absence)
	}
	force = true
	r.admin("deleting "+name.String(), remove, broker.ErrNotFound)
}

func (r *runner) clientConfig() client.Config {
	config := cast.ClientConfig(r.site.Addresses)
	config.Credentials = r.credentials
	return config
}

// connect returns a client that the caller must close.
func (r *runner) connect() *client.Client {
	c, err := client.New(r.env, r.env.Root(), r.clientConfig())
	assert.That(err == nil, "an errand's client is badly configured")
	return c
}

func (r *runner) router(c *client.Client, options client.ProducerOptions) *client.Router {
	return insist(r, "creating a producer on "+options.Topic, func() (*client.Router, error) { return c.NewRouter(r.Task, options) })
}

func (r *runner) subscribe(c *client.Client, sources client.Sources, options client.ConsumerOptions) *client.MultiConsumer {
	doing := fmt.Sprintf("subscribing to %s%s", options.Topic, sources.Pattern)
	return insist(r, doing, func() (*client.MultiConsumer, error) { return c.SubscribeAll(r.Task, sources, options) })
}
