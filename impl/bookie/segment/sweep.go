package segment

import (
	"cmp"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/meta"
)

const (
	sweepReadBytes = 1 << 20
	// sweepGapBytes is the most that is read in vain to save a seek.
	sweepGapBytes = 64 << 10
)

// pacer holds background work to a rate.
type pacer struct {
	env            *env.Env
	bytesPerSecond int
	next           env.Instant
}

func (p *pacer) wait(t *env.Task, bytes int64) {
	now := p.env.Now()
	start := max(p.next, now)
	p.next = start.Add(time.Duration(float64(bytes) / float64(p.bytesPerSecond) * float64(time.Second)))
	t.Sleep(start.Sub(now))
}

// piece is one live entry of a sealed segment.
type piece struct {
	slot
	extent *extent
	to     uint32 // Its offset in the mover's copy.
}

// inventory lists a sealed segment's live entries, but for those that neither its index nor its
// records name any more and that have no other copy: those are missing.
func (s *Store) inventory(t *env.Task, pace *pacer, seg *segment) (pieces []piece, missing []Damage, err error) {
	extents := seg.extents
	indexed := s.readIndex(t, pace, seg)
	if indexed == nil {
		if err := s.rebuildIndex(t, seg); err != nil {
			return nil, nil, err
		}
	}
	for _, x := range extents {
		if x.deleted {
			continue
		}
		slots := x.slots
		if indexed != nil {
			slots = indexed[x.start : x.start+x.count]
		}
		next, lacking := x.first, len(slots) < x.count
		for _, found := range slots {
			if lacking {
				pieces, missing = s.fillGap(t, x, next, found.entry-1, pieces, missing)
			}
			pieces, next = append(pieces, piece{slot: found, extent: x}), found.entry+1
		}
		if lacking {
			pieces, missing = s.fillGap(t, x, next, x.last, pieces, missing)
		}
	}
	return pieces, missing, nil
}

// fillGap adds pieces with no offset, which a sweep finds unsound, for entries that are elsewhere.
func (s *Store) fillGap(t *env.Task, x *extent, first, last meta.EntryID, pieces []piece, missing []Damage) ([]piece, []Damage) {
	for entry := first; entry <= last; entry++ {
		body, err := s.readElsewhere(t, x, entry)
		if err != nil {
			return pieces, append(missing, Damage{Ledger: x.ledger, First: entry, Last: last})
		}
		pieces = append(pieces, piece{slot: slot{entry: entry, length: uint32(len(body))}, extent: x})
	}
	return pieces, missing
}

// readIndex returns all slots, from the disk and not the cache, or nil if they are not to be had there.
func (s *Store) readIndex(t *env.Task, pace *pacer, seg *segment) []slot {
	pageEntries, count := seg.pageEntries, seg.slotCount()
	if pageEntries == 0 {
		return nil
	}
	slots := make([]slot, 0, count)
	for number := 0; len(slots) < count; number++ {
		inPage := min(pageEntries, count-len(slots))
		pace.wait(t, int64(inPage)*slotBytes+crc32.Size)
		page, err := s.readPage(t, seg, seg.pageOffset(number, pageEntries), inPage)
		if err != nil || page == nil {
			return nil
		}
		for i := range inPage {
			slots = append(slots, decodeSlot(page, i))
		}
	}
	return slots
}

// sweep reads pieces in the order of the disk, past the cache. It takes an unsound one from any
// other copy. It gives visit an error for an entry that has none.
func (s *Store) sweep(t *env.Task, pace *pacer, pieces []piece, visit func(piece, []byte, error) error) error {
	slices.SortFunc(pieces, func(a, b piece) int {
		return cmp.Or(a.extent.segment.compare(b.extent.segment.segmentID), cmp.Compare(a.offset, b.offset))
	})
	for len(pieces) > 0 {
		run := pieces[:runLength(pieces)]
		pieces = pieces[len(run):]
		seg, chunk := run[0].extent.segment, window{offset: int64(run[0].offset)}
		length := run[len(run)-1].end() - chunk.offset
		pace.wait(t, length)
		if data, err := s.files.read(t, seg, chunk.offset, length); err == nil {
			chunk.data = data
		} else if errors.Is(err, ErrClosed) {
			return err
		}
		for _, p := range run {
			body, err := s.takePiece(t, p, chunk)
			if err := visit(p, body, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func runLength(pieces []piece) int {
	first, n := pieces[0], 1
	for ; n < len(pieces); n++ {
		p := pieces[n]
		if p.extent.segment != first.extent.segment || int64(p.offset)-pieces[n-1].end() > sweepGapBytes ||
			p.end()-int64(first.offset) > sweepReadBytes {
			break
		}
	}
	return n
}

func (s *Store) takePiece(t *env.Task, p piece, chunk window) ([]byte, error) {
	seg := p.extent.segment
	if chunk.holds(int64(p.offset), p.size()) {
		if body, intact := seg.verify(p.extent.ledger, p.slot, chunk.slice(int64(p.offset), p.size())); intact {
			return body, nil
		}
	}
	seg.flawed = true
	return s.readElsewhere(t, p.extent, p.entry)
}

// readElsewhere tries every copy on the disk of an entry that x should have.
func (s *Store) readElsewhere(t *env.Task, x *extent, entry meta.EntryID) ([]byte, error) {
	if x.deleted {
		return nil, ErrAbsent
	}
	r := reader{store: s, task: t, ledger: s.catalog.ledgers.Get(x.ledger), next: entry, last: entry, uncached: true}
	if err := r.read(); err != nil {
		return nil, err
	}
	return r.entries[0], nil
}
