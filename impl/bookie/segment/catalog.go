package segment

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// catalog is what memory holds: which ledgers have records in which segments.
type catalog struct {
	ledgers    ledgerTable
	segments   []*segment // By number.
	lastNumber segmentNumber
}

// segmentNumber orders segments by the time of their writing. A copy shares that of its newest source.
type segmentNumber int64

// segmentID is what a segment's file name says.
type segmentID struct {
	number segmentNumber
	salt   salt
}

func (id segmentID) name() string {
	return fmt.Sprintf("%012d-%016x.seg", id.number, uint64(id.salt))
}

func (id segmentID) compare(other segmentID) int {
	return cmp.Or(cmp.Compare(id.number, other.number), cmp.Compare(id.salt, other.salt))
}

func parseSegmentName(name string) (id segmentID, valid bool) {
	number, rest, _ := strings.Cut(name, "-")
	n, numberErr := strconv.ParseInt(number, 10, 64)
	s, saltErr := strconv.ParseUint(strings.TrimSuffix(rest, ".seg"), 16, 64)
	id = segmentID{segmentNumber(n), salt(s)}
	return id, numberErr == nil && saltErr == nil && id.name() == name
}

// stage is how far a segment has come in its life.
type stage int

const (
	stagePlanned  stage = iota // It takes records, but has no durable name yet.
	stageCreated               // Its directory entry is synced.
	stageSealed                // Its index and summary are synced.
	stageUnlisted              // It is on its way out, and a restart may or may not find it.
	stageRemoved               // Its removal is synced.
)

type segment struct {
	segmentID
	contents
	directory   *directory
	stage       stage
	size        int64 // Of the file, once it is sealed.
	markedAt    int64 // Where a mark was written on its own.
	markWritten func(error)
	synced      int64 // The offset up to which its records are durable.
	liveBytes   int64 // Of the entries of ledgers that have not been deleted.
	cacheObject uint64

	pageEntries int // Of the index on disk; 0 while the index is in its extents' slots.
	rebuilding  env.Gate

	flawed      bool    // Some of it is damaged or unindexed, so it is worth rewriting.
	unindexed   bool    // It counts as sealed, though its file is not.
	unaccounted bool    // Part of it could not be read, and nobody knows what that held.
	lastWitness witness // While it is unindexed.

	moving              bool
	sealedAt, restUntil env.Instant
	rest                env.Backoff

	file      env.File // Nil unless it is open.
	users     int
	reloadDue bool // Recovery could not open it, so the cache may still show more than the disk has.
}

// contents is what a segment's records come to. The writer, a scan and a summary each yield it.
type contents struct {
	end         int64 // Where the records end, but for the mark that follows the last sync.
	recordBytes int64 // Of all records but marks, live or not.
	extents     []*extent
	tombstones  []tombstone
}

// extent is one ledger's part of one segment: entries, a fence, or both.
type extent struct {
	ledger      meta.LedgerID
	segment     *segment
	first, last meta.EntryID
	count       int
	bytes       int64
	start       int    // The position of its first slot in the index on disk.
	slots       []slot // By entry, until the index is on disk.
	fenced      bool
	deleted     bool
}

// slot says where an entry's record is.
type slot struct {
	entry          meta.EntryID
	offset, length uint32 // The length is the body's.
}

func (s slot) size() int64 { return headBytes + int64(s.length) }
func (s slot) end() int64  { return int64(s.offset) + s.size() }

// tombstone is a deletion. It cancels a ledger's records in segments numbered below before, and
// those ahead of it in that very segment. So it can be copied forward without cancelling what was
// added to the ledger since.
type tombstone struct {
	ledger  meta.LedgerID
	before  segmentNumber
	shadows []*segment // The other segments that hold what it cancels.
}

// needed reports whether the ledger would come back at a restart without this tombstone.
func (t tombstone) needed() bool {
	return slices.ContainsFunc(t.shadows, func(seg *segment) bool { return seg.stage != stageRemoved })
}

type ledger struct {
	id        meta.LedgerID
	extents   []*extent // By segment number. Their ranges may overlap.
	fence     *extent   // The newest that holds its fence.
	last      meta.EntryID
	submitted Sequence   // Its newest add or fence.
	lone      [1]*extent // Room for extents while there is one, as there is for most ledgers.
}

func (x *extent) find(entry meta.EntryID) (position int, found bool) {
	if n := len(x.slots); n == 0 || x.slots[n-1].entry < entry {
		return n, false
	}
	return slices.BinarySearchFunc(x.slots, entry, func(s slot, entry meta.EntryID) int {
		return cmp.Compare(s.entry, entry)
	})
}

// put indexes an entry. A repeat replaces the older copy, which it may have come to repair.
func (x *extent) put(s slot) {
	position, found := x.find(s.entry)
	if found {
		x.bytes -= x.slots[position].size()
		x.slots[position] = s
	} else {
		x.slots = slices.Insert(x.slots, position, s)
	}
	x.bytes += s.size()
	x.count = len(x.slots)
	x.first, x.last = x.slots[0].entry, x.slots[x.count-1].entry
}

