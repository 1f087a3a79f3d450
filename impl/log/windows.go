package log

import (
	"geminga/impl/env"
	"geminga/impl/ledger"
)

const (
	// windowBytesMin lets a few readers work side by side under a tiny cache.
	windowBytesMin = 4 << 10
	// entryOverheadBytes is an entry's slice, and the prefix that it was fetched with.
	entryOverheadBytes = 44
)

// windows bounds what all of a broker's readers have fetched ahead. The oldest window goes first:
// a reader that is at work soon replaces its own, so that one belongs to a consumer that has stalled.
type windows struct {
	bytes          int
	oldest, newest *Reader
}

// window is the entries that one reader has fetched, and its place among the others.
type window struct {
	first, latest Offset // Of all its entries, and of those from the last fetch.
	entries       [][]byte
	streaming     bool // Each of its fetches has followed the one before.
	// The memory of the last fetch, and of the one before. Empty if its entries must last.
	latestLoan, earlierLoan ledger.Loan

	bytes        int
	filled       env.Instant
	older, newer *Reader
}

func (w *window) end() Offset { return w.first + Offset(len(w.entries)) }

func (w *window) holds(offset Offset) bool { return offset >= w.first && offset < w.end() }

func bytesOf(entries [][]byte) (bytes int) {
	for _, entry := range entries {
		bytes += len(entry)
	}
	return bytes
}

func (c *Cache) admitWindow(r *Reader) {
	all, now := &c.windows, c.env.Now()
	r.window.bytes = bytesOf(r.window.entries) + len(r.window.entries)*entryOverheadBytes
	r.window.filled, r.window.older = now, all.newest
	if all.newest == nil {
		all.oldest = r
	} else {
		all.newest.window.newer = r
	}
	all.newest = r
	all.bytes += r.window.bytes
	// One that was filled in this turn has not been looked at yet.
	for all.bytes > max(c.bytesMax/2, windowBytesMin) && all.oldest.window.filled != now {
		c.env.Mark("log: a stalled reader lost its window")
		all.oldest.Release()
	}
}

func (all *windows) remove(r *Reader) {
	w := &r.window
	all.bytes -= w.bytes
	if w.older == nil {
		all.oldest = w.newer
	} else {
		w.older.window.newer = w.newer
	}
	if w.newer == nil {
		all.newest = w.older
	} else {
		w.newer.window.older = w.older
	}
}
