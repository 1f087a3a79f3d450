package geo

import (
	"time"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/topic"
	"geminga/impl/wire"
)

// Setup creates the topic and the replicated subscription in the first cluster alone, and waits for them in the others.
func (r *Run) Setup() {
	r.spawn("setup", func(a *actor) {
		for i := range r.sites {
			a.join(i)
		}
		a.ask(0, "creating the topic", func(t *env.Task, admin *broker.Admin) error {
			if r.plan.Partitions == 0 {
				return admin.CreateTopic(t, r.topic, nil)
			}
			return admin.CreatePartitionedTopic(t, r.topic, r.plan.Partitions, nil)
		})
		for i := range r.sites {
			a.ask(i, "waiting for the topic", func(t *env.Task, admin *broker.Admin) error {
				_, err := admin.Describe(t, r.topic, false)
				return err
			})
		}
		for _, member := range r.members {
			a.subscribeAtHome(member)
			for i := 1; i < len(r.sites); i++ {
				a.createSubscription(i, member, auditSubscription)
				a.awaitStats(i, member, "the replicated subscription", func(s topic.Stats) bool { return len(s.Subscriptions) == 2 })
			}
		}
	})
}

func (a *actor) join(site int) {
	all := ""
	for i, other := range a.sites {
		if all += string(other.Name) + ","; i != site {
			a.ask(site, "registering a cluster", func(t *env.Task, admin *broker.Admin) error {
				return admin.CreateCluster(t, string(other.Name), meta.KnownCluster{BrokerServiceURL: other.URL})
			})
		}
	}
	rules := policy.Set{Replication: new(policy.Names(all)), Deduplication: &a.plan.Deduplication, SchemaCompatibility: new(policy.AlwaysCompatible)}
	rules.UnackedPerConsumer, rules.UnackedPerSubscription = new(int64(0)), new(int64(0)) // The audit takes all without acking.
	if a.plan.Rate > 0 {
		rules.ReplicatorDispatchRate = &policy.Rate{Messages: int64(a.plan.Rate), Period: time.Second}
	}
	a.ask(site, "creating the tenant", func(t *env.Task, admin *broker.Admin) error {
		return admin.CreateTenant(t, namespace.Tenant(), meta.Tenant{AllowedClusters: rules.Replication.List()})
	})
	a.ask(site, "creating the namespace", func(t *env.Task, admin *broker.Admin) error {
		return admin.CreateNamespace(t, namespace, broker.NamespaceOptions{Bundles: 2, Policies: rules})
	})
}

func (a *actor) subscribeAtHome(member wire.Topic) {
	a.createSubscription(0, member, auditSubscription)
	a.createSubscription(0, member, roamersSubscription)
	a.ask(0, "replicating a subscription", func(t *env.Task, admin *broker.Admin) error {
		return admin.SetReplicated(t, member, roamersSubscription, true)
	})
}

func (a *actor) createSubscription(site int, member wire.Topic, name string) {
	a.ask(site, "creating a subscription", func(t *env.Task, admin *broker.Admin) error {
		return admin.CreateSubscription(t, member, name, wire.Earliest(), nil)
	})
}

func (a *actor) grow() {
	if a.plan.GrowAfter == 0 || a.plan.Partitions == 0 {
		return
	}
	a.Pause(a.plan.GrowAfter.Duration())
	a.ask(0, "adding a partition", func(t *env.Task, admin *broker.Admin) error {
		return admin.GrowPartitionedTopic(t, a.topic, a.plan.Partitions+1)
	})
	added := a.topic.WithPartition(int32(a.plan.Partitions))
	a.subscribeAtHome(added)
	a.members = append(a.members, added)
}
