// Package log is an append-only sequence of entries, kept as a chain of ledgers. It opens a ledger
// on the first write, rolls to another when that one is full, deletes ledgers from the front, and
// serves recent entries from memory.
package log

import (
	"fmt"
	"time"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/ledger"
	"geminga/impl/meta"
	"geminga/impl/prefetch"
	"geminga/impl/queue"
)

// Offset numbers a log's entries from zero, without gaps and across ledgers.
type Offset int64

// Config shapes one log.
type Config struct {
	Quorum           ledger.Quorum
	LedgerEntriesMax int64
	LedgerBytesMax   int64
	LedgerAgeMax     time.Duration
	// ReadBytesMax bounds one read from the bookies. A Reader holds at most two.
	ReadBytesMax int
	// Volatile keeps the log in memory alone: see volatile.go.
	Volatile bool
}

// Handler hears what becomes of appends.
type Handler interface {
	// OnConfirmed reports the next entry as durable. It is End()-1, and its bytes last, during the call.
	OnConfirmed(offset Offset, entry []byte)
	// OnSealed reports that a ledger has closed, and so can be trimmed one day.
	OnSealed()
	// OnFailed is final. The fate of the unconfirmed entries is unknown.
	OnFailed(cause error)
}

// Owner is what the logs of one ownership share.
type Owner struct {
	Env     *env.Env
	Ledgers *ledger.Client
	// Guard holds until another owner takes over. Every metadata write is conditional on it.
	Guard env.Condition
}

// Log lives in the scope of the task that opened it.
type Log struct {
	Owner
	name    meta.LogName
	config  Config
	scope   *env.Scope
	handler Handler
	cache   *Cache // Nil if confirmed entries are not kept in memory.

	floor meta.LogFloor
	chain []link

	sentToAll   Offset // The writer has let go of the entries below it. It may be out of date.
	cachedBytes int    // What the cache counts against it.
	// Entries from tailStart on are in memory:  tailStart <= end <= handed <= next.
	tail      queue.Queue[Room]
	tailStart Offset
	end       Offset // Entries below it are confirmed.
	handed    Offset // Entries below it have gone to a ledger.
	ordinary  Offset // Entries from it on are essential.
	endByte   int64

	writing  writing
	scanned  Volume
	fetches  fetches
	trimming env.Gate

	confirmSoon *env.Trigger // Only if the log is volatile.
}

// Open fences whoever wrote the log before, and finds its end. The caller must have made Guard
// true first, so that no earlier owner can still list a ledger.
func Open(t *env.Task, owner Owner, name meta.LogName, config Config, cache *Cache, handler Handler) (*Log, error) {
	l := &Log{Owner: owner, name: name, config: config, scope: t.Scope(), handler: handler, cache: cache}
	if config.Volatile {
		l.startVolatile()
	} else if err := l.loadChain(t); err != nil {
		return nil, fmt.Errorf("open log %s: %w", name, err)
	}
	l.tailStart, l.handed = l.end, l.end
	l.writing.aged = l.scope.NewTimer(l.Roll)
	l.scope.OnClose(func() { l.tail, l.tailStart = queue.Queue[Room]{}, l.end })
	return l, nil
}

// Start is the offset of the first entry that is kept, or End if none is.
func (l *Log) Start() Offset { return Offset(l.floor.Offset) }

// End is the offset after the last confirmed entry.
func (l *Log) End() Offset { return l.end }

// Next is the offset that the next append will get.
func (l *Log) Next() Offset { return l.tailStart + Offset(l.tail.Len()) }

// Append adds an entry, which must never change afterwards. The caller bounds how many bytes are
// unconfirmed.
func (l *Log) Append(entry []byte) Offset { return l.AppendRoom(Room{Data: entry}) }

// AppendRoom is Append for an entry in memory of the log's cache. The caller keeps none of it.
func (l *Log) AppendRoom(entry Room) Offset {
	l.ordinary = l.Next() + 1
	return l.push(entry)
}

// AppendEssential is Append for a small entry that helps to free space. Read-only bookies take it, as
// long as no ordinary entry is unconfirmed.
func (l *Log) AppendEssential(entry []byte) Offset { return l.push(Room{Data: entry}) }

func (l *Log) push(entry Room) Offset {
	assert.That(!l.scope.Closed(), "append to a closed log")
	offset := l.Next()
	l.tail.Push(entry)
	if l.config.Volatile {
		l.confirmSoon.Fire()
	} else {
		l.handOver()
	}
	return offset
}

// confirmBelow runs as the open ledger confirms entries.
func (l *Log) confirmBelow(end Offset) {
	assert.That(end <= l.handed, "a ledger confirmed an entry that it was not given")
	first, bytes := l.end, 0
	for l.end < end && !l.scope.Closed() {
		entry := l.inMemory(l.end)
		prefetch.Bytes(entry)
		bytes += len(entry)
		l.endByte += int64(len(entry))
		l.end++
		l.handler.OnConfirmed(l.end-1, entry)
	}
	switch {
	case l.config.Volatile:
	case l.cache == nil:
		l.forgetBelow(l.end)
	default:
		l.cache.admit(l, first, l.end, bytes)
	}
}

// Slim gives back the memory that a burst has left behind.
func (l *Log) Slim() {
	if l.tail.Slim(); l.writing.writer != nil {
		l.writing.writer.Slim()
	}
}

func (l *Log) inTail(offset Offset) *Room { return l.tail.At(int(offset - l.tailStart)) }

// inMemory returns bytes that last only until the log confirms or forgets anything.
func (l *Log) inMemory(offset Offset) []byte { return l.inTail(offset).Data }

// lasting returns bytes that are never reused.
func (l *Log) lasting(offset Offset) []byte {
	entry := l.inTail(offset)
	entry.from = nil
	return entry.Data
}

// giveBack lets an entry's memory be reused, unless it is still to be sent to a bookie that lags.
func (l *Log) giveBack(offset Offset, entry Room) {
	if w := &l.writing; entry.from != nil && (offset < l.sentToAll || w.writer == nil || offset < w.firstKept()) {
		l.cache.chunks.giveBack(entry)
	}
}

func (l *Log) forgetBelow(offset Offset) {
	for ; l.tailStart < offset; l.tailStart++ {
		l.giveBack(l.tailStart, l.tail.Pop())
	}
}
