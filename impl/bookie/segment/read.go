package segment

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// readTimeMax keeps a long read on a slow disk from outlasting the patience of whoever asked.
const readTimeMax = 250 * time.Millisecond

// Read returns consecutive entries from first to at most last, as immutable slices: at least one,
// and then as many as fit in bytesMax and readTimeMax. It first waits until all that was submitted for the ledger
// (adds and fence) is synced. An error is about first: ErrAbsent, ErrDamaged or a disk error.
func (s *Store) Read(t *env.Task, id meta.LedgerID, first, last meta.EntryID, bytesMax int) ([][]byte, error) {
	loan, err := s.Borrow(t, id, first, last, bytesMax)
	return loan.Entries, err
}

// Loan is entries that stay as they are until they are given back.
type Loan struct {
	Entries [][]byte
	blocks  []*block
}

// GiveBack lets a loan's memory be used again. It is called at most once for each.
func (s *Store) GiveBack(loan Loan) {
	for _, b := range loan.blocks {
		s.passing.release(b)
	}
}

// Borrow is Read for a caller that will be done with the entries soon.
func (s *Store) Borrow(t *env.Task, id meta.LedgerID, first, last meta.EntryID, bytesMax int) (Loan, error) {
	r := reader{store: s, task: t, ledger: s.catalog.ledgers.Get(id), next: first, last: last, room: bytesMax, until: s.env.Now().Add(readTimeMax)}
	err := r.read()
	if len(r.entries) > 0 {
		s.counts.ReadEntries += int64(len(r.entries))
		s.counts.ReadBytes += int64(bytesMax - r.room)
		return Loan{Entries: r.entries, blocks: r.used}, nil
	}
	if r.unreadable && !s.stopped() {
		s.report(Damage{Ledger: id, First: first, Last: first})
	}
	if errors.Is(err, ErrAbsent) && s.doubt.covers(id) {
		s.env.Mark("segment: answered damaged instead of absent")
		err = fmt.Errorf("it may be among records that were lost: %w", ErrDamaged)
	}
	return Loan{}, fmt.Errorf("read entry %d of ledger %d: %w", first, id, err)
}

// reader is one call of Borrow.
type reader struct {
	store      *Store
	task       *env.Task
	ledger     *ledger
	next, last meta.EntryID
	room       int
	until      env.Instant
	entries    [][]byte
	used       []*block
	done       bool
	uncached   bool
	unreadable bool // The next entry is here, and no copy of it could be read.

	// The last block and index page are kept here because the cache may refuse them.
	segment    *segment
	block      window
	page       []byte
	pageNumber int
	slots      []slot
}

func (r *reader) read() error {
	switch {
	case r.store.closing:
		return ErrClosed
	case r.last < r.next:
		return fmt.Errorf("the range ends at entry %d, before it starts", r.last)
	case r.ledger == nil:
		return ErrAbsent
	}
	err := r.store.awaitSynced(r.task, r.ledger.submitted)
	for err == nil && !r.done {
		err = r.readAnyCopy()
	}
	return err
}

// readAnyCopy reads a run that starts at the next entry, from the newest segment that can give it.
func (r *reader) readAnyCopy() error {
	var candidates []*extent // The ledger's own list may change while we wait.
	for _, x := range slices.Backward(r.ledger.extents) {
		if x.spans(r.next) {
			candidates = append(candidates, x)
		}
	}
	verdict, before := ErrAbsent, len(r.entries)
	for _, x := range candidates {
		err := r.readRun(x)
		switch {
		case x.deleted: // Its file may be gone, so an error means nothing.
			return ErrAbsent
		case r.done || len(r.entries) > before:
			return nil
		case x.segment.stage >= stageUnlisted: // The caller looks again, and finds the copy.
			r.store.env.Mark("segment: a read met a move")
			return nil
		case !errors.Is(err, ErrAbsent):
			verdict = err
			x.segment.flawed = x.segment.flawed || errors.Is(err, ErrDamaged)
		}
	}
	r.unreadable = !errors.Is(verdict, ErrAbsent)
	return verdict
}

func (r *reader) readRun(x *extent) error {
	if r.segment != x.segment {
		r.segment, r.block, r.page = x.segment, window{}, nil
	}
	if err := r.locate(x); err != nil {
		return err
	}
	r.entries = slices.Grow(r.entries, len(r.slots))
	for i, s := range r.slots {
		if s.entry != r.next {
			return nil
		}
		unsynced := s.end() > r.segment.synced
		if len(r.entries) > 0 && (unsynced || int(s.length) > r.room || r.store.env.Now() > r.until) {
			r.done = true
			return nil
		}
		if unsynced { // A repeat, submitted since we began, may have taken the slot of a synced copy.
			if err := r.store.awaitSynced(r.task, r.ledger.submitted); err != nil {
				return err
			}
		}
		body, err := r.readEntry(s, r.crowded(i))
		if err != nil {
			return err
		}
		r.entries = append(r.entries, body)
		r.room -= len(body)
		if r.done = r.next == r.last; r.done {
			return nil
		}
		r.next++
	}
	return nil
}

