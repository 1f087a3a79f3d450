package topic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/state"
	"geminga/impl/wire"
)

// These are an operator's changes to subscriptions. Each is durable before it returns.

// How they are refused. ErrInterrupted is ErrClosed for a change that is not safe to make twice.
var (
	ErrNoSubscription = errors.New("does not exist")
	ErrHasConsumers   = errors.New("has consumers: close them, or delete it with force")
	ErrInterrupted    = errors.New("the topic moved or reloaded, and the call may or may not have taken effect")
)

// EverySubscription stands for all the durable ones, in Clear and Expire. No subscription has this name.
const EverySubscription = ""

// Place is a message id as an operator gives it.
type Place struct {
	ID wire.MessageID
	// Member is an index in the batch at that id, or nil for the whole entry.
	Member *int32
	// Excluded leaves the named message out of what is asked for.
	Excluded bool
}

func (tp *Topic) operate(t *env.Task, request func(*env.Task) error) error {
	return tp.do(t, func(t *env.Task) error { return tp.conclude(t, request(t)) })
}

// conclude gives an outcome once the state behind it is durable. One that changed nothing waits too:
// a former owner's state, or a change that a crash will undo, could make a request look needless.
func (tp *Topic) conclude(t *env.Task, outcome error) error {
	if !tp.Serving() {
		return tp.errClosed()
	}
	return cmp.Or(tp.sync(t), outcome)
}

// named looks a subscription up. Call it after a request's last wait: nothing may be recorded for
// one that has gone, or once an unload has begun.
func (tp *Topic) named(name string) (*subscription, error) {
	if !tp.Serving() {
		return nil, tp.errClosed()
	}
	s, exists := tp.subscriptions.Get(name)
	if !exists {
		return nil, fmt.Errorf("subscription %.300q of %s %w", name, tp.name, ErrNoSubscription)
	}
	return s, nil
}

// AddSubscription is CreateSubscription with properties. It reports what it has done even with
// ErrClosed, after which the next load may have it.
func (tp *Topic) AddSubscription(t *env.Task, name string, start wire.MessageID, properties map[string]string) (created bool, err error) {
	if err := encodeProperties(properties).refusal(); err != nil {
		return false, err
	}
	if created, err = tp.CreateSubscription(t, name, start); created && err == nil && len(properties) > 0 {
		err = tp.SetSubscriptionProperties(t, name, properties)
	}
	return created, err
}

// SetSubscriptionProperties replaces them all.
func (tp *Topic) SetSubscriptionProperties(t *env.Task, name string, properties map[string]string) error {
	encoded := encodeProperties(properties)
	if err := encoded.refusal(); err != nil {
		return err
	}
	return tp.operate(t, func(*env.Task) error {
		s, err := tp.named(name)
		if err == nil {
			s.record(state.Change{Kind: state.SetProperties, Data: encoded})
		}
		return err
	})
}

// DeleteSubscription reports what it has done as AddSubscription does. Force sends its consumers
// away, and one that attaches again makes the subscription anew.
func (tp *Topic) DeleteSubscription(t *env.Task, name string, force bool) (deleted bool, err error) {
	err = tp.operate(t, func(*env.Task) error {
		s, err := tp.named(name)
		switch {
		case err != nil:
			return err
		case len(s.consumers) > 0 && !force:
			return fmt.Errorf("subscription %q of %s %w", name, tp.name, ErrHasConsumers)
		}
		s.evictConsumers()
		s.remove()
		deleted = true
		return nil
	})
	return deleted, err
}

// ResetTo is a seek to a message.
func (tp *Topic) ResetTo(t *env.Task, name string, place Place) error {
	return tp.do(t, func(t *env.Task) error {
		target, err := tp.targetOf(t, place)
		if err != nil {
			return err
		}
		return tp.reset(t, name, target)
	})
}

// ResetToTime is a seek to the first entry that was published at or after a time.
func (tp *Topic) ResetToTime(t *env.Task, name string, at env.WallTime) error {
	return tp.do(t, func(t *env.Task) error { return tp.reset(t, name, Target{PublishTime: at}) })
}

func (tp *Topic) reset(t *env.Task, name string, target Target) error {
	offset, unacked, err := tp.locate(t, true, target) // A consumer that does not read compacted will pass the view.
	if err != nil {
		return err
	}
	s, err := tp.named(name)
	if err != nil {
		return tp.conclude(t, err)
	}
	return s.seek(t, offset, unacked)
}

