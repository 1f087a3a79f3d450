package dispatch

import (
	"cmp"
	"encoding/base64"
	"slices"
	"sort"

	"github.com/twmb/murmur3"

	"geminga/impl/topic/entry"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Slots is how many hash slots there are.
const Slots = 1 << 16

// keyless is the key of every message that has none.
const keyless = "NONE_KEY"

// Slot is the part of the key space that a key hashes to.
type Slot int32

// Range is the slots from First to Last, both included.
type Range struct{ First, Last Slot }

func (r Range) contains(slot Slot) bool { return r.First <= slot && slot <= r.Last }

// SlotOfKey hashes as Pulsar does, because clients choose sticky ranges by it.
func SlotOfKey(key []byte) Slot { return Slot(murmur3.Sum32(key) % Slots) }

// slotOf goes by the outer metadata: the ordering key, or else the partition key.
func slotOf(e *entry.Entry) Slot {
	var metadata wire.Metadata
	_, err := e.Open(&metadata)
	switch {
	case err != nil, metadata.OrderingKey == nil && metadata.Key == nil:
		return SlotOfKey([]byte(keyless))
	case metadata.OrderingKey != nil:
		return SlotOfKey(metadata.OrderingKey)
	case metadata.KeyIsBase64:
		var room [256]byte // Spares all but very long keys an allocation.
		if decoded, err := base64.StdEncoding.AppendDecode(room[:0], metadata.Key); err == nil {
			return SlotOfKey(decoded)
		}
	}
	return SlotOfKey(metadata.Key)
}

// SortedRanges are in order, and do not overlap.
type SortedRanges []Range

// SortRanges refuses ranges that no consumer could have.
func SortRanges(ranges []Range) (SortedRanges, error) {
	sorted := slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	for i, r := range sorted {
		if r.First < 0 || r.First > r.Last || r.Last >= Slots {
			return nil, wire.Errorf(pb.ServerError_ConsumerAssignError, "hash range [%d,%d] does not lie in [0,%d]", r.First, r.Last, Slots-1)
		}
		if i > 0 && r.First <= sorted[i-1].Last {
			return nil, errOverlap(r, sorted[i-1])
		}
	}
	return sorted, nil
}

// Overlap reports whether any of them has a slot of the range.
func (s SortedRanges) Overlap(r Range) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].Last >= r.First })
	return i < len(s) && s[i].First <= r.Last
}

func errOverlap(one, other Range) error {
	return wire.Errorf(pb.ServerError_ConsumerAssignError, "hash range [%d,%d] overlaps [%d,%d]", one.First, one.Last, other.First, other.Last)
}

// assignment says which consumer each slot belongs to. Its ranges are in order and do not overlap.
type assignment []assigned

type assigned struct {
	Range
	to *Consumer
}

// owner is nil for a slot that no sticky consumer has asked for.
func (a assignment) owner(slot Slot) *Consumer {
	if i := sort.Search(len(a), func(i int) bool { return a[i].Last >= slot }); i < len(a) && a[i].contains(slot) {
		return a[i].to
	}
	return nil
}

// claim gives a consumer the ranges that it asks for.
func (a *assignment) claim(c *Consumer) error {
	if len(c.Ranges) == 0 {
		return wire.Errorf(pb.ServerError_ConsumerAssignError, "a sticky consumer must name its hash ranges")
	}
	asked, err := SortRanges(c.Ranges)
	if err != nil {
		return err
	}
	merged, above := make(assignment, 0, len(*a)+len(asked)), *a
	for _, r := range asked {
		below := sort.Search(len(above), func(i int) bool { return above[i].Last >= r.First })
		if below < len(above) && above[below].First <= r.Last {
			return errOverlap(r, above[below].Range)
		}
		merged, above = append(append(merged, above[:below]...), assigned{Range: r, to: c}), above[below:]
	}
	merged = append(merged, above...)
	*a = merged
	return nil
}

func (a *assignment) release(c *Consumer) {
	*a = slices.DeleteFunc(*a, func(r assigned) bool { return r.to == c })
}

// split gives a consumer the lower half of the largest range.
func (a *assignment) split(c *Consumer) error {
	if len(*a) == 0 {
		*a = assignment{{Range: Range{Last: Slots - 1}, to: c}}
		return nil
	}
	largest := 0
	for i, r := range *a {
		if best := (*a)[largest]; r.Last-r.First > best.Last-best.First {
			largest = i
		}
	}
	halved := &(*a)[largest]
	if halved.First == halved.Last {
		return wire.Errorf(pb.ServerError_ConsumerAssignError, "every hash slot has a consumer of its own")
	}
	lower := Range{First: halved.First, Last: (halved.First + halved.Last) / 2}
	halved.First = lower.Last + 1
	*a = slices.Insert(*a, largest, assigned{Range: lower, to: c})
	return nil
}

// merge joins a consumer's range to the one above it or, at the top, to the one below.
func (a *assignment) merge(c *Consumer) {
	ranges := *a
	i := slices.IndexFunc(ranges, func(r assigned) bool { return r.to == c })
	if i+1 < len(ranges) {
		ranges[i+1].First = ranges[i].First
	} else if i > 0 {
		ranges[i-1].Last = ranges[i].Last
	}
	*a = slices.Delete(ranges, i, i+1)
}
