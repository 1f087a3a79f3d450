package compact

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/bitmap"
	"geminga/impl/log"
	"geminga/impl/meta"
)

const spanBytes = 24

var errShortIndex = errors.New("the index of a compacted view is cut short")

// index is all of a view that stays in memory. It translates message ids after the message log has
// forgotten their ledgers, and so lets acks and seeks go without a read.
type index struct {
	// kept has the survivors' offsets. The rank of one is its place in the view's log.
	kept roaring64.Bitmap
	// unfinished are the chunks among them whose messages may yet end beyond the horizon.
	unfinished roaring64.Bitmap
	spans      []span
}

// span is a ledger of the message log, from its first entry up to its last survivor.
type span struct {
	ledger     meta.LedgerID
	first, end log.Offset
}

// add takes survivors in order.
func (x *index) add(offset log.Offset, at log.Position) {
	if len(x.spans) == 0 || x.spans[len(x.spans)-1].ledger != at.Ledger {
		x.spans = append(x.spans, span{ledger: at.Ledger, first: offset - log.Offset(at.Entry)})
	}
	x.spans[len(x.spans)-1].end = offset + 1
	x.kept.Add(uint64(offset))
}

func (x *index) countBelow(offset log.Offset) log.Offset {
	if offset <= 0 {
		return 0
	}
	return log.Offset(x.kept.Rank(uint64(offset - 1)))
}

// spansCoverKept reports whether the spans ascend, and give every survivor a message id.
func (x *index) spansCoverKept() bool {
	last := span{ledger: -1}
	for _, s := range x.spans {
		if s.ledger <= last.ledger || s.first < 0 || s.end <= max(s.first, last.end) {
			return false
		}
		last = s
	}
	return uint64(x.countBelow(last.end)) == x.kept.GetCardinality()
}

// Position is the message id of a survivor.
func (x *index) Position(offset log.Offset) log.Position {
	in := x.spans[sort.Search(len(x.spans), func(i int) bool { return x.spans[i].end > offset })]
	return log.Position{Ledger: in.ledger, Entry: meta.EntryID(offset - in.first)}
}

// locate returns the offset of a position in a span. For any other it returns one that has the same
// survivors below it, or -1 if that is all of them.
func (x *index) locate(p log.Position) (offset log.Offset, inSpan bool) {
	i := sort.Search(len(x.spans), func(i int) bool { return x.spans[i].ledger >= p.Ledger })
	if i == len(x.spans) {
		return -1, false
	}
	switch in := x.spans[i]; {
	case in.ledger > p.Ledger || p.Entry < 0:
		return in.first, false
	case log.Offset(p.Entry) >= in.end-in.first:
		return in.end, false
	default:
		return in.first + log.Offset(p.Entry), true
	}
}

// encode writes three sections, each behind its length: the two bitmaps, and the spans.
func (x *index) encode() (encoded []byte) {
	order := binary.BigEndian
	for _, section := range [][]byte{bitmap.Encode(&x.kept), bitmap.Encode(&x.unfinished)} {
		encoded = append(order.AppendUint64(encoded, uint64(len(section))), section...)
	}
	encoded = order.AppendUint64(encoded, uint64(len(x.spans)*spanBytes))
	for _, s := range x.spans {
		encoded = order.AppendUint64(order.AppendUint64(order.AppendUint64(encoded, uint64(s.ledger)), uint64(s.first)), uint64(s.end))
	}
	return encoded
}

func (x *index) decode(encoded []byte) error {
	order := binary.BigEndian
	var sections [3][]byte
	for i := range sections {
		if len(encoded) < 8 || order.Uint64(encoded) > uint64(len(encoded)-8) {
			return errShortIndex
		}
		end := 8 + order.Uint64(encoded)
		sections[i], encoded = encoded[8:end], encoded[end:]
	}
	if err := errors.Join(bitmap.Decode(&x.kept, sections[0]), bitmap.Decode(&x.unfinished, sections[1])); err != nil {
		return fmt.Errorf("the index of a compacted view: %w", err)
	}
	for rest := sections[2]; len(rest) >= spanBytes; rest = rest[spanBytes:] {
		x.spans = append(x.spans, span{
			ledger: meta.LedgerID(order.Uint64(rest)), first: log.Offset(order.Uint64(rest[8:])), end: log.Offset(order.Uint64(rest[16:])),
		})
	}
	return nil
}