// crowded reports whether the ledger's following entry is near enough for read-ahead to pay.
func (r *reader) crowded(i int) bool {
	if i+1 == len(r.slots) {
		return false
	}
	distance := r.slots[i+1].end() - int64(r.slots[i].offset)
	return distance > 0 && distance <= int64(r.store.config.ReadAheadBytes)
}

// readEntry tries the blocks and then the record alone, so a bad block in the cache is not the last word.
func (r *reader) readEntry(s slot, readAhead bool) ([]byte, error) {
	if !r.uncached {
		if body, intact := r.segment.verify(r.ledger.id, s, r.fromBlocks(int64(s.offset), s.size(), readAhead)); intact {
			return body, nil
		}
	}
	b, err := r.store.files.read(r.task, r.segment, int64(s.offset), s.size())
	if err != nil {
		return nil, fmt.Errorf("segment %s: %w", r.segment.name(), err)
	}
	if body, intact := r.segment.verify(r.ledger.id, s, b); intact {
		return body, nil
	}
	r.store.env.Mark("segment: an entry failed its checksum")
	return nil, fmt.Errorf("segment %s fails its checksum at offset %d: %w", r.segment.name(), s.offset, ErrDamaged)
}

// verify returns the body of a record, if it is the entry that the slot names.
func (seg *segment) verify(ledger meta.LedgerID, s slot, b []byte) (body []byte, intact bool) {
	salt, offset := seg.salt, int64(s.offset)
	head, valid := salt.parseHead(b, offset)
	if !valid {
		head, valid = salt.mendHead(b, offset)
		seg.flawed = seg.flawed || valid
	}
	if !valid || head.kind != kindEntry || head.ledger != ledger || head.entry != s.entry || head.size() != int64(len(b)) {
		return nil, false
	}
	return b[headBytes:], salt.checksum(offset, b[headBytes:]) == head.bodyChecksum
}

// fromBlocks returns bytes of the segment out of whole blocks, or nil if those are not to be had.
func (r *reader) fromBlocks(offset, length int64, fetch bool) []byte {
	if !r.loadBlock(offset, fetch) {
		return nil
	}
	if r.block.holds(offset, length) {
		return r.block.slice(offset, length)
	}
	joined := make([]byte, 0, length)
	for end := offset + length; offset < end; offset = r.block.end() {
		if !r.loadBlock(offset, fetch) {
			return nil
		}
		joined = append(joined, r.block.slice(offset, min(end, r.block.end())-offset)...)
	}
	return joined
}

// loadBlock makes r.block hold the byte at offset. A failure is left for the plain read to report.
func (r *reader) loadBlock(offset int64, fetch bool) bool {
	if r.block.holds(offset, 1) {
		return true
	}
	s, seg := r.store, r.segment
	size := int64(s.config.ReadAheadBytes)
	key := env.CacheKey{Object: seg.cacheObject, Part: uint64(offset / size)}
	start := offset - offset%size
	end := min(start+size, seg.synced)
	if data, hit := r.heldBlock(key); hit {
		r.block = window{offset: start, data: data}
		return r.block.holds(offset, 1)
	}
	if !fetch {
		return false
	}
	growing := end < start+size && seg.stage < stageSealed
	if growing { // It cannot be cached, so only what this read can use is fetched.
		if start = offset; r.slots[len(r.slots)-1].end() > offset {
			end = min(end, r.slots[len(r.slots)-1].end())
		}
	}
	allocate, passing := freshMemory, !growing && !s.passing.noteFetch(key)
	if passing {
		allocate = s.passing.spare.Take
	}
	data, err := s.files.readInto(r.task, allocate, seg, start, end-start)
	switch {
	case err != nil || int64(len(data)) < end-start:
		return false
	case passing:
		r.used = append(r.used, s.passing.add(key, data))
	case !growing:
		s.env.Cache.Set(key, data)
	}
	r.block = window{offset: start, data: data}
	return true
}

func (r *reader) heldBlock(key env.CacheKey) (data []byte, hit bool) {
	if b := r.store.passing.use(key); b != nil {
		r.used = append(r.used, b)
		return b.data, true
	}
	return r.store.env.Cache.Get(key)
}
