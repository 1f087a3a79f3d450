package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/meta"
)

// What sealing appends after a segment's last mark, in format version 1.
//
// The index is every extent's slots, by entry within an extent, cut into pages. The last page may
// be short.
//
//	slot     | entry (8) | offset (4) | length (4) |
//	page     | slot | slot | ... | checksum (4) |
//
// The summary is all that a restart reads. Its fields take 8 bytes each, and its extents are in
// the order of the index.
//
//	extent     | ledger | fenced | first entry | last entry | slots | bytes |
//	tombstone  | ledger | before |
//	summary    | extent ... | tombstone ... | checksum (4) |
//	trailer    | version | end of records | record bytes | slots a page | extents | tombstones | checksum (4) |
const (
	slotBytes      = 16
	extentBytes    = 6 * wordBytes
	tombstoneBytes = 2 * wordBytes
	trailerBytes   = 6*wordBytes + crc32.Size
)

// sealInOrder seals full segments behind the writer, which does not wait for it.
func (s *Store) sealInOrder(t *env.Task) {
	w := &s.writer
	for s.failure == nil {
		if len(w.unsealed) == 0 || w.unsealed[0] == w.active || w.unsealed[0].synced < w.unsealed[0].end {
			w.sealable.Wait(t)
			continue
		}
		seg := w.unsealed[0]
		if err := s.sealIfRoom(t, seg); err != nil {
			s.fail(fmt.Errorf("seal segment %s: %w", seg.name(), err))
			return
		}
		s.files.release(seg)
		w.unsealed = slices.Delete(w.unsealed, 0, 1)
		s.reclaimSoon()
		s.progress.Broadcast()
	}
}

// sealIfRoom does not wait for space, because only a sealed segment can be reclaimed.
func (s *Store) sealIfRoom(t *env.Task, seg *segment) error {
	err := s.space.insist(t, func() error { return s.seal(t, seg) })
	if !errors.Is(err, env.ErrDiskFull) {
		return err
	}
	s.env.Mark("segment: no room for an index")
	err = env.AwaitDone(t, func(done func(error)) { seg.file.Truncate(t.Scope(), seg.end+headBytes, done) })
	if err != nil && !errors.Is(err, env.ErrDiskFull) {
		return err
	}
	seg.size, s.manifestStale = seg.end, true
	seg.leaveUnindexed(witness(-seg.end))
	return nil
}

// leaveUnindexed keeps the index in memory until the mover or a restart puts things right.
func (seg *segment) leaveUnindexed(w witness) {
	seg.stage, seg.unindexed, seg.flawed, seg.lastWitness = stageSealed, true, true, w
}

// seal syncs the index before it writes the summary, so an intact trailer vouches for an index
// that a restart does not read.
func (s *Store) seal(t *env.Task, seg *segment) error {
	seg.extents = slices.DeleteFunc(seg.extents, (*extent).empty)
	pageEntries := s.config.IndexPageEntries
	index, offset := encodeIndex(seg, pageEntries), seg.pageOffset(0, pageEntries)
	summaryOffset := offset + int64(len(index))
	summary := encodeSummary(seg, pageEntries, summaryOffset)
	if len(index) > 0 {
		if err := writeSync(t, seg.file, index, offset); err != nil {
			return err
		}
	}
	if s.failure != nil {
		return s.failure
	}
	if err := writeSync(t, seg.file, summary, summaryOffset); err != nil {
		return err
	}
	seg.stage, seg.pageEntries = stageSealed, pageEntries
	seg.size, seg.sealedAt = summaryOffset+int64(len(summary)), s.env.Now()
	for _, x := range seg.extents {
		x.slots = nil
	}
	s.manifestStale = true
	return nil
}

func (seg *segment) pageOffset(page, pageEntries int) int64 {
	return seg.end + headBytes + int64(page)*(int64(pageEntries)*slotBytes+crc32.Size)
}

// slotCount is the length of the index on disk.
func (seg *segment) slotCount() int {
	if len(seg.extents) == 0 {
		return 0
	}
	last := seg.extents[len(seg.extents)-1]
	return last.start + last.count
}

// layOut gives each extent its place in the index, and returns the index's length in slots.
func (c *contents) layOut() (slots int) {
	for _, x := range c.extents {
		x.start = slots
		slots += x.count
	}
	return slots
}

func encodeIndex(seg *segment, pageEntries int) []byte {
	total := seg.layOut()
	b := make([]byte, 0, total*slotBytes+(total/pageEntries+1)*crc32.Size)
	written, pageStart := 0, 0
	for _, x := range seg.extents {
		for _, s := range x.slots {
			b = binary.LittleEndian.AppendUint64(b, uint64(s.entry))
			b = binary.LittleEndian.AppendUint32(b, s.offset)
			b = binary.LittleEndian.AppendUint32(b, s.length)
			written++
			if written%pageEntries == 0 || written == total {
				b = seg.salt.appendChecksum(b, pageStart, seg.pageOffset((written-1)/pageEntries, pageEntries))
				pageStart = len(b)
			}
		}
	}
	return b
}

func decodeSlot(page []byte, position int) slot {
	b := page[position*slotBytes:]
	return slot{
		entry:  meta.EntryID(binary.LittleEndian.Uint64(b)),
		offset: binary.LittleEndian.Uint32(b[8:]),
		length: binary.LittleEndian.Uint32(b[12:]),
	}
}

