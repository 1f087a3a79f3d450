package log

import (
	"fmt"

	"geminga/impl/env"
	"geminga/impl/ledger"
	"geminga/impl/meta"
)

// writing is the state of the last ledger of the chain.
type writing struct {
	writer  *ledger.Writer // Nil while no ledger is open.
	first   Offset
	bytes   int64
	full    bool // The open ledger takes nothing more.
	rolling bool // A task is sealing or creating a ledger.
	rolled  env.Signal
	aged    *env.Timer
}

func (w *writing) firstKept() Offset { return w.first + Offset(w.writer.FirstKept()) }

// handOver gives waiting entries to the open ledger, for as long as it has room.
func (l *Log) handOver() {
	w := &l.writing
	for w.writer != nil && !w.full && l.handed < l.Next() {
		entry := l.inMemory(l.handed)
		if l.handed < l.ordinary {
			w.writer.Append(entry)
		} else {
			w.writer.AppendEssential(entry)
		}
		l.handed++
		w.bytes += int64(len(entry))
		w.full = int64(l.handed-w.first) >= l.config.LedgerEntriesMax || w.bytes >= l.config.LedgerBytesMax
	}
	if l.needsRoll() && !w.rolling {
		w.rolling = true
		l.scope.Go(l.roll)
	}
}

func (l *Log) needsRoll() bool { return l.writing.full || l.handed < l.Next() }

// Roll closes the open ledger, if there is one. The next append opens another.
func (l *Log) Roll() {
	if !l.config.Volatile {
		l.writing.full = l.writing.writer != nil
		l.handOver()
	}
}

// Seal waits until every append so far is confirmed and no ledger is open, so that the next owner
// has nothing to recover. The caller must have stopped appending.
func (l *Log) Seal(t *env.Task) {
	for l.Roll(); l.writing.rolling; l.Roll() {
		l.writing.rolled.Wait(t)
	}
}

// roll replaces full ledgers. Appends wait in the tail until the next one is on the durable list.
func (l *Log) roll(t *env.Task) {
	for l.needsRoll() {
		step := l.openLedger
		if l.writing.full {
			step = l.sealLedger
		}
		if err := step(t); err != nil {
			l.handler.OnFailed(fmt.Errorf("log %s: %w", l.name, err))
			return
		}
		l.handOver()
	}
	l.writing.rolling = false
	l.writing.rolled.Broadcast()
}

func (l *Log) sealLedger(t *env.Task) error {
	w := &l.writing
	w.aged.Stop()
	if err := w.writer.Seal(t); err != nil {
		return fmt.Errorf("seal ledger %d: %w", w.writer.Ledger().Info().ID, err)
	}
	l.Env.Mark("log: ledger sealed")
	// Entries that found no space are not in it, and go to the next ledger.
	w.writer, w.full, l.handed = nil, false, l.end
	l.handler.OnSealed()
	return nil
}

func (l *Log) openLedger(t *env.Task) error {
	record := meta.LogLink{Offset: int64(l.end), Byte: l.endByte, Opened: l.Env.Wall()}
	list := func(id meta.LedgerID) []env.Change {
		return []env.Change{meta.Put(l.name.LinkKey(id), record)}
	}
	writer, err := l.Ledgers.Create(t, l.Guard, l.config.Quorum, l.lastLedger(), list, (*ledgerEvents)(l))
	if err != nil {
		return fmt.Errorf("create ledger: %w", err)
	}
	l.chain = append(l.chain, link{LogLink: record, id: writer.Ledger().Info().ID, ledger: writer.Ledger()})
	w := &l.writing
	w.writer, w.first, w.bytes = writer, l.end, 0
	writer.WhenShortOfSpace(l.Roll)
	w.aged.Reset(l.config.LedgerAgeMax)
	return nil
}

// ledgerEvents is the log as the handler of its open ledger.
type ledgerEvents Log

func (e *ledgerEvents) OnConfirmed(through meta.EntryID) {
	e.sentToAll = e.writing.firstKept()
	(*Log)(e).confirmBelow(e.writing.first + Offset(through) + 1)
}

func (e *ledgerEvents) OnFailed(cause error) {
	e.handler.OnFailed(fmt.Errorf("log %s: %w", e.name, cause))
}
