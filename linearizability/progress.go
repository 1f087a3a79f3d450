package linearizability

import (
	"fmt"
	"slices"
	"strings"

	"geminga/model"
)

// checkProgress checks that nothing was left waiting. It demands nothing of a run whose faults
// never stopped.
func (c *checker) checkProgress() {
	if c.healed == model.Never {
		return
	}
	if c.audited == model.Never {
		c.flagUnfinished()
	}
	for _, a := range c.attachments {
		c.checkAnswered(a)
	}
	for i := range c.transactions {
		c.checkEnded(&c.transactions[i])
	}
	for _, t := range c.topics {
		if !t.persistent() {
			continue
		}
		due := c.dueEntries(t)
		for _, s := range t.subscriptions {
			c.checkDrained(s, due)
		}
	}
}

func (c *checker) flagUnfinished() {
	claim := "the clients did not finish after faults stopped"
	if c.settled != model.Never {
		claim = "the final reads did not finish"
	}
	var lastRefusal model.Seq
	for at := model.Seq(len(c.history.Events)); at > c.healed && lastRefusal == 0; at-- {
		if c.history.Event(at).Kind == model.Refused {
			lastRefusal = at
		}
	}
	claim = strings.Join(append([]string{claim}, c.history.Unfinished...), "\n  ")
	c.flag(model.Progress, nil, claim, c.healed, c.settled, lastRefusal)
}

// checkAnswered checks the attachments that lasted to the end, and those whose connection is known
// to have been sound: it was dialled, or got an answer, after faults stopped.
func (c *checker) checkAnswered(a *attachment) {
	sound := a.Dialled >= c.healed || a.tenure.Asked > c.healed && a.tenure.Granted != model.Never
	if a.Role == model.Operator || a.ended != model.Never && !sound {
		return
	}
	for _, at := range a.events {
		e := c.history.Event(at)
		if !e.AwaitsReply() || c.replies[at] != 0 {
			continue
		}
		// A run that was cut short may have ended just after the request.
		overdue := c.history.Event(min(a.ended, c.lastEvent())).Time-e.Time > model.AnswerTimeMax
		if open := a.ended == model.Never && a.Role != model.Lookup; open && (overdue || c.audited != model.Never) || sound && overdue {
			c.flag(model.Progress, nil, a.Topic+": a request on an open connection was never answered", c.healed, at, a.ended)
			return
		}
	}
}

func (c *checker) lastEvent() model.Seq { return model.Seq(len(c.history.Events)) }

// dueEntries counts the entries that had to reach every subscription. It leaves out a tail that a
// dead client's last sends may have added at any time.
func (c *checker) dueEntries(t *topic) int {
	due := len(t.log)
	for due > 0 && t.log[due-1].receipt == 0 && t.log[due-1].seen > c.healed {
		due--
	}
	return due
}

// checkDrained checks that each due entry was acked, or reached a consumer that outlived the faults.
// In a run that was cut short, only a subscription that had a consumer can be blamed.
func (c *checker) checkDrained(s *subscription, due int) {
	last := s.consumers[len(s.consumers)-1]
	if c.audited == model.Never && last.ended < c.healed || !s.durable && !c.readToTheEnd(last) {
		return
	}
	owedFrom, eras := s.finalEras()
	var waiting []int
	for rank := owedFrom; rank < due; rank++ {
		if c.deliverable(s, &s.topic.log[rank]) && !s.served(rank, eras) {
			waiting = append(waiting, rank)
		}
	}
	if len(waiting) == 0 {
		return
	}
	e := &s.topic.log[waiting[0]]
	claim := fmt.Sprintf("%v is not acked, and reached no consumer after faults stopped", e.position)
	c.flag(model.Progress, s, claim, e.sent, e.seen, c.healed, last.tenure.Asked, c.replies[last.tenure.Asked], last.events[len(last.events)-1])
	if s.role == model.KeySharedConsumer {
		c.checkOtherSlotsMove(s, waiting)
	}
}

// readToTheEnd reports whether a reader had every chance to get all that it was owed.
func (c *checker) readToTheEnd(a *attachment) bool {
	return a.ended > c.audited && a.tenure.Granted < c.settled && a.permits > 0 && a.Role == model.ExclusiveConsumer
}

// deliverable is false if a stated rule may have kept the entry from the subscription to the end.
func (c *checker) deliverable(s *subscription, e *entry) bool {
	end := min(c.audited, c.lastEvent())
	content := e.described()
	switch {
	case e.removable <= end:
		return false
	case s.role.Shares():
		return content == nil || !content.Delayed || content.Due < c.lowestClock(end, end)
	default:
		return s.durable || s.consumers[0].wants(e)
	}
}

// served reports whether each unit of the entry was acked, passed, or given to a consumer that lasted.
// A delivery before a claim that was aborted does not count.
func (s *subscription) served(rank int, eras []*era) bool {
	e := &s.topic.log[rank]
	for unit := e.firstUnit; unit < e.firstUnit+e.units; unit++ {
		var claimed model.Seq
		if k := s.lastAborted(rank, unit-e.firstUnit); k != nil {
			claimed = k.ack
		}
		if !slices.ContainsFunc(eras, func(r *era) bool {
			f := &r.fates[unit]
			return f.ack != 0 || f.pass != 0 || f.lastDelivery > claimed
		}) {
			return false
		}
	}
	return true
}

// checkOtherSlotsMove names the cause of a stall, if that is a consumer sitting on other keys: all
// have permits, and an entry waits of whose slot nothing is held.
func (c *checker) checkOtherSlotsMove(s *subscription, waiting []int) {
	open := slices.DeleteFunc(slices.Clone(s.consumers), func(a *attachment) bool {
		return a.tenure.Granted == model.Never || a.ended != model.Never
	})
	if s.topic.everHas(model.UnackedLimit) || slices.ContainsFunc(open, func(a *attachment) bool { return a.permits <= 0 }) {
		return
	}
	held, holding := c.slotsHeld(s, open)
	for _, rank := range waiting {
		e := &s.topic.log[rank]
		content := e.described()
		if holding == 0 || content == nil || !content.Keyed || held[content.Slot] ||
			!slices.ContainsFunc(open, func(a *attachment) bool { return a.wants(e) }) {
			continue
		}
		before := len(c.report.Violations)
		c.flag(model.KeyShared, s, fmt.Sprintf("%v waits, though only keys of other slots are held", e.position), e.sent, e.seen, holding)
		for i := before; i < len(c.report.Violations); i++ {
			c.report.Violations[i].Stall = true
		}
		return
	}
}

// slotsHeld returns the slots of which the consumers may hold something, and one delivery that was never acked.
func (c *checker) slotsHeld(s *subscription, consumers []*attachment) (held map[model.Slot]bool, holding model.Seq) {
	held = map[model.Slot]bool{}
	for _, a := range consumers {
		for _, at := range a.events {
			e := c.history.Event(at)
			if e.Kind != model.Deliver {
				continue
			}
			rank := s.topic.ranks[e.Position]
			delivered := &s.topic.log[rank]
			unacked := slices.ContainsFunc(a.era.of(delivered), func(f fate) bool { return f.ack == 0 })
			if content := delivered.described(); content != nil && unacked {
				held[content.Slot], holding = true, at
			}
		}
	}
	return held, holding
}
