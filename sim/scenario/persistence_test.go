package scenario

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim"
)

func (s *story) recordOf(id wire.MessageID) meta.Ledger {
	s.t.Helper()
	record, err := meta.DecodeLedger(s.World().Metadata().Get(meta.LedgerKey(meta.LedgerID(id.Ledger))))
	require.NoError(s.t, err)
	return record
}

// groupsOf returns the groups of the bookies that a ledger's last fragment is on.
func (s *story) groupsOf(id wire.MessageID) (groups []string) {
	s.t.Helper()
	for _, bookie := range s.recordOf(id).LastFragment().Bookies {
		record, err := meta.Decode[meta.Bookie](s.World().Metadata().Get(meta.BookieKey(bookie)))
		require.NoError(s.t, err)
		groups = append(groups, record.Group)
	}
	slices.Sort(groups)
	return groups
}

func copies(write, ack int) *policy.Persistence {
	return &policy.Persistence{Ensemble: write, WriteQuorum: write, AckQuorum: ack}
}

func TestNewLedgersHaveTheQuorumsOfThePolicy(t *testing.T) {
	s := begin(t)
	s.subscribe()
	p := s.producer("p")
	before := p.publish("a")
	s.obey(policy.Set{Persistence: copies(1, 1)})
	p.sentAway()
	after := s.recordOf(s.producer("p").publish("b"))
	require.Equal(t, []int{3, 1, 1}, []int{s.recordOf(before).WriteQuorum, after.WriteQuorum, after.AckQuorum})
	require.Len(t, after.Holders, 1)
	require.Equal(t, []string{"a", "b"}, s.consumer(exclusive).drain())
	require.ErrorIs(t, s.attempt(func(t *env.Task, a *broker.Admin, name wire.Topic) error {
		return a.ChangeTopicPolicies(t, name, func(set *policy.Set) { set.Persistence = copies(len(s.Bookies())+1, 1) })
	}), broker.ErrInvalid)
}

func TestCopiesStayInTheirGroupsThroughFailureAndRepair(t *testing.T) {
	settings := []string{"lostBookieRecoveryDelay=5"}
	s := &story{Cluster: sim.NewCluster(t, sim.Options{Brokers: 1, Bookies: 7, Settings: settings}), t: t, topic: "orders", clientVersion: "story"}
	for i, group := range []string{"gold", "gold", "silver", "", "other", "other", "other"} {
		name := fmt.Sprint("bookie-", i+1)
		s.SetGroup(name, group)
		s.Restart(name)
	}
	s.Advance(15 * time.Second)
	s.obey(policy.Set{Persistence: copies(2, 2), BookieAffinity: &policy.BookieAffinity{Primary: "gold, spare", Secondary: "silver"}})
	s.subscribe()
	closed := s.publish("a")[0]
	s.unload()
	p := s.producer("p")
	require.Equal(t, []string{"gold", "gold"}, s.groupsOf(p.publish("b")))
	s.Crash("bookie-1")
	require.Equal(t, []string{"gold", "silver"}, s.groupsOf(p.publish("c")))
	s.Await("the closed ledger is repaired", func() bool { return slices.Equal([]string{"gold", "silver"}, s.groupsOf(closed)) })
	s.Crash("bookie-3")
	require.Equal(t, []string{"", "gold"}, s.groupsOf(s.producer("q").publish("d")))
}

func TestATopicWithNoBookiesOfItsOwnWaitsUntilItsAffinityIsRemoved(t *testing.T) {
	s := begin(t)
	for _, name := range s.Bookies() {
		s.SetGroup(name, "other")
		s.Restart(name)
	}
	s.obey(policy.Set{BookieAffinity: &policy.BookieAffinity{Primary: "gold"}})
	s.producer("p").send("a")
	s.Advance(10 * time.Second)
	require.Empty(t, s.World().Metadata().List(string(meta.NewTopicKey("public/default", s.topic).MessageLog())+"/0"))
	s.obey(policy.Set{})
	s.producer("q").publish("b")
}

func TestAMarkDeleteRateHoldsBackOnlyAcksThatNobodyWaitsFor(t *testing.T) {
	s := begin(t)
	slow := copies(3, 2)
	slow.AckWritesPerSecond = 0.1
	s.obey(policy.Set{Persistence: slow})
	c := s.consumer(shared)
	s.publish("a", "b", "c")
	c.receive(3)
	c.ack("a")
	c.ackUnconfirmed("b")
	s.Advance(11 * time.Second)
	c.ackUnconfirmed("c")
	s.Advance(time.Second)
	s.crashBroker()
	require.Equal(t, []string{"c"}, s.unacked())
}

func TestAcksThatNobodyWaitsForAreWrittenOnTimeAmongManyTopics(t *testing.T) {
	for _, c := range []struct {
		topics, undone int
		crashAfter     time.Duration
	}{{250, 0, 100 * time.Millisecond}, {300, 300 - 256, 100 * time.Millisecond}, {300, 0, time.Second}} {
		s := begin(t)
		var consumers []*consumer
		for i := range c.topics {
			topic := s.about(fmt.Sprint("orders-", i))
			consumers = append(consumers, topic.consumer(exclusive))
			topic.publish("a")
			consumers[i].receive(1)
		}
		s.Advance(time.Second)
		for _, one := range consumers {
			one.Send(&pb.CommandAck{ConsumerId: one.asked.ConsumerId, AckType: pb.CommandAck_Individual.Enum(), MessageId: one.idsOf([]string{"a"})})
		}
		s.Advance(c.crashAfter)
		s.crashBroker()
		undone := 0
		for _, one := range consumers {
			undone += len(one.story.unacked())
		}
		require.Equal(t, c.undone, undone, "%+v", c)
	}
}

func TestDeduplicationMarksAreSnapshottedOnTime(t *testing.T) {
	for interval, want := range map[time.Duration]bool{0: false, 10 * time.Second: true} {
		s := begin(t)
		s.obey(policy.Set{Deduplication: new(true), SnapshotInterval: &interval})
		s.producer("p").publish("a")
		s.Advance(15 * time.Second)
		// With no subscription, only a snapshot writes to the state log.
		links := s.World().Metadata().List(string(meta.NewTopicKey("public/default", s.topic).StateLog()) + "/0")
		require.Equal(t, want, len(links) > 0)
	}
}
