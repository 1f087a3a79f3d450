package dispatch

import (
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/twmb/murmur3"

	"geminga/impl/log"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
)

// key names entries that only one consumer at a time may hold: those of a hash slot under
// Key_Shared, and the chunks of one message under Shared.
type key int64

const noKey key = -1

func (d *Shared) keyOf(e *entry.Entry) key {
	if d.sharing.ByKey {
		return key(slotOf(e))
	}
	var metadata wire.Metadata
	if !e.Is(entry.Chunk) {
		return noKey
	}
	if _, err := e.Open(&metadata); err != nil {
		return noKey
	}
	return key(murmur3.Sum64(metadata.ChunkUUID) >> 1)
}

func precedesLastChunk(e *entry.Entry) bool {
	if !e.Is(entry.Chunk) {
		return false
	}
	var metadata wire.Metadata
	_, err := e.Open(&metadata)
	return err == nil && metadata.ChunkID < metadata.Chunks-1
}

// route returns nil if the entry must wait for its key. A chunk follows whichever chunks of its
// message are held, and needs none: the earlier ones may be acked.
func (d *Shared) route(k key, ready *level) *Consumer {
	holder := d.pins[k].by
	if !d.sharing.ByKey {
		if holder != nil {
			return holder
		}
		return ready.take()
	}
	if owner := d.assignment.owner(Slot(k)); holder == nil || holder == owner {
		return owner
	}
	return nil
}

func (d *Shared) block(k key, offset log.Offset) {
	if d.blocked[k] == nil {
		d.blocked[k] = roaring64.New()
	}
	d.blocked[k].Add(uint64(offset))
}

func (d *Shared) unblock(k key) {
	if waiting := d.blocked[k]; waiting != nil {
		d.replay.Or(waiting)
		delete(d.blocked, k)
	}
}

// freeChunks follows a consumer letting go of a chunked message. The chunks that were queued behind
// it may now go to anyone, and later ones would overtake them if they stayed.
func (d *Shared) freeChunks(c *Consumer) {
	if !d.sharing.ByKey && !c.queue.IsEmpty() {
		d.replay.Or(&c.queue)
		c.queue.Clear()
		d.queues = slices.DeleteFunc(d.queues, func(other *Consumer) bool { return other == c })
	}
}

// reconsider follows a change of consumers, which may change where any waiting entry should go.
func (d *Shared) reconsider() {
	for _, c := range d.queues {
		d.replay.Or(&c.queue)
		c.queue.Clear()
	}
	d.queues = nil
	for _, k := range slices.Sorted(maps.Keys(d.blocked)) {
		d.unblock(k)
	}
}

// DrainingSlot is a hash slot that has moved, and that its old consumer blocks.
type DrainingSlot struct {
	Slot    Slot
	By      *Consumer
	Unacked int   // Entries that the old consumer still holds.
	Waiting int64 // Entries that wait for them.
}

// Draining lists the slots that are blocked, in order.
func (d *Shared) Draining() (slots []DrainingSlot) {
	for _, k := range slices.Sorted(maps.Keys(d.pins)) {
		pinned := d.pins[k]
		if !d.sharing.ByKey || pinned.by == d.assignment.owner(Slot(k)) {
			continue
		}
		draining := DrainingSlot{Slot: Slot(k), By: pinned.by, Unacked: pinned.entries}
		if waiting := d.blocked[k]; waiting != nil {
			draining.Waiting = int64(waiting.GetCardinality())
		}
		slots = append(slots, draining)
	}
	return slots
}

// Ranges lists the slots that each Key_Shared consumer owns.
func (d *Shared) Ranges() map[*Consumer][]Range {
	ranges := map[*Consumer][]Range{}
	for _, r := range d.assignment {
		ranges[r.to] = append(ranges[r.to], r.Range)
	}
	return ranges
}
