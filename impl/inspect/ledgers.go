package inspect

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"geminga/impl/bookie/protocol"
	"geminga/impl/bookie/segment"
	"geminga/impl/host"
	"geminga/impl/journal"
	"geminga/impl/log"
	"geminga/impl/meta"
)

const readBytes = 4 << 20

// ledger is what the disk and the metadata each say of one.
type ledger struct {
	Ledger
	// length is the entries that it must have: all up to its close, or to the last that is stored.
	length int64
	read   bool
}

func (in *inspection) ledger(id meta.LedgerID) *ledger {
	if in.ledgers[id] == nil {
		in.ledgers[id] = &ledger{Ledger: Ledger{ID: id}}
	}
	return in.ledgers[id]
}

// readStore leaves in.store nil if damage keeps it from opening.
func (in *inspection) readStore() error {
	pathOf := func(directory int, name string) string {
		return filepath.Join(in.directories[directory], host.BookieDirName, name)
	}
	in.env.Disk = disk{pathOf(0, "")}
	for i := range in.directories[1:] {
		in.env.LedgerDisks = append(in.env.LedgerDisks, disk{pathOf(i+1, "")})
	}
	store, findings, err := segment.Audit(in.task, in.env, isIntactOrBlank)
	if errors.Is(err, segment.ErrDirectory) {
		return fmt.Errorf("name each ledger directory after the data directory: %w", err)
	} else if err != nil {
		return err
	}
	for _, flaw := range findings.Flaws {
		in.report(pathOf(flaw.Directory, flaw.File), flaw.Offset, errors.New(flaw.What))
	}
	for _, s := range findings.Segments {
		in.Segments = append(in.Segments, Segment{File: pathOf(s.Directory, s.File), Bytes: s.Bytes, Sealed: s.Sealed, TornBytes: s.TornBytes})
	}
	for _, held := range findings.Ledgers {
		l := in.ledger(held.ID)
		l.Entries, l.Bytes, l.Fenced, l.length = held.Entries, held.Bytes, held.Fenced, int64(held.LastEntry)+1
	}
	if in.store = store; store != nil {
		if identity, found := store.Identity(); found {
			in.Cluster, in.Bookie, in.Formats["segment store"] = identity.Cluster, identity.Bookie, segment.FormatVersion
		}
	}
	return nil
}

func isIntact(id meta.LedgerID, entry meta.EntryID, body []byte) bool {
	return protocol.Message{Header: protocol.Header{Ledger: id, First: entry, Last: entry}, Body: body}.Intact()
}

// isIntactOrBlank allows for what a bookie puts in the place of a damaged entry that nobody needs.
func isIntactOrBlank(id meta.LedgerID, entry meta.EntryID, body []byte) bool {
	return isIntact(id, entry, body) || len(body) == protocol.PrefixBytes && protocol.Prefix(body) == protocol.Prefix{}
}

func (in *inspection) readLedgerRecords() {
	for _, stored := range in.metadata.under(meta.LedgersPrefix) {
		if in.metadata.bad[stored.Key] {
			continue
		}
		id, keyErr := meta.LedgerOfKey(stored.Key)
		record, err := meta.DecodeLedger(stored.KeyValue)
		if err := errors.Join(keyErr, err); err != nil {
			in.blame(stored.Key, err)
			continue
		}
		l := in.ledger(id)
		if l.State = record.State; record.State == meta.LedgerClosed {
			l.length = record.Entries
		}
	}
}

// scanLedger reads through the index, as a server would. It stops at the first problem.
func (in *inspection) scanLedger(l *ledger, visit func(meta.EntryID, []byte) error) error {
	l.read = true
	for next := meta.EntryID(0); next < meta.EntryID(l.length); {
		entries, err := in.store.Read(in.task, l.ID, next, meta.EntryID(l.length-1), readBytes)
		for ; len(entries) > 0 && err == nil; entries, next = entries[1:], next+1 {
			if !isIntact(l.ID, next, entries[0]) {
				err = segment.ErrDamaged
			} else {
				err = visit(next, protocol.Entry(entries[0]).Payload())
			}
			if err != nil {
				err = fmt.Errorf("entry %d of ledger %d: %w", next, l.ID, err)
			}
		}
		if err != nil {
			if l.Log != "" {
				err = fmt.Errorf("log %q: %w", l.Log, err)
			}
			in.blame(meta.LedgerKey(l.ID), err)
			return errReported
		}
	}
	return nil
}

// checkUnreadLedgers is for those of no log that is in use, and those behind a problem.
func (in *inspection) checkUnreadLedgers() {
	for _, id := range slices.Sorted(maps.Keys(in.ledgers)) {
		if l := in.ledgers[id]; l.State != "" && !l.read {
			_ = in.scanLedger(l, func(meta.EntryID, []byte) error { return nil }) // It has reported any problem.
		}
	}
}

func (in *inspection) listLedgers() {
	for _, id := range slices.Sorted(maps.Keys(in.ledgers)) {
		in.Ledgers = append(in.Ledgers, in.ledgers[id].Ledger)
	}
}

// storedLog is a chain of ledgers that fit together.
type storedLog struct {
	journal.Stored
	end log.Offset
}

// openLog reports its own problems, and so does the log's Scan.
func (in *inspection) openLog(name meta.LogName) (_ storedLog, ok bool) {
	floor, listed, err := meta.NewStore(in.env).ReadLog(in.task, name)
	if err != nil {
		if keys := in.metadata.under(string(name) + "/"); !slices.ContainsFunc(keys, func(k host.StoredKey) bool { return in.metadata.bad[k.Key] }) {
			in.blame(keys[0].Key, err)
		}
		return storedLog{}, false
	}
	end := floor.Offset
	for _, link := range listed {
		key := name.LinkKey(link.Ledger)
		in.follow(key, meta.LedgerKey(link.Ledger))
		l := in.ledgers[link.Ledger]
		if l == nil || l.State == "" {
			return storedLog{}, false
		}
		if l.Log = name; link.Offset != end {
			in.blame(key, fmt.Errorf("log %q: ledger %d starts at offset %d, but what comes before it ends at %d", name, l.ID, link.Offset, end))
			return storedLog{}, false
		}
		end += l.length
	}
	scan := func(visit func(log.Offset, []byte) error) error {
		for _, link := range listed {
			err := in.scanLedger(in.ledgers[link.Ledger], func(entry meta.EntryID, stored []byte) error {
				return visit(log.Offset(link.Offset+int64(entry)), stored)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	return storedLog{Stored: journal.Stored{Start: log.Offset(floor.Offset), Scan: scan}, end: log.Offset(end)}, true
}

// readJournal runs read over a log, and blames the key that owns it for what no single entry explains.
func (in *inspection) readJournal(owner string, name meta.LogName, read func(journal.Stored) error) (ok bool) {
	stored, ok := in.openLog(name)
	if !ok {
		return false
	}
	if err := read(stored.Stored); err != nil {
		in.blame(owner, fmt.Errorf("log %q: %w", name, err))
		return false
	}
	if stored.end > stored.Start {
		in.Formats["journal entry"] = journal.FormatVersion
	}
	return true
}
