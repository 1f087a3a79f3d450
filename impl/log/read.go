package log

import (
	"errors"
	"fmt"
	"time"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/ledger"
	"geminga/impl/meta"
)

// ErrTrimmed means that the entry asked for is no longer kept.
var ErrTrimmed = errors.New("entry is no longer kept")

// Read makes one attempt to return consecutive confirmed entries from offset on: at least one, and
// at most entriesMax.
func (l *Log) Read(t *env.Task, offset Offset, entriesMax int) ([][]byte, error) {
	loan, err := l.borrow(t, offset, entriesMax, l.config.ReadBytesMax)
	return loan.Entries, err
}

func (l *Log) borrow(t *env.Task, offset Offset, entriesMax, bytesMax int) (ledger.Loan, error) {
	assert.That(offset < l.end, "read past the last confirmed entry")
	switch {
	case offset < l.Start():
		return ledger.Loan{}, ErrTrimmed
	case offset >= l.tailStart:
		return ledger.Loan{Entries: [][]byte{l.lasting(offset)}}, nil
	}
	if l.Env.Buggify("log: tiny read") {
		entriesMax = 1
	}
	i := l.linkOf(offset)
	in := l.chain[i]
	end, _ := l.endOf(i)
	first := meta.EntryID(offset - Offset(in.Offset))
	last := first + meta.EntryID(min(end-offset, Offset(entriesMax))) - 1
	if l.Env.Buggify("log: slow read") {
		t.Sleep(time.Millisecond << l.Env.Rand.IntN(11))
	}
	loan, err := in.ledger.Borrow(t, first, last, bytesMax)
	switch {
	case err == nil:
		return loan, nil
	case offset < l.Start():
		l.Env.Mark("log: trimmed during a read")
		return ledger.Loan{}, ErrTrimmed
	default:
		return ledger.Loan{}, fmt.Errorf("log %s: read position %d:%d: %w", l.name, in.id, first, err)
	}
}

const (
	// readAheadEntries is how far a sequential read goes, if bytes do not stop it first.
	readAheadEntries = 4096
	// firstReadEntries keeps scattered reads, such as redeliveries, from fetching much in vain.
	firstReadEntries = 16
)

// Scan visits the confirmed entries from offset to the end, outlasting bookies that are away.
func (l *Log) Scan(t *env.Task, offset Offset, visit func(Offset, []byte) error) error {
	backoff := newReadBackoff()
	for offset < l.end {
		entries, err := l.Read(t, offset, readAheadEntries)
		if errors.Is(err, ErrTrimmed) || errors.Is(err, ledger.ErrCorrupt) || errors.Is(err, ledger.ErrNoLedger) {
			return err
		}
		if err != nil {
			l.Env.Log.Warn("read failed, retrying", "error", err)
			t.Sleep(backoff.Next(l.Env))
		}
		for _, entry := range entries {
			if err := visit(offset, entry); err != nil {
				return fmt.Errorf("log %s: offset %d: %w", l.name, offset, err)
			}
			offset++
			l.scanned = l.scanned.Plus(Volume{Entries: 1, Bytes: int64(len(entry))})
		}
	}
	return nil
}

// Volume is an amount of entries.
type Volume struct{ Entries, Bytes int64 }

// Plus returns the sum.
func (v Volume) Plus(other Volume) Volume {
	return Volume{Entries: v.Entries + other.Entries, Bytes: v.Bytes + other.Bytes}
}

// Scanned is all that Scan has visited.
func (l *Log) Scanned() Volume { return l.scanned }

func newReadBackoff() env.Backoff {
	return env.Backoff{First: 50 * time.Millisecond, Longest: 2 * time.Second}
}
