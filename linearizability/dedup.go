package linearizability

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"geminga/model"
)

// publisher is one producer name on one topic.
type publisher struct {
	topic       *topic
	name        string
	attachments []*attachment
	sends       []model.Seq // Those that use up ids.
	ids         map[int64]*sequenced
	// rising means that each new message had a higher id than all before it, which is the premise of deduplication.
	rising bool
}

func (p *publisher) String() string { return fmt.Sprintf("%v, producer %s", p.topic, p.name) }

// sequenced is the message that has a sequence id. For a chunked one it is the last chunk.
type sequenced struct {
	digest    model.Digest
	firstSend model.Seq
	copies    []*entry
}

// remainderOfBatch recognises a delivery as the new members of a batch that straddled the mark. It
// returns nil if no send can have left that.
func (c *checker) remainderOfBatch(t *topic, delivery *model.Event) (p *payload) {
	rest := c.history.Contents[delivery.Digest]
	if rest == nil || !t.everHas(model.Deduplication) {
		return nil
	}
	for _, at := range t.sends {
		batch := c.contentOf(at)
		if batch == nil || batch.Producer != rest.Producer || c.placement(at) != model.Never {
			continue
		}
		if old := len(batch.Messages) - len(rest.Messages); old > 0 && slices.Equal(batch.Messages[old:], rest.Messages) {
			p = cmp.Or(p, &payload{Content: rest, messages: delivery.Count, firstSend: at, firstUnconfirmed: at})
			p.sends++
		}
	}
	return p
}

func (c *checker) checkDeduplication(t *topic) {
	for _, at := range t.sends {
		if receipt := c.confirmation(at); receipt != c.placement(at) && c.txnOf(at) == nil && !c.mayDeduplicate(at, receipt) {
			c.flag(model.Dedup, t, "a send was called a duplicate while deduplication was off", at, receipt)
		}
	}
	if !t.everHas(model.Deduplication) {
		return
	}
	for _, p := range c.publishers(t) {
		if !p.rising {
			continue
		}
		c.checkOriginals(p)
		// Each stretch begins with an attach under the policy, and ends where the marks may be forgotten.
		var until model.Seq
		for _, a := range p.attachments {
			if from := a.tenure.Asked; from > until {
				if until = c.rememberedUntil(t, from); until > from {
					c.checkStoredOnce(p, from, until)
					c.checkMark(p, from, until)
				}
			}
		}
	}
}

func (c *checker) mayDeduplicate(send, receipt model.Seq) bool {
	a := c.attachmentOf(send)
	_, on := a.topic.smallest(model.Deduplication, a.tenure.Asked, receipt)
	return on
}

func (c *checker) publishers(t *topic) (all []*publisher) {
	byName := map[string]*publisher{}
	for _, a := range t.producers {
		if byName[a.Name] == nil {
			byName[a.Name] = &publisher{topic: t, name: a.Name, ids: map[int64]*sequenced{}, rising: a.Name != ""}
			all = append(all, byName[a.Name])
		}
		byName[a.Name].attachments = append(byName[a.Name].attachments, a)
	}
	highest := map[*publisher]int64{}
	for _, at := range t.sends {
		content, p := c.contentOf(at), byName[c.attachmentOf(at).Name]
		if content == nil || !content.UsesUpID() {
			continue
		}
		p.sends = append(p.sends, at)
		for _, m := range content.Messages {
			if known := p.ids[m.Sequence]; known != nil {
				p.rising = p.rising && known.digest == m.Digest
				continue
			}
			p.rising = p.rising && (len(p.ids) == 0 || m.Sequence > highest[p])
			p.ids[m.Sequence], highest[p] = &sequenced{digest: m.Digest, firstSend: at}, m.Sequence
		}
	}
	for rank := range t.log {
		if e := &t.log[rank]; e.described() != nil && e.payload.UsesUpID() {
			p := byName[c.attachmentOf(e.payload.firstSend).Name]
			for _, m := range e.payload.Messages {
				p.ids[m.Sequence].copies = append(p.ids[m.Sequence].copies, e)
			}
		}
	}
	return all
}

func (c *checker) contentOf(at model.Seq) *model.Content {
	return c.history.Contents[c.history.Event(at).Digest]
}

// rememberedUntil is the first event by which ids that were sent after an attach may be forgotten.
func (c *checker) rememberedUntil(t *topic, asked model.Seq) model.Seq {
	until := t.surelyOnUntil(model.Deduplication, asked)
	if idle, expires := t.smallest(model.ForgetAfter, asked, until); expires {
		until = min(until, c.firstShowing(c.lowestClock(asked, until)+milliseconds(idle)))
	}
	return until
}

// firstSentAfter reports whether only attachments that were asked for from an event on sent the message.
func (c *checker) firstSentAfter(m *sequenced, from model.Seq) bool {
	return c.attachmentOf(m.firstSend).tenure.Asked >= from
}

