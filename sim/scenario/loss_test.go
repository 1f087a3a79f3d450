package scenario

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire/pb"
)

// endLedgerEarly closes an open ledger with fewer entries than were confirmed, as an accepted loss does.
func (s *story) endLedgerEarly(id meta.LedgerID, entries int64) {
	store := s.World().Metadata()
	stored := store.List(meta.LedgerKey(id))[0]
	record, err := meta.DecodeLedger(stored)
	require.NoError(s.t, err)
	record.State, record.Entries, record.Bytes = meta.LedgerClosed, entries, entries
	_, err = store.Commit(env.Txn{Then: []env.Change{meta.Put(stored.Key, record)}})
	require.NoError(s.t, err)
}

func TestATopicLoadsAfterALossOnlyIfNoAckLiesPastItsMessages(t *testing.T) {
	loseLastAfterAcking := func(t *testing.T, acked string) *story {
		s := begin(t)
		c := s.consumer(exclusive)
		ids := s.publish("a", "b", "lost")
		c.drain()
		c.ack(acked)
		s.Advance(time.Second)
		s.Crash("broker-1")
		s.endLedgerEarly(meta.LedgerID(ids[0].Ledger), 2)
		s.Start("broker-1")
		return s
	}
	t.Run("within", func(t *testing.T) {
		s := loseLastAfterAcking(t, "b")
		s.publish("new")
		require.Equal(t, []string{"a", "new"}, s.consumer(exclusive).drain())
	})
	t.Run("past", func(t *testing.T) { // The ack would fall on the next message to be published.
		reply := loseLastAfterAcking(t, "lost").askToConsume(exclusive).await(pb.BaseCommand_ERROR, pb.BaseCommand_SUCCESS)
		require.Contains(t, reply.Error.GetMessage(), "the state log needs entries 0 to 3, but the message log holds 0 to 2")
	})
}

func TestATopicDoesNotLoadWithAViewPastItsMessages(t *testing.T) {
	s := begin(t)
	s.subscribe()
	s.publish("a", "b")
	s.compact()
	s.Crash("broker-1")
	store := s.World().Metadata()
	for _, stored := range store.List("logs/") {
		if strings.HasSuffix(stored.Key, "/compacted/current") {
			view, err := meta.Decode[meta.CompactedView](stored)
			require.NoError(t, err)
			view.Horizon++
			_, err = store.Commit(env.Txn{Then: []env.Change{meta.Put(stored.Key, view)}})
			require.NoError(t, err)
		}
	}
	s.Start("broker-1")
	reply := s.askToConsume(exclusive).await(pb.BaseCommand_ERROR, pb.BaseCommand_SUCCESS)
	require.Contains(t, reply.Error.GetMessage(), "the compacted view covers 3 entries, but the message log ends at 2")
}
