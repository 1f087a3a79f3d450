package ledger

import (
	"errors"
	"fmt"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// Info describes a ledger. Bytes is the sum of its entries' lengths.
type Info struct {
	ID             meta.LedgerID
	Closed         bool
	Entries, Bytes int64
}

// Ledger is a handle on one ledger. It holds no resources.
type Ledger struct {
	client         *Client
	id             meta.LedgerID
	entries, bytes int64
	record         meta.Ledger // Its slices are never changed in place.
	revision       env.Revision
}

// Info gives, for a ledger that is being written here, what is confirmed so far. One that is open
// elsewhere shows as empty until it is recovered.
func (l *Ledger) Info() Info {
	return Info{ID: l.id, Closed: l.record.State == meta.LedgerClosed, Entries: l.entries, Bytes: l.bytes}
}

// Delete removes a closed ledger. Its record, the unlist changes and a queued deletion for each of
// its bookies are one write. If it is gone already, nothing is written.
func (l *Ledger) Delete(t *env.Task, guard env.Condition, unlist []env.Change) error {
	for {
		record, unchanged, err := l.load(t, guard)
		switch {
		case errors.Is(err, ErrNoLedger):
			return nil
		case err != nil:
			return fmt.Errorf("delete ledger %d: %w", l.id, err)
		case record.State != meta.LedgerClosed:
			return fmt.Errorf("delete ledger %d: it is %s, and must be closed first", l.id, record.State)
		}
		_, err = l.client.store.Commit(t, env.Txn{
			If:   []env.Condition{guard, unchanged},
			Then: append(record.Removal(l.id), unlist...),
		})
		if !errors.Is(err, env.ErrConflict) {
			return err
		}
	}
}

func (l *Ledger) adopt(record meta.Ledger, revision env.Revision) {
	l.record, l.revision = record, revision
	if record.State == meta.LedgerClosed {
		l.entries, l.bytes = record.Entries, record.Bytes
	}
}

// load reads the record as it is now, and the condition that it stays so.
func (l *Ledger) load(t *env.Task, guard env.Condition) (meta.Ledger, env.Condition, error) {
	stored, err := l.client.getGuarded(t, guard, meta.LedgerKey(l.id))
	if err != nil {
		return meta.Ledger{}, env.Condition{}, err
	}
	record, err := decodeRecord(stored)
	return record, stored.Unchanged(), err
}

// swap replaces the record, and returns the condition that it stays so.
func (l *Ledger) swap(t *env.Task, guard, unchanged env.Condition, before, after meta.Ledger) (env.Condition, error) {
	revision, err := l.client.commitRecord(t, l.id, before, after, env.Txn{If: []env.Condition{guard, unchanged}})
	return env.Condition{Key: unchanged.Key, Revision: revision}, err
}

// update edits the record, and starts again whenever another has changed it first. A write whose reply
// is lost may then be edited twice, so the edit must be safe to repeat.
func (l *Ledger) update(t *env.Task, guard env.Condition, edit func(meta.Ledger) (meta.Ledger, error)) error {
	for {
		before, unchanged, err := l.load(t, guard)
		if err != nil {
			return err
		}
		after, err := edit(before)
		if err != nil {
			return err
		}
		if unchanged, err = l.swap(t, guard, unchanged, before, after); err == nil {
			l.adopt(after, unchanged.Revision)
		}
		if !errors.Is(err, env.ErrConflict) {
			return err
		}
		l.client.env.Mark("ledger: the record changed under an update")
	}
}

func decodeRecord(stored env.KeyValue) (meta.Ledger, error) {
	if !stored.Exists() {
		return meta.Ledger{}, ErrNoLedger
	}
	return meta.DecodeLedger(stored)
}
