package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// received returns a consumer that has got m0 and so on, each an entry of its own.
func (s *story) received(subType pb.CommandSubscribe_SubType, count int) *consumer {
	s.t.Helper()
	c := s.consumer(subType)
	s.publish(numbered(0, count)...)
	c.receive(count)
	return c
}

// apache/pulsar#14327
func TestAnAbortGivesBackOnlyItsOwnMembersOfABatch(t *testing.T) {
	for _, subType := range []pb.CommandSubscribe_SubType{exclusive, failover, shared, keyShared} {
		t.Run(subType.String(), func(t *testing.T) {
			s := begin(t)
			c, first, second := s.consumer(subType), s.transaction(), s.transaction()
			s.producer("p").publishBatch(batchOf(0, 1, 2, 3, 4))
			c.receive(5)
			c.claim(first, "m0", "m1")
			c.claim(second, "m2", "m3", "m4")
			second.end(abort)
			require.Equal(t, numbered(2, 5), c.drain())
			first.end(commit)
			c.close()
			require.Equal(t, numbered(2, 5), s.unacked())
		})
	}
}

func TestClaimsOnMembersOfABatchSurviveAReload(t *testing.T) {
	afterEachReload(t, func(t *testing.T, reload func(*story)) {
		s := begin(t)
		c, first, second := s.consumer(shared), s.transaction(), s.transaction()
		s.producer("p").publishBatch(batchOf(0, 1, 2, 3, 4))
		c.receive(5)
		c.ack("m0")
		c.claim(first, "m1")
		c.claim(second, "m2", "m3")
		reload(s)
		earlier := c
		c = s.consumer(shared)
		require.Equal(t, []string{"m4"}, c.drain())
		c.got = earlier.got
		require.Equal(t, new(conflict), c.tryClaim(second, "m1"))
		require.Equal(t, new(conflict), c.tryClaim(second, "m0"))
		first.end(abort)
		second.end(commit)
		reload(s)
		require.Equal(t, []string{"m1", "m4"}, s.unacked())
	})
}

// apache/pulsar#14371
func TestAnAbortedCumulativeClaimMakesConsumersStartAgain(t *testing.T) {
	s := begin(t)
	c, first, second := s.received(exclusive, 5), s.transaction(), s.transaction()
	c.claimThrough(first, "m2")
	first.end(abort)
	c.sentAway()
	require.NotNil(t, c.tryClaimThrough(second, "m4"), "what it had prefetched would cover the rest")
	second.end(commit)
	require.Equal(t, numbered(0, 5), s.unacked())
}

func TestACumulativeClaimIntoABatchSurvivesAReload(t *testing.T) {
	eitherWay(t, func(t *testing.T, action pb.TxnAction) {
		afterEachReload(t, func(t *testing.T, reload func(*story)) {
			s := begin(t)
			c, tx := s.received(exclusive, 2), s.transaction()
			s.producer("p").publishBatch(batchOf(2, 3, 4))
			c.receive(3)
			c.claimThrough(tx, "m3")
			reload(s)
			require.Equal(t, []string{"m4"}, s.unacked())
			tx.end(action)
			reload(s)
			require.Equal(t, append(onlyIf(action, abort, numbered(0, 4)...), "m4"), s.unacked())
		})
	})
}

func TestAnAckThatConflictsClaimsNothing(t *testing.T) {
	s := begin(t)
	c, first, second := s.received(exclusive, 4), s.transaction(), s.transaction()
	c.ack("m0")
	c.claim(first, "m1")
	c.claim(first, "m1")
	require.Equal(t, new(conflict), c.tryClaim(second, "m2", "m0"))
	require.Equal(t, new(conflict), c.tryClaim(second, "m2", "m1"))
	require.Equal(t, new(conflict), c.tryClaimThrough(second, "m2"))
	c.claimThrough(first, "m2")
	require.Equal(t, new(conflict), c.tryClaim(second, "m2"))
	require.Equal(t, new(conflict), c.tryClaimThrough(second, "m3"))
	second.end(commit)
	first.end(abort)
	require.Equal(t, numbered(1, 4), s.unacked())
}

