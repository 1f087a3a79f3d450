package scenario

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim"
	"geminga/sim/world"
)

// site is one of several clusters that replicate the default namespace to each other.
type site struct {
	*story
	server, name string
}

func twoClusters(t *testing.T, settings ...string) (east, west site) {
	sites := clusters(t, []string{"east", "west"}, settings...)
	return sites[0], sites[1]
}

func clusters(t *testing.T, names []string, settings ...string) []site {
	home := begin(t, append(settings, "clusterName="+names[0])...)
	sites := []site{{home, "broker-1", names[0]}}
	for _, name := range names[1:] {
		away := *home
		away.Cluster = home.AddCluster(name, settings...)
		sites = append(sites, site{&away, name, name})
	}
	toAll := func(rules *policy.Set) { rules.Replication = new(policy.Names(strings.Join(names, ","))) }
	for _, s := range sites {
		for _, other := range sites {
			if other != s {
				s.admin(func(t *env.Task, a *broker.Admin) error {
					return a.CreateCluster(t, other.name, meta.KnownCluster{BrokerServiceURL: "pulsar://" + other.server + ":6650"})
				})
			}
		}
		s.admin(func(task *env.Task, a *broker.Admin) error {
			require.ErrorContains(t, a.ChangeNamespacePolicies(task, wire.DefaultNamespace, toAll), "not among the allowed clusters")
			return a.UpdateTenant(task, "public", meta.Tenant{AllowedClusters: names})
		})
		s.change(toAll)
	}
	return sites
}

func (s site) admin(call func(*env.Task, *broker.Admin) error) {
	s.Administer(s.server, "an admin call", call)
}

func (s site) change(edit func(*policy.Set)) {
	s.admin(func(t *env.Task, a *broker.Admin) error {
		return a.ChangeNamespacePolicies(t, wire.DefaultNamespace, edit)
	})
}

func (s site) parsed() wire.Topic {
	name, err := wire.ParseTopic(s.topic)
	require.NoError(s.t, err)
	return name
}

func (s site) replicator() (stats topic.ReplicatorStats) {
	s.admin(func(t *env.Task, a *broker.Admin) error {
		all, err := a.Stats(t, s.parsed())
		require.Len(s.t, all.Replicators, 1)
		stats = all.Replicators[0]
		return err
	})
	return stats
}

func (s site) replicated() *sim.Consumer {
	const subscription = "s"
	consumer := s.Subscribe(s.topic, subscription)
	s.admin(func(t *env.Task, a *broker.Admin) error { return a.SetReplicated(t, s.parsed(), subscription, true) })
	return consumer
}

func TestEntriesThatWereLostOnTheLinkAreSentAgainInOrder(t *testing.T) {
	east, west := twoClusters(t)
	got := west.Subscribe(west.topic, "s")
	east.Publish(east.topic, "a")
	require.Equal(t, []string{"a"}, got.Drain())
	east.Machine(east.server).BlackHoleConnections(east.Machine(west.server))
	east.Publish(east.topic, "b", "c")
	east.Advance(3 * time.Second)
	stats := east.replicator()
	require.EqualValues(t, 2, stats.BacklogEntries)
	require.GreaterOrEqual(t, stats.Delay, 3*time.Second)
	east.Publish(east.topic, "d")
	require.Equal(t, []string{"b", "c", "d"}, got.Receive(3))
	require.Empty(t, got.Drain())
	require.Zero(t, east.replicator().BacklogEntries)
}

func TestAResendIsRecognisedAfterBothClustersHaveReloaded(t *testing.T) {
	east, west := twoClusters(t, "brokerDeduplicationProducerInactivityTimeoutMinutes=1s", "snapshotAfterMessageBytes=1B")
	west.Subscribe(west.topic, "s").Close()
	east.Publish(east.topic, "a")
	east.Advance(time.Second)
	cut := west.World().PartitionOneWay([]*world.Machine{west.Machine(west.server)}, []*world.Machine{east.Machine(east.server)})
	east.Publish(east.topic, "b")
	east.Advance(3 * time.Second)
	west.Publish(west.topic, "later")
	require.EqualValues(t, 1, east.replicator().BacklogEntries)
	east.Restart(east.server, west.server)
	cut.End()
	east.Advance(time.Minute)
	require.Zero(t, east.replicator().BacklogEntries)
	require.Equal(t, []string{"a", "b", "later"}, west.Subscribe(west.topic, "s").Drain())
}

