package linearizability

import (
	"slices"
	"sort"

	"geminga/model"
)

const (
	// storedOverheadMax bounds the bytes that a broker adds to an entry, which count against a quota.
	storedOverheadMax = 256
	// keptPercent is how much of a size quota an eviction leaves.
	keptPercent = 90
)

// findRemovals works out from when on TTL or a quota excuses each entry's absence. Publish times play
// no part: they are the producers' word.
func (c *checker) findRemovals(t *topic) {
	for rank := range t.log {
		if e := &t.log[rank]; !e.mayBeHidden() {
			e.removable = model.Never
		}
	}
	if !t.mayRemove() {
		return
	}
	volume := c.measureSends(t)
	for rank := range t.log {
		e := &t.log[rank]
		stored := c.lowestClock(e.sent, e.seen)
		due := stored
		if content := e.described(); content != nil && content.Delayed {
			due = max(due, content.Due)
		}
		e.removable = min(
			e.removable,
			c.firstRemoval(t, model.TTL, e, func(ms int64) model.Seq { return c.firstShowing(due + milliseconds(ms)) }),
			c.firstRemoval(t, model.EvictAfter, e, func(ms int64) model.Seq { return c.firstShowing(stored + milliseconds(ms)) }),
			c.firstRemoval(t, model.EvictAbove, e, func(bytes int64) model.Seq { return volume.exceeds(e, bytes/100*keptPercent) }),
		)
	}
}

func (c *checker) firstRemoval(t *topic, rule model.Setting, e *entry, reached func(limit int64) model.Seq) model.Seq {
	first := model.Never
	for _, s := range t.settings[rule] {
		if s.value > 0 && s.mayApply(c.producerAsked(e), model.Never) {
			first = min(first, max(s.call, reached(s.value)))
		}
	}
	return first
}

// producerAsked is no later than the attach of the producer that stored the entry.
func (c *checker) producerAsked(e *entry) model.Seq {
	if e.sent == 0 {
		return 0
	}
	return c.attachmentOf(e.sent).tenure.Asked
}

// volume is the bytes that had been sent, and that had been confirmed, by each event.
type volume struct{ sent, confirmed []int64 }

func (c *checker) measureSends(t *topic) volume {
	v := volume{make([]int64, len(c.replies)), make([]int64, len(c.replies))}
	for _, at := range t.sends {
		bytes := int64(storedOverheadMax)
		if content := c.contentOf(at); content != nil {
			bytes += int64(content.Bytes)
		}
		v.sent[at] = bytes
		if x := c.txnOf(at); x != nil { // A marker follows it, at any time until the end.
			v.sent[at] += storedOverheadMax
			if x.endedBy != model.Never {
				v.confirmed[max(at, x.endedBy)] += storedOverheadMax
			}
		}
		if receipt := c.confirmation(at); receipt != model.Never {
			v.confirmed[receipt] += bytes
		}
	}
	for at := 1; at < len(v.sent); at++ {
		v.sent[at] += v.sent[at-1]
		v.confirmed[at] += v.confirmed[at-1]
	}
	return v
}

// exceeds is the first event by which the entry and those after it may have come to so many bytes.
func (v volume) exceeds(e *entry, bytes int64) model.Seq {
	at := sort.Search(len(v.sent), func(at int) bool { return v.sent[at]-v.confirmed[e.sent] >= bytes })
	if at == len(v.sent) {
		return model.Never
	}
	return model.Seq(at)
}

// keptFrom is the first rank that the topic surely had not deleted, from one event to another.
// Deletion takes a prefix, so the same goes for all after it.
func (c *checker) keptFrom(t *topic, from, until model.Seq) int {
	kept := len(t.log)
	for _, keeper := range t.subscriptions {
		// A younger one may find a ledger that was given up but not yet deleted when its owner crashed.
		if keeper.durable && keeper.firstGranted < from {
			kept = min(kept, c.firstNeeded(keeper, until))
		}
	}
	for rank := 0; rank < kept && len(t.settings[model.RetainFor]) > 1; rank++ {
		if c.retained(t, &t.log[rank], until) {
			return rank
		}
	}
	return kept
}

// firstNeeded is the first rank that the subscription surely still needed at an event.
func (c *checker) firstNeeded(s *subscription, until model.Seq) int {
	t, rank := s.topic, s.start.owedFrom
	for _, m := range s.moves {
		switch e := c.history.Event(m.call); {
		case m.call > until:
		case e.Kind != model.Seek:
			return len(t.log)
		case e.Unacked != 0:
			rank = max(rank, t.through(e.Position))
		default:
			rank = max(rank, t.below(e.Position))
		}
	}
	for rank < len(t.log) && min(s.acks[rank].first, t.log[rank].removable) <= until {
		rank++
	}
	return rank
}

func (c *checker) retained(t *topic, e *entry, until model.Seq) bool {
	return !slices.ContainsFunc(t.settings[model.RetainFor], func(s setting) bool {
		return s.value >= 0 && s.mayApply(c.producerAsked(e), until) &&
			(s.value == 0 || c.highestClock(until) >= c.lowestClock(e.sent, e.seen)+milliseconds(s.value))
	})
}