func TestAnAckThatNamesABatchSeveralTimesIsJudgedAsAWhole(t *testing.T) {
	s := begin(t)
	c, first, second := s.consumer(shared), s.transaction(), s.transaction()
	s.producer("p").publishBatch(batchOf(0, 1, 2, 3, 4))
	c.receive(5)
	c.claim(first, "m0", "m2", "m0")
	require.Equal(t, new(conflict), c.tryClaim(second, "m1", "m2"))
	whole := c.idsOf([]string{"m1", "m1"})
	whole[1].AckSet = nil
	require.Equal(t, new(conflict), c.ackIn(second, pb.CommandAck_Individual, whole))
	c.claim(second, "m3", "m3")
	first.end(commit)
	second.end(commit)
	c.close()
	require.Equal(t, []string{"m1", "m4"}, s.unacked())
}

func TestAClaimOnATrimmedMessageConflicts(t *testing.T) {
	s := begin(t, tinyLedgers)
	c := s.received(exclusive, 5)
	c.ackThrough("m4")
	s.Advance(time.Minute)
	require.False(t, s.ledgerExists(c.got["m0"].id))
	require.Equal(t, new(conflict), c.tryClaim(s.transaction(), "m0"))
}

func TestAnAckAfterTheEndIsRefused(t *testing.T) {
	eitherWay(t, func(t *testing.T, action pb.TxnAction) {
		s := begin(t)
		c, tx := s.received(exclusive, 2), s.transaction()
		c.claim(tx, "m0")
		tx.end(action)
		require.Equal(t, new(notOpen), c.tryClaim(tx, "m1"))
		c.close()
		require.Equal(t, append(onlyIf(action, abort, "m0"), "m1"), s.unacked())
	})
}

func TestAnAbortCountsAsARedeliveryOfTheClaimedAlone(t *testing.T) {
	s := begin(t)
	c, tx := s.received(shared, 3), s.transaction()
	c.claim(tx, "m1")
	c.nack("m1")
	require.Empty(t, c.drain())
	tx.end(abort)
	require.Equal(t, []string{"m1"}, c.drain())
	before := c.got["m1"].redeliveries
	tx = s.transaction()
	c.claim(tx, "m1")
	tx.end(abort)
	require.Equal(t, []string{"m1"}, c.drain())
	require.Equal(t, before+1, c.got["m1"].redeliveries)
}

func TestAPlainAckOrExpiryOutlastsAnAbort(t *testing.T) {
	s := begin(t)
	c, tx := s.received(shared, 2), s.transaction()
	c.claim(tx, "m0", "m1")
	c.ack("m0")
	require.EqualValues(t, 1, s.subscription().BacklogEntries)
	s.obey(policy.Set{TTL: new(time.Second)})
	s.Advance(2 * time.Minute)
	tx.end(abort)
	require.Empty(t, c.drain())
	require.Zero(t, s.subscription().BacklogEntries)
}

func TestASeekDropsClaims(t *testing.T) {
	afterEachReload(t, func(t *testing.T, reload func(*story)) {
		s := begin(t)
		c, tx := s.received(exclusive, 3), s.transaction()
		c.claimThrough(tx, "m0")
		c.claim(tx, "m2")
		c.seek(wire.Earliest().Data())
		reload(s)
		require.Equal(t, numbered(0, 3), s.unacked())
		tx.end(commit)
		require.Equal(t, numbered(0, 3), s.unacked())
	})
}

func TestASubscriptionMadeAgainInheritsNoClaim(t *testing.T) {
	s := begin(t)
	s.subscribe(of("keeper"))
	c, tx := s.received(exclusive, 2), s.transaction()
	c.claim(tx, "m0")
	s.producer("p").publish("result", in(tx))
	c.askToUnsubscribe(false).succeeded()
	s.subscribe()
	tx.end(commit)
	require.Equal(t, []string{"m0", "m1", "result"}, s.unacked())
}

func TestAReaderCannotAckInATransaction(t *testing.T) {
	s := begin(t)
	r := s.reader(wire.Earliest())
	s.publish("a")
	require.Equal(t, new(pb.ServerError_NotAllowedError), r.tryClaim(s.transaction(), r.receive(1)...))
}

// apache/pulsar#26369
func TestALoadEndsAfterTheLedgersOfOldClaimsAreTrimmed(t *testing.T) {
	s := begin(t, append(tinyJournals(), tinyLedgers)...)
	c := s.received(exclusive, 8)
	for _, value := range numbered(0, 8) {
		tx := s.transaction()
		c.claim(tx, value)
		tx.end(commit)
	}
	s.Advance(time.Minute)
	require.False(t, s.ledgerExists(c.got["m7"].id))
	for range 2 {
		s.crashBroker()
		require.Empty(t, s.unacked())
	}
	tx := transfer(time.Hour, s)
	tx.end(commit)
	requireTransferEnded(t, commit, s)
}
