package linearizability

import (
	"encoding/binary"
	"fmt"
	"slices"

	"geminga/model"
)

// cursorStep is an operation on one unit, and the event that shows it.
type cursorStep struct {
	operation[model.CursorOp]
	event model.Seq
}

func operationsOf(steps []cursorStep) []operation[model.CursorOp] {
	operations := make([]operation[model.CursorOp], len(steps))
	for i, step := range steps {
		operations[i] = step.operation
	}
	return operations
}

// checkCursor checks acks and moves against attaches, unit by unit.
func (c *checker) checkCursor(s *subscription) {
	var steps []cursorStep
	for rank := range s.topic.log {
		e := &s.topic.log[rank]
		for unit := e.firstUnit; unit < e.firstUnit+e.units; unit++ {
			steps = c.appendSteps(steps[:0], s, rank, unit)
			found := c.linearizeCursor(s.startState(rank), steps)
			if found == illegal {
				c.illustrate(refute(s.startState(rank), operationsOf(steps)), func() { c.explainCursor(s, rank, unit-e.firstUnit, steps) })
				break
			}
			if found == undecided {
				c.flag(model.Undecided, s, "the search for a linearization of the cursor was too long to finish")
				return
			}
		}
	}
}

func (s *subscription) startState(rank int) model.AckState {
	switch {
	case rank >= s.start.owedFrom:
		return model.Unacked
	case rank >= s.start.skipped:
		return model.MaybeAcked
	default:
		return model.Acked
	}
}

func (c *checker) appendSteps(steps []cursorStep, s *subscription, rank, unit int) []cursorStep {
	add := func(op model.CursorOp, call, reply, event model.Seq) {
		steps = append(steps, cursorStep{operation[model.CursorOp]{op, call, reply}, event})
	}
	for _, r := range s.eras {
		f := &r.fates[unit]
		if f.ack != 0 { // Nothing is gained by letting it take effect later, and after its era it cannot.
			call := min(f.ack, r.endsBy-1)
			add(model.AckUnconfirmed, call, max(call, c.attachmentOf(f.ack).tenure.Granted), f.ack)
		}
		if f.confirmed.reply != 0 {
			add(model.AckConfirmed, f.confirmed.ack, f.confirmed.reply, f.confirmed.ack)
		}
		if f.delivery != 0 {
			tenure := c.attachmentOf(f.delivery).tenure
			add(model.AttachAndReceive, tenure.Asked, min(tenure.Granted, f.delivery), f.delivery)
		}
		if f.pass != 0 && f.pass < s.topic.log[rank].removable {
			add(model.AttachAndPass, c.attachmentOf(f.pass).tenure.Asked, f.pass, f.pass)
		}
	}
	for i := range s.moves {
		m := &s.moves[i]
		add(m.effect(rank), m.call, m.end, m.call)
	}
	return steps
}

// linearizeCursor searches each shape once: thousands of messages share a few orders of calls and replies.
func (c *checker) linearizeCursor(start model.AckState, steps []cursorStep) verdict {
	if !slices.ContainsFunc(steps, func(s cursorStep) bool { return s.op.Observes() }) {
		return linearizable
	}
	c.shape = append(c.shape[:0], byte(start))
	for _, step := range steps {
		var overBefore, begunBy uint64
		for _, other := range steps {
			if other.reply < step.call {
				overBefore++
			}
			if other.call <= step.reply {
				begunBy++
			}
		}
		c.shape = binary.AppendUvarint(binary.AppendUvarint(append(c.shape, byte(step.op)), overBefore), begunBy)
	}
	found := c.cursorVerdicts[string(c.shape)]
	if found == 0 {
		found = linearize(start, operationsOf(steps), func(s model.AckState) uint64 { return uint64(s) }, stepsMax)
		c.cursorVerdicts[string(c.shape)] = found
	}
	return found
}

// explainCursor looks for one observation that nothing accounts for.
func (c *checker) explainCursor(s *subscription, rank, member int, steps []cursorStep) {
	e := &s.topic.log[rank]
	name := e.position.String()
	if e.units > 1 {
		name = fmt.Sprintf("member %d of %v", member, e.position)
	}
	changes := slices.Clip(slices.DeleteFunc(slices.Clone(steps), func(s cursorStep) bool { return s.op.Observes() }))
	for _, seen := range steps {
		if !seen.op.Observes() || c.linearizeCursor(s.startState(rank), append(changes, seen)) != illegal {
			continue
		}
		if seen.op == model.AttachAndReceive {
			c.explainReceipt(s, name, changes, seen)
		} else {
			c.explainPass(s, rank, member, name, changes, seen)
		}
		return
	}
	var events []model.Seq
	for _, step := range steps {
		events = append(events, step.event, step.call, step.reply)
	}
	c.flag(model.Cursor, s, "no order of the acks and moves fits what consumers saw of "+name, events...)
}

func (c *checker) explainReceipt(s *subscription, name string, changes []cursorStep, seen cursorStep) {
	var cause cursorStep
	for _, change := range changes {
		if (change.op == model.AckConfirmed || change.op == model.MoveBeyond) && change.reply < seen.call && change.reply > cause.reply {
			cause = change
		}
	}
	broken, claim := model.Cursor, fmt.Sprintf("it began at the latest or at a later id, yet received %s", name)
	switch cause.op {
	case model.AckConfirmed:
		broken, claim = model.Ack, name+" went to a consumer that attached after its ack was confirmed"
	case model.MoveBeyond:
		claim = name + " went to a consumer that attached after the cursor was moved beyond it"
	}
	c.flag(broken, s, claim, cause.call, cause.reply, seen.call, seen.event)
}

func (c *checker) explainPass(s *subscription, rank, member int, name string, changes []cursorStep, seen cursorStep) {
	e, pass := &s.topic.log[rank], c.history.Event(seen.event)
	if e.sent > seen.event && pass.Kind == model.Deliver {
		return // It was stored behind an entry that had been read, which checkLog reports.
	}
	var moved cursorStep
	for _, change := range changes {
		if change.op == model.MoveBefore && change.reply < seen.event {
			moved = change
		}
	}
	if k := s.lastAborted(rank, member); k != nil && k.ack < seen.event && k.ack > moved.reply {
		claim := fmt.Sprintf("the cursor passed %s, which only %v had acked, and that did not commit", name, k.txn)
		c.flag(model.TxnAtomic, s, claim, k.ack, k.reply, k.txn.proof, k.txn.endedBy, seen.call, seen.event)
		return
	}
	broken, claim := model.Cursor, fmt.Sprintf("the cursor passed %s, which was not acked", name)
	switch {
	case moved.call != 0:
		claim += " since the cursor was moved before it"
	case e.lastDelivery < seen.event && e.txn != nil:
		broken, claim = model.TxnAtomic, fmt.Sprintf("%s is lost, though %v committed", name, e.txn)
	case e.lastDelivery < seen.event:
		broken, claim = model.Durable, name+" is lost: it was left out though not acked, and nobody read it afterwards"
	}
	if s.role == model.KeySharedConsumer && pass.Kind == model.Deliver && pass.Position != e.position && e.lastDelivery != 0 {
		broken, claim = model.KeyShared, fmt.Sprintf("%v overtook %s, which has the same key and was not acked", pass.Position, name)
	}
	c.flag(broken, s, claim, s.firstGranted, e.sent, e.seen, e.lastDelivery, moved.call, moved.reply, seen.call, seen.event)
}
