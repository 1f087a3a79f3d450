// Package cursor records which entries of a log one subscription has acked. It is pure data: it
// knows neither the log nor the disk.
package cursor

import (
	"fmt"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"geminga/impl/bitmap"
	"geminga/impl/log"
)

// probesMax is how many entries are tested one by one before an iterator, which allocates, pays off.
const probesMax = 16

// stepsMax is how far a run of acks is walked before its end is searched for.
const stepsMax = 4096

// Cursor has no limit on the holes between its acks, and an ack's cost does not grow with them.
type Cursor struct {
	floor   log.Offset
	acked   roaring64.Bitmap // Only offsets above floor.
	partial btree.Map[log.Offset, Members]
	// redeliveries counts, for each unacked entry, how often a consumer has asked for it again.
	redeliveries btree.Map[log.Offset, uint32]
}

// New returns a cursor for which everything below floor is acked.
func New(floor log.Offset) *Cursor { return &Cursor{floor: floor} }

// Floor is the first entry that is not wholly acked.
func (c *Cursor) Floor() log.Offset { return c.floor }

// Reach is the offset after the last entry that is acked, in whole or in part.
func (c *Cursor) Reach() log.Offset {
	reach := c.floor
	if !c.acked.IsEmpty() {
		reach = log.Offset(c.acked.Maximum()) + 1
	}
	if last, _, exists := c.partial.Max(); exists {
		reach = max(reach, last+1)
	}
	return reach
}

// Acked reports whether an entry is wholly acked.
func (c *Cursor) Acked(offset log.Offset) bool {
	return offset < c.floor || c.acked.Contains(uint64(offset))
}

// Unacked returns what is left of a batch that is acked in part, and nil for any other entry. The
// result is valid until the cursor changes.
func (c *Cursor) Unacked(offset log.Offset) Members {
	members, _ := c.partial.Get(offset)
	return members
}

// NextUnacked returns the first entry at or after from that is not wholly acked.
func (c *Cursor) NextUnacked(from log.Offset) log.Offset {
	next := uint64(max(from, c.floor))
	for range probesMax {
		if !c.acked.Contains(next) {
			return log.Offset(next)
		}
		next++
	}
	run, stop := c.acked.Iterator(), next+stepsMax
	for run.AdvanceIfNeeded(next); run.HasNext() && run.Next() == next; next++ {
		if next == stop {
			return log.Offset(bitmap.EndOfRun(&c.acked, next))
		}
	}
	return log.Offset(next)
}

// Backlog counts the entries below end that are not wholly acked. No ack may lie at or past end.
func (c *Cursor) Backlog(end log.Offset) int64 {
	return int64(end-c.floor) - int64(c.acked.GetCardinality())
}

// CountUnacked counts those of some entries, all at or after the floor, that are not wholly acked.
func (c *Cursor) CountUnacked(entries *roaring64.Bitmap) int64 {
	return int64(entries.GetCardinality() - entries.AndCardinality(&c.acked))
}

// Ack acks a whole entry.
func (c *Cursor) Ack(offset log.Offset) {
	switch {
	case offset == c.floor:
		c.AckBelow(offset + 1)
	case offset > c.floor:
		c.acked.Add(uint64(offset))
		c.partial.Delete(offset)
		c.redeliveries.Delete(offset)
	}
}

// AckRange acks the entries from first up to end.
func (c *Cursor) AckRange(first, end log.Offset) {
	if first <= c.floor {
		c.AckBelow(end)
	} else if first < end {
		c.acked.AddRange(uint64(first), uint64(end))
		c.forget(first, end)
	}
}

// AckMembers acks all of a batch but the given members. It does not keep them.
func (c *Cursor) AckMembers(offset log.Offset, unacked Members) {
	if c.Acked(offset) {
		return
	}
	left, known := c.partial.Get(offset)
	if known {
		left = left.Intersect(unacked)
	} else {
		left = slices.Clone(unacked.trimmed())
	}
	if len(left) == 0 {
		c.Ack(offset)
	} else {
		c.partial.Set(offset, left)
	}
}

// AckBelow acks every entry below end.
func (c *Cursor) AckBelow(end log.Offset) {
	if end <= c.floor {
		return
	}
	floor := c.NextUnacked(end)
	if floor > c.floor+1 && !c.acked.IsEmpty() {
		c.acked.RemoveRange(uint64(c.floor), uint64(floor))
	}
	c.forget(c.floor, floor)
	c.floor = floor
}

// forget drops what is known of entries that are now wholly acked.
func (c *Cursor) forget(first, end log.Offset) {
	deleteRange(&c.partial, first, end)
	deleteRange(&c.redeliveries, first, end)
}

func deleteRange[V any](m *btree.Map[log.Offset, V], first, end log.Offset) {
	for m.Len() > 0 {
		next := end
		m.Ascend(first, func(offset log.Offset, _ V) bool {
			next = offset
			return false
		})
		if next >= end {
			return
		}
		m.Delete(next)
	}
}

// Redeliveries is how often consumers have asked for an unacked entry again.
func (c *Cursor) Redeliveries(offset log.Offset) uint32 {
	count, _ := c.redeliveries.Get(offset)
	return count
}

// SetRedeliveries changes that count.
func (c *Cursor) SetRedeliveries(offset log.Offset, count uint32) {
	if !c.Acked(offset) {
		c.redeliveries.Set(offset, count)
	}
}

// Redelivered yields the counts that are not zero, in order.
func (c *Cursor) Redelivered() iter.Seq2[log.Offset, uint32] { return c.redeliveries.Scan }

// Reset acks everything below floor and forgets every ack from there on.
func (c *Cursor) Reset(floor log.Offset) { *c = Cursor{floor: floor} }

// Partial yields the batches that are acked in part, in order.
func (c *Cursor) Partial() iter.Seq2[log.Offset, Members] { return c.partial.Scan }

// Islands returns the acks above the floor as a compressed bitmap, or nil if there is none.
func (c *Cursor) Islands() []byte {
	if c.acked.IsEmpty() {
		return nil
	}
	return bitmap.Encode(&c.acked)
}

// RestoreIslands replaces the acks above the floor with what Islands returned.
func (c *Cursor) RestoreIslands(encoded []byte) error {
	if err := bitmap.Decode(&c.acked, encoded); err != nil {
		return fmt.Errorf("ack bitmap: %w", err)
	}
	if !c.acked.IsEmpty() && log.Offset(c.acked.Minimum()) <= c.floor {
		return fmt.Errorf("ack bitmap starts at %d, not above the first unacked entry %d", c.acked.Minimum(), c.floor)
	}
	return nil
}
