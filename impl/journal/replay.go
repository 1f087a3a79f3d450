package journal

import (
	"errors"
	"fmt"

	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/log"
)

// FormatVersion is the first byte of every entry.
const FormatVersion = 1

// An entry of the log is a version byte, a flags byte, and a body. Without flagSnapshot the body is
// whole records, or none. With it, the body is one part of a snapshot; the parts follow each other,
// and count only if both the first and the last are there.
const (
	entryHeaderBytes = 2

	flagSnapshot = 1 << 0
	flagFirst    = 1 << 1
	flagLast     = 1 << 2
	flagsKnown   = flagSnapshot | flagFirst | flagLast
)

type replay struct {
	*Journal
	// founded is false while the entries read so far are what trimming left before a snapshot.
	founded bool
	parts   []byte // Nil outside a snapshot whose first part was seen.
}

func (j *Journal) replay(t *env.Task) error {
	return j.replayFrom(j.log.Start(), func(visit func(log.Offset, []byte) error) error { return j.log.Scan(t, j.log.Start(), visit) })
}

// Stored is a log that nobody has open.
type Stored struct {
	Start log.Offset
	// Scan visits every entry that is kept, in order.
	Scan func(visit func(log.Offset, []byte) error) error
}

// Read replays a stored journal, and writes nothing. It calls only the machine's Reset and Replay.
func Read(e *env.Env, stored Stored, machine Machine) error {
	return (&Journal{env: e, machine: machine}).replayFrom(stored.Start, stored.Scan)
}

func (j *Journal) replayFrom(start log.Offset, scan func(visit func(log.Offset, []byte) error) error) error {
	r := &replay{Journal: j, founded: start == 0}
	if err := scan(r.visit); err != nil {
		return err
	}
	if !r.founded {
		return errors.New("the state log is trimmed, yet holds no whole snapshot")
	}
	return nil
}

// Replayed is what Open had to read.
func (j *Journal) Replayed() log.Volume { return j.log.Scanned() }

func (r *replay) visit(_ log.Offset, stored []byte) error {
	if len(stored) > 0 && stored[0] != FormatVersion {
		return format.Refuse("a journal entry", int64(stored[0]), FormatVersion)
	}
	if len(stored) < entryHeaderBytes {
		return errors.New("state entry is shorter than its header")
	}
	flags, body := stored[1], stored[entryHeaderBytes:]
	if flags&^flagsKnown != 0 {
		return format.RefusePart("a journal entry", fmt.Sprintf("the flags %#x", flags&^flagsKnown))
	}
	if r.parts != nil && (flags&flagSnapshot == 0 || flags&flagFirst != 0) {
		r.env.Mark("journal: unfinished snapshot ignored")
		r.parts = nil
	}
	if flags&flagSnapshot != 0 {
		return r.visitPart(flags, body)
	}
	if !r.founded {
		return nil
	}
	r.bytesSince += len(stored)
	return Each(body, r.machine.Replay)
}

func (r *replay) visitPart(flags byte, body []byte) error {
	if flags&flagFirst != 0 {
		r.parts = []byte{}
	}
	if r.parts == nil {
		return nil
	}
	r.parts = append(r.parts, body...)
	if flags&flagLast == 0 {
		return nil
	}
	r.env.Mark("journal: snapshot restored")
	snapshot := r.parts
	r.founded, r.snapshotBytes, r.bytesSince, r.parts = true, len(snapshot), 0, nil
	r.machine.Reset()
	return Each(snapshot, r.machine.Replay)
}
