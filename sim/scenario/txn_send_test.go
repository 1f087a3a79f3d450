package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

func TestReadersStopAtTheOldestOpenTransaction(t *testing.T) {
	afterEachReload(t, func(t *testing.T, reload func(*story)) {
		s := begin(t)
		s.subscribe()
		p, older, newer, aborted := s.producer("p"), s.transaction(), s.transaction(), s.transaction()
		p.publish("a")
		p.publish("b", in(older))
		p.publish("x", in(aborted))
		p.publish("c", in(newer))
		p.publish("d")
		newer.end(commit)
		aborted.end(abort)
		reload(s)
		c := s.consumer(shared)
		require.Equal(t, []string{"a"}, c.drain())
		require.Equal(t, []wire.TxnID{older.id}, s.stats().OpenTxns)
		older.end(commit)
		require.Equal(t, []string{"b", "c", "d"}, c.drain())
		reload(s)
		require.Equal(t, []string{"a", "b", "c", "d"}, s.kept())
	})
}

// apache/pulsar#15423
func TestASendAfterTheCommitIsRefusedInItsTurn(t *testing.T) {
	afterEachReload(t, func(t *testing.T, reload func(*story)) {
		s := begin(t)
		s.subscribe()
		tx := s.transaction()
		s.producer("p").publish("a", in(tx))
		tx.end(commit)
		reload(s)
		p, later := s.producer("p"), s.transaction()
		p.send("late", in(tx))
		p.send("b", in(later))
		p.send("c")
		require.Equal(t, notOpen, p.sendRefused())
		require.NotEqual(t, p.receipt(), p.receipt())
		later.end(commit)
		require.Equal(t, []string{"a", "b", "c"}, s.unacked())
	})
}

// apache/pulsar#15423
func TestASendAfterTheAbortIsConfirmedAndDropped(t *testing.T) {
	s := begin(t)
	s.subscribe()
	p, tx := s.producer("p"), s.transaction()
	p.publish("a", in(tx))
	tx.end(abort)
	require.Equal(t, wire.Earliest(), p.publish("late", in(tx)))
	p.publish("b")
	require.Equal(t, []string{"b"}, s.unacked())
}

func TestASendOfATransactionThatNeverBeganHoldsUpNobody(t *testing.T) {
	s := begin(t)
	s.subscribe()
	p := s.producer("p")
	p.send("x", in(&transaction{id: wire.TxnID{Least: 77}}))
	require.Equal(t, notOpen, p.sendRefused())
	p.send("y", in(&transaction{id: wire.TxnID{Most: 77}}))
	require.Equal(t, pb.ServerError_NotAllowedError, p.sendRefused())
	p.publish("a")
	require.Equal(t, []string{"a"}, s.unacked())
}

func TestLaterSendsWaitBehindAnEnlistment(t *testing.T) {
	near, far := twoBrokers(t)
	far.subscribe()
	p, tx := far.producer("p"), near.transaction()
	paused := near.Pause(near.Owner(near.topic))
	p.send("a", in(tx))
	p.send("b")
	require.Empty(t, p.gather(pb.BaseCommand_SEND_RECEIPT))
	paused.End()
	p.close()
	require.Len(t, p.gather(pb.BaseCommand_SEND_RECEIPT), 2)
	tx.end(commit)
	require.Equal(t, []string{"a", "b"}, far.unacked())
}

func TestNoReadPathShowsMarkersOrAbortedEntriesAtTheTail(t *testing.T) {
	afterEachReload(t, func(t *testing.T, reload func(*story)) {
		s := begin(t)
		s.subscribe()
		p, committed, aborted, open := s.producer("p"), s.transaction(), s.transaction(), s.transaction()
		last := p.publishBatch(batchOf(0, 1, 2), in(committed))
		committed.end(commit)
		dropped := p.publish("x", in(aborted))
		aborted.end(abort)
		require.EqualValues(t, 1, s.subscription().BacklogEntries)
		waiting := p.publish("y", in(open))
		reload(s)
		c := s.consumer(exclusive)
		answer := c.lastMessage().GetLastMessageId()
		require.Equal(t, last, wire.MessageIDOf(answer))
		require.EqualValues(t, 2, answer.GetBatchIndex())
		require.True(t, s.showsEntry(last))
		for _, id := range []wire.MessageID{{Ledger: last.Ledger, Entry: last.Entry + 1}, dropped, waiting} {
			require.False(t, s.showsEntry(id), id)
		}
		open.end(abort)
		c.ack(c.drain()...)
		require.Len(t, c.got, 3)
		require.Zero(t, s.subscription().BacklogEntries)
		require.Zero(t, s.stats().BacklogBytes)
	})
}

func TestALongAbortedTransactionIsPassedOverFromBothSides(t *testing.T) {
	s := begin(t)
	c, p, tx := s.consumer(exclusive), s.producer("p"), s.transaction()
	before := p.publish("before")
	for _, value := range numbered(0, 100) {
		p.publish(value, in(tx))
	}
	tx.end(abort)
	require.Equal(t, before, wire.MessageIDOf(c.lastMessage().GetLastMessageId()))
	p.publish("after")
	require.Equal(t, []string{"before", "after"}, c.drain())
	c.ack("before")
	c.close()
	require.Equal(t, []string{"after"}, s.unacked())
}