// targetOf says what a client would, which knows the size of the batch.
func (tp *Topic) targetOf(t *env.Task, place Place) (Target, error) {
	target, next := Target{ID: place.ID.Data()}, Target{ID: wire.MessageID{Ledger: place.ID.Ledger, Entry: place.ID.Entry + 1}.Data()}
	offset, exact := tp.find(tp.compacted(), positionOf(place.ID))
	switch {
	case !exact || place.Member == nil && !place.Excluded:
		return target, nil
	case place.Member == nil:
		return next, nil
	}
	header, err := tp.header(t, offset)
	if errors.Is(err, log.ErrTrimmed) {
		return target, nil
	}
	first := int64(*place.Member)
	if place.Excluded {
		first++
	}
	if err != nil || first >= int64(header.Messages) {
		return next, err
	}
	if first > 0 {
		target.ID.AckSet = make([]int64, (header.Messages+63)/64)
		for member := first; member < int64(header.Messages); member++ {
			target.ID.AckSet[member/64] |= 1 << (member % 64)
		}
	}
	return target, nil
}

// Skip acks the first entries of a backlog, or all if it has no more than that. Its consumers stay.
func (tp *Topic) Skip(t *env.Task, name string, entries int64) error {
	recorded := false
	err := tp.operate(t, func(*env.Task) error {
		s, err := tp.named(name)
		if err != nil {
			return err
		}
		if entries = min(entries, s.visibleBacklog()); entries > 0 {
			last := s.Cursor.Nth(entries, tp.passedOver(s.Cursor.Floor()))
			s.record(state.Change{Kind: state.AckBelow, Offset: last + 1})
			recorded = true
		}
		return nil
	})
	// Otherwise: (1) the record is stored and the topic closes, (2) the broker asks the next load,
	// (3) twice as many are skipped.
	if recorded && errors.Is(err, ErrClosed) {
		return fmt.Errorf("%s: %w", tp.name, ErrInterrupted)
	}
	return err
}

// Clear acks a whole backlog.
func (tp *Topic) Clear(t *env.Task, name string) error {
	return tp.operate(t, func(*env.Task) error { return tp.ackBelow(name, tp.messages.End(), false) })
}

// Expire acks the entries that the broker took at least so long ago, delayed ones too.
func (tp *Topic) Expire(t *env.Task, name string, age time.Duration) error {
	cutoff := tp.Env.Wall().Add(-age)
	return tp.operate(t, func(t *env.Task) error {
		end, err := tp.search(t, 0, func(h *entry.Header) bool { return h.Time > cutoff })
		if err != nil {
			return err
		}
		return tp.ackBelow(name, tp.surelyOlder(end), true)
	})
}

// ExpireThrough acks the entries up to a place. It takes a batch as a whole.
func (tp *Topic) ExpireThrough(t *env.Task, name string, place Place) error {
	return tp.operate(t, func(*env.Task) error {
		end, exact := tp.find(tp.compacted(), positionOf(place.ID))
		if exact && !place.Excluded {
			end++
		}
		return tp.ackBelow(name, end, true)
	})
}

func (tp *Topic) ackBelow(name string, end log.Offset, expired bool) error {
	var chosen []*subscription
	if name == EverySubscription && tp.Serving() {
		chosen = slices.DeleteFunc(tp.subscriptions.Values(), func(s *subscription) bool { return !s.durable })
	} else if r, exists := tp.replicatorNamed(name); exists && tp.Serving() {
		chosen = append(chosen, r.subscription)
	} else if s, err := tp.named(name); err == nil {
		chosen = append(chosen, s)
	} else {
		return err
	}
	for _, s := range chosen {
		switch floor := s.Cursor.Floor(); {
		case floor >= end:
		case expired:
			s.retireExpired(floor, end)
		default:
			s.record(state.Change{Kind: state.AckBelow, Offset: end})
		}
	}
	return nil
}

// Truncate clears every backlog, and deletes the compacted view and the closed ledgers whatever the
// retention. It spares those that an open transaction or an attached reader needs.
func (tp *Topic) Truncate(t *env.Task) error {
	return tp.operate(t, func(t *env.Task) error {
		for tp.compacting() {
			tp.compaction.ended.Wait(t)
		}
		if tp.dropView(t); !tp.Serving() {
			return tp.errClosed()
		}
		end := tp.messages.End()
		if err := tp.ackBelow(EverySubscription, end, false); err != nil {
			return err
		}
		tp.working.Enter(t)
		defer tp.working.Leave()
		tp.journal.Checkpoint(t)
		err := tp.messages.Trim(t, func() log.Offset {
			return min(end, tp.firstReadersNeed(), tp.firstViewsNeed(), tp.journal.DurablyNeeded())
		})
		if tp.journal.State.ForgetBelow(tp.messages.Start()); err != nil {
			tp.fail(err)
			return tp.errClosed()
		}
		return nil
	})
}
