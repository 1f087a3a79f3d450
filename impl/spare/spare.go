// Package spare keeps large buffers for a node to use again. Unlike a sync.Pool, it gives the same
// answers in every run of a seed.
package spare

import "slices"

// buffersMax keeps the search short.
const buffersMax = 64

// Buffers forgets the oldest when it is full.
type Buffers struct {
	BytesMax int
	kept     [][]byte
	bytes    int
}

// Take returns a buffer of that length, with any content. Little of its memory is beyond that, since
// holders account for a buffer by its length.
func (b *Buffers) Take(length int) []byte {
	for i, buffer := range slices.Backward(b.kept) {
		if waste := cap(buffer) - length; waste >= 0 && waste <= length/4 {
			b.remove(i)
			return buffer[:length]
		}
	}
	return slices.Grow([]byte(nil), length)[:length]
}

// Put takes a buffer that nobody uses any more.
func (b *Buffers) Put(buffer []byte) {
	if cap(buffer) == 0 || cap(buffer) > b.BytesMax {
		return
	}
	for b.bytes+cap(buffer) > b.BytesMax || len(b.kept) == buffersMax {
		b.remove(0)
	}
	b.kept, b.bytes = append(b.kept, buffer), b.bytes+cap(buffer)
}

// Clear leaves them all to the collector.
func (b *Buffers) Clear() { b.kept, b.bytes = nil, 0 }

func (b *Buffers) remove(i int) {
	b.bytes -= cap(b.kept[i])
	b.kept = slices.Delete(b.kept, i, i+1)
}