func TestProducersWithTheSameSequenceIdsAreAllReplicated(t *testing.T) {
	east, west := twoClusters(t, "brokerDeduplicationEnabled=true")
	got := west.Subscribe(west.topic, "s")
	one, other := east.producer("one"), east.producer("other")
	one.publish("a", sequence(0))
	one.publish("b", sequence(1))
	require.Equal(t, []string{"a", "b"}, got.Drain())
	east.Machine(east.server).ResetConnections(east.Machine(west.server))
	other.publish("c", sequence(0))
	other.publish("d", sequence(1))
	require.Equal(t, []string{"c", "d"}, got.Drain())
}

func TestReplicationAndItsSubscriptionsGoOnAfterALoadWithNoClient(t *testing.T) {
	east, west := twoClusters(t)
	west.Subscribe(west.topic, "all").Close()
	cut := east.Partition(east.server, west.server)
	consumer := east.replicated()
	publisher := east.producer("p")
	for _, value := range []string{"a", "b", "c"} {
		publisher.publish(value)
	}
	consumer.AckDurably("a", "c")
	consumer.Close()
	east.Restart(east.server)
	cut.End()
	east.Advance(time.Minute)
	east.Crash(east.server)
	require.Equal(t, []string{"a", "b", "c"}, west.Subscribe(west.topic, "all").Drain())
	require.Equal(t, []string{"b"}, west.Subscribe(west.topic, "s").Drain())
}

func TestAFailoverSkipsNothingThatOnlyExpiredOrNeverCame(t *testing.T) {
	east, west := twoClusters(t)
	consumer := east.replicated()
	east.Advance(3 * time.Second)
	west.Do("publish for the west alone", func(t *env.Task, _ *env.Env) error {
		producer, err := west.Client().NewProducer(t, client.ProducerOptions{Topic: west.topic})
		require.NoError(west.t, err)
		require.NoError(west.t, producer.Send(client.Outgoing{Value: []byte("local"), ReplicateTo: []string{wire.LocalOnly}}, nil))
		return producer.Close(t)
	})
	west.Publish(west.topic, "expires")
	consumer.Close()
	east.change(func(rules *policy.Set) { rules.TTL = new(time.Minute) })
	east.Advance(5 * time.Minute)
	west.Publish(west.topic, "acked")
	consumer = east.Subscribe(east.topic, "s")
	require.Equal(t, []string{"acked"}, consumer.Drain())
	consumer.AckThrough("acked")
	east.Advance(5 * time.Second)
	require.Equal(t, []string{"local", "expires"}, west.Subscribe(west.topic, "s").Drain())
}

func TestATopicThatIsMadeAnewIsNotTakenForItsResend(t *testing.T) {
	east, west := twoClusters(t)
	got := west.Subscribe(west.topic, "s")
	east.producer("p").publish("old")
	require.Equal(t, []string{"old"}, got.Drain())
	east.admin(func(t *env.Task, a *broker.Admin) error { return a.DeleteTopic(t, east.parsed(), true) })
	east.producer("p").publish("new")
	require.Equal(t, []string{"new"}, got.Drain())
}

func TestATopicWithUnreplicatedMessagesIsDeletedOnlyByForce(t *testing.T) {
	east, west := twoClusters(t)
	west.Crash(west.server)
	p := east.producer("p")
	p.publish("a")
	p.close()
	east.Advance(time.Second)
	require.NotEmpty(t, east.replicator().Trouble)
	east.admin(func(task *env.Task, a *broker.Admin) error {
		require.NoError(t, a.Unload(task, east.parsed()))
		require.ErrorContains(t, a.DeleteTopic(task, east.parsed(), false), "another cluster has yet to get")
		require.NoError(t, a.ClearBacklog(task, east.parsed(), wire.PulsarReplicatorPrefix+"west"))
		return a.DeleteTopic(task, east.parsed(), false)
	})
}

func TestChunksReachAClusterThatHasAnExclusiveProducer(t *testing.T) {
	east, west := twoClusters(t)
	got, large := west.Subscribe(west.topic, "s"), bytes.Repeat([]byte("chunk"), 100)
	for _, s := range []site{west, east} {
		s.Do("publish", func(t *env.Task, _ *env.Env) error {
			producer, err := s.Client().NewProducer(t, client.ProducerOptions{Topic: s.topic, AccessMode: client.ExclusiveAccess, Chunking: true, ChunkBytesMax: 64})
			require.NoError(s.t, err)
			require.NoError(s.t, producer.Send(client.Outgoing{Value: large}, nil))
			return producer.Flush(t)
		})
		s.Advance(time.Second)
	}
	require.Equal(t, slices.Repeat([]string{string(large)}, 2), got.Drain())
}