func TestATopicOfOnlyAbortedEntriesHasNoLastMessage(t *testing.T) {
	s := begin(t)
	c, tx := s.consumer(exclusive), s.transaction()
	s.producer("p").publish("x", in(tx))
	tx.end(abort)
	require.Equal(t, wire.Earliest(), wire.MessageIDOf(c.lastMessage().GetLastMessageId()))
}

func TestASubscriptionAtTheLatestStartsAfterOpenTransactionsEntries(t *testing.T) {
	s := begin(t)
	p, tx := s.producer("p"), s.transaction()
	p.publish("a", in(tx))
	c := s.consumer(exclusive, fromLatest)
	p.publish("b", in(tx))
	require.Empty(t, c.drain())
	tx.end(commit)
	require.Equal(t, []string{"b"}, c.drain())
}

func TestAnOpenTransactionsEntriesAreNotTrimmed(t *testing.T) {
	s := begin(t, tinyLedgers)
	tx := s.transaction()
	s.producer("p").publishAll(numbered(0, 6), in(tx))
	s.Advance(time.Minute)
	s.crashBroker()
	s.subscribe()
	tx.end(commit)
	require.Equal(t, numbered(0, 6), s.unacked())
}

func TestWhatIsKnownOfAbortedEntriesShrinksWithTheLog(t *testing.T) {
	afterEachReload(t, func(t *testing.T, reload func(*story)) {
		s := begin(t, tinyLedgers)
		s.subscribe()
		p := s.producer("p")
		p.publish("a")
		for range 10 {
			tx := s.transaction()
			p.publish("x", in(tx))
			tx.end(abort)
		}
		p.publish("b")
		require.EqualValues(t, 20, s.stats().HiddenEntries)
		c := s.consumer(exclusive)
		c.ack(c.receive(2)...)
		s.Advance(time.Minute)
		require.Zero(t, s.stats().HiddenEntries)
		reload(s)
		require.Zero(t, s.stats().HiddenEntries)
	})
}

func TestAnAbortedSendUsesUpItsSequenceId(t *testing.T) {
	afterEachReload(t, func(t *testing.T, reload func(*story)) {
		s := deduplicating(t)
		aborted, committed := s.transaction(), s.transaction()
		p := s.producer("p")
		p.publish("x", in(aborted))
		p.publish("a", in(committed))
		aborted.end(abort)
		reload(s)
		p = s.producer("p")
		require.Equal(t, 1, p.lastSequence())
		require.Equal(t, duplicate, p.publish("x", sequence(0), in(committed)))
		require.Equal(t, duplicate, p.publish("a", sequence(1), in(committed)))
		p.publishBatch(batchOf(1, 2), in(committed))
		require.Empty(t, s.kept())
		committed.end(commit)
		require.Equal(t, []string{"a", "m2"}, s.kept())
	})
}

func TestChunksShareTheFateOfTheirTransaction(t *testing.T) {
	eitherWay(t, func(t *testing.T, action pb.TxnAction) {
		s := begin(t)
		s.subscribe()
		tx := s.transaction()
		s.producer("p").publish("head", chunk(0, 0, 2), in(tx))
		s.crashBroker()
		c := s.consumer(shared)
		s.producer("p").publish("tail", chunk(0, 1, 2), in(tx))
		require.Empty(t, c.drain())
		tx.end(action)
		require.Equal(t, onlyIf(action, commit, "head", "tail"), c.drain())
	})
}

func TestADelayedMessageShowsWhenItIsBothCommittedAndDue(t *testing.T) {
	eitherWay(t, func(t *testing.T, action pb.TxnAction) {
		s := begin(t)
		c, p, tx := s.consumer(shared), s.producer("p"), s.transaction()
		p.publish("soon", delay(2*time.Second), in(tx))
		p.publish("late", delay(time.Minute), in(tx))
		require.Empty(t, c.drain())
		tx.end(action)
		require.Equal(t, onlyIf(action, commit, "soon"), c.drain())
		s.Advance(time.Minute)
		require.Equal(t, onlyIf(action, commit, "late"), c.drain())
	})
}

func TestANonPersistentTopicRefusesTransactions(t *testing.T) {
	s := begin(t).about("non-persistent://public/default/ticks")
	c, p, tx := s.consumer(exclusive), s.producer("p"), s.transaction()
	require.Equal(t, new(pb.ServerError_NotAllowedError), tx.register(s.topic))
	p.send("x", in(tx))
	require.Equal(t, pb.ServerError_NotAllowedError, p.sendRefused())
	p.publish("a")
	require.Equal(t, []string{"a"}, c.drain())
	require.Equal(t, new(pb.ServerError_NotAllowedError), c.tryClaim(tx, "a"))
}
