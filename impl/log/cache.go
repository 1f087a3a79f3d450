package log

import (
	"time"

	"geminga/impl/env"
	"geminga/impl/queue"
)

const (
	// cachedAgeMax gives an idle broker its memory back.
	cachedAgeMax = 10 * time.Second
	// A log that holds more than 1/floodShare of the cache is a flood. While there is one, the logs that
	// hold up to 1/quietShare each keep their entries, as long as those are at most 1/sparedShare in all.
	floodShare, quietShare, sparedShare = 8, 64, 4
)

// Cache bounds the confirmed entries that all of a broker's logs keep in memory. The oldest go
// first, whichever log they are in, except that a flood does not push out those of quiet logs.
type Cache struct {
	env      *env.Env
	bytesMax int
	bytes    int
	chunks   chunks
	runs     queue.Queue[cachedRun]
	expiry   *env.Timer

	flood       *Log // The last to be one.
	sparedBytes int

	windows windows
	pacing  pacing
}

// cachedRun is the entries of one log that were confirmed together.
type cachedRun struct {
	log        *Log
	first, end Offset
	bytes      int
	admitted   env.Instant
	spared     bool
}

// NewCache returns an empty cache. While its logs are written to, their catch-up reads share the rate, unless that is zero.
func NewCache(e *env.Env, scope *env.Scope, bytesMax int, catchUpBytesPerSecond int64) *Cache {
	c := &Cache{env: e, bytesMax: bytesMax, pacing: pacing{pace: env.Pace{BytesPerSecond: catchUpBytesPerSecond}}}
	c.chunks = newChunks(min(max(bytesMax/chunkShare, chunkBytesMin), chunkBytesMax))
	c.expiry = scope.NewTimer(c.expire)
	return c
}

// Allocate returns empty room for an entry of the given size, which is then for Log.AppendRoom.
func (c *Cache) Allocate(size int) Room { return c.chunks.cut(size) }

func (c *Cache) admit(l *Log, first, end Offset, bytes int) {
	c.runs.Push(cachedRun{log: l, first: first, end: end, bytes: bytes, admitted: c.env.Now()})
	c.bytes, c.pacing.publishingUntil = c.bytes+bytes, c.env.Now().Add(publishingSpell)
	if l.cachedBytes += bytes; l.cachedBytes > c.bytesMax/floodShare {
		c.flood = l
	}
	c.evict()
}

func (c *Cache) expire() {
	c.evict()
	c.chunks.dropSpares()
}

func (c *Cache) evict() {
	for c.runs.Len() > 0 {
		fresh := c.env.Now().Sub(c.runs.At(0).admitted) < cachedAgeMax
		if c.bytes <= c.bytesMax && fresh {
			c.expiry.Within(cachedAgeMax)
			return
		}
		c.warmNextRuns()
		oldest := c.runs.Pop()
		if oldest.spared {
			c.sparedBytes -= oldest.bytes
		}
		if fresh && c.maySpare(&oldest) {
			c.spare(oldest)
			continue
		}
		c.bytes -= oldest.bytes
		oldest.log.forgetBelow(oldest.end)
		if oldest.log.cachedBytes -= oldest.bytes; oldest.log == c.flood && c.flood.cachedBytes <= c.bytesMax/floodShare {
			c.flood = nil
		}
	}
}

func (c *Cache) maySpare(run *cachedRun) bool {
	return c.flood != nil && run.first >= run.log.tailStart &&
		run.log.cachedBytes <= c.bytesMax/quietShare && c.sparedBytes+run.bytes <= c.bytesMax/sparedShare
}

// spare sends a run to the back. Its entries are copied, or each would keep a chunk of the flood alive.
func (c *Cache) spare(run cachedRun) {
	l := run.log
	for offset := run.first; offset < run.end; offset++ {
		entry := l.inTail(offset)
		moved := c.Allocate(len(entry.Data))
		moved.Data = append(moved.Data, entry.Data...)
		l.giveBack(offset, *entry)
		*entry = moved
	}
	run.spared = true
	c.sparedBytes += run.bytes
	c.runs.Push(run)
}
