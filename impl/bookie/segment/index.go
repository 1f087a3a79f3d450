package segment

import (
	"errors"
	"fmt"
	"slices"

	"geminga/impl/env"
)

const (
	// runSlotsMax bounds the slots that a reader copies out of an index at a time.
	runSlotsMax = 1024
	// pagePart tells the cache keys of index pages from those of blocks.
	pagePart = 1 << 63
)

var errBadPage = errors.New("index page fails its checksum")

// locate fills r.slots with the extent's slots from the next entry on, or says why it has none.
func (r *reader) locate(x *extent) error {
	r.slots = r.slots[:0]
	if x.deleted || x.segment.stage >= stageUnlisted {
		return ErrAbsent
	}
	if x.segment.pageEntries > 0 {
		if err := r.locateOnDisk(x); !errors.Is(err, errBadPage) {
			return err
		}
		if err := r.store.rebuildIndex(r.task, x.segment); err != nil {
			return err
		}
	}
	position, found := x.find(r.next)
	switch {
	case found:
		r.copySlots(len(x.slots)-position, func(i int) slot { return x.slots[position+i] })
		return nil
	case len(x.slots) < x.count:
		return fmt.Errorf("segment %s has lost records of this ledger: %w", x.segment.name(), ErrDamaged)
	default:
		return ErrAbsent
	}
}

// copySlots takes those of the entries that the read has room for, and one more, which shows whether to read ahead.
func (r *reader) copySlots(available int, at func(int) slot) {
	count, wanted := 1, min(available, int(min(r.last-r.next, runSlotsMax))+2)
	for room := r.room - int(at(0).length); count < wanted && (room >= 0 || count == 1); count++ {
		room -= int(at(count).length)
	}
	r.slots = slices.Grow(r.slots, count)
	for i := range count {
		r.slots = append(r.slots, at(i))
	}
}

func (r *reader) locateOnDisk(x *extent) error {
	pageEntries, slotCount := x.segment.pageEntries, x.segment.slotCount()
	// Ids are distinct and ascend, which bounds the position: exactly, if the extent has no gaps.
	spare := int64(x.count - 1)
	low := x.start + int(spare-min(spare, int64(x.last-r.next)))
	high := x.start + int(min(spare, int64(r.next-x.first)))
	for low <= high {
		middle := low + (high-low)/2
		if err := r.loadPage(middle/pageEntries, pageEntries, slotCount); err != nil {
			return err
		}
		position := middle % pageEntries
		switch entry := decodeSlot(r.page, position).entry; {
		case entry < r.next:
			low = middle + 1
		case entry > r.next:
			high = middle - 1
		default:
			r.copySlots(min(x.start+x.count-middle, pageEntries-position), func(i int) slot { return decodeSlot(r.page, position+i) })
			return nil
		}
	}
	return ErrAbsent
}

func (r *reader) loadPage(number, pageEntries, slotCount int) error {
	if r.page != nil && r.pageNumber == number {
		return nil
	}
	s, seg := r.store, r.segment
	key := env.CacheKey{Object: seg.cacheObject, Part: pagePart | uint64(number)}
	page, hit := s.env.Cache.Get(key)
	if !hit {
		var err error
		if page, err = s.readPage(r.task, seg, seg.pageOffset(number, pageEntries), min(pageEntries, slotCount-number*pageEntries)); err != nil {
			return fmt.Errorf("index of segment %s: %w", seg.name(), err)
		}
		if page == nil {
			return errBadPage
		}
		s.env.Cache.Set(key, page)
	}
	r.page, r.pageNumber = page, number
	return nil
}

// rebuildIndex replaces a sealed segment's damaged index with one in memory. Each extent keeps the
// count from the summary, which shows whether the scan found all of its entries.
func (s *Store) rebuildIndex(t *env.Task, seg *segment) error {
	seg.rebuilding.Enter(t)
	defer seg.rebuilding.Leave()
	if seg.pageEntries == 0 || seg.stage >= stageUnlisted {
		return nil
	}
	seg.flawed = true
	s.env.Mark("segment: a damaged index forced a scan")
	s.env.Log.Warn("a segment's index is damaged; rebuilding it in memory", "file", seg.name())
	found, err := s.scan(t, seg, seg.end, seg.end)
	if err != nil {
		return fmt.Errorf("scan segment %s: %w", seg.name(), err)
	}
	for _, x := range seg.extents {
		rebuilt := found.byLedger[x.ledger]
		if found.unreadableEnd > 0 && !x.deleted && x.count > 0 && (rebuilt == nil || rebuilt.count < x.count) {
			return fmt.Errorf("scan segment %s: %w", seg.name(), found.readError) // It may pass.
		}
	}
	for _, x := range seg.extents {
		rebuilt := found.byLedger[x.ledger]
		if rebuilt != nil && !x.deleted {
			x.slots = rebuilt.slots
		}
	}
	seg.pageEntries = 0
	return nil
}
