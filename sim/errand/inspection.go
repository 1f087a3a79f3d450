package errand

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/topic"
	"geminga/impl/topic/dispatch"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/model"
	"geminga/sim/cast"
	"geminga/sim/draw"
)

// inspect is an operator who reads the figures of the workload's topics, and makes some mistakes.
func (r *runner) inspect() {
	seen := query(r, "observing a broker", func(t *env.Task, a *broker.Admin) (broker.Observation, error) { return a.Observe(t, true), nil })
	r.require(seen.PendingPublishBytes >= 0 && len(seen.Topics) <= seen.LoadedTopics, wrongAnswer, "it says %+v", seen)
	for _, loaded := range seen.Topics {
		r.checkStats(loaded.Name, &loaded.Stats)
	}
	for _, planned := range r.site.Topics {
		if name, err := wire.ParseTopic(planned.Name); err == nil {
			r.askForStats(draw.Pick(r.env.Rand, broker.Members(name, planned.Partitions)...))
		}
	}
	owner := query(r, "looking a coordinator up", func(t *env.Task, a *broker.Admin) (string, error) {
		return a.LookupCoordinator(t, uint64(a.Coordinators(t)-1))
	})
	r.require(owner != "", wrongAnswer, "it has no address")
	brokers := query(r, "listing the brokers", func(t *env.Task, a *broker.Admin) ([]meta.Presence, error) { return a.Brokers(t) })
	r.require(!slices.ContainsFunc(brokers, func(b meta.Presence) bool { return b.Address == "" }), wrongAnswer, "one of %v has no address", brokers)
	r.createTopic(r.topic("plain"), 0)
	r.createTopic(r.topic("wide"), 2)
	for range 4 {
		m := draw.Pick(r.env.Rand, r.mistakes()...)
		r.refusedAs(m.kind, m.what, m.call)
	}
	policies := query(r, "reading its policies", func(t *env.Task, a *broker.Admin) (broker.Policies, error) {
		return a.NamespacePolicies(t, r.namespace)
	})
	r.require(policies.Own == policy.Set{}, wrongAnswer, "a change that was refused left %+v", policies.Own)
}

// askForStats makes one attempt, since the topic may not exist yet.
func (r *runner) askForStats(name wire.Topic) {
	var stats topic.Stats
	r.Doing = "reading the stats of " + name.String()
	if !r.Failed(r.site.Ask(r.Task, func(t *env.Task, a *broker.Admin) (err error) {
		stats, err = a.Stats(t, name)
		return err
	})) {
		r.checkStats(name, &stats)
		for i := range stats.Subscriptions {
			r.peekAtFront(name, stats.Subscriptions[i].MarkDelete)
		}
	}
}

// peekAtFront reads the entry after a cursor, which may be acked and trimmed meanwhile.
func (r *runner) peekAtFront(name wire.Topic, markDelete wire.MessageID) {
	id := wire.MessageID{Ledger: markDelete.Ledger, Entry: markDelete.Entry + 1}
	if payload, found := r.entry(name, id); found {
		r.require(payload.HasChecksum && payload.Verify() == nil, model.Durable, "%v of %s fails its checksum", id, name)
	}
}

// entry makes one attempt. A broker that has yet to learn that it lost the topic may find nothing.
func (r *runner) entry(name wire.Topic, id wire.MessageID) (payload wire.Payload, found bool) {
	r.Doing = "looking at an entry"
	var stored []byte
	if r.Failed(r.site.Ask(r.Task, func(t *env.Task, a *broker.Admin) error {
		e, err := a.Entry(t, name, id)
		if err == nil {
			stored = slices.Clone(e.Payload)
		}
		return err
	})) {
		return payload, false
	}
	payload, err := wire.SplitPayload(stored)
	r.require(err == nil, model.Durable, "%v of %s is %q", id, name, stored)
	return payload, true
}

func (r *runner) checkStats(name wire.Topic, stats *topic.Stats) {
	r.require(min(stats.BacklogBytes, stats.HiddenEntries) >= 0 && stats.BacklogBytes <= stats.StorageBytes, wrongAnswer,
		"%s stores %d bytes, with a backlog of %d and %d hidden entries", name, stats.StorageBytes, stats.BacklogBytes, stats.HiddenEntries)
	alone := slices.ContainsFunc(stats.Producers, func(p topic.ProducerStats) bool { return p.AccessMode != pb.ProducerAccessMode_Shared })
	r.require(!alone || len(stats.Producers) == 1, wrongAnswer, "an exclusive producer of %s has company: %+v", name, stats.Producers)
	for i := range stats.Subscriptions {
		s := &stats.Subscriptions[i]
		r.require(min(s.BacklogEntries, s.BacklogBytes, s.DelayedEntries, s.Unacked) >= 0, wrongAnswer, "a figure of %s is negative: %+v", name, s)
		r.require(s.Type != pb.CommandSubscribe_Exclusive || len(s.Consumers) <= 1, model.Exclusive, "%s has two consumers on %+v", name, s)
		var ranges []dispatch.Range
		for j := range s.Consumers {
			r.require(s.Consumers[j].Unacked >= 0, wrongAnswer, "a consumer of %s holds less than nothing: %+v", name, s)
			ranges = append(ranges, s.Consumers[j].Ranges...)
		}
		slices.SortFunc(ranges, func(a, b dispatch.Range) int { return cmp.Compare(a.First, b.First) })
		for j := 1; j < len(ranges); j++ {
			r.require(ranges[j-1].Last < ranges[j].First, model.KeyShared, "on %s of %s, the ranges %v and %v overlap", s.Name, name, ranges[j-1], ranges[j])
		}
	}
}

