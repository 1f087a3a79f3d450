package log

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
	from *chunk // Nil if it has memory of its own, or must never be reused.
}

type chunk struct {
	memory []byte
	users  int // Rooms that have not been given back, and the cutter while it is at this chunk.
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
}

func (c *chunks) cut(size int) Room {
	if size > len(c.rest) {
		if size > c.chunkBytes/chunkShare {
			return Room{Data: make([]byte, 0, size)}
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
	if room.from.users--; room.from.users == 0 && len(c.spare) < spareChunksMax {
		c.spare = append(c.spare, room.from)
	}
}
