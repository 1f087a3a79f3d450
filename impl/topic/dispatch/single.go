package dispatch

import (
	"cmp"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/log"
	"geminga/impl/prefetch"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Single sends every unacked entry, in order, to one active consumer: the only one of an Exclusive
// subscription, or the chosen one of a Failover subscription. It ignores delays.
type Single struct {
	source
	failover  bool
	partition int32
	consumers []*Consumer // Best first.
	active    *Consumer
	untold    bool
	changed   bool // The active one has, since consumers were last told.
	// returned are entries below next whose claims were aborted. They go out again ahead of the rest.
	returned roaring64.Bitmap
}

// NewExclusive returns a dispatcher that admits one consumer. If that has hash ranges, it gets only
// the entries in them, and the rest stay unacked.
func NewExclusive(feed Feed, acks *cursor.Cursor) *Single {
	return &Single{source: source{feed: feed, cursor: acks}, partition: wire.NoPartition}
}

// NewFailover returns a dispatcher that chooses among the consumers of the best priority. A topic's
// partitions take them in turn, by name; a topic without partitions stays with the first to join.
func NewFailover(feed Feed, acks *cursor.Cursor, partition int32) *Single {
	return &Single{source: source{feed: feed, cursor: acks}, failover: true, partition: partition}
}

// Active is the consumer that receives, or nil.
func (d *Single) Active() *Consumer { return d.active }

// AddTo implements prefetch.Source.
func (d *Single) AddTo(f *prefetch.Footprint) { prefetch.Add(f, d) }

// Add implements Dispatcher.
func (d *Single) Add(c *Consumer) error {
	if !d.failover && d.active != nil {
		return wire.Errorf(pb.ServerError_ConsumerBusy, "Exclusive consumer is already connected")
	}
	if _, err := SortRanges(c.Ranges); err != nil {
		return err
	}
	d.consumers = append(d.consumers, c)
	slices.SortStableFunc(d.consumers, func(a, b *Consumer) int {
		if a.Priority != b.Priority || d.partition == wire.NoPartition {
			return cmp.Compare(a.Priority, b.Priority)
		}
		return cmp.Compare(a.Name, b.Name)
	})
	d.untold = d.failover
	d.choose()
	return nil
}

// Remove implements Dispatcher.
func (d *Single) Remove(c *Consumer) {
	d.consumers = slices.DeleteFunc(d.consumers, func(other *Consumer) bool { return other == c })
	d.choose()
}

func (d *Single) choose() {
	var chosen *Consumer
	best := 0
	for best < len(d.consumers) && d.consumers[best].Priority == d.consumers[0].Priority {
		best++
	}
	if best > 0 {
		chosen = d.consumers[int(max(d.partition, 0))%best]
	}
	if chosen == d.active {
		return
	}
	for _, c := range d.consumers {
		c.told = c.told && c != d.active && c != chosen
	}
	d.changed = true
	d.active, d.untold = chosen, d.failover
	d.rewind()
}

// Redeliver starts again from the first unacked entry, whatever is listed, which keeps the order.
func (d *Single) Redeliver(c *Consumer, _ []log.Offset) {
	if c == d.active {
		d.rewind()
	}
}

func (d *Single) rewind() {
	d.next = d.cursor.Floor()
	d.returned.Clear()
}

// Return implements Dispatcher.
func (d *Single) Return(offset log.Offset) {
	if offset < d.next {
		d.returned.Add(uint64(offset))
	}
}

// Acked implements Dispatcher.
func (d *Single) Acked(_, _ log.Offset) {}

// Dispatch implements Dispatcher.
func (d *Single) Dispatch(budget int) (more bool) {
	d.tellWhoIsActive()
	for range budget {
		d.next = d.cursor.NextUnacked(d.next)
		offset := d.next
		if !d.returned.IsEmpty() {
			offset = log.Offset(d.returned.Minimum())
		}
		if d.active == nil || offset >= d.feed.End() || !d.active.ready() {
			return false
		}
		if d.withheld(offset) {
			d.take(offset)
			continue
		}
		e := d.feed.Entry(offset)
		if e == nil {
			return false
		}
		d.take(offset)
		if delivery, due := d.prepare(offset, e); due && d.wanted(e) {
			d.active.receive(delivery)
		}
	}
	return true
}

func (d *Single) take(offset log.Offset) {
	if offset == d.next {
		d.next++
	} else {
		d.returned.Remove(uint64(offset))
	}
}

// tellWhoIsActive waits for Dispatch, so that a newcomer has had the reply to its SUBSCRIBE. As in Pulsar,
// a standby hears of each change, but not if it has no room: others could then make its notices pile up.
func (d *Single) tellWhoIsActive() {
	if !d.untold {
		return
	}
	for _, c := range d.consumers {
		if !c.told || d.changed && c.Receiver.Writable() {
			c.told = true
			c.Receiver.OnActive(c == d.active)
		}
	}
	d.untold, d.changed = false, false
}

func (d *Single) wanted(e *entry.Entry) bool {
	if d.failover || len(d.active.Ranges) == 0 {
		return true
	}
	slot := slotOf(e)
	return slices.ContainsFunc(d.active.Ranges, func(r Range) bool { return r.contains(slot) })
}