func TestAReplicatorIsRefusedByTheWrongCluster(t *testing.T) {
	east, _ := twoClusters(t)
	east.admin(func(t *env.Task, a *broker.Admin) error {
		return a.UpdateCluster(t, "west", meta.KnownCluster{BrokerServiceURL: "pulsar://broker-1:6650"})
	})
	east.Publish(east.topic, "a")
	east.Advance(time.Second)
	require.Contains(t, east.replicator().Trouble, "this is cluster east")
	require.Equal(t, []string{"a"}, east.Subscribe(east.topic, "s").Drain())
}

func TestTheNamesOfPulsarsReplicationAreRefused(t *testing.T) {
	s := begin(t)
	l, name := s.connect(), new(wire.PulsarReplicatorPrefix+"west")
	l.Send(&pb.CommandProducer{Topic: &s.topic, ProducerId: new(uint64(1)), RequestId: l.nextRequest(), ProducerName: name})
	l.refusedWith(pb.ServerError_NotAllowedError)
	l.Send(&pb.CommandSubscribe{Topic: &s.topic, ConsumerId: new(uint64(1)), RequestId: l.nextRequest(), Subscription: name, SubType: pb.CommandSubscribe_Shared.Enum()})
	l.refusedWith(pb.ServerError_NotAllowedError)
}

func TestAnAckThatACrashUndoesHasNotBeenTold(t *testing.T) {
	east, west := twoClusters(t)
	consumer := west.replicated()
	west.Publish(west.topic, "a")
	west.Advance(5 * time.Second)
	slow := west.Machine(west.server).Disk().Slow(time.Minute)
	consumer.AckThroughUnconfirmed("a")
	west.Advance(3 * time.Second)
	west.PowerCut(west.server)
	slow.End()
	require.Equal(t, []string{"a"}, east.Subscribe(east.topic, "s").Drain())
	west.Restart(west.server)
	require.Equal(t, []string{"a"}, west.Subscribe(west.topic, "s").Drain())
}

func TestAnAckThatAHurriedUnloadDropsHasNotBeenTold(t *testing.T) {
	east, west := twoClusters(t, "topicUnloadTimeoutMillis=1")
	c := east.consumer(exclusive)
	east.admin(func(t *env.Task, a *broker.Admin) error { return a.SetReplicated(t, east.parsed(), "billing", true) })
	east.publish("a", "b")
	c.receive(2)
	east.Advance(5 * time.Second)
	c.ack("a") // It is told at once, and the next must wait for its turn.
	c.ackUnconfirmed("b")
	require.Zero(t, east.stats().Subscriptions[0].BacklogEntries, "the statistics count an ack that is not yet synced")
	east.unload()
	require.Equal(t, []string{"b"}, east.consumer(exclusive).drain())
	require.Equal(t, []string{"b"}, west.Subscribe(west.topic, "billing").Drain())
}

func holdAbove(bytes int64) func(*policy.Set) {
	return func(rules *policy.Set) {
		rules.BacklogBytes = &policy.Quota[int64]{Limit: bytes, Action: policy.HoldProducers}
	}
}

func TestClustersThatAreBothOverTheirQuotasStillCatchUp(t *testing.T) {
	east, west := twoClusters(t)
	cut := east.Partition(east.server, west.server)
	for _, s := range []site{east, west} {
		s.change(holdAbove(10 << 10))
		s.Publish(s.topic, kibibytes(0, 12)...)
	}
	east.Advance(5 * time.Minute)
	cut.End()
	east.Advance(time.Minute)
	require.Zero(t, east.replicator().BacklogEntries)
	require.Zero(t, west.replicator().BacklogEntries)
}

func TestAStandbyOverItsQuotaHoldsEntriesBackAndTakesTheAcksThatFreeIt(t *testing.T) {
	east, west := twoClusters(t)
	west.change(holdAbove(10 << 10))
	consumer := east.replicated()
	values := kibibytes(0, 12)
	east.Publish(east.topic, values...)
	east.Advance(5 * time.Minute)
	east.Publish(east.topic, "held")
	east.Advance(time.Minute)
	require.EqualValues(t, 1, east.replicator().BacklogEntries)
	require.Contains(t, east.replicator().Trouble, "quota")
	consumer.AckThrough(values[11])
	east.Advance(5 * time.Minute)
	require.Equal(t, []string{"held"}, west.Subscribe(west.topic, "s").Drain())
}

