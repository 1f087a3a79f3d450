package topic

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/delay"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/state"
)

// One check reads no more than this for one subscription, since loading and trimming wait for it.
const (
	expiryReadsMax    = 200
	expiryReadEntries = 256
)

// expiryStepsMax is how many delayed entries, and runs between them, a check passes before the loop's next turn.
const expiryStepsMax = 4096

// expiry is how far one TTL has been applied to a subscription, so that no check repeats the work of
// an earlier one. Each unacked entry below through is delayed, and is in one of three places: the
// topic's NotDue, suspects, or later.
type expiry struct {
	ttl     time.Duration
	through log.Offset
	// suspects must be read, to see when they were due.
	suspects roaring64.Bitmap
	// later have been read, and are released when they expire.
	later delay.Wheel
}

func (x *expiry) suspect(offsets *roaring64.Bitmap) {
	x.suspects.Or(offsets)
	x.suspects.RemoveRange(uint64(x.through), math.MaxInt64)
}

// expire acks, for every durable subscription, the entries that are older than the TTL.
func (tp *Topic) expire(t *env.Task) error {
	ttl := tp.policy.TTL
	if ttl == 0 || tp.journal.State.Needed() == tp.messages.End() {
		return nil
	}
	now := tp.Env.Wall()
	end, err := tp.advance(t, &tp.expired, now.Add(-ttl))
	if err != nil {
		return err
	}
	stepsLeft := expiryStepsMax
	for _, s := range slices.Collect(tp.cursors) {
		for s.durable && !s.scope.Closed() && tp.policy.TTL == ttl { // Either may have changed during a wait.
			if s.expiry == nil || s.expiry.ttl != ttl {
				s.expiry = &expiry{ttl: ttl}
			}
			if tp.Env.Buggify("topic: expiry takes one step in a turn") {
				stepsLeft = 1
			}
			if s.expireBelow(tp.surelyOlder(end), &stepsLeft) {
				err = errors.Join(err, s.expireSuspects(t, now))
				break
			}
			t.Sleep(0)
			stepsLeft = expiryStepsMax
		}
	}
	return err
}

// expireBelow acks the entries that came without a delay, as far as the steps go.
func (s *subscription) expireBelow(end log.Offset, stepsLeft *int) (done bool) {
	known, x := s.topic.journal.State, s.expiry
	for offset := s.Cursor.NextUnacked(x.through); offset < end; offset = s.Cursor.NextUnacked(offset) {
		if *stepsLeft == 0 {
			x.through = offset
			return false
		}
		*stepsLeft--
		if stop := min(end, known.NextDelayed(offset)); stop > offset {
			s.retireExpired(offset, stop)
			continue
		}
		if !known.NotDue.Holds(offset) {
			x.suspects.Add(uint64(offset))
		}
		offset++
	}
	x.through = max(x.through, end)
	return true
}

func (s *subscription) expireSuspects(t *env.Task, now env.WallTime) error {
	tp, x := s.topic, s.expiry
	x.later.Release(now, x.suspect)
	for reads := 0; reads < expiryReadsMax && !x.suspects.IsEmpty(); {
		first := log.Offset(x.suspects.Minimum())
		if s.Cursor.Acked(first) {
			x.suspects.Remove(uint64(first))
			continue
		}
		stored, err := tp.messages.Read(t, first, expiryReadEntries)
		if err != nil || s.scope.Closed() || s.expiry != x || tp.policy.TTL != x.ttl {
			return err
		}
		for i := range stored {
			if err := s.examine(first+log.Offset(i), stored[i], now); err != nil {
				return err
			}
		}
		reads++
	}
	return nil
}

func (s *subscription) examine(offset log.Offset, stored []byte, now env.WallTime) error {
	x := s.expiry
	if !x.suspects.Contains(uint64(offset)) {
		return nil
	}
	var e entry.Entry
	if err := e.Parse(stored); err != nil {
		return err
	}
	x.suspects.Remove(uint64(offset))
	if expires := e.Due.Add(x.ttl); expires > now {
		s.topic.Env.Mark("topic: a delayed entry outlived its neighbours")
		x.later.Add(offset, expires, now)
	} else {
		s.retireExpired(offset, offset+1)
	}
	return nil
}

func (s *subscription) retireExpired(first, end log.Offset) {
	before := s.backlog()
	s.record(state.Change{Kind: state.AckRange, Offset: first, Value: int64(end)})
	s.expired.add(before-s.backlog(), 0)
	s.topic.Env.Mark("topic: entries expired")
}

// nextDelayedExpiry is when to look again, if all that the TTL has left is delayed entries.
func (tp *Topic) nextDelayedExpiry() (at env.WallTime, onlyDelayed bool) {
	ttl, at := tp.policy.TTL, env.WallTime(math.MaxInt64)
	if due, exists := tp.journal.State.NotDue.Next(); exists {
		at = due.Add(ttl)
	}
	for s := range tp.cursors {
		x := s.expiry
		switch {
		case !s.durable:
		case x == nil || x.ttl != ttl || x.through < tp.messages.End():
			return 0, false
		case !x.suspects.IsEmpty():
			at = min(at, tp.Env.Wall().Add(tp.Config.CheckInterval))
		default:
			if next, exists := x.later.Next(); exists {
				at = min(at, next)
			}
		}
	}
	return at, ttl > 0 && at < math.MaxInt64
}
