// Package bitmap is the stored form of a set of numbers: the portable format of a 64-bit Roaring bitmap.
package bitmap

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/assert"
)

// errMalformed means that some bytes are not what Encode returns.
var errMalformed = errors.New("the bitmap is malformed")

// Encode compresses a bitmap, and returns its stored form.
func Encode(b *roaring64.Bitmap) []byte {
	b.RunOptimize()
	encoded, err := b.ToBytes()
	assert.That(err == nil, "a bitmap cannot be encoded")
	return encoded
}

// Decode replaces a bitmap with a stored one. The library allocates whatever a count claims, and later
// panics on a container that is empty or out of order. Its own Validate comes after the allocation, and
// takes time in the square of the runs: seconds for a million ack holes. So we walk the bytes first.
func Decode(into *roaring64.Bitmap, encoded []byte) error {
	w := walk{rest: encoded}
	last := int64(-1)
	for buckets := w.number(8); buckets != 0 && !w.broken; buckets-- {
		last = w.above(last, w.number(4))
		w.bucket()
	}
	if w.broken || len(w.rest) > 0 || into.UnmarshalBinary(encoded) != nil {
		return errMalformed
	}
	return nil
}

const (
	cookieWithoutRuns = 12346
	cookieWithRuns    = 12347
	// offsetsFrom is the number of containers from which a bucket with runs lists their offsets too.
	offsetsFrom = 4
	arrayMax    = 4096
	bitsetWords = 1024
)

// walk reads little-endian numbers. After a defect they are all zero.
type walk struct {
	rest   []byte
	broken bool
}

func (w *walk) expect(holds bool) { w.broken = w.broken || !holds }

func (w *walk) take(length int64) (taken []byte) {
	if w.expect(length <= int64(len(w.rest))); !w.broken {
		taken, w.rest = w.rest[:length], w.rest[length:]
	}
	return taken
}

func (w *walk) number(width int64) int64 {
	var word [8]byte
	copy(word[:], w.take(width))
	return int64(binary.LittleEndian.Uint64(word[:]))
}

func (w *walk) above(last, next int64) int64 {
	w.expect(next > last)
	return next
}

// bucket holds the numbers that share their high 32 bits, in containers that share 16 more.
func (w *walk) bucket() {
	cookie := w.number(4)
	count, hasRuns := cookie>>16+1, cookie&math.MaxUint16 == cookieWithRuns
	var isRuns []byte
	if hasRuns {
		isRuns = w.take((count + 7) / 8)
	} else {
		count = w.number(4)
		w.expect(cookie == cookieWithoutRuns && count > 0)
	}
	headers := walk{rest: w.take(4 * count)}
	if !hasRuns || count >= offsetsFrom {
		w.take(4 * count)
	}
	for i, last := int64(0), int64(-1); i < count && !w.broken; i++ {
		last = w.above(last, headers.number(2))
		switch members := headers.number(2) + 1; {
		case hasRuns && isRuns[i/8]>>(i%8)&1 == 1:
			w.runs()
		case members > arrayMax:
			w.bitset(members)
		default:
			w.array(members)
		}
	}
}

func (w *walk) runs() {
	count, last := w.number(2), int64(-1)
	for w.expect(count > 0); count > 0 && !w.broken; count-- {
		last = w.above(last, w.number(2)) + w.number(2)
	}
	w.expect(last <= math.MaxUint16)
}

func (w *walk) bitset(members int64) {
	for range bitsetWords {
		members -= int64(bits.OnesCount64(uint64(w.number(8))))
	}
	w.expect(members == 0)
}

func (w *walk) array(members int64) {
	for last := int64(-1); members > 0 && !w.broken; members-- {
		last = w.above(last, w.number(2))
	}
}
