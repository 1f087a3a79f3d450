package segment

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// Place is a byte of a file. Directory 0 is the write directory, and the ledger directories follow.
type Place struct {
	Directory int
	File      string
	Offset    int64
}

// Flaw is damage at the record, page or file that begins there.
type Flaw struct {
	Place
	What string
}

// AuditedSegment is one segment file.
type AuditedSegment struct {
	Place
	Bytes  int64
	Sealed bool
	// TornBytes follow the last whole record. Nobody was told of them, and a start cuts them off.
	TornBytes int64
}

// AuditedLedger is what the store holds of one ledger. An entry that was added twice may count twice.
type AuditedLedger struct {
	LedgerState
	ID             meta.LedgerID
	Entries, Bytes int64
}

// Findings are the result of an audit.
type Findings struct {
	Segments []AuditedSegment
	Ledgers  []AuditedLedger
	Flaws    []Flaw
}

// EntryCheck reports whether an entry's own checksum holds, which the store knows nothing of.
type EntryCheck func(ledger meta.LedgerID, entry meta.EntryID, body []byte) bool

type audit struct {
	Findings
	recovery
	task       *env.Task
	checkEntry EntryCheck
}

// Audit is the half of Open that changes no file, and then a check of every checksum. The store that
// it returns shows what Open would, and is only for reading. It is nil if damage keeps it from opening.
func Audit(t *env.Task, e *env.Env, checkEntry EntryCheck) (*Store, Findings, error) {
	s := newStore(t, e, DefaultConfig(), unheard{})
	a := &audit{recovery: recovery{store: s, listed: map[segmentID]witness{}}, task: t, checkEntry: checkEntry}
	err := a.load(t)
	if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, Findings{}, err
	}
	if a.checkSidecars(); err != nil {
		a.flaw(Place{File: identityName}, "the store does not open: %v", err)
		return nil, a.Findings, nil
	}
	for _, seg := range s.catalog.segments {
		if err := a.checkSegment(seg); err != nil {
			return nil, Findings{}, fmt.Errorf("read segment %s: %w", seg.name(), err)
		}
	}
	for _, l := range slices.Backward(s.catalog.ledgers.Values()) {
		held := AuditedLedger{LedgerState: s.Ledger(l.id), ID: l.id}
		for _, x := range l.extents {
			held.Entries, held.Bytes = held.Entries+int64(x.count), held.Bytes+x.bytes
		}
		a.Ledgers = append(a.Ledgers, held)
	}
	slices.Reverse(a.Ledgers)
	return s, a.Findings, nil
}

func (a *audit) flaw(at Place, what string, arguments ...any) {
	a.Flaws = append(a.Flaws, Flaw{Place: at, What: fmt.Sprintf(what, arguments...)})
}

func (a *audit) placeIn(seg *segment, offset int64) Place {
	return Place{Directory: slices.Index(a.store.directories, seg.directory), File: seg.name(), Offset: offset}
}

func (a *audit) checkSidecars() {
	s := a.store
	for _, name := range []string{identityName, identityCopyName, manifestName} {
		file, found := findFile(s.home.found, name)
		if !found {
			if name != manifestName && s.used { // A first start may end between the two copies.
				a.flaw(Place{File: name}, "the file is missing")
			}
			continue
		}
		if body, err := s.readSidecar(a.task, file); err != nil {
			a.flaw(Place{File: name}, "%v", err)
		} else if name == manifestName {
			a.checkListed(decodeManifest(body))
		}
	}
	if s.Damaged() {
		a.flaw(Place{File: damagedName}, "an earlier start found that records were lost, and that has not been repaired")
	}
}

func (a *audit) checkListed(listings []listing) {
	segments := a.store.findSegments()
	for _, l := range listings {
		if _, found := slices.BinarySearchFunc(segments, l.segmentID, (*segment).compare); !found && l.witness != discarded {
			a.flaw(Place{File: l.name()}, "the manifest lists the file, and it is missing")
		}
	}
}