// encodeSummary returns the summary and the trailer.
func encodeSummary(seg *segment, pageEntries int, offset int64) []byte {
	var b []byte
	for _, x := range seg.extents {
		var fenced int64
		if x.fenced {
			fenced = 1
		}
		b = appendWords(b, int64(x.ledger), fenced, int64(x.first), int64(x.last), int64(x.count), x.bytes)
	}
	for _, t := range seg.tombstones {
		b = appendWords(b, int64(t.ledger), int64(t.before))
	}
	b = seg.salt.appendChecksum(b, 0, offset)
	trailerStart := len(b)
	b = appendWords(b, FormatVersion, seg.end, seg.recordBytes, int64(pageEntries),
		int64(len(seg.extents)), int64(len(seg.tombstones)))
	return seg.salt.appendChecksum(b, trailerStart, trailerPlace(offset+int64(trailerStart)))
}

// trailerPlace is what a trailer's checksum starts from, and no other block's does. A seal that is cut
// short can end in a page or a summary of a trailer's size, whose first word is no version.
func trailerPlace(offset int64) int64 { return ^offset }

type summary struct {
	contents
	pageEntries int
}

// readSummary returns nil if the file has no summary to trust.
func (s *Store) readSummary(t *env.Task, seg *segment) (*summary, error) {
	size := seg.size
	trailerOffset := size - trailerBytes
	trailer, err := s.readTrailer(t, seg)
	if trailer == nil { // If another version has a trailer of another size, a scan finds its preamble.
		return nil, err
	}
	if err := checkTrailerVersion(seg.name(), trailer.next()); err != nil {
		return nil, err
	}
	c := contents{end: trailer.next(), recordBytes: trailer.next()}
	pageEntries, extents, tombstones := int(trailer.next()), trailer.next(), trailer.next()
	if pageEntries < 1 || pageEntries > math.MaxInt32 || min(extents, tombstones, c.recordBytes) < 0 || max(extents, tombstones, c.end, c.recordBytes) > size || c.end < preambleBytes {
		return nil, nil
	}
	length := extents*extentBytes + tombstones*tombstoneBytes + crc32.Size
	rows, err := s.readVerified(t, seg, trailerOffset-length, length)
	if rows == nil {
		return nil, err
	}
	block := make([]extent, extents) // One allocation, as they all live as long as the segment.
	c.extents = make([]*extent, extents)
	for i := range block {
		c.extents[i], block[i] = &block[i], extent{
			ledger: meta.LedgerID(rows.next()), fenced: rows.next() != 0,
			first: meta.EntryID(rows.next()), last: meta.EntryID(rows.next()),
			count: int(rows.next()), bytes: rows.next(),
		}
		if !block[i].fitsIn(c.end) {
			return nil, nil
		}
	}
	for range tombstones {
		c.tombstones = append(c.tombstones, tombstone{ledger: meta.LedgerID(rows.next()), before: segmentNumber(rows.next())})
	}
	slots := int64(c.layOut())
	pages := (slots + int64(pageEntries) - 1) / int64(pageEntries)
	if c.end+headBytes+slots*slotBytes+pages*crc32.Size != trailerOffset-length {
		return nil, nil
	}
	return &summary{c, pageEntries}, nil
}

func checkTrailerVersion(name string, version int64) error {
	if version != FormatVersion {
		return format.Refuse("the index of file "+name, version, FormatVersion)
	}
	return nil
}

// fitsIn reports whether a segment of that length could hold the extent. A checksum shows only that
// the numbers are those that were written.
func (x *extent) fitsIn(end int64) bool {
	return x.count >= 0 && int64(x.count) <= end/headBytes && x.bytes >= 0 && x.bytes <= end && (x.count == 0 || x.first <= x.last)
}

// readPage returns nil unless the page is intact, and every slot lies among the records.
func (s *Store) readPage(t *env.Task, seg *segment, offset int64, slots int) ([]byte, error) {
	page, err := s.readVerified(t, seg, offset, int64(slots)*slotBytes+crc32.Size)
	for i := range len(page) / slotBytes {
		if decodeSlot(page, i).end() > seg.end {
			return nil, nil
		}
	}
	return page, err
}

// readVerified reads bytes that end in their checksum. It returns nil unless they are intact.
func (s *Store) readVerified(t *env.Task, seg *segment, offset, length int64) (words, error) {
	return s.readPlaced(t, seg, offset, length, offset)
}

func (s *Store) readTrailer(t *env.Task, seg *segment) (words, error) {
	offset := seg.size - trailerBytes
	return s.readPlaced(t, seg, offset, trailerBytes, trailerPlace(offset))
}

func (s *Store) readPlaced(t *env.Task, seg *segment, offset, length, place int64) (words, error) {
	if offset < 0 {
		return nil, nil
	}
	b, err := s.readRetrying(t, seg, offset, length)
	if err != nil || int64(len(b)) < length {
		return nil, err
	}
	b, _ = seg.salt.verified(b, place)
	return b, nil
}

func (s *Store) readRetrying(t *env.Task, seg *segment, offset, length int64) ([]byte, error) {
	return retryRead(t, func() ([]byte, error) { return s.files.read(t, seg, offset, length) })
}
