package topic

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/protobuf/proto"

	"geminga/impl/bitmap"
	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/origin"
	"geminga/impl/topic/state"
	"geminga/impl/topic/txn"
	"geminga/impl/wire/pb"
)

// A replicated subscription tells other clusters exactly which entries its consumers have acked. It tells no
// cursor, which would also cover what the TTL, a quota or an operator has passed here, or what never came here.

// tellBytesMax fits in a frame under any maxMessageSize.
const tellBytesMax = 8 << 10

// telling is a replicator's work for replicated subscriptions.
type telling struct {
	tellDue bool
	due     env.Signal
	portion int // How many acks fitted into the last command.
}

// recordConsumed is record for a change that a consumer has asked for.
func (s *subscription) recordConsumed(change state.Change) {
	if !s.Replicated {
		s.record(change)
		return
	}
	s.topic.journal.Together(func() {
		floor, passed := s.Cursor.Floor(), s.Cursor.Acked(change.Offset)
		switch s.record(change); {
		case change.Kind == state.AckBelow:
			s.owe(floor, change.Offset)
		case change.Kind == state.Ack || !passed: // The TTL may have passed the other members of a batch.
			s.oweIfAcked(change.Offset)
		}
	})
}

// recordCommit is recordConsumed for a transaction's claims.
func (s *subscription) recordCommit(change state.Change, claims []txn.Claim, below log.Offset) {
	floor := s.Cursor.Floor()
	claims = slices.DeleteFunc(slices.Clone(claims), func(claim txn.Claim) bool { return len(claim.Left) > 0 && s.Cursor.Acked(claim.Offset) })
	s.topic.journal.Together(func() {
		s.record(change)
		s.owe(floor, below)
		for _, claim := range claims {
			s.oweIfAcked(claim.Offset)
		}
	})
}

func (s *subscription) oweIfAcked(offset log.Offset) {
	if s.Cursor.Acked(offset) {
		s.owe(offset, offset+1)
	}
}

func (s *subscription) owe(first, end log.Offset) {
	if tp := s.topic; s.Replicated && first < end && tp.replicators.Len() > 0 {
		s.record(state.Change{Kind: state.Consumed, Offset: first, Value: int64(end)})
		tp.tellSoon()
	}
}

func (tp *Topic) tellSoon() {
	for _, r := range tp.replicators.Scan {
		if r.tellSoon(); !r.running || r.link == nil {
			r.wake()
		}
	}
}

func (r *replicator) tellSoon() {
	r.tellDue = true
	r.due.Broadcast()
}

func (s *subscription) setReplicated(on bool) {
	if on == s.Replicated {
		return
	}
	change := state.Change{Kind: state.SetReplicated}
	if on {
		change.Value = 1
	}
	s.record(change)
	s.topic.tellSoon()
}

// SetReplicated says whether other clusters are to be told of a durable subscription's acks, from now on.
func (tp *Topic) SetReplicated(t *env.Task, name string, on bool) error {
	return tp.operate(t, func(*env.Task) error {
		s, err := tp.named(name)
		if err == nil && !s.durable {
			err = fmt.Errorf("durable subscription %q of %s %w", name, tp.name, ErrNoSubscription)
		}
		if err == nil {
			s.setReplicated(on)
		}
		return err
	})
}

func (r *replicator) owes() bool {
	for _, s := range r.topic.subscriptions.Scan {
		if r.owesFor(s) {
			return true
		}
	}
	return false
}

// owesFor leaves out the acks of our own entries that are still to be sent: the other cluster would have to remember them.
func (r *replicator) owesFor(s *subscription) bool {
	if !s.Replicated || s.scope.Closed() {
		return false
	}
	debt := s.DebtTo(r.ID)
	if !debt.Introduced || debt.Acked.IsEmpty() {
		return !debt.Introduced
	}
	return log.Offset(debt.Acked.Minimum()) < r.Cursor.Floor() || r.topic.journal.State.Origins.HasAny(&debt.Acked)
}

func (r *replicator) keepTelling(t *env.Task) {
	for {
		for t.Sleep(r.topic.Config.TellInterval); !r.tellDue; {
			r.due.Wait(t)
		}
		if err := r.tellAll(t); err != nil {
			r.noteTrouble(err)
		}
	}
}

// tellAll goes on after a failure, so that one subscription which is refused holds up no other.
func (r *replicator) tellAll(t *env.Task) (err error) {
	r.tellDue = false
	for _, s := range r.topic.subscriptions.Values() {
		var failure error
		for more := true; more && failure == nil && r.owesFor(s); {
			more, failure = r.tell(t, s)
		}
		if failure != nil {
			r.tellDue, err = true, cmp.Or(err, fmt.Errorf("subscription %q: %w", s.Name, failure))
		}
	}
	return err
}

// tell syncs first. Otherwise: (1) we tell of an ack, (2) a crash undoes it here, (3) the consumer has moved to
// the other cluster, and never acks that entry again.
func (r *replicator) tell(t *env.Task, s *subscription) (more bool, err error) {
	offsets, origins, more := r.portionOf(s)
	if err := r.topic.sync(t); err != nil {
		return false, err
	}
	if err := r.link.Tell(t, s.Name, origins); err != nil {
		return false, err
	}
	if r.Cursor.Floor() >= r.topic.visibleEnd() {
		r.noteProgress()
	}
	if s.Replicated && !s.scope.Closed() {
		told := roaring64.New()
		for _, offset := range offsets {
			told.Add(uint64(offset))
		}
		s.record(state.Change{Kind: state.Told, Value: int64(r.ID), Data: bitmap.Encode(told)})
	}
	return more, nil
}

// portionOf takes as many of the oldest untold acks as fit into one command.
func (r *replicator) portionOf(s *subscription) (offsets []log.Offset, origins []*pb.OriginAcks, more bool) {
	tp := r.topic
	if r.portion = min(2*cmp.Or(r.portion, origin.PositionsMax), origin.PositionsMax); tp.Env.Buggify("topic: few acks are told at a time") {
		r.portion = 2
	}
	known, acked, floor := tp.journal.State, &s.DebtTo(r.ID).Acked, r.Cursor.Floor()
	for owed := acked.Iterator(); len(offsets) < r.portion && owed.HasNext() && log.Offset(owed.PeekNext()) < floor; {
		offsets = append(offsets, log.Offset(owed.Next()))
	}
	if len(offsets) < r.portion { // These may be what a quota there is waiting for.
		owed := known.Origins.Among(acked).Iterator()
		for owed.AdvanceIfNeeded(uint64(floor)); len(offsets) < r.portion && owed.HasNext(); {
			offsets = append(offsets, log.Offset(owed.Next()))
		}
	}
	for ; ; offsets = offsets[:r.portion] {
		spans := known.Origins.Export(known.Origin, s.Cursor.Floor(), offsets)
		for i := 0; i < len(spans) && s.Adopted; i++ {
			spans[i].Start = 0
		}
		origins = origin.ToWire(spans)
		if len(offsets) <= 1 || proto.Size(&pb.CommandReplicatedAcks{Origins: origins}) <= tellBytesMax {
			return offsets, origins, len(offsets) == r.portion
		}
		r.portion = len(offsets) / 2
	}
}
