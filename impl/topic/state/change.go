package state

import (
	"fmt"

	"geminga/impl/journal"
	"geminga/impl/log"
)

// Kind says what a Change does. The numbers are stored: never reuse one.
type Kind byte

// The fields that each kind uses, besides Subscription.
const (
	// Subscribe creates the subscription named Data, whose first unacked entry is Offset. If that is
	// only in the compacted view, Value is the first entry that it needs of the log.
	Subscribe Kind = 2
	// Unsubscribe deletes it.
	Unsubscribe Kind = 3
	// Ack acks the entry at Offset.
	Ack Kind = 4
	// AckMembers acks the batch at Offset, except the members in Data.
	AckMembers Kind = 5
	// AckBelow acks every entry below Offset.
	AckBelow Kind = 6
	// AckRange acks the entries from Offset up to Value.
	AckRange Kind = 7
	// Seek acks everything below Offset, and forgets all else, claims too. Value is as for Subscribe.
	Seek Kind = 8
	// Redelivered sets the redelivery count of the entry at Offset to Value.
	Redelivered Kind = 9
	// SetProperties replaces the subscription's properties with the JSON object in Data.
	SetProperties Kind = 10
	// RaiseProducerEpoch makes Value the epoch of the topic's exclusive producer.
	RaiseProducerEpoch Kind = 11
	// Terminate ends publishing for good.
	Terminate Kind = 12
	// Claim is a transaction's ack of the entry at Offset. Data is the transaction's id, and then the
	// members that it leaves unacked.
	Claim Kind = 13
	// ClaimBelow is the cumulative ack, of every entry below Offset, by the transaction in Data.
	ClaimBelow Kind = 14
	// CommitClaims and AbortClaims end the claims of the transaction in Data.
	CommitClaims Kind = 15
	AbortClaims  Kind = 16
	// SubscriptionIdle and TopicIdle say that it has been unused since the time in Value, or with zero
	// that it may be in use.
	SubscriptionIdle Kind = 24
	TopicIdle        Kind = 25
	// SetOrigin makes Data the name under which the topic's own entries go to other clusters.
	SetOrigin Kind = 26
	// Announce says that a replicator has been attached in its cluster.
	Announce Kind = 27
	// SetReplicated starts the replication of a subscription's acks afresh, or ends it if Value is zero.
	SetReplicated Kind = 28
	// Consumed has every replicator owe the acks from Offset up to Value.
	Consumed Kind = 29
	// Told says that the replicator in Value has told of the subscription, and of the acks in the bitmap in Data.
	Told Kind = 30
	// Hear remembers acks of entries that have not arrived: see HearChange.
	Hear Kind = 31
	// Arrived forgets those of the origin in Data that are below the position in Value.
	Arrived Kind = 32
	// Adopt says that another cluster has created the subscription.
	Adopt Kind = 33

	// Only snapshots hold the kinds from here on.

	// islands sets the acks above the floor to the bitmap in Data.
	islands Kind = 64
	// derivedThrough says that what follows from the message log is known below Offset. Data is
	// the header of the last entry, and Value the size of the largest batch.
	derivedThrough Kind = 65
	// nextSubscription keeps ids from repeating: Subscription is the next one.
	nextSubscription Kind = 66
	// producerMark is a deduplication mark: Value is its highest id, Data the header of its latest send.
	producerMark Kind = 67
	// delayedBucket is the bitmap in Data, of entries that are not due before the time in Value.
	delayedBucket Kind = 68
	// everDelayed is the bitmap in Data, of all the kept entries that came with a delay.
	everDelayed Kind = 69
	// openTxn is a transaction that has entries and no marker, in Data.
	openTxn Kind = 70
	// hiddenEntries is the bitmap in Data, of the kept markers and aborted entries.
	hiddenEntries Kind = 71
	// debt is the bitmap in Data, of the acks that the replicator in Value owes. Offset is 1 once it has told of the subscription.
	debt Kind = 72
	// arrivals are the entries from one origin, in Data. Value is the position after its last.
	arrivals Kind = 73
)

func (k Kind) known() bool {
	return Subscribe <= k && k <= AbortClaims || SubscriptionIdle <= k && k <= Adopt || islands <= k && k <= arrivals
}

// Change is one step of a topic's state, and one record of its state log.
type Change struct {
	Kind         Kind
	Subscription SubscriptionID
	Offset       log.Offset
	Value        int64
	Data         []byte
}

func (c Change) record() journal.Record {
	return journal.Record{Kind: byte(c.Kind), Subject: uint64(c.Subscription), Offset: int64(c.Offset), Value: c.Value, Data: c.Data}
}

const (
	// offsetMax keeps sums of offsets from overflowing.
	offsetMax = 1 << 62
	// rangeMax is more entries than a log can keep. A range takes memory in proportion to its length.
	rangeMax = 1 << 40
)

// replay applies a stored record, unless its offsets are those of no log.
func (s *State) replay(r journal.Record) error {
	kind := Kind(r.Kind)
	isRange := kind == AckRange || kind == Consumed
	if kind.known() && (r.Offset < 0 || r.Offset > offsetMax || isRange && (r.Value < 0 || r.Value-r.Offset > rangeMax)) {
		return fmt.Errorf("state record of kind %d has offset %d and value %d, which cannot be", kind, r.Offset, r.Value)
	}
	return s.Apply(Change{Kind: kind, Subscription: SubscriptionID(r.Subject), Offset: log.Offset(r.Offset), Value: r.Value, Data: r.Data})
}
