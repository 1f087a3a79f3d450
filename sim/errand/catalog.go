package errand

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim/draw"
)

// cataloguer creates, grows and deletes topics that no client uses, so it knows at every step which
// exist. Listings, descriptions and policies must agree at once, and a watcher in the end.
type cataloguer struct {
	*runner
	shelf [3]listing
}

type listing struct {
	exists     bool
	partitions int
	ttl        time.Duration
}

func (c *cataloguer) nameOf(index int) wire.Topic { return c.topic(fmt.Sprintf("shelf-%d", index)) }

// names lists the first so many of the topics.
func (c *cataloguer) names(topics int) (names []string) {
	for i, l := range c.shelf[:topics] {
		for _, name := range broker.Members(c.nameOf(i), l.partitions) {
			if l.exists {
				names = append(names, name.String())
			}
		}
	}
	slices.Sort(names)
	return names
}

func (c *cataloguer) round() {
	const watched = 2
	watcher, pattern := c.dial(draw.Pick(c.env.Rand, c.site.Addresses...)), c.topic("shelf").String()+"-[01]"
	defer watcher.scope.Close()
	watcher.send(hello())
	c.Doing = "starting to watch"
	watcher.ask(&pb.CommandWatchTopicList{RequestId: watcher.nextRequest(), WatcherId: new(uint64(1)), Namespace: new(string(c.namespace)), TopicsPattern: &pattern})
	for range 3 {
		index := c.env.Rand.IntN(len(c.shelf))
		c.change(c.nameOf(index), &c.shelf[index])
		c.verify(c.nameOf(index), c.shelf[index])
	}
	want := c.names(watched)
	c.Doing = fmt.Sprintf("waiting for a watcher to be told of just %v", want)
	watcher.await(func() bool { return slices.Equal(told(watcher.heard), want) })
	c.Doing = "listing by a pattern"
	if answer := watcher.ask(&pb.CommandGetTopicsOfNamespace{RequestId: watcher.nextRequest(), Namespace: new(string(c.namespace)), TopicsPattern: &pattern}); answer != nil {
		got := answer.GetGetTopicsOfNamespaceResponse().GetTopics()
		c.require(refused(answer) || slices.Equal(got, want), wrongAnswer, "%s matched %v, and not %v", pattern, got, want)
	}
	watcher.ask(&pb.CommandWatchTopicListClose{RequestId: watcher.nextRequest(), WatcherId: new(uint64(1))})
}

// told is the list that a watcher has built from what it heard.
func told(heard []*pb.BaseCommand) (names []string) {
	for _, command := range heard {
		update := command.GetWatchTopicUpdate()
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(update.GetDeletedTopics(), name) })
		names = slices.Concat(names, update.GetNewTopics(), command.GetWatchTopicListSuccess().GetTopic())
	}
	slices.Sort(names)
	return names
}

func (c *cataloguer) change(name wire.Topic, l *listing) {
	switch {
	case !l.exists:
		*l = listing{exists: true, partitions: c.env.Rand.IntN(3)}
		c.createTopic(name, l.partitions)
	case l.partitions > 0 && c.chance(25):
		l.partitions++
		c.admin("growing "+name.String(), func(t *env.Task, a *broker.Admin) error { return a.GrowPartitionedTopic(t, name, l.partitions) })
	case c.chance(35):
		l.ttl += time.Hour
		c.admin("setting a policy on "+name.String(), func(t *env.Task, a *broker.Admin) error {
			return a.ChangeTopicPolicies(t, name, func(set *policy.Set) { set.TTL = new(l.ttl) })
		})
	case c.chance(20):
		c.refusedAs(broker.ErrNotEmpty, "the deletion of a namespace with topics", func(t *env.Task, a *broker.Admin) error {
			return a.DeleteNamespace(t, c.namespace, false)
		})
		c.recreateNamespace()
		clear(c.shelf[:])
	default:
		c.deleteTopic(name)
		*l = listing{}
	}
}

func (c *cataloguer) verify(name wire.Topic, want listing) {
	names := query(c.runner, "listing its topics", func(t *env.Task, a *broker.Admin) ([]string, error) {
		return a.Topics(t, c.namespace, broker.AllDomains)
	})
	c.require(slices.Equal(names, c.names(len(c.shelf))), wrongAnswer, "they are [%s], and should be %v", strings.Join(names, " "), c.names(len(c.shelf)))
	var got listing
	got.exists = c.admin("describing "+name.String(), func(t *env.Task, a *broker.Admin) error {
		described, err := a.Describe(t, name, false)
		if err != nil {
			return err
		}
		policies, err := a.TopicPolicies(t, name)
		got.partitions, got.ttl = described.Partitions, policies.Own.Over(policy.Effective{}).TTL
		return err
	}, broker.ErrNotFound)
	c.require(got == want, wrongAnswer, "it is %+v, and should be %+v", got, want)
}
