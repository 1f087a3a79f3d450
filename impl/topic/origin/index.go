// Package origin gives an entry one name in every cluster: where it was first published, and its
// position there. That is how the acks of a replicated subscription cross between logs whose orders differ.
package origin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"geminga/impl/assert"
	"geminga/impl/bitmap"
	"geminga/impl/log"
)

// walkMax is how far two bitmaps are walked side by side before a search is cheaper.
const walkMax = 1024

// Name is one life of one partition in one cluster. It is also the producer name of its replicators.
type Name string

// Position is an entry's offset at its origin.
type Position uint64

// Index follows from the message log alone. The zero value is empty.
type Index struct {
	arrivals btree.Map[Name, *arrivals]
}

// arrivals are the entries from one origin. They come in order, so the nth of here is the nth of there.
type arrivals struct {
	here, there roaring64.Bitmap
	next        Position // After the last, even if that is forgotten.
}

// Add takes in the next entry from another cluster.
func (x *Index) Add(offset log.Offset, from []byte, position Position) {
	a, known := x.arrivals.Get(Name(from))
	if !known {
		a = &arrivals{}
		x.arrivals.Set(Name(from), a)
	}
	if position >= a.next { // Deduplication sees to that.
		a.here.Add(uint64(offset))
		a.there.Add(uint64(position))
		a.next = position + 1
	}
}

// Next is the lowest position that may still arrive from an origin.
func (x *Index) Next(from Name) Position {
	if a, known := x.arrivals.Get(from); known {
		return a.next
	}
	return 0
}

// Span is what one origin has of a stretch of the log.
type Span struct {
	Origin Name
	// Start is the lowest position that is, or may come to be, at or after the floor.
	Start     Position
	Positions []Position
}

// Export names some entries, whose offsets ascend, for another cluster. Those that came from none are own's.
func (x *Index) Export(own Name, floor log.Offset, offsets []log.Offset) []Span {
	spans, foreign := []Span{{Origin: own, Start: Position(floor)}}, roaring64.New()
	for name, a := range x.arrivals.Scan {
		span := Span{Origin: name, Start: a.next}
		if start, err := a.there.Select(countBelow(&a.here, uint64(floor))); err == nil {
			span.Start = Position(start)
		}
		pair(&a.here, &a.there, offsets, func(offset log.Offset, position Position) {
			span.Positions = append(span.Positions, position)
			foreign.Add(uint64(offset))
		})
		spans = append(spans, span)
	}
	for _, offset := range offsets {
		if !foreign.Contains(uint64(offset)) {
			spans[0].Positions = append(spans[0].Positions, Position(offset))
		}
	}
	return spans
}

// Import returns the offsets of the entries from an origin that are below start or among some ascending positions.
func (x *Index) Import(from Name, start Position, positions []Position) *roaring64.Bitmap {
	offsets := roaring64.New()
	a, known := x.arrivals.Get(from)
	if !known {
		return offsets
	}
	if count := countBelow(&a.there, uint64(start)); count > 0 {
		offsets = a.here.Clone()
		keepFirst(offsets, count)
	}
	pair(&a.there, &a.here, positions, func(_ Position, offset log.Offset) { offsets.Add(uint64(offset)) })
	return offsets
}

// Own returns the offsets from first up to end whose entries came from no other cluster.
func (x *Index) Own(first, end log.Offset) *roaring64.Bitmap {
	offsets := roaring64.New()
	offsets.AddRange(uint64(first), uint64(max(first, end)))
	for _, a := range x.arrivals.Scan {
		offsets.AndNot(&a.here)
	}
	return offsets
}

// HasAny reports whether any of some entries came from another cluster.
func (x *Index) HasAny(offsets *roaring64.Bitmap) bool {
	for _, a := range x.arrivals.Scan {
		if a.here.Intersects(offsets) {
			return true
		}
	}
	return false
}

// Among returns those of some entries that came from another cluster.
func (x *Index) Among(offsets *roaring64.Bitmap) *roaring64.Bitmap {
	foreign := roaring64.New()
	for _, a := range x.arrivals.Scan {
		foreign.Or(roaring64.And(&a.here, offsets))
	}
	return foreign
}

// ForgetBelow frees what is known of trimmed entries.
func (x *Index) ForgetBelow(start log.Offset) {
	for _, a := range x.arrivals.Scan {
		if count := countBelow(&a.here, uint64(start)); count > 0 {
			a.here.RemoveRange(0, uint64(start))
			a.there.RemoveRange(0, nth(&a.there, count-1)+1)
		}
	}
}

func countBelow(b *roaring64.Bitmap, end uint64) uint64 {
	if end == 0 {
		return 0
	}
	return b.Rank(end - 1)
}

func nth(b *roaring64.Bitmap, n uint64) uint64 {
	value, err := b.Select(n)
	assert.That(err == nil, "an origin's two bitmaps differ in size")
	return value
}

func keepFirst(b *roaring64.Bitmap, count uint64) { b.RemoveRange(nth(b, count-1)+1, b.Maximum()+1) }

// pair finds, for each of some ascending keys that is the nth of one bitmap, the nth of the other.
func pair[Key, Value ~int64 | ~uint64](one, other *roaring64.Bitmap, keys []Key, found func(Key, Value)) {
	var left, right roaring64.IntPeekable64
	for _, key := range keys {
		if !one.Contains(uint64(key)) {
			continue
		}
		if left == nil || uint64(key)-left.PeekNext() > walkMax {
			left, right = one.Iterator(), other.Iterator()
			left.AdvanceIfNeeded(uint64(key))
			right.AdvanceIfNeeded(nth(other, countBelow(one, uint64(key))))
		}
		for left.PeekNext() < uint64(key) {
			left.Next()
			right.Next()
		}
		found(key, Value(right.PeekNext()))
	}
}

// All yields each origin as its next position, and what Restore needs besides.
func (x *Index) All() iter.Seq2[Position, []byte] {
	return func(yield func(Position, []byte) bool) {
		for name, a := range x.arrivals.Scan {
			if !yield(a.next, Pack([]byte(name), bitmap.Encode(&a.here), bitmap.Encode(&a.there))) {
				return
			}
		}
	}
}

// Restore adds one of the origins that All gave.
func (x *Index) Restore(next Position, packed []byte) error {
	parts, err := Unpack(packed, 3)
	if err != nil {
		return err
	}
	a := &arrivals{next: next}
	if err := errors.Join(bitmap.Decode(&a.here, parts[1]), bitmap.Decode(&a.there, parts[2])); err != nil {
		return fmt.Errorf("an origin's bitmap: %w", err)
	}
	if a.here.GetCardinality() != a.there.GetCardinality() {
		return errors.New("an origin's two bitmaps differ in size")
	}
	x.arrivals.Set(Name(parts[0]), a)
	return nil
}

// Pack puts each part behind its length.
func Pack(parts ...[]byte) (packed []byte) {
	for _, part := range parts {
		packed = append(binary.AppendUvarint(packed, uint64(len(part))), part...)
	}
	return packed
}

// Unpack undoes a Pack of so many parts.
func Unpack(packed []byte, count int) (parts [][]byte, err error) {
	for range count {
		length, width := binary.Uvarint(packed)
		if width <= 0 || length > uint64(len(packed)-width) {
			return nil, errors.New("a record of replication is cut short")
		}
		parts, packed = append(parts, packed[width:][:length]), packed[width:][length:]
	}
	return parts, nil
}
