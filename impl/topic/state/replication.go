package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"geminga/impl/bitmap"
	"geminga/impl/log"
	"geminga/impl/topic/origin"
	"geminga/impl/wire"
)

// Replication is a subscription's part in geo-replication.
type Replication struct {
	// Announced is for a replicator's cursor. It means that the other cluster has had the topic.
	Announced bool
	// Replicated means that other clusters are told of its consumers' acks.
	Replicated bool
	// Adopted means that another cluster created it, so that its cursor says nothing of where it should start.
	Adopted bool
	debts   btree.Map[SubscriptionID, *Debt] // By replicator.
	// Heard are acks of other clusters that came before their entries.
	Heard btree.Map[origin.Name, *Heard]
}

// Debt is what one other cluster has yet to be told of a replicated subscription.
type Debt struct {
	Introduced bool // It has been told that the subscription exists.
	Acked      roaring64.Bitmap
}

// Heard are the acks of one origin's entries: all below Start, and some positions.
type Heard struct {
	Start     origin.Position
	Positions roaring64.Bitmap
}

// IsReplicator reports whether the subscription is the cursor of replication to another cluster.
func (s *Subscription) IsReplicator() bool {
	return strings.HasPrefix(s.Name, wire.PulsarReplicatorPrefix)
}

// DebtTo returns what a replicator has yet to tell.
func (r *Replication) DebtTo(replicator SubscriptionID) *Debt {
	debt, exists := r.debts.Get(replicator)
	if !exists {
		debt = &Debt{}
		r.debts.Set(replicator, debt)
	}
	return debt
}

// HearChange is the change that remembers early acks.
func HearChange(from origin.Name, start origin.Position, positions *roaring64.Bitmap) Change {
	return Change{Kind: Hear, Value: int64(start), Data: origin.Pack([]byte(from), bitmap.Encode(positions))}
}

func (s *State) forgetReplicator(id SubscriptionID) {
	if i := slices.Index(s.replicators, id); i >= 0 {
		s.replicators = slices.Delete(s.replicators, i, i+1)
		for _, subscription := range s.Subscriptions() {
			subscription.debts.Delete(id)
		}
	}
}

// firstOwed is the first entry whose ack a replicator has yet to tell, or else limit.
func (s *State) firstOwed(limit log.Offset) log.Offset {
	for _, subscription := range s.Subscriptions() {
		for _, debt := range subscription.debts.Scan {
			if !debt.Acked.IsEmpty() {
				limit = min(limit, log.Offset(debt.Acked.Minimum()))
			}
		}
	}
	return limit
}

func (r *Replication) apply(change Change, replicators []SubscriptionID) error {
	switch change.Kind {
	case Announce:
		r.Announced = true
	case SetReplicated:
		*r = Replication{Replicated: change.Value != 0, Adopted: r.Adopted}
	case Adopt:
		r.Adopted = true
	case Consumed:
		for _, replicator := range replicators {
			r.DebtTo(replicator).Acked.AddRange(uint64(change.Offset), uint64(change.Value))
		}
	case Told, debt:
		return r.applyDebt(change)
	case Hear:
		return r.hear(change)
	case Arrived:
		if heard, exists := r.Heard.Get(origin.Name(change.Data)); exists {
			if heard.Positions.RemoveRange(0, uint64(change.Value)); heard.Positions.IsEmpty() && heard.Start <= origin.Position(change.Value) {
				r.Heard.Delete(origin.Name(change.Data))
			}
		}
	}
	return nil
}

func (r *Replication) applyDebt(change Change) error {
	var offsets roaring64.Bitmap
	if err := bitmap.Decode(&offsets, change.Data); err != nil {
		return fmt.Errorf("a bitmap of replicated acks: %w", err)
	}
	if owed := r.DebtTo(SubscriptionID(change.Value)); change.Kind == Told {
		owed.Introduced = true
		owed.Acked.AndNot(&offsets)
	} else {
		owed.Introduced = change.Offset != 0
		owed.Acked.Or(&offsets)
	}
	return nil
}

func (r *Replication) hear(change Change) error {
	var positions roaring64.Bitmap
	parts, err := origin.Unpack(change.Data, 2)
	if err == nil {
		err = bitmap.Decode(&positions, parts[1])
	}
	if err != nil {
		return err
	}
	heard, exists := r.Heard.Get(origin.Name(parts[0]))
	if !exists {
		heard = &Heard{}
		r.Heard.Set(origin.Name(parts[0]), heard)
	}
	heard.Start = max(heard.Start, origin.Position(change.Value))
	heard.Positions.Or(&positions)
	return nil
}

func (r *Replication) describe(add func(Change)) {
	if r.Replicated {
		add(Change{Kind: SetReplicated, Value: 1})
	}
	if r.Adopted {
		add(Change{Kind: Adopt})
	}
	if r.Announced {
		add(Change{Kind: Announce})
	}
	for replicator, owed := range r.debts.Scan {
		change := Change{Kind: debt, Value: int64(replicator), Data: bitmap.Encode(&owed.Acked)}
		if owed.Introduced {
			change.Offset = 1
		}
		add(change)
	}
	for from, heard := range r.Heard.Scan {
		add(HearChange(from, heard.Start, &heard.Positions))
	}
}
