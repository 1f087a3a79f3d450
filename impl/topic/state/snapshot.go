package state

import (
	"geminga/impl/bitmap"
	"geminga/impl/env"
	"geminga/impl/journal"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/origin"
	"geminga/impl/wire"
)

// Snapshot returns records that build this state from a new one.
func (s *State) Snapshot() []byte {
	var records []byte
	add := func(change Change) { records = change.record().AppendTo(records) }

	add(Change{Kind: nextSubscription, Subscription: s.nextSubscription})
	add(Change{Kind: RaiseProducerEpoch, Value: s.ProducerEpoch})
	if s.Terminated {
		add(Change{Kind: Terminate})
	}
	if s.IdleSince != 0 {
		add(Change{Kind: TopicIdle, Value: int64(s.IdleSince)})
	}
	if s.Origin != "" {
		add(Change{Kind: SetOrigin, Data: []byte(s.Origin)})
	}
	s.describeDerived(add)
	for _, subscription := range s.Subscriptions() {
		subscription.describe(add)
	}
	return records
}

func (s *State) describeDerived(add func(Change)) {
	add(Change{Kind: derivedThrough, Offset: s.Through, Value: int64(s.LargestBatch), Data: s.Last.AppendTo(nil)})
	for highest, latest := range s.Marks.All() {
		add(Change{Kind: producerMark, Value: int64(highest), Data: latest.AppendTo(nil)})
	}
	for next, packed := range s.Origins.All() {
		add(Change{Kind: arrivals, Value: int64(next), Data: packed})
	}
	for at, encoded := range s.NotDue.Buckets() {
		add(Change{Kind: delayedBucket, Value: int64(at), Data: encoded})
	}
	for _, id := range s.Txns.Open() {
		add(Change{Kind: openTxn, Data: s.Txns.EncodeOpen(id)})
	}
	if encoded := s.Txns.EncodeHidden(); encoded != nil {
		add(Change{Kind: hiddenEntries, Data: encoded})
	}
	if !s.EverDelayed.IsEmpty() {
		add(Change{Kind: everDelayed, Data: bitmap.Encode(&s.EverDelayed)})
	}
}

func (s *Subscription) describe(add func(Change)) {
	add(Change{Kind: Subscribe, Subscription: s.ID, Offset: s.Cursor.Floor(), Value: int64(s.logFrom), Data: []byte(s.Name)})
	if len(s.Properties) > 0 {
		add(Change{Kind: SetProperties, Subscription: s.ID, Data: s.Properties})
	}
	if s.IdleSince != 0 {
		add(Change{Kind: SubscriptionIdle, Subscription: s.ID, Value: int64(s.IdleSince)})
	}
	s.Replication.describe(func(change Change) {
		change.Subscription = s.ID
		add(change)
	})
	if encoded := s.Cursor.Islands(); encoded != nil {
		add(Change{Kind: islands, Subscription: s.ID, Data: encoded})
	}
	for offset, members := range s.Cursor.Partial() {
		add(Change{Kind: AckMembers, Subscription: s.ID, Offset: offset, Data: members})
	}
	for offset, count := range s.Cursor.Redelivered() {
		add(Change{Kind: Redelivered, Subscription: s.ID, Offset: offset, Value: int64(count)})
	}
	if id, below := s.Claims.Cumulative(); s.Claims.IsCumulative(id) {
		add(Change{Kind: ClaimBelow, Subscription: s.ID, Offset: below, Data: id.AppendTo(nil)})
	}
	for claim := range s.Claims.All {
		change := ClaimChange(claim)
		change.Subscription = s.ID
		add(change)
	}
}

// Restore returns the state that a snapshot describes.
func Restore(snapshot []byte) (*State, error) {
	s := New()
	return s, journal.Each(snapshot, s.replay)
}

// restore applies the kinds that only snapshots hold.
func (s *State) restore(change Change) (err error) {
	var e entry.Entry
	switch change.Kind {
	case nextSubscription:
		s.nextSubscription = change.Subscription
	case derivedThrough:
		err = e.Parse(change.Data)
		s.Through, s.Last, s.LargestBatch = change.Offset, e.Fixed(), int32(change.Value)
	case producerMark:
		err = e.Parse(change.Data)
		s.Marks.Restore(wire.SequenceID(change.Value), &e.Header)
	case arrivals:
		err = s.Origins.Restore(origin.Position(change.Value), change.Data)
	case delayedBucket:
		err = s.NotDue.Restore(env.WallTime(change.Value), change.Data)
	case openTxn:
		err = s.Txns.RestoreOpen(change.Data)
	case hiddenEntries:
		err = s.Txns.RestoreHidden(change.Data)
	case everDelayed:
		err = bitmap.Decode(&s.EverDelayed, change.Data)
	}
	return err
}
