package topic

import (
	"errors"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/state"
	"geminga/impl/topic/txn"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// wanted is one id of a transaction's ack, in the terms of this log.
type wanted struct {
	txn.Claim
	id wire.MessageID
	// size is that of the batch. It is looked up only for a claim on part of one.
	size int32
}

// AckInTxn claims messages for a transaction, all or none, and returns once that is durable. A
// message that is acked already, or claimed by another transaction, is a conflict: that is what
// keeps two consumers from both committing their work on it.
func (c *Consumer) AckInTxn(t *env.Task, ack *wire.Ack) error {
	s, tp := c.subscription, c.subscription.topic
	return tp.do(t, func(t *env.Task) error {
		if err := c.checkAck(ack); err != nil {
			return err
		}
		if !s.durable {
			return wire.Errorf(pb.ServerError_NotAllowedError, "a transaction cannot ack on a subscription that is not durable")
		}
		claims, err := s.resolveClaims(t, ack)
		if err != nil {
			return err
		}
		status, err := tp.enlist(ack.Txn, c.peer.Client().Role).await(t)
		switch {
		case err != nil:
			return err
		case !c.attached:
			return tp.errClosed()
		case status != pb.TxnStatus_TxnOpen:
			tp.Env.Mark("topic: an ack came after its transaction's end")
			return errNotOpen(ack.Txn)
		case ack.Cumulative:
			tp.journal.Together(func() { err = s.claimThrough(claims[0]) })
		default:
			tp.journal.Together(func() { err = s.claim(claims) })
		}
		// A conflict is reported only once the ack or claim behind it can no longer be undone by a crash.
		if closed := tp.sync(t); closed != nil {
			return closed
		}
		return err
	})
}

// resolveClaims makes one claim of all the ids of an entry, because judging one may take a pass over its batch's members.
func (s *subscription) resolveClaims(t *env.Task, ack *wire.Ack) (claims []wanted, _ error) {
	tp, indexOf := s.topic, map[log.Offset]int{}
	for _, id := range ack.IDs {
		position := positionOf(id.ID)
		offset, exact := tp.find(s.heldView(), position)
		w := wanted{Claim: txn.Claim{Txn: ack.Txn, Offset: offset}, id: id.ID}
		earlier, repeated := indexOf[offset]
		switch {
		case ack.Cumulative && position.Entry == -1 && offset < tp.messages.End() && offset > 0:
			w.Offset-- // Clients name the entry before a batch by subtracting one.
		case !exact && tp.messages.Trimmed(position):
			return nil, tp.errAcked(id.ID)
		case !exact || !tp.visible(offset):
			return nil, tp.errNoMessage(id.ID)
		case repeated:
			claims[earlier].Left = claims[earlier].Left.Intersect(tp.appendMembers(nil, id.AckSet))
			continue
		case len(id.AckSet) > 0:
			// Bits beyond the batch are clear, like those of the members that are acked.
			header, err := s.header(t, offset)
			if errors.Is(err, log.ErrTrimmed) {
				return nil, tp.errAcked(id.ID)
			} else if err != nil {
				return nil, err
			}
			w.size, w.Left = header.Messages, tp.appendMembers(nil, id.AckSet).Within(header.Messages)
		}
		indexOf[w.Offset], claims = len(claims), append(claims, w)
	}
	return claims, nil
}

func (s *subscription) claim(claims []wanted) error {
	for _, w := range claims {
		if unacked := s.Cursor.Unacked(w.Offset); s.Cursor.Acked(w.Offset) || unacked != nil && w.Overlaps(unacked, w.size) {
			return s.topic.errAcked(w.id)
		}
		if rival, exists := s.Claims.Rival(w.Claim, w.size); exists {
			return s.topic.errClaimed(w.id, rival)
		}
	}
	for _, w := range claims {
		s.record(state.ClaimChange(w.Claim))
	}
	return nil
}

// claimThrough covers what is acked already, as any cumulative ack does, but must take something new.
func (s *subscription) claimThrough(w wanted) error {
	unacked := s.Cursor.Unacked(w.Offset)
	if w.Offset < s.Cursor.Floor() || w.Offset == s.Cursor.Floor() && unacked != nil && w.Left.Covers(unacked) {
		return s.topic.errAcked(w.id)
	}
	if rival, exists := s.Claims.RivalBelow(w.Txn, w.Offset+1); exists {
		return s.topic.errClaimed(w.id, rival)
	}
	end := w.Offset + 1
	if len(w.Left) > 0 {
		end = w.Offset
		s.record(state.ClaimChange(w.Claim))
	}
	s.record(state.Change{Kind: state.ClaimBelow, Offset: end, Data: w.Txn.AppendTo(nil)})
	return nil
}

func (tp *Topic) errAcked(id wire.MessageID) error {
	tp.Env.Mark("topic: a transaction's ack met an earlier ack")
	return wire.Errorf(pb.ServerError_TransactionConflict, "message %s of %s is acked already", id, tp.name)
}

func (tp *Topic) errClaimed(id wire.MessageID, rival wire.TxnID) error {
	tp.Env.Mark("topic: a transaction's ack met another's")
	return wire.Errorf(pb.ServerError_TransactionConflict, "message %s of %s is held by transaction %s", id, tp.name, rival)
}

func (s *subscription) endClaims(id wire.TxnID, commit bool) {
	claims, below := s.Claims.Of(id)
	cumulative := s.Claims.IsCumulative(id)
	change := state.Change{Kind: state.AbortClaims, Data: id.AppendTo(nil)}
	if commit {
		change.Kind = state.CommitClaims
	}
	floor := s.Cursor.Floor()
	if commit && s.Replicated {
		s.recordCommit(change, claims, below)
	} else {
		s.record(change)
	}
	switch {
	case s.dispatcher == nil:
	case commit:
		s.dispatcher.Acked(floor, below)
		for _, claim := range claims {
			s.dispatcher.Acked(claim.Offset, claim.Offset+1)
		}
	case cumulative:
		// Only attaching again makes a client drop what it has prefetched. Otherwise it would go on
		// with later messages, and its next cumulative ack would cover the ones given back here.
		s.topic.Env.Mark("topic: a cumulative claim was aborted")
		s.evictConsumers()
	default:
		for _, claim := range claims {
			s.dispatcher.Return(claim.Offset)
		}
	}
	s.soon.Fire()
}
