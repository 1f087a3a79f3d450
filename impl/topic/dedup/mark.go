// Package dedup tells a producer's new messages from those that it has sent before, by their
// sequence ids.
package dedup

import (
	"encoding/binary"
	"slices"

	"geminga/impl/env"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
)

// Verdict is what to do with a send.
type Verdict int

// The verdicts.
const (
	// New is stored.
	New Verdict = iota
	// Duplicate is not, and is confirmed once its original is durable.
	Duplicate
	// Straddles is a batch whose members up to the mark's Highest are duplicates, and the rest new.
	Straddles
	// Unclear overlaps a batch whose ids could not be read. It must fail openly.
	Unclear
)

// Mark is what is remembered of one producer name. The zero value has seen nothing.
type Mark struct {
	Seen    bool
	Highest wire.SequenceID
	Time    env.WallTime // Of the latest send.

	// The ids of the latest send.
	first, last wire.SequenceID
	ids         []byte
	guessed     bool
	// sorted are the ids, once they have been searched, if they are many. Clones share them.
	sorted []wire.SequenceID
}

// scannedBytesMax is the most ids that each send may have read again. A resend costs its sender next to nothing.
const scannedBytesMax = 4 << 10

// Advance takes in a stored send.
func (m *Mark) Advance(h *entry.Header) {
	s := &h.Sequences
	if !m.Seen || s.Last > m.Highest {
		m.Highest = s.Last
	}
	m.Seen, m.Time, m.first, m.last, m.guessed = true, h.Time, s.First, s.Last, h.Is(entry.Guessed)
	m.ids, m.sorted = append(m.ids[:0], s.IDs...), nil
}

// Judge compares a send with all that the mark has taken in.
//
// Clients that batch by key send batches whose ids interleave, ordered by their first ids. Such a
// batch starts at an id that the one before it skipped, which a resend never does.
func (m *Mark) Judge(s *entry.Sequences) Verdict {
	switch {
	case !m.Seen || s.First > m.Highest:
		return New
	case s.First > m.first && m.guessed:
		return Unclear
	case s.First > m.first && !m.used(s.First):
		return New
	case s.Last <= m.Highest:
		return Duplicate
	default:
		return Straddles
	}
}

func (m *Mark) used(id wire.SequenceID) bool {
	if len(m.ids) > scannedBytesMax {
		if m.sorted == nil {
			m.sorted = slices.Sorted(m.eachID)
		}
		_, found := slices.BinarySearch(m.sorted, id)
		return found
	}
	for each := range m.eachID {
		if each == id {
			return true
		}
	}
	return len(m.ids) == 0 && id <= m.last
}

func (m *Mark) eachID(yield func(wire.SequenceID) bool) {
	for ids := m.ids; len(ids) > 0; {
		distance, width := binary.Varint(ids)
		if width <= 0 || !yield(m.first+wire.SequenceID(distance)) {
			return
		}
		ids = ids[width:]
	}
}

// Clone returns a mark that advances on its own.
func (m *Mark) Clone() Mark {
	clone := *m
	clone.ids = slices.Clone(m.ids)
	return clone
}
