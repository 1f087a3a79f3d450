package topic

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/bitmap"
	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/origin"
	"geminga/impl/topic/state"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// These bound a subscription's early acks, whose entries may never come. Past them, an entry that does come
// is delivered here once more.
const (
	heardOriginsMax = 64
	heardBytesMax   = 1 << 20
)

// Hear takes what a replicator tells of a replicated subscription, and returns once that is durable.
func (p *Producer) Hear(t *env.Task, name string, origins []*pb.OriginAcks) error {
	tp := p.topic
	spans, err := origin.FromWire(origins)
	switch {
	case !p.replicates:
		return wire.Errorf(pb.ServerError_NotAllowedError, "producer %q is no replicator", p.name)
	case err != nil:
		return wire.Errorf(pb.ServerError_NotAllowedError, "the acks of subscription %q: %v", name, err)
	}
	return tp.operate(t, func(*env.Task) (err error) {
		tp.journal.Together(func() { err = p.hear(name, spans) })
		return err
	})
}

func (p *Producer) hear(name string, spans []origin.Span) error {
	tp := p.topic
	s, exists := tp.subscriptions.Get(name)
	switch {
	case exists && !s.Replicated: // It is someone's own, and only has the same name.
		return nil
	case !exists:
		if err := tp.subscriptionRefusal(); err != nil {
			return err
		}
		tp.Env.Mark("topic: another cluster created a subscription")
		s = tp.createSubscription(name, tp.messages.Start(), true)
		s.record(state.Change{Kind: state.Adopt})
		s.setReplicated(true)
		if r, mutual := tp.replicators.Get(wire.PassportIn(p.asked.Metadata).From); mutual {
			s.record(state.Change{Kind: state.Told, Value: int64(r.ID), Data: bitmap.Encode(roaring64.New())})
		}
	}
	for _, span := range spans {
		if exists {
			span.Start = 0
		}
		s.ackSpan(span)
		s.remember(span, span.Origin == origin.Name(p.name))
	}
	return nil
}

// ackSpan acks those of the span's entries that are here.
func (s *subscription) ackSpan(span origin.Span) {
	known := s.topic.journal.State
	offsets := known.Origins.Import(span.Origin, span.Start, span.Positions)
	if span.Origin == known.Origin {
		offsets = known.Origins.Own(s.Cursor.Floor(), min(log.Offset(span.Start), known.Through))
		for _, position := range span.Positions {
			offsets.Add(uint64(position))
		}
	}
	for each := offsets.Iterator(); each.HasNext(); {
		first := log.Offset(each.PeekNext())
		runEnd := log.Offset(bitmap.EndOfRun(offsets, uint64(first)))
		if end := min(runEnd, known.Through); s.Cursor.NextUnacked(first) < end {
			s.record(state.Change{Kind: state.AckRange, Offset: first, Value: int64(end)})
		}
		each.AdvanceIfNeeded(uint64(s.Cursor.NextUnacked(runEnd)))
	}
	s.passHidden()
}

// remember keeps the rest of a span for when it arrives. A teller tells of its own entries only once it has
// sent them, so one of those that is not here was not meant for us.
func (s *subscription) remember(span origin.Span, isTellers bool) {
	known, early := s.topic.journal.State, roaring64.New()
	next := known.Origins.Next(span.Origin)
	for _, position := range span.Positions {
		if position >= next && !isTellers {
			early.Add(uint64(position))
		}
	}
	heard, exists := s.Heard.Get(span.Origin)
	full := exists && heard.Positions.GetSizeInBytes() > heardBytesMax || !exists && s.Heard.Len() >= heardOriginsMax
	if span.Origin != known.Origin && !full && (span.Start > next || !early.IsEmpty()) {
		s.topic.Env.Mark("topic: an ack came from another cluster before its entry")
		s.record(state.HearChange(span.Origin, span.Start, early))
	}
}

// ackArrivals acks the entries that have come after their acks.
func (tp *Topic) ackArrivals() {
	if !tp.arrived {
		return
	}
	tp.arrived = false
	for _, s := range tp.subscriptions.Scan {
		for _, from := range s.Heard.Keys() {
			heard, _ := s.Heard.Get(from)
			next := tp.journal.State.Origins.Next(from)
			span := origin.Span{Origin: from, Start: heard.Start}
			for early := heard.Positions.Iterator(); early.HasNext() && origin.Position(early.PeekNext()) < next; {
				span.Positions = append(span.Positions, origin.Position(early.Next()))
			}
			if s.ackSpan(span); len(span.Positions) > 0 || heard.Start > 0 && heard.Start <= next {
				s.record(state.Change{Kind: state.Arrived, Value: int64(next), Data: []byte(from)})
			}
		}
	}
}