func (a *audit) checkSegment(seg *segment) error {
	listed, sealed := a.listed[seg.segmentID], seg.pageEntries > 0
	found := AuditedSegment{Place: a.placeIn(seg, 0), Bytes: seg.size, Sealed: sealed || listed.sealed()}
	if err := a.checkRecords(seg); err != nil {
		return err
	}
	switch {
	case sealed:
		a.checkIndex(seg)
	case seg.end < listed.proven() || seg.unaccounted:
		a.flaw(a.placeIn(seg, seg.end), "the records end here, and more were synced")
	case listed.sealed():
		a.flaw(a.placeIn(seg, a.badSummaryOffset(seg)), "the summary fails its checksum, or the file is cut short")
	default:
		found.TornBytes = max(0, seg.size-seg.end-headBytes)
	}
	a.Segments = append(a.Segments, found)
	return nil
}

// checkRecords goes up to the end that recovery has accepted, before which every bad byte is damage.
func (a *audit) checkRecords(seg *segment) error {
	if seg.end == preambleBytes && seg.pageEntries == 0 { // Its first write was torn.
		return nil
	}
	c := &scan{store: a.store, segment: seg, size: seg.size}
	if preamble, err := c.bytes(a.task, 0, preambleBytes); err != nil {
		return err
	} else if err := checkVersion(seg.name(), preamble); err != nil {
		return err
	} else if !slices.Equal(preamble, appendPreamble(nil)) {
		a.flaw(a.placeIn(seg, 0), "the preamble fails its checksum")
	}
	for offset, expected := int64(preambleBytes), int64(preambleBytes); offset < min(seg.end, c.size); {
		head, err := c.bytes(a.task, offset, headBytes)
		if err != nil {
			return err
		}
		r, valid := seg.salt.parseHead(head, offset)
		if !valid {
			if offset == expected {
				a.flaw(a.placeIn(seg, offset), "the head of a record fails its checksum")
			}
			offset++
			continue
		}
		body, err := c.bytes(a.task, offset+headBytes, int64(r.length))
		if err != nil {
			return err
		}
		if seg.salt.checksum(offset, body) != r.bodyChecksum || r.kind == kindEntry && !a.checkEntry(r.ledger, r.entry, body) {
			a.flaw(a.placeIn(seg, offset), "entry %d of ledger %d fails its checksum", r.entry, r.ledger)
		}
		offset += r.size()
		expected = offset
	}
	if c.readError != nil {
		a.flaw(a.placeIn(seg, c.unreadableEnd), "bytes before this cannot be read: %v", c.readError)
	}
	return nil
}

func (a *audit) checkIndex(seg *segment) {
	// A full disk may have refused the last mark, which leaves zeros.
	mark, _ := a.store.readRetrying(a.task, seg, seg.end, headBytes)
	if !slices.Equal(mark, seg.salt.appendMark(nil, seg.end)) && !slices.Equal(mark, make([]byte, headBytes)) {
		a.flaw(a.placeIn(seg, seg.end), "the last mark fails its checksum")
	}
	for page, left := 0, seg.slotCount(); left > 0; page, left = page+1, left-seg.pageEntries {
		offset, length := seg.pageOffset(page, seg.pageEntries), int64(min(left, seg.pageEntries))*slotBytes+crc32.Size
		if intact, _ := a.store.readVerified(a.task, seg, offset, length); intact == nil {
			a.flaw(a.placeIn(seg, offset), "a page of the index fails its checksum")
		}
	}
}

// badSummaryOffset is where the trailer should be, unless that is intact and so says where the rows are.
func (a *audit) badSummaryOffset(seg *segment) int64 {
	offset := max(0, seg.size-trailerBytes)
	if trailer, _ := a.store.readTrailer(a.task, seg); trailer != nil {
		counts := trailer[4*wordBytes:]
		offset -= counts.next()*extentBytes + counts.next()*tombstoneBytes + crc32.Size
	}
	return offset
}

// unheard is the handler of a store that is only read.
type unheard struct{}

func (unheard) OnSynced(Sequence)   {}
func (unheard) OnFailed(error)      {}
func (unheard) OnDamaged(Damage)    {}
func (unheard) OnFullness(Fullness) {}
