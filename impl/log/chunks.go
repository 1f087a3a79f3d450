package log

import "geminga/impl/spare"

const (
	chunkBytesMin, chunkBytesMax = 4 << 10, 128 << 10
	// A chunk is at most 1/chunkShare of the cache, and an entry that is cut from one at most that of a chunk.
	chunkShare = 8
	// spareChunksMax covers what is published between two groups of confirmations.
	spareChunksMax = 64
)

// Room is the memory of one entry.
type Room struct {
	Data []byte
	from *chunk // Nil if it must never be reused.
}

type chunk struct {
	memory []byte
	users  int  // Rooms that have not been given back, and the cutter while it is at this chunk.
	large  bool // It is one entry, too large to be cut from a shared chunk.
}

// chunks cuts entries from shared memory in order of arrival, so that publishing does not allocate per message,
// and eviction in that same order frees whole chunks. Those are used again: as garbage they would make
// the collector walk all of a broker's topics every second or so.
//
// A room that is never given back only leaves its chunk to the collector. So when in doubt, keep it.
type chunks struct {
	chunkBytes int
	current    *chunk
	rest       []byte
	spare      []*chunk
	spareLarge spare.Buffers
}

func newChunks(chunkBytes int) chunks {
	return chunks{chunkBytes: chunkBytes, spareLarge: spare.Buffers{BytesMax: spareChunksMax * chunkBytes}}
}

func (c *chunks) cut(size int) Room {
	if size > len(c.rest) {
		if size > c.chunkBytes/chunkShare {
			own := &chunk{memory: c.spareLarge.Take(size), users: 1, large: true}
			return Room{Data: own.memory[:0:size], from: own}
		}
		c.giveBack(Room{from: c.current})
		c.current = c.take()
		c.current.users, c.rest = 1, c.current.memory
	}
	room := Room{Data: c.rest[:0:size], from: c.current}
	c.rest = c.rest[size:]
	c.current.users++
	return room
}

func (c *chunks) take() *chunk {
	last := len(c.spare) - 1
	if last < 0 {
		return &chunk{memory: make([]byte, c.chunkBytes)}
	}
	taken := c.spare[last]
	c.spare[last], c.spare = nil, c.spare[:last]
	return taken
}

func (c *chunks) giveBack(room Room) {
	if room.from == nil {
		return
	}
	switch room.from.users--; {
	case room.from.users > 0:
	case room.from.large:
		c.spareLarge.Put(room.from.memory)
	case len(c.spare) < spareChunksMax:
		c.spare = append(c.spare, room.from)
	}
}

func (c *chunks) dropSpares() {
	c.spare = nil
	c.spareLarge.Clear()
}
