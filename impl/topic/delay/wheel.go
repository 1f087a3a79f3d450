// Package delay keeps the offsets of entries that are not due yet, at a few bytes each.
package delay

import (
	"fmt"
	"iter"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"geminga/impl/assert"
	"geminga/impl/bitmap"
	"geminga/impl/env"
	"geminga/impl/log"
)

const (
	// tickMillis is the most that an entry is released late.
	tickMillis = 16
	// bucketsPerDelay makes a bucket at most this fraction of the delay wide. So the number of
	// buckets grows with the logarithm of the longest delay, not with the number of entries.
	bucketsPerDelay = 128
)

// Wheel groups offsets into buckets of time, which are wider the further off they are. A wide
// bucket is released when it begins, so whoever takes an offset reads its entry's exact time and,
// if that is still to come, adds it again, into a far narrower bucket. The zero value is empty.
type Wheel struct {
	all     roaring64.Bitmap
	buckets btree.Map[env.WallTime, *roaring64.Bitmap]
}

// OnTick rounds a time up to one at which a wheel releases it without being late.
func OnTick(due env.WallTime) env.WallTime { return (due + tickMillis - 1) / tickMillis * tickMillis }

// Add holds an offset that is due after now, and is not held already.
func (w *Wheel) Add(offset log.Offset, due, now env.WallTime) {
	assert.That(due > now, "an entry that is due was postponed")
	at := OnTick(due)
	if width := env.WallTime(1) << bits.Len64(uint64(due-now)/bucketsPerDelay) >> 1; width > tickMillis {
		at = due / width * width
	}
	bucket, exists := w.buckets.Get(at)
	if !exists {
		bucket = roaring64.New()
		w.buckets.Set(at, bucket)
	}
	bucket.Add(uint64(offset))
	w.all.Add(uint64(offset))
}

// Holds reports whether an offset is waiting.
func (w *Wheel) Holds(offset log.Offset) bool {
	return w.buckets.Len() > 0 && w.all.Contains(uint64(offset))
}

// CountFrom is how many offsets at or after the given one are waiting.
func (w *Wheel) CountFrom(offset log.Offset) int64 {
	count := w.all.GetCardinality()
	if offset > 0 {
		count -= w.all.Rank(uint64(offset - 1))
	}
	return int64(count)
}

// Next is when the first bucket is released.
func (w *Wheel) Next() (at env.WallTime, exists bool) {
	at, _, exists = w.buckets.Min()
	return at, exists
}

// Release hands over the buckets whose time has come. Take must not change them.
func (w *Wheel) Release(now env.WallTime, take func(*roaring64.Bitmap)) {
	for at, exists := w.Next(); exists && at <= now; at, exists = w.Next() {
		bucket, _ := w.buckets.Delete(at)
		w.all.AndNot(bucket)
		take(bucket)
	}
}

// ForgetBelow drops the offsets of trimmed entries.
func (w *Wheel) ForgetBelow(start log.Offset) {
	if w.all.IsEmpty() || w.all.Minimum() >= uint64(start) {
		return
	}
	w.all.RemoveRange(0, uint64(start))
	for _, at := range w.buckets.Keys() {
		bucket, _ := w.buckets.Get(at)
		if bucket.RemoveRange(0, uint64(start)); bucket.IsEmpty() {
			w.buckets.Delete(at)
		}
	}
}

// Buckets yields each bucket as a compressed bitmap.
func (w *Wheel) Buckets() iter.Seq2[env.WallTime, []byte] {
	return func(yield func(env.WallTime, []byte) bool) {
		for at, bucket := range w.buckets.Scan {
			if !yield(at, bitmap.Encode(bucket)) {
				return
			}
		}
	}
}

// Restore adds one of the buckets that Buckets gave.
func (w *Wheel) Restore(at env.WallTime, encoded []byte) error {
	bucket := roaring64.New()
	if err := bitmap.Decode(bucket, encoded); err != nil {
		return fmt.Errorf("bitmap of delayed entries: %w", err)
	}
	w.buckets.Set(at, bucket)
	w.all.Or(bucket)
	return nil
}
