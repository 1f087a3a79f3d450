package dispatch

import (
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/prefetch"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/delay"
	"geminga/impl/topic/entry"
)

// Sharing says how a Shared dispatcher divides entries. The zero value is a Shared subscription.
type Sharing struct {
	// ByKey makes it Key_Shared.
	ByKey bool
	// Sticky consumers name their own hash ranges.
	Sticky bool
	// OutOfOrder lets a key move while its old consumer still holds messages of it.
	OutOfOrder bool
}

// Shared divides entries among consumers. Each unacked entry is in exactly one place:
//
//   - unread: at or after next
//   - not due: known to the feed, or postponed here
//   - in replay: to be considered again
//   - queued for one consumer, which was not ready
//   - blocked behind a key that another consumer holds, or that has no owner
//   - held by a consumer
//   - claimed by transactions, after its consumer let go of it
//
// Dispatch always takes the lowest offset that could move. That alone keeps each key in order: an
// entry that has to wait does so for a reason that stops the later entries of its key as well.
type Shared struct {
	source
	sharing    Sharing
	rota       rota
	assignment assignment

	postponed delay.Wheel
	replay    roaring64.Bitmap
	queues    []*Consumer // Those whose queue is not empty.
	blocked   map[key]*roaring64.Bitmap
	holdings
}

// NewShared returns a dispatcher that has no consumer.
func NewShared(feed Feed, acks *cursor.Cursor, sharing Sharing) *Shared {
	return &Shared{
		source:   source{feed: feed, cursor: acks},
		sharing:  sharing,
		blocked:  map[key]*roaring64.Bitmap{},
		holdings: holdings{holds: map[log.Offset]hold{}, pins: map[key]pin{}},
	}
}

// AddTo implements prefetch.Source.
func (d *Shared) AddTo(f *prefetch.Footprint) { prefetch.Add(f, d) }

// Add implements Dispatcher.
func (d *Shared) Add(c *Consumer) (err error) {
	switch {
	case d.sharing.Sticky:
		err = d.assignment.claim(c)
	case d.sharing.ByKey:
		err = d.assignment.split(c)
	}
	if err == nil {
		d.rota.add(c)
		d.reconsider()
	}
	return err
}

// Remove implements Dispatcher.
func (d *Shared) Remove(c *Consumer) {
	switch {
	case d.sharing.Sticky:
		d.assignment.release(c)
	case d.sharing.ByKey:
		d.assignment.merge(c)
	}
	d.rota.remove(c)
	for _, offset := range c.held.ToArray() {
		d.takeBack(log.Offset(offset))
	}
	d.reconsider()
}

// Redeliver implements Dispatcher.
func (d *Shared) Redeliver(c *Consumer, offsets []log.Offset) {
	if offsets == nil {
		for _, offset := range c.held.ToArray() {
			offsets = append(offsets, log.Offset(offset))
		}
	}
	for _, offset := range offsets {
		if d.holds[offset].by == c {
			d.takeBack(offset)
			d.feed.CountRedelivery(offset)
		}
	}
}

// Return implements Dispatcher. It counts as a redelivery, so that a message whose processing always
// aborts reaches its dead-letter topic.
func (d *Shared) Return(offset log.Offset) {
	if d.holds[offset].by != nil {
		d.letGo(offset)
	}
	if offset < d.next && !d.cursor.Acked(offset) {
		d.replay.Add(uint64(offset))
		d.feed.CountRedelivery(offset)
	}
}

// Release takes the entries of which the feed has stopped saying NotDue.
func (d *Shared) Release(offsets *roaring64.Bitmap) {
	d.replay.Or(offsets)
	d.replay.RemoveRange(uint64(d.next), math.MaxInt64)
}

// NextDue is when Dispatch should run, if nothing else happens first.
func (d *Shared) NextDue() (env.WallTime, bool) { return d.postponed.Next() }

// Dispatch implements Dispatcher.
func (d *Shared) Dispatch(budget int) (more bool) {
	d.postponed.Release(d.feed.Now(), d.Release)
	for range budget {
		ready := d.rota.ready()
		if ready == nil {
			return false
		}
		offset, from, exists := d.lowest()
		if !exists {
			return false
		}
		// A returned entry may also have been waiting elsewhere, and so be held by now.
		if d.withheld(offset) || from == nil && d.feed.NotDue(offset) || from != nil && d.holds[offset].by != nil {
			d.take(offset, from)
			continue
		}
		e := d.feed.Entry(offset)
		if e == nil {
			return false
		}
		d.take(offset, from)
		d.place(offset, e, ready)
	}
	return true
}

// lowest returns the first entry that could move, and the set that it is in, or nil if it is unread.
func (d *Shared) lowest() (offset log.Offset, from *roaring64.Bitmap, exists bool) {
	if !d.replay.IsEmpty() {
		offset, from = log.Offset(d.replay.Minimum()), &d.replay
	}
	for _, c := range d.queues {
		if first := log.Offset(c.queue.Minimum()); (from == nil || first < offset) && c.ready() {
			offset, from = first, &c.queue
		}
	}
	if from != nil {
		return offset, from, true
	}
	d.next = d.cursor.NextUnacked(d.next)
	return d.next, nil, d.next < d.feed.End() && !d.unacked.paused
}

func (d *Shared) take(offset log.Offset, from *roaring64.Bitmap) {
	if from == nil {
		d.next++
	} else if from.Remove(uint64(offset)); from.IsEmpty() && from != &d.replay {
		d.queues = slices.DeleteFunc(d.queues, func(c *Consumer) bool { return &c.queue == from })
	}
}

// place sends an entry, or puts it where it waits.
func (d *Shared) place(offset log.Offset, e *entry.Entry, ready *level) {
	if now := d.feed.Now(); e.Due > now {
		d.postponed.Add(offset, e.Due, now)
		return
	}
	k := d.keyOf(e)
	switch to := d.route(k, ready); {
	case to == nil:
		d.block(k, offset)
	// The consumer may have had no room a moment ago, when its queue was passed over.
	case !to.queue.IsEmpty() && log.Offset(to.queue.Minimum()) < offset, !to.ready():
		if to.queue.IsEmpty() {
			d.queues = append(d.queues, to)
		}
		to.queue.Add(uint64(offset))
	default:
		if delivery, due := d.prepare(offset, e); due {
			delivery.Redeliveries = d.cursor.Redeliveries(offset)
			d.hold(to, k, &delivery)
			to.receive(delivery)
		}
	}
}
