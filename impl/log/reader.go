package log

import (
	"errors"
	"slices"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/ledger"
	"geminga/impl/queue"
)

// fetchesMax is how many reads the readers of one log have with the bookies. It is half of what a
// bookie serves to a broker at a time, so other logs' reads do not queue behind one log's backlog.
const fetchesMax = 4

// fetches are a log's catch-up reads.
type fetches struct {
	active  int
	waiting queue.Queue[*Reader]
}

// Reader gives entries to a caller that cannot wait. A read from the bookies only fills the reader's
// window and wakes the caller, who then decides afresh what it wants: no decision is in flight.
type Reader struct {
	log      *Log
	scope    *env.Scope
	wake     func()
	window   window
	asked    Offset // The last that the window had.
	wanted   Offset
	fetching bool // Or waiting to.
	credit   credit
	backoff  env.Backoff
}

// NewReader returns a reader that calls wake when it is worth asking again.
func (l *Log) NewReader(scope *env.Scope, wake func()) *Reader {
	r := &Reader{log: l, scope: scope, wake: wake, backoff: newReadBackoff()}
	scope.OnClose(r.Release)
	return r
}

// Entry returns a kept, confirmed entry if it is in memory. If not, wake follows.
func (r *Reader) Entry(offset Offset) (entry []byte, ready bool) {
	switch entry, ready = r.Borrow(offset); {
	case !ready:
	case offset >= r.log.tailStart:
		entry = r.log.lasting(offset)
	default:
		r.window.latestLoan, r.window.earlierLoan = ledger.Loan{}, ledger.Loan{}
	}
	return entry, ready
}

// Borrow is Entry for a caller that is done with the bytes before it waits, or returns to the loop.
func (r *Reader) Borrow(offset Offset) (entry []byte, ready bool) {
	l, w := r.log, &r.window
	assert.That(offset >= l.Start() && offset < l.end, "offset outside the log")
	if offset >= l.tailStart {
		r.Release()
		return l.inMemory(offset), true
	}
	if !w.holds(offset) {
		r.want(offset)
		return nil, false
	}
	// The disk then works while the caller does.
	if r.asked = offset; w.streaming && offset >= w.latest && !r.fetching && w.end() < l.tailStart {
		r.want(w.end())
	}
	return w.entries[offset-w.first], true
}

func (r *Reader) want(offset Offset) {
	if r.wanted = offset; !r.fetching {
		r.fetching = true
		r.log.fetches.waiting.Push(r)
		r.log.fetches.start()
	}
}

// Release frees the window.
func (r *Reader) Release() {
	if r.window.entries == nil {
		return
	}
	if cache := r.log.cache; cache != nil {
		cache.windows.remove(r)
	}
	r.log.Ledgers.GiveBack(r.window.earlierLoan)
	r.log.Ledgers.GiveBack(r.window.latestLoan)
	r.window = window{}
}

// fill keeps what has not been asked for yet, if the new entries follow it.
func (r *Reader) fill(first Offset, loan ledger.Loan, streaming bool) {
	entries := loan.Entries
	filled := window{first: first, latest: first, entries: entries, streaming: streaming, latestLoan: loan}
	if w := &r.window; w.holds(r.asked) && first == w.end() {
		filled.first = max(r.asked, w.latest)
		filled.entries = slices.Concat(w.entries[filled.first-w.first:], entries)
		filled.earlierLoan, w.latestLoan = w.latestLoan, ledger.Loan{}
	}
	if r.Release(); len(entries) == 0 {
		return
	}
	r.window = filled
	r.noteFetched(bytesOf(entries))
	if cache := r.log.cache; cache != nil {
		cache.admitWindow(r)
	}
}

func (f *fetches) start() {
	for f.active < fetchesMax && f.waiting.Len() > 0 {
		if r := f.waiting.Pop(); !r.scope.Closed() {
			f.active++
			r.fetchFrom(r.wanted)
		}
	}
}

func (f *fetches) finish() {
	f.active--
	f.start()
}

func (r *Reader) fetchFrom(offset Offset) {
	l, held, entriesMax := r.log, len(r.window.entries), firstReadEntries
	ahead := offset - r.window.first
	sequential := ahead > 0 && ahead <= 2*Offset(held)
	if sequential {
		entriesMax = min(max(4*held, entriesMax), readAheadEntries)
	}
	abandoned := r.scope.OnClose(l.fetches.finish)
	r.scope.Go(func(t *env.Task) {
		l.Env.Mark("log: catch-up read")
		loan, err := l.borrow(t, offset, entriesMax, r.giveWay(t))
		abandoned.Cancel()
		l.fetches.finish()
		switch {
		case err == nil:
			r.backoff.Reset()
		case !errors.Is(err, ErrTrimmed):
			l.Env.Log.Error("read failed, and delivery waits for it", "error", err)
			t.Sleep(r.backoff.Next(l.Env))
		}
		r.fill(offset, loan, sequential)
		r.fetching = false
		r.wake()
	})
}
