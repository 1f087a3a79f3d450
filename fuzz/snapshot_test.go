package fuzz

import (
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/stretchr/testify/require"

	"geminga/impl/journal"
	"geminga/impl/log"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/state"
	"geminga/impl/topic/txn"
	"geminga/impl/wire"
)

// The input is tried as an entry's header, and as a journal's records that build a topic's state. Each is refused, or
// written back as it was read.
func FuzzSnapshots(f *testing.F) {
	s, transaction := state.New(), wire.TxnID{Most: 1, Least: 2}
	sequences := entry.Sequences{Producer: []byte("p"), First: 1, Last: 3, IDs: []byte{0, 4}}
	for offset, header := range []entry.Header{
		{Flags: entry.Replicated | entry.Sequenced, Sequences: sequences},
		{Flags: entry.InTxn}, {Flags: entry.InTxn | entry.Abort}, {Flags: entry.InTxn, Txn: transaction},
		{Flags: entry.Delayed | entry.Batch | entry.Deduplicated | entry.Sequenced, Due: 5000, Sequences: sequences},
	} {
		f.Add(append(header.AppendTo(nil), "payload"...))
		s.ApplyEntry(log.Offset(offset), &entry.Entry{Header: header}, 0)
	}
	var records []byte
	for _, change := range []state.Change{
		{Kind: state.Subscribe, Data: []byte(wire.PulsarReplicatorPrefix + "west")}, {Kind: state.Announce},
		{Kind: state.Ack, Offset: 2}, {Kind: state.AckRange, Offset: 4, Value: 90}, {Kind: state.AckMembers, Offset: 1, Data: []byte{5}},
		{Kind: state.Redelivered, Offset: 3, Value: 2}, state.ClaimChange(txn.Claim{Txn: transaction, Offset: 3}),
		{Kind: state.ClaimBelow, Offset: 1, Data: transaction.AppendTo(nil)}, {Kind: state.SetProperties, Data: []byte(`{"a":"b"}`)},
		{Kind: state.SetReplicated, Value: 1}, {Kind: state.Consumed, Offset: 2, Value: 3}, state.HearChange("east", 1, roaring64.BitmapOf(3, 1<<33)),
	} {
		change.Subscription = 1
		require.NoError(f, s.Apply(change))
		records = journal.Record{Kind: byte(change.Kind), Subject: 1, Offset: int64(change.Offset), Value: change.Value, Data: change.Data}.AppendTo(records)
	}
	f.Add(records)
	f.Add(s.Snapshot())
	f.Fuzz(func(t *testing.T, stored []byte) {
		var e entry.Entry
		if e.Parse(stored) == nil {
			require.Equal(t, stored, append(e.AppendTo(nil), e.Payload...))
		}
		if !hasLongRange(t, stored) {
			requireStateSurvives(t, stored)
		}
	})
}

// hasLongRange finds a sound record that takes far more memory than its own size, and checks that each encodes as it was read.
func hasLongRange(t *testing.T, stored []byte) (long bool) {
	_ = journal.Each(stored, func(record journal.Record) error {
		require.NoError(t, journal.Each(record.AppendTo(nil), func(again journal.Record) error {
			require.Equal(t, record, again)
			return nil
		}))
		isRange := state.Kind(record.Kind) == state.AckRange || state.Kind(record.Kind) == state.Consumed
		long = long || isRange && record.Value-record.Offset > 1<<20 && record.Value-record.Offset <= 1<<40
		return nil
	})
	return long
}

func requireStateSurvives(t *testing.T, stored []byte) {
	var s *state.State
	var err error
	requireAllocatesAtMost(t, 2000*len(stored), func() { s, err = state.Restore(stored) })
	if err != nil {
		return
	}
	s.ForgetBelow(max(s.Needed(), 0)) // As a load does.
	again, err := state.Restore(s.Snapshot())
	require.NoError(t, err)
	require.Equal(t, s.Reach(), again.Reach())
	require.Equal(t, s.Snapshot(), again.Snapshot())
}
