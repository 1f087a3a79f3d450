package sim

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/sim/cast"
	"geminga/sim/workload"
	"geminga/sim/world"
)

const (
	adminLatency = time.Millisecond
	adminHopsMax = 4
)

var errBrokerDown = errors.New("the broker is down")

// operator calls the brokers' Admin from a node of its own. It has no timeout, so a call that a live
// broker never answers fails the run.
type operator struct {
	fleet *fleet
	node  *world.Node
	only  *process // If set, another cluster, which is asked instead.
	calls int
}

// ask takes the brokers in turn, and follows an error that names the owner.
func (o *operator) ask(t *env.Task, call cast.Call) (err error) {
	o.calls++
	brokers := present(o.fleet.brokers)
	target := cmp.Or(o.only, brokers[o.calls%len(brokers)])
	for range adminHopsMax {
		err = o.askOne(t, target, call)
		moved, elsewhere := errors.AsType[*broker.NotOwnerError](err)
		if !elsewhere {
			break
		}
		target = o.fleet.byName[strings.TrimSuffix(moved.Owner, brokerPort)]
	}
	return err
}

// askOne crosses from one node to the other between turns, as a message would.
func (o *operator) askOne(t *env.Task, target *process, call cast.Call) error {
	w := o.fleet.world
	return env.AwaitDone(t, func(done func(error)) {
		reply := func(err error) { w.After(adminLatency, func() { o.node.Do(func() { done(err) }) }) }
		w.After(adminLatency, func() { serveAdmin(target, call, reply) })
	})
}

func serveAdmin(target *process, call cast.Call, reply func(error)) {
	if !target.ready() || target.machine.Paused() {
		reply(errBrokerDown)
		return
	}
	server := target.broker()
	server.loop.Do(func() {
		root := server.loop.Env.Root()
		death := root.OnClose(func() { reply(errBrokerDown) })
		root.Go(func(t *env.Task) {
			err := call(t, server.node.Admin())
			if server.loop.Alive() { // Or else it was killed earlier in this turn, and says nothing more.
				death.Cancel()
				reply(err)
			}
		})
	})
}

func (o *operator) create(t *env.Task, call cast.Call) error {
	if err := o.ask(t, call); !errors.Is(err, broker.ErrExists) {
		return err
	}
	return nil
}

func (o *operator) CreateNamespace(t *env.Task, namespace string) error {
	return o.create(t, func(t *env.Task, a *broker.Admin) error {
		return a.CreateNamespace(t, meta.NamespaceName(namespace), broker.NamespaceOptions{})
	})
}

func (o *operator) CreateTopic(t *env.Task, topic wire.Topic, partitions int) error {
	return o.create(t, func(t *env.Task, a *broker.Admin) error {
		if partitions == 0 {
			return a.CreateTopic(t, topic, nil)
		}
		return a.CreatePartitionedTopic(t, topic, partitions, nil)
	})
}

func (o *operator) Grow(t *env.Task, topic wire.Topic, partitions int) error {
	return o.ask(t, func(t *env.Task, a *broker.Admin) error { return a.GrowPartitionedTopic(t, topic, partitions) })
}

func (o *operator) SetTopicPolicy(t *env.Task, topic wire.Topic, p workload.Policy) error {
	return o.ask(t, func(t *env.Task, a *broker.Admin) error { return a.ChangeTopicPolicies(t, topic, replaceWith(p)) })
}

func (o *operator) SetNamespacePolicy(t *env.Task, namespace string, p workload.Policy) error {
	return o.ask(t, func(t *env.Task, a *broker.Admin) error {
		return a.ChangeNamespacePolicies(t, meta.NamespaceName(namespace), replaceWith(p))
	})
}

func (o *operator) Unload(t *env.Task, topic wire.Topic) error {
	return o.ask(t, func(t *env.Task, a *broker.Admin) error { return a.Unload(t, topic) })
}

func (o *operator) Terminate(t *env.Task, topic wire.Topic) error {
	return o.ask(t, func(t *env.Task, a *broker.Admin) error {
		_, err := a.Terminate(t, topic)
		return err
	})
}

// replaceWith leaves every rule that is off to the broker's default.
func replaceWith(p workload.Policy) func(*policy.Set) {
	set := policy.Set{
		Deduplication: unlessZero(p.Deduplication), TTL: unlessZero(p.TTL.Duration()),
		UnackedPerConsumer: unlessZero(p.UnackedPerConsumer), UnackedPerSubscription: unlessZero(p.UnackedPerSubscription),
	}
	if p.RetainFor != 0 {
		set.Retention = &policy.Retention{Time: max(p.RetainFor.Duration(), policy.Unlimited), Bytes: cmp.Or(p.RetainBytes, policy.Unlimited)}
	}
	if p.QuotaAction != "" && p.QuotaBytes > 0 {
		set.BacklogBytes = &policy.Quota[int64]{Limit: p.QuotaBytes, Action: p.QuotaAction}
	}
	if p.QuotaAction != "" && p.QuotaAge > 0 {
		set.BacklogAge = &policy.Quota[time.Duration]{Limit: p.QuotaAge.Duration(), Action: p.QuotaAction}
	}
	return func(stored *policy.Set) { *stored = set }
}

func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
