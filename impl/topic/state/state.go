// Package state is all that a topic must remember besides its messages, and the state log that
// makes it durable. The state is the last snapshot plus a replay of both logs, by the same two
// functions that run live: Apply and ApplyEntry.
package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/log"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/dedup"
	"geminga/impl/topic/delay"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/origin"
	"geminga/impl/topic/txn"
	"geminga/impl/wire"
)

// SubscriptionID names a durable subscription in the state log. It never repeats within a topic.
type SubscriptionID uint64

// Subscription is the durable part of a subscription.
type Subscription struct {
	ID     SubscriptionID
	Name   string
	Cursor *cursor.Cursor
	Claims txn.Claims
	// logFrom is where the log started when the cursor was put before that, in the compacted view.
	logFrom log.Offset
	// Properties are a JSON object of strings, or empty. The bytes are replaced, never changed.
	Properties []byte
	// IdleSince is zero, or a time since which it has had no consumer.
	IdleSince env.WallTime
	Replication
}

// State is one topic's state.
type State struct {
	subscriptions    btree.Map[SubscriptionID, *Subscription]
	recent           *Subscription // The last that was looked up, which spares most acks the tree.
	nextSubscription SubscriptionID
	replicators      []SubscriptionID
	// Origin is empty until the topic has had a replicator.
	Origin origin.Name

	// ProducerEpoch rises with each new exclusive producer. It is -1 before the first.
	ProducerEpoch int64
	Terminated    bool
	// IdleSince is zero, or a time since which the topic has been inactive.
	IdleSince env.WallTime

	// Through is how much of the message log has been applied.
	Through log.Offset
	// Last is the header of the entry before Through, even if that entry is trimmed.
	Last entry.Header
	// LargestBatch is the most messages that any entry has had.
	LargestBatch int32
	Marks        dedup.Marks
	Txns         txn.Buffer
	Origins      origin.Index
	// NotDue spares dispatchers from reading entries too early. Its owner releases them as time
	// passes, which needs no record: a load just releases them again.
	NotDue delay.Wheel
	// EverDelayed tells expiry which entries are not as old as their place in the log says.
	EverDelayed roaring64.Bitmap
}

// New returns the state of a topic to which nothing has happened.
func New() *State {
	return &State{nextSubscription: 1, ProducerEpoch: -1, Last: entry.Header{Index: -1}}
}

// NextSubscription is the id that a new subscription must take.
func (s *State) NextSubscription() SubscriptionID { return s.nextSubscription }

// Subscription returns a subscription, or nil.
func (s *State) Subscription(id SubscriptionID) *Subscription {
	if s.recent == nil || s.recent.ID != id {
		s.recent, _ = s.subscriptions.Get(id)
	}
	return s.recent
}

// Subscriptions yields them in order of creation.
func (s *State) Subscriptions() iter.Seq2[SubscriptionID, *Subscription] { return s.subscriptions.Scan }

// Needed is the first entry of the message log that this state cannot do without.
func (s *State) Needed() log.Offset {
	needed := s.Txns.Stable(s.Through)
	for _, subscription := range s.Subscriptions() {
		needed = min(needed, max(subscription.Cursor.Floor(), subscription.logFrom))
	}
	return needed
}

// Reach is the offset after the last entry of the message log that this state says anything of.
func (s *State) Reach() log.Offset {
	reach := s.Through
	for _, subscription := range s.Subscriptions() {
		_, below := subscription.Claims.Cumulative()
		reach = max(reach, subscription.Cursor.Reach(), below)
		for claim := range subscription.Claims.All {
			reach = max(reach, claim.Offset+1)
		}
	}
	return reach
}

// ApplyEntry takes in the next confirmed entry of the message log.
// Deduplication marks that were last used before marksSince count as forgotten.
func (s *State) ApplyEntry(offset log.Offset, e *entry.Entry, marksSince env.WallTime) {
	assert.Equal(offset, s.Through)
	s.Through, s.Last, s.LargestBatch = offset+1, e.Fixed(), max(s.LargestBatch, e.Messages)
	if s.Txns.Apply(offset, &e.Header); e.IsMarker() {
		return
	}
	s.Marks.Apply(&e.Header, marksSince)
	if e.Is(entry.Replicated) {
		s.Origins.Add(offset, e.Sequences.Producer, origin.Position(e.Sequences.First))
	}
	if e.Due > e.Time { // After the clock has jumped back, a delayed entry's time can be past its due time.
		s.NotDue.Add(offset, e.Due, e.Time)
		s.EverDelayed.Add(uint64(offset))
	}
}

