package topic

import (
	"errors"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
)

// These are an operator's questions. Each first proves that this broker is still the owner.

// Peeked is an entry and its id. Entry is nil if there is none.
type Peeked struct {
	ID    wire.MessageID
	Entry *entry.Entry
}

func (tp *Topic) answer(t *env.Task, question func(*env.Task) error) error {
	return tp.do(t, func(t *env.Task) error {
		if err := tp.proveOwnership(t); err != nil {
			return err
		}
		return question(t)
	})
}

// Peek reads the n-th entry of a backlog, counted from 1. A subscription that does not exist has
// all that is kept as its backlog, and is not created.
func (tp *Topic) Peek(t *env.Task, name string, n int64) (Peeked, error) {
	return tp.peekAt(t, func() log.Offset {
		if s, exists := tp.subscriptions.Get(name); exists {
			return tp.nth(s.Cursor, n)
		}
		return tp.nth(cursor.New(tp.messages.Start()), n)
	})
}

// PeekFromEnd reads the n-th entry that a consumer could get, counted from 1 at the newest.
func (tp *Topic) PeekFromEnd(t *env.Task, n int64) (Peeked, error) {
	return tp.peekAt(t, func() log.Offset {
		start, end := tp.messages.Start(), tp.visibleEnd()
		if end <= start {
			return end
		}
		shown := int64(end-start) - int64(tp.journal.State.Txns.HiddenFrom(start).Rank(uint64(end-1)))
		return tp.nth(cursor.New(start), shown-n+1)
	})
}

// nth is at or past the log's end if there is no such entry.
func (tp *Topic) nth(acks *cursor.Cursor, n int64) log.Offset {
	if n < 1 || n > int64(tp.messages.End()) {
		return tp.messages.End()
	}
	return acks.Nth(n, tp.passedOver(acks.Floor()))
}

func (tp *Topic) peekAt(t *env.Task, choose func() log.Offset) (found Peeked, err error) {
	err = tp.answer(t, func(t *env.Task) error {
		for offset := choose(); tp.visible(offset); offset = choose() {
			if offset < tp.messages.Start() {
				found, err = tp.peekInView(t, offset)
				return err
			}
			id := tp.messageID(offset)
			if e, err := tp.read(t, offset); !errors.Is(err, log.ErrTrimmed) {
				found = Peeked{ID: id, Entry: e}
				return err
			}
		}
		return nil
	})
	return found, err
}

// Last names the last message that a consumer can get: in the log, or else in the compacted view.
func (tp *Topic) Last(t *env.Task) (last LastMessage, err error) {
	err = tp.answer(t, func(t *env.Task) (err error) {
		last, err = tp.lastMessage(t, 0)
		last = last.orLastOf(tp.compacted())
		return err
	})
	return last, err
}

// IDAt names the first entry that a consumer can get and that was published at or after a time, or
// else the place after the last that it can get.
func (tp *Topic) IDAt(t *env.Task, at env.WallTime) (id wire.MessageID, err error) {
	err = tp.answer(t, func(t *env.Task) error {
		offset, _, err := tp.locate(t, false, Target{PublishTime: at})
		if err != nil {
			return err
		}
		id = tp.idOrNext(min(tp.journal.State.Txns.PastHidden(offset), tp.visibleEnd()))
		return nil
	})
	return id, err
}

// idOrNext also names the log's end, by an id that sorts after all that is confirmed and not after the next.
func (tp *Topic) idOrNext(offset log.Offset) wire.MessageID {
	if offset >= tp.messages.Start() && offset < tp.messages.End() {
		return tp.messageID(offset)
	}
	id := messageIDOf(tp.messages.PositionBefore(offset))
	if id != wire.Earliest() {
		id.Entry++
	}
	return id
}

// CurrentStats are Stats that no later owner has outdated.
func (tp *Topic) CurrentStats(t *env.Task) (stats Stats, err error) {
	err = tp.answer(t, func(*env.Task) error {
		stats = tp.Stats()
		return nil
	})
	return stats, err
}

// DatedStats are Stats with each backlog's Oldest, which takes a read.
func (tp *Topic) DatedStats(t *env.Task) (Stats, error) {
	stats := tp.Stats()
	for i := range stats.Subscriptions {
		s := &stats.Subscriptions[i]
		if s.BacklogEntries == 0 {
			continue
		}
		first, err := tp.Peek(t, s.Name, 1)
		if err != nil {
			return stats, err
		}
		if first.Entry != nil {
			s.Oldest = first.Entry.Published
		}
	}
	return stats, nil
}