// refusedAs persists with a call that must never succeed, until it is refused in the right way.
func (r *runner) refusedAs(kind error, what string, call cast.Call) {
	err := r.Persist("waiting for the refusal of "+what, func() error { return r.site.Ask(r.Task, call) }, kind)
	r.require(errors.Is(err, kind), wrongAnswer, "it succeeded")
}

type mistake struct {
	kind error
	what string
	call cast.Call
}

func (r *runner) mistakes() []mistake {
	type (
		task  = *env.Task
		admin = *broker.Admin
	)
	plain, wide, missing, fleeting := r.topic("plain"), r.topic("wide"), r.topic("missing"), r.topicIn("non-persistent", "plain")
	create := func(name meta.NamespaceName, options broker.NamespaceOptions) cast.Call {
		return func(t task, a admin) error { return a.CreateNamespace(t, name, options) }
	}
	grow := func(name wire.Topic, partitions int) cast.Call {
		return func(t task, a admin) error { return a.GrowPartitionedTopic(t, name, partitions) }
	}
	set := func(policies policy.Set) cast.Call {
		return func(t task, a admin) error {
			return a.ChangeNamespacePolicies(t, r.namespace, func(stored *policy.Set) { *stored = policies })
		}
	}
	return []mistake{
		{broker.ErrExists, "a second namespace", create(r.namespace, broker.NamespaceOptions{})},
		{broker.ErrInvalid, "a namespace's bad name", create("public/a b", broker.NamespaceOptions{})},
		{broker.ErrNotFound, "a missing tenant", create("nobody/home", broker.NamespaceOptions{})},
		{broker.ErrInvalid, "too many bundles", create("public/vast", broker.NamespaceOptions{Bundles: meta.BundlesMax + 1})},
		{broker.ErrWrongKind, "partitions for a plain topic", grow(plain, 2)},
		{broker.ErrInvalid, "fewer partitions", grow(wide, draw.Pick(r.env.Rand, 0, 1))},
		{broker.ErrNotFound, "the growth of a missing topic", grow(missing, 2)},
		{broker.ErrInvalid, "a negative TTL", set(policy.Set{TTL: new(-time.Second)})},
		{broker.ErrInvalid, "a negative limit", set(policy.Set{UnackedPerConsumer: new(int64(-1))})},
		{broker.ErrInvalid, "a retention of nothing", set(policy.Set{Retention: &policy.Retention{Time: draw.Pick[time.Duration](r.env.Rand, -2, 1)}})},
		{broker.ErrInvalid, "a quota with no action", set(policy.Set{BacklogBytes: &policy.Quota[int64]{Limit: 1}})},
		{broker.ErrInvalid, "a partition on its own", func(t task, a admin) error { return a.CreateTopic(t, wide.WithPartition(5), nil) }},
		{broker.ErrWrongKind, "a partition's deletion", func(t task, a admin) error { return a.DeleteTopic(t, wide.WithPartition(0), true) }},
		{broker.ErrNotFound, "a missing topic's deletion", func(t task, a admin) error { return a.DeleteTopic(t, missing, true) }},
		{broker.ErrNotFound, "a missing topic's unload", func(t task, a admin) error { return a.Unload(t, missing) }},
		{broker.ErrInUse, "the system's deletion", func(t task, a admin) error { return a.DeleteNamespace(t, meta.SystemNamespace, true) }},
		{broker.ErrNotFound, "a missing bookie", func(t task, a admin) error { return a.Recommission(t, "nowhere:3181") }},
		{broker.ErrWrongKind, "a partition's policies", func(t task, a admin) error {
			return a.ChangeTopicPolicies(t, wide.WithPartition(0), func(*policy.Set) {})
		}},
		{broker.ErrWrongKind, "the termination of what cannot end", func(t task, a admin) error {
			_, err := a.Terminate(t, draw.Pick(r.env.Rand, fleeting, wide))
			return err
		}},
		{broker.ErrNotFound, "a missing entry", func(t task, a admin) error {
			_, err := a.Entry(t, plain, wire.MessageID{Ledger: 1, Entry: 1})
			return err
		}},
	}
}
