// Package compact makes and keeps a topic's compacted views. A view stands for the message log below
// its horizon, and holds only the latest message of each key, under its original id.
//
// A view is a log of its own, written once: the surviving entries, and then their index.
//
//	0        8             12
//	+--------+-------------+------+------------------------------+
//	| offset | mask length | mask | entry, as in the message log |
//	+--------+-------------+------+------------------------------+
//
// The mask has the members of a batch that are left, and is empty if all are.
package compact

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/entry"
)

const survivorHeaderBytes = 12

var errShortSurvivor = errors.New("a compacted entry is shorter than its header")

// Survivor is one entry of a view. Its slices point into the stored bytes.
type Survivor struct {
	entry.Entry
	Offset log.Offset
	// Members is nil unless the entry is a batch that has lost some.
	Members cursor.Members
}

func (s *Survivor) encode() []byte {
	stored := make([]byte, 0, survivorHeaderBytes+len(s.Members)+s.Size()+len(s.Payload))
	stored = binary.BigEndian.AppendUint64(stored, uint64(s.Offset))
	stored = append(binary.BigEndian.AppendUint32(stored, uint32(len(s.Members))), s.Members...)
	return append(s.AppendTo(stored), s.Payload...)
}

func (s *Survivor) parse(stored []byte) error {
	if len(stored) < survivorHeaderBytes {
		return errShortSurvivor
	}
	maskBytes, rest := int(binary.BigEndian.Uint32(stored[8:])), stored[survivorHeaderBytes:]
	if maskBytes > len(rest) {
		return errShortSurvivor
	}
	if s.Offset, s.Members = log.Offset(binary.BigEndian.Uint64(stored)), nil; maskBytes > 0 {
		s.Members = rest[:maskBytes]
	}
	return s.Parse(rest[maskBytes:])
}

// parseAs also holds the entry to the offset that the view's index has for it.
func (s *Survivor) parseAs(offset log.Offset, stored []byte) error {
	err := s.parse(stored)
	if err == nil && s.Offset != offset {
		err = fmt.Errorf("the compacted view has entry %d where its index says %d", s.Offset, offset)
	}
	return err
}

// View never changes. Its entries can be read while it is in force, or held.
type View struct {
	index
	shelf  *Shelf
	record meta.CompactedView
	scope  *env.Scope
	log    *log.Log
	holds  int
}

// hold keeps the view's ledgers until the scope closes, even if another view replaces it.
func (v *View) hold(scope *env.Scope) {
	v.holds++
	scope.OnClose(v.release)
}

func (v *View) release() {
	if v.holds--; v.holds == 0 {
		v.scope.Close()
		v.shelf.discard(v.record.Generation)
	}
}

// Horizon is the first entry of the message log that the view does not stand for. It is zero for nil.
func (v *View) Horizon() log.Offset {
	if v == nil {
		return 0
	}
	return log.Offset(v.record.Horizon)
}

// CheckHorizon refuses a view that reaches past the end of its message log. Its readers would miss new messages.
func CheckHorizon(horizon, end log.Offset) error {
	if horizon > end {
		return fmt.Errorf("the compacted view covers %d entries, but the message log ends at %d", horizon, end)
	}
	return nil
}

// Size is what the view holds, and takes on one bookie.
func (v *View) Size() log.Volume { return log.Volume{Entries: v.record.Entries, Bytes: v.log.Bytes()} }

// Last is the last message, if the view has any. The member is -1 if it is not in a batch.
func (v *View) Last() (offset log.Offset, member int32, exists bool) {
	return log.Offset(v.record.Last), v.record.LastMember, v.record.Last >= 0
}

// Has reports whether an entry survived.
func (v *View) Has(offset log.Offset) bool { return v.kept.Contains(uint64(offset)) }

// Next returns the first survivor at or after an offset, or else the horizon.
func (v *View) Next(offset log.Offset) log.Offset { return v.offsetAt(v.countBelow(offset)) }

func (v *View) offsetAt(place log.Offset) log.Offset {
	offset, err := v.kept.Select(uint64(place))
	if err != nil { // There are not so many.
		return v.Horizon()
	}
	return log.Offset(offset)
}

// KeepOnlyRemoved takes the survivors out of a set of offsets.
func (v *View) KeepOnlyRemoved(offsets *roaring64.Bitmap) { offsets.AndNot(&v.kept) }

// PositionBefore returns that of the last survivor below an offset, or else (-1,-1).
func (v *View) PositionBefore(offset log.Offset) log.Position {
	if below := v.countBelow(offset); below > 0 {
		return v.Position(v.offsetAt(below - 1))
	}
	return log.Position{Ledger: -1, Entry: -1}
}

// Find returns the first survivor at or after any position, or else the horizon, and whether it is
// exactly there.
func (v *View) Find(p log.Position) (offset log.Offset, exact bool) {
	from, inSpan := v.locate(p)
	if from < 0 {
		return v.Horizon(), false
	}
	offset = v.Next(from)
	return offset, inSpan && offset == from
}

// Read makes one attempt to get a survivor.
func (v *View) Read(t *env.Task, offset log.Offset) (*Survivor, error) {
	return v.readAt(t, v.countBelow(offset))
}

func (v *View) readAt(t *env.Task, place log.Offset) (*Survivor, error) {
	reading := t.Scope().Child()
	defer reading.Close()
	v.hold(reading)
	stored, err := v.log.Read(t, place, 1)
	if err != nil {
		return nil, err
	}
	var s Survivor
	return &s, s.parseAs(v.offsetAt(place), stored[0])
}

// Search returns the first survivor for which reached is true, or else the horizon. Once true,
// reached must be so for every later one.
func (v *View) Search(t *env.Task, reached func(*entry.Header) bool) (log.Offset, error) {
	searching := t.Scope().Child()
	defer searching.Close()
	v.hold(searching)
	low, high := log.Offset(0), log.Offset(v.record.Entries)
	for low < high {
		middle := low + (high-low)/2
		switch s, err := v.readAt(t, middle); {
		case err != nil:
			return 0, err
		case reached(&s.Header):
			high = middle
		default:
			low = middle + 1
		}
	}
	return v.offsetAt(low), nil
}

// Reader gives survivors to a caller that cannot wait, as a log.Reader does.
type Reader struct {
	*View
	reader  *log.Reader
	current Survivor
}

// NewReader holds the view until the scope closes.
func (v *View) NewReader(scope *env.Scope, wake func()) *Reader {
	v.hold(scope)
	return &Reader{View: v, reader: v.log.NewReader(scope, wake)}
}

// Survivor returns one, valid until the next call. If it is nil with no error, wake follows.
func (r *Reader) Survivor(offset log.Offset) (*Survivor, error) {
	stored, ready := r.reader.Entry(r.countBelow(offset))
	if !ready {
		return nil, nil
	}
	if err := r.current.parseAs(offset, stored); err != nil {
		return nil, err
	}
	return &r.current, nil
}
