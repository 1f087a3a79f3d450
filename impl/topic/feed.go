package topic

import (
	"math"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/state"
)

func (tp *Topic) wakeSubscriptions() {
	if !tp.name.Persistent() {
		tp.dispatchOnce()
		return
	}
	for _, s := range tp.attended {
		s.soon.Fire()
	}
}

// dispatchOnce offers a non-persistent topic's new entries to whoever is ready, and drops them.
func (tp *Topic) dispatchOnce() {
	end := tp.messages.End()
	for _, s := range tp.subscriptions.Scan {
		if s.dispatcher != nil {
			s.dispatcher.Dispatch(math.MaxInt)
		}
		s.record(state.Change{Kind: state.AckBelow, Offset: end})
	}
	tp.messages.Drop(end)
}

type dispatchJob subscription

func (j *dispatchJob) Run() { (*subscription)(j).dispatch() }

func (s *subscription) dispatch() {
	tp := s.topic
	if s.dispatcher == nil || tp.unloading {
		return
	}
	if due, exists := tp.journal.State.NotDue.Next(); exists && due <= tp.Env.Wall() {
		tp.releaseDue() // Its timer comes later in this turn, after newer entries would have gone out.
	}
	s.passTrimmed()
	s.passHidden()
	budget := tp.Config.DispatchBatchMax
	if tp.Env.Buggify("topic: tiny dispatch batch") {
		budget = 1
	}
	more := s.dispatcher.Dispatch(budget)
	if s.current = (entry.Entry{}); more { // It would keep alive all that was read with it.
		s.later.Reset(0)
	} else if s.shared != nil {
		// One that is past is waiting for a consumer, not for the clock.
		if due, exists := s.shared.NextDue(); exists && due > tp.Env.Wall() {
			s.later.Within(tp.until(due))
		}
	}
	if tp.journal.State.Terminated && !tp.terminating && s.backlog() == 0 {
		for _, c := range s.consumers {
			c.announceEnd()
		}
	}
}

func (tp *Topic) until(at env.WallTime) time.Duration {
	return time.Duration(at-tp.Env.Wall()) * time.Millisecond
}

func (tp *Topic) awaitNextDue() {
	if due, exists := tp.journal.State.NotDue.Next(); exists {
		tp.nextDue.Within(tp.until(due))
	}
}

// releaseDue hands the dispatchers the delayed entries that they skipped and should now read.
func (tp *Topic) releaseDue() {
	tp.journal.State.NotDue.Release(tp.Env.Wall(), func(offsets *roaring64.Bitmap) {
		for s := range tp.cursors {
			if s.expiry != nil {
				s.expiry.suspect(offsets)
			}
			if s.shared != nil {
				s.shared.Release(offsets)
				s.soon.Fire()
			}
		}
	})
	tp.awaitNextDue()
}

// feed is the subscription as its dispatcher sees it.
type feed subscription

func (f *feed) Now() env.WallTime { return f.topic.Env.Wall() }

func (f *feed) End() log.Offset { return f.topic.visibleEnd() }

func (f *feed) Hidden(offset log.Offset) bool {
	return f.topic.hidden(offset) || (*subscription)(f).inView(offset) && !f.view.Has(offset)
}

func (f *feed) Free(offset log.Offset) (cursor.Members, bool) {
	return f.Claims.Free(offset, f.Cursor.Unacked(offset))
}

func (f *feed) NotDue(offset log.Offset) bool { return f.topic.journal.State.NotDue.Holds(offset) }

// Entry charges the turn even for an entry that is not delivered: to find its key takes a pass over its properties.
func (f *feed) Entry(offset log.Offset) *entry.Entry {
	if !(*subscription)(f).takeTurn() {
		return nil
	}
	e := f.atHand(offset)
	if e != nil {
		f.topic.dispatching.Handle(len(e.Payload))
	}
	return e
}

func (f *feed) atHand(offset log.Offset) *entry.Entry {
	if s := (*subscription)(f); s.inView(offset) {
		return s.survivor(offset)
	}
	stored, ready := f.reader.Borrow(offset)
	if !ready {
		return nil
	}
	if err := f.current.Parse(stored); err != nil {
		f.topic.Env.Log.Error("delivery stops at an entry that cannot be read",
			"topic", f.topic.name.String(), "position", f.topic.messageID(offset).String(), "error", err)
		return nil
	}
	return &f.current
}

func (f *feed) Retire(offset log.Offset) {
	change := state.Change{Kind: state.Ack, Offset: offset}
	if (*subscription)(f).inView(offset) { // All that compaction removed after it goes in the same step.
		change.Kind, change.Value = state.AckRange, int64(f.view.Next(offset+1))
	}
	(*subscription)(f).record(change)
}

func (f *feed) CountRedelivery(offset log.Offset) {
	f.redelivered.add(1, 0)
	(*subscription)(f).record(state.Change{Kind: state.Redelivered, Offset: offset, Value: int64(f.Cursor.Redeliveries(offset)) + 1})
}