func TestASubscriptionThatIsNotReplicatedTakesNoAcksFromElsewhere(t *testing.T) {
	east, west := twoClusters(t)
	own := west.Subscribe(west.topic, "s")
	consumer := east.replicated()
	east.Publish(east.topic, "a")
	consumer.AckThrough("a")
	east.Advance(time.Minute)
	own.Close()
	require.Equal(t, []string{"a"}, west.Subscribe(west.topic, "s").Drain())
}

func TestAnAckOfOneMemberOfAnExpiredBatchIsNotToldForAll(t *testing.T) {
	east, west := twoClusters(t)
	east.replicated().Close()
	east.Advance(5 * time.Second)
	east.change(func(rules *policy.Set) { rules.TTL = new(time.Minute) })
	east.producer("p").publish("", batchOf(0, 1))
	east.Do("ack one member late", func(task *env.Task, _ *env.Env) error {
		consumer, err := east.Client().Subscribe(task, client.ConsumerOptions{Topic: east.topic, Subscription: "s", Type: client.Shared})
		require.NoError(t, err)
		first, err := consumer.Receive(task)
		require.NoError(t, err)
		task.Sleep(150 * time.Second)
		return env.AwaitDone(task, func(done func(error)) { consumer.Ack(first, done) })
	})
	east.Advance(5 * time.Second)
	require.Equal(t, []string{"m0", "m1"}, west.Subscribe(west.topic, "s").Drain())
}

func TestAMessageThatFillsTheFramesPaddingIsReplicated(t *testing.T) {
	east, west := twoClusters(t, "maxMessageSize=1024")
	got, large := west.Subscribe(west.topic, "s"), string(bytes.Repeat([]byte("x"), 1024+wire.FramePaddingBytes-600))
	east.producer("p").publish(large)
	require.Equal(t, []string{large}, got.Drain())
}

func TestAClusterThatAdoptedASubscriptionDoesNotStartAThirdTooLate(t *testing.T) {
	sites := clusters(t, []string{"east", "west", "north"})
	east, west, north := sites[0], sites[1], sites[2]
	consumer := east.Subscribe(east.topic, "s")
	north.Subscribe(north.topic, "all").Close()
	east.Publish(east.topic, "a")
	east.Advance(10 * time.Minute) // The west has no subscription, and so trims its copy.

	east.Partition(east.server, north.server)
	east.admin(func(t *env.Task, a *broker.Admin) error { return a.SetReplicated(t, east.parsed(), "s", true) })
	east.Advance(30 * time.Second)
	require.Empty(t, west.Subscribe(west.topic, "s").Drain())
	north.admin(func(task *env.Task, a *broker.Admin) error {
		stats, err := a.Stats(task, north.parsed())
		require.Len(t, stats.Subscriptions, 2, "the west has told the north of it")
		return err
	})
	require.Equal(t, []string{"a"}, consumer.Drain())
	require.Equal(t, []string{"a"}, north.Subscribe(north.topic, "s").Drain())
}

func TestAnAckIsToldAlsoWhenTheTTLHasMovedTheReplicatorPastItsEntry(t *testing.T) {
	east, west := twoClusters(t)
	consumer := east.replicated()
	east.change(func(rules *policy.Set) { rules.TTL = new(time.Second) })
	east.Advance(5 * time.Second)
	slow := west.Machine(west.server).Disk().Slow(10 * time.Second)
	east.Publish(east.topic, "a")
	consumer.AckThrough("a")
	east.Advance(5 * time.Second)
	require.EqualValues(t, 1, east.replicator().Expired.Messages, "it expired before its receipt came")
	slow.End()
	east.Advance(30 * time.Second)
	east.Crash(east.server)
	require.Equal(t, []string{"a"}, west.Subscribe(west.topic, "all").Drain())
	require.Empty(t, west.Subscribe(west.topic, "s").Drain())
}

func TestAPartitionThatAReplicatorAddedKeepsALocalProducersMessages(t *testing.T) {
	west := begin(t, "clusterName=west")
	partition := func(index int) *story { return west.about(fmt.Sprint(west.topic, "-partition-", index)) }
	replicateTo := func(index, partitions int) {
		partition(index).producer(wire.ReplicatorPrefix+"east.1", func(c *pb.CommandProducer) {
			c.Metadata = wire.Passport{From: "east", To: "west", Partitions: partitions}.Pairs()
		})
	}
	replicateTo(0, 1)
	partition(0).subscribe()
	replicateTo(1, 3)

	unvisited := partition(2)
	unvisited.publish("a", "b", "c")
	require.Equal(t, []string{"a", "b", "c"}, unvisited.consumer(exclusive, fromLatest).drain())
}