func (c *checker) checkStoredOnce(p *publisher, from, until model.Seq) {
	for _, id := range slices.Sorted(maps.Keys(p.ids)) {
		m := p.ids[id]
		if len(m.copies) > 1 && c.firstSentAfter(m, from) && m.copies[1].seen < until {
			first, second := m.copies[0], m.copies[1]
			claim := fmt.Sprintf("sequence id %d is stored twice, at %v and %v", id, first.position, second.position)
			c.flag(model.Dedup, p, claim, m.firstSend, first.content, second.sent, second.content)
			return
		}
	}
}

// checkOriginals checks that what was called a duplicate, or the last id stored, is in the log.
func (c *checker) checkOriginals(p *publisher) {
	for _, at := range p.sends {
		if receipt := c.confirmation(at); receipt != c.placement(at) {
			for _, m := range c.contentOf(at).Messages {
				if c.surelyAbsent(p, m.Sequence, receipt) {
					c.flag(model.Dedup, p, fmt.Sprintf("sequence id %d was confirmed without a position, and is not stored", m.Sequence), at, receipt)
					return
				}
			}
		}
	}
	for _, a := range p.attachments {
		granted := a.tenure.Granted
		if granted == model.Never {
			continue
		}
		id := c.history.Event(granted).Value
		if m := p.ids[id]; id >= 0 && (m == nil || m.firstSend > granted || c.surelyAbsent(p, id, granted)) {
			c.flag(model.Dedup, p, fmt.Sprintf("the last sequence id was given as %d, which is not stored", id), a.tenure.Asked, granted)
			return
		}
	}
}

// surelyAbsent reports whether a message that a reply vouched for is nowhere in the log, though its
// producer never went on without it.
func (c *checker) surelyAbsent(p *publisher, id int64, reply model.Seq) bool {
	t, m := p.topic, p.ids[id]
	if len(m.copies) > 0 || !c.txnOf(m.firstSend).takesEffect() {
		return false
	}
	offered := map[*attachment]bool{}
	for _, at := range p.sends {
		a, content := c.attachmentOf(at), c.contentOf(at)
		refused := c.replies[at] != 0 && c.confirmation(at) == model.Never
		if !refused && slices.ContainsFunc(content.Messages, func(m model.Message) bool { return m.Sequence == id }) {
			offered[a] = true
		}
		if at < reply && content.Highest() > id && !offered[a] {
			return false
		}
	}
	later := t.log[t.end(reply, reply).owedFrom:]
	readBeyond := reply < c.settled && c.audited != model.Never || slices.ContainsFunc(later, func(e entry) bool { return !e.mayBeHidden() })
	return readBeyond && c.readInFull(t, m.firstSend)
}

// checkMark checks deduplicated publishing against real time. A producer's ids are a log of their
// own: storing one appends it, a receipt with or without a position comes after that, and last_sequence_id
// names the last. Rank 0 stands for all that is older than the stretch, or for nothing.
func (c *checker) checkMark(p *publisher, from, until model.Seq) {
	stored := c.idsStoredBy(p, from, until)
	ids := slices.Sorted(maps.Keys(stored))
	var operations []operation[logStep]
	add := func(action model.LogAction, rank int, call, reply model.Seq) {
		operations = append(operations, operation[logStep]{logStep{LogOp: model.LogOp{Action: action, Entry: rank}}, call, reply})
	}
	add(model.LogAppend, 0, 0, 0)
	for i, id := range ids {
		add(model.LogAppend, i+1, p.ids[id].firstSend, stored[id])
	}
	for _, a := range p.attachments {
		if a.tenure.Asked >= from && a.tenure.Granted < until {
			rank, _ := slices.BinarySearch(ids, c.history.Event(a.tenure.Granted).Value+1)
			add(model.LogLast, rank, a.tenure.Asked, a.tenure.Granted)
		}
	}
	switch linearizeLog(inTurn(operations)) {
	case illegal:
		o, later := conflict(operations)
		c.flag(model.Dedup, p, "no order of storing its ids fits the receipts and the last sequence ids", o.call, o.reply, later.call, later.reply)
	case undecided:
		c.flag(model.Undecided, p, "the search for a linearization of its sends was too long to finish")
	}
}

// idsStoredBy gives, for each id that a send of the stretch ended with, the first event that shows it stored.
func (c *checker) idsStoredBy(p *publisher, from, until model.Seq) map[int64]model.Seq {
	stored := map[int64]model.Seq{}
	note := func(id int64, at model.Seq) {
		if m := p.ids[id]; m != nil && m.firstSend < at && at < until && c.firstSentAfter(m, from) {
			stored[id] = earlier(stored[id], at)
		}
	}
	for _, at := range p.sends {
		id := c.contentOf(at).Highest()
		if c.txnOf(at).takesEffect() { // Otherwise a receipt without a position may mean that it was dropped.
			note(id, c.confirmation(at))
		}
		for _, e := range p.ids[id].copies {
			note(id, e.seen)
		}
	}
	for _, a := range p.attachments {
		if a.tenure.Granted < until {
			note(c.history.Event(a.tenure.Granted).Value, a.tenure.Granted)
		}
	}
	return stored
}
