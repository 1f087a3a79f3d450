package meta_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// Records are written by one JSON library and read by another.
func TestARecordIsReadAsItWasWritten(t *testing.T) {
	requireRoundTrip(t, meta.Presence{Broker: meta.Broker{Address: "[::1]:6650"}, Load: math.MinInt64})
	requireRoundTrip(t, meta.Listing{ID: math.MaxUint64, Properties: map[string]string{"<\"\\>": "\x00\u2028é😀", "": ""}})
	requireRoundTrip(t, meta.ListedLedger{Ledger: math.MaxInt64, LogLink: meta.LogLink{Byte: 1}})
	requireRoundTrip(t, meta.Ledger{
		State: meta.LedgerClosed, WriteQuorum: 2, AckQuorum: 1, Holders: []meta.BookieID{}, Gaps: []meta.Gap{{Bookie: "a", Last: -1}},
		Fragments: []meta.Fragment{{Bookies: []meta.BookieID{"a", "b"}}, {First: 7, Bookies: []meta.BookieID{"b"}}},
	})
}

func requireRoundTrip[Record any](t *testing.T, record Record) {
	stored := meta.Encode(record)
	for size := range stored {
		_, err := meta.Decode[Record](env.KeyValue{Value: stored[:size]})
		require.Error(t, err, "%q", stored[:size])
	}
	_, err := meta.Decode[Record](env.KeyValue{Value: append(meta.Encode(record), '}')})
	require.Error(t, err)
	read, err := meta.Decode[Record](env.KeyValue{Value: stored})
	require.NoError(t, err)
	clear(stored)
	require.Equal(t, record, read)
}

func TestARecordWithImpossibleNumbersIsDamaged(t *testing.T) {
	sound := meta.Ledger{State: meta.LedgerClosed, WriteQuorum: 1, AckQuorum: 1, Fragments: []meta.Fragment{{Bookies: []meta.BookieID{"a"}}}}
	negative, wide := sound, sound
	negative.Entries, wide.WriteQuorum = -1, math.MaxInt32
	requireDamaged(t, negative, wide)
	requireDamaged(t, meta.Namespace{}, meta.Namespace{Bundles: meta.BundlesMax + 1})
	requireDamaged(t, meta.Listing{Partitions: -1}, meta.Listing{Partitions: meta.PartitionsMax + 1}, meta.Listing{GrownFrom: -1})
	requireDamaged(t, meta.LogLink{Offset: -1}, meta.LogLink{Byte: math.MaxInt64})
	requireDamaged(t, meta.LogFloor{Offset: -1})
	requireDamaged(t, meta.CompactedView{Entries: -1}, meta.CompactedView{Last: -2})
	requireDamaged(t, meta.Schemas{Digests: []string{"a"}})
	requireDamaged(t, meta.Cluster{Coordinators: -1})
}

func requireDamaged[Record any](t *testing.T, records ...Record) {
	for _, record := range records {
		_, err := meta.Decode[Record](env.KeyValue{Key: "k", Value: meta.Encode(record)})
		require.ErrorContains(t, err, `"k" is damaged`, "%+v", record)
	}
}

func TestNumbersInKeysArePadded(t *testing.T) {
	for _, id := range []meta.LedgerID{math.MinInt64, -1, 0, 9, 255, 1 << 40, math.MaxInt64} {
		require.Equal(t, fmt.Sprintf("ledgers/%016x", id), meta.LedgerKey(id))
		require.Equal(t, fmt.Sprintf("log/%019d", id), meta.LogName("log").LinkKey(id))
	}
}