// ForgetBelow frees what is known of trimmed entries.
func (s *State) ForgetBelow(start log.Offset) {
	s.NotDue.ForgetBelow(start)
	s.Txns.ForgetBelow(start)
	s.Origins.ForgetBelow(s.firstOwed(start))
	s.EverDelayed.RemoveRange(0, uint64(start))
}

// Apply makes one change. It keeps nothing of change.Data.
func (s *State) Apply(change Change) error {
	switch change.Kind {
	case Subscribe:
		s.recent = nil
		s.subscriptions.Set(change.Subscription, &Subscription{
			ID: change.Subscription, Name: string(change.Data), Cursor: cursor.New(change.Offset), logFrom: log.Offset(change.Value),
		})
		s.nextSubscription = max(s.nextSubscription, change.Subscription+1)
		if s.Subscription(change.Subscription).IsReplicator() {
			s.replicators = append(s.replicators, change.Subscription)
		}
	case Unsubscribe:
		s.recent = nil
		s.subscriptions.Delete(change.Subscription)
		s.forgetReplicator(change.Subscription)
	case SetOrigin:
		s.Origin = origin.Name(change.Data)
	case RaiseProducerEpoch:
		s.ProducerEpoch = change.Value
	case TopicIdle:
		s.IdleSince = env.WallTime(change.Value)
	case Terminate:
		s.Terminated = true
	case nextSubscription, derivedThrough, producerMark, delayedBucket, everDelayed, openTxn, hiddenEntries, arrivals:
		return s.restore(change)
	default:
		if !change.Kind.known() {
			return format.RefusePart("a state record", fmt.Sprintf("kind %d", change.Kind))
		}
		subscription := s.Subscription(change.Subscription)
		if subscription == nil {
			return fmt.Errorf("state record of kind %d names subscription %d, which does not exist", change.Kind, change.Subscription)
		}
		if change.Kind >= Announce && change.Kind <= Adopt || change.Kind == debt {
			return subscription.apply(change, s.replicators)
		}
		return subscription.Apply(change)
	}
	return nil
}

// Apply makes a change that concerns this subscription alone.
func (s *Subscription) Apply(change Change) error {
	switch change.Kind {
	case Ack:
		s.Cursor.Ack(change.Offset)
	case AckMembers:
		s.Cursor.AckMembers(change.Offset, change.Data)
	case AckBelow:
		s.Cursor.AckBelow(change.Offset)
	case AckRange:
		s.Cursor.AckRange(change.Offset, log.Offset(change.Value))
	case Seek:
		s.Cursor.Reset(change.Offset)
		s.Claims, s.logFrom = txn.Claims{}, log.Offset(change.Value)
		s.Heard.Clear()
	case Claim, ClaimBelow, CommitClaims, AbortClaims:
		return s.applyTxn(change)
	case Redelivered:
		s.Cursor.SetRedeliveries(change.Offset, uint32(change.Value))
	case SubscriptionIdle:
		s.IdleSince = env.WallTime(change.Value)
	case SetProperties:
		s.Properties = slices.Clone(change.Data)
	case islands:
		return s.Cursor.RestoreIslands(change.Data)
	default:
		return fmt.Errorf("state record of kind %d is not about one subscription", change.Kind)
	}
	return nil
}

func (s *Subscription) applyTxn(change Change) error {
	id, left, err := wire.CutTxnID(change.Data)
	switch {
	case err != nil:
	case change.Kind == Claim:
		s.Claims.Add(txn.Claim{Txn: id, Offset: change.Offset, Left: left})
	case change.Kind == ClaimBelow:
		s.Claims.AddBelow(id, change.Offset)
	default:
		s.Claims.End(id, change.Kind == CommitClaims, s.Cursor)
	}
	return err
}

// ClaimChange is the change that makes a claim.
func ClaimChange(claim txn.Claim) Change {
	return Change{Kind: Claim, Offset: claim.Offset, Data: append(claim.Txn.AppendTo(nil), claim.Left...)}
}

// NextDelayed returns the first kept entry at or after from that came with a delay, or else Through.
func (s *State) NextDelayed(from log.Offset) log.Offset {
	if s.EverDelayed.Contains(uint64(from)) {
		return from
	}
	delayed := s.EverDelayed.Iterator()
	if delayed.AdvanceIfNeeded(uint64(from)); delayed.HasNext() {
		return log.Offset(delayed.Next())
	}
	return s.Through
}