// erase empties an extent whose tombstone is in the same segment, to keep it out of the index. Any
// other stays in, because its tombstone may not be durable when that index is.
func (x *extent) erase() {
	x.fenced, x.count, x.bytes, x.slots = false, 0, 0, nil
}

func (x *extent) empty() bool { return x.count == 0 && !x.fenced }

func (x *extent) spans(entry meta.EntryID) bool {
	return x.count > 0 && x.first <= entry && entry <= x.last
}

// extentIn returns the ledger's part of the newest segment.
func (l *ledger) extentIn(seg *segment) *extent {
	if n := len(l.extents); n > 0 && l.extents[n-1].segment == seg {
		return l.extents[n-1]
	}
	x := &extent{ledger: l.id, segment: seg}
	l.extents = append(l.extents, x)
	seg.extents = append(seg.extents, x)
	return x
}

func (l *ledger) addEntry(seg *segment, s slot) {
	x := l.extentIn(seg)
	seg.liveBytes -= x.bytes
	x.put(s)
	seg.liveBytes += x.bytes
	l.last = max(l.last, s.entry)
}

func (c *catalog) attach(x *extent) {
	l := c.ledgers.obtain(x.ledger)
	l.extents = append(l.extents, x)
	if x.fenced {
		l.fence = x
	}
	if x.count > 0 {
		l.last = max(l.last, x.last)
	}
}

// cancel drops a ledger's extents in segments numbered below before, and returns those segments.
func (c *catalog) cancel(id meta.LedgerID, before segmentNumber) (shadows []*segment) {
	l := c.ledgers.Get(id)
	if l == nil {
		return nil
	}
	c.ledgers.Delete(id)
	for _, x := range l.extents {
		if x.segment.number >= before {
			c.attach(x)
			continue
		}
		x.deleted = true
		x.segment.liveBytes -= x.bytes
		shadows = append(shadows, x.segment)
	}
	return shadows
}

// delete forgets a ledger whose deletion record has just gone into the active segment.
func (c *catalog) delete(l *ledger, active *segment) {
	shadows := c.cancel(l.id, active.number+1)
	if newest := l.extents[len(l.extents)-1]; newest.segment == active {
		newest.erase()
		shadows = shadows[:len(shadows)-1]
	}
	active.tombstones = append(active.tombstones, tombstone{ledger: l.id, before: active.number, shadows: shadows})
}

// add takes in a segment that is newer than all others.
func (c *catalog) add(seg *segment) {
	c.segments = append(c.segments, seg)
	c.lastNumber = max(c.lastNumber, seg.number)
	for i, t := range seg.tombstones {
		seg.tombstones[i].shadows = c.cancel(t.ledger, t.before)
	}
	for _, x := range seg.extents {
		x.segment = seg
		seg.liveBytes += x.bytes
		c.attach(x)
	}
}

// insert takes in a copy, without its extents.
func (c *catalog) insert(seg *segment) {
	i, _ := slices.BinarySearchFunc(c.segments, seg.segmentID, (*segment).compare)
	c.segments = slices.Insert(c.segments, i, seg)
}

// interpose gives a ledger an extent that was copied from the sources.
func (c *catalog) interpose(x *extent, sources []*segment) {
	l := c.ledgers.Get(x.ledger)
	i, _ := slices.BinarySearchFunc(l.extents, x.segment.number, func(other *extent, number segmentNumber) int {
		return cmp.Compare(other.segment.number, number)
	})
	l.extents = slices.Insert(l.extents, i, x)
	x.segment.liveBytes += x.bytes
	if x.fenced && slices.Contains(sources, l.fence.segment) {
		l.fence = x
	}
}

// shadow keeps the tombstones of a ledger that was deleted while x was being copied.
func (c *catalog) shadow(x *extent) {
	for _, seg := range c.segments {
		for i := range seg.tombstones {
			if t := &seg.tombstones[i]; t.ledger == x.ledger && t.before > x.segment.number {
				t.shadows = append(slices.Clip(t.shadows), x.segment)
			}
		}
	}
}

// remove forgets segments whose live entries and fences have moved on.
func (c *catalog) remove(gone []*segment) {
	for _, seg := range gone {
		seg.stage = stageUnlisted
		for _, x := range seg.extents {
			if !x.deleted {
				l := c.ledgers.Get(x.ledger)
				l.extents = slices.DeleteFunc(l.extents, func(other *extent) bool { return other == x })
				if l.lone[0] == x { // The list has outgrown it, and it would keep the whole segment in memory.
					l.lone[0] = nil
				}
			}
		}
	}
	c.segments = slices.DeleteFunc(c.segments, func(seg *segment) bool { return seg.stage == stageUnlisted })
}
