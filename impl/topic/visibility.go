package topic

import (
	"errors"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/state"
	"geminga/impl/wire"
)

// Every read path goes by visibleEnd and the hidden entries, and by nothing else.

// visibleEnd is the first entry of the oldest open transaction, or else the log's end.
func (tp *Topic) visibleEnd() log.Offset { return tp.journal.State.Txns.Stable(tp.messages.End()) }

// hidden reports whether an entry will never be seen: it is a marker, or was aborted.
func (tp *Topic) hidden(offset log.Offset) bool { return tp.journal.State.Txns.Hidden(offset) }

func (tp *Topic) visible(offset log.Offset) bool {
	return offset < tp.visibleEnd() && !tp.hidden(offset)
}

// lastMessage looks no further back than from.
func (tp *Topic) lastMessage(t *env.Task, from log.Offset) (LastMessage, error) {
	for {
		first, offset := max(from, tp.messages.Start()), tp.journal.State.Txns.BeforeHidden(tp.visibleEnd())
		if offset < first {
			return LastMessage{ID: wire.Earliest(), BatchIndex: -1}, nil
		}
		last := LastMessage{ID: tp.messageID(offset), BatchIndex: -1}
		header, err := tp.header(t, offset)
		if errors.Is(err, log.ErrTrimmed) {
			continue
		}
		if header.Is(entry.Batch) {
			last.BatchIndex = header.Messages - 1
		}
		return last, err
	}
}

// header returns the fixed part of a confirmed entry's header.
func (tp *Topic) header(t *env.Task, offset log.Offset) (entry.Header, error) {
	if offset == tp.messages.End()-1 {
		return tp.journal.State.Last, nil
	}
	e, err := tp.read(t, offset)
	if err != nil {
		return entry.Header{}, err
	}
	return e.Fixed(), nil
}

// passHidden moves cursors over the hidden entries at their fronts, which no consumer will ack.
func (tp *Topic) passHidden() {
	for s := range tp.cursors {
		s.passHidden()
	}
}

func (s *subscription) passHidden() {
	end := s.Cursor.Floor()
	for s.topic.hidden(end) {
		end = s.Cursor.NextUnacked(s.topic.journal.State.Txns.PastHidden(end))
	}
	if end > s.Cursor.Floor() {
		s.record(state.Change{Kind: state.AckBelow, Offset: end})
	}
}

// visibleBacklog leaves out the hidden entries.
func (s *subscription) visibleBacklog() int64 {
	return s.backlog() - s.Cursor.CountUnacked(s.topic.passedOver(s.Cursor.Floor()))
}
