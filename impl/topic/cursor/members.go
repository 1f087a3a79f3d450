package cursor

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Members says which messages of a batch are still unacked: bit i%8 of byte i/8 is set for message
// i. Bits beyond its length are clear.
type Members []byte

// AppendWords converts Pulsar's ack set, which is the same bits in 64-bit words.
func (m Members) AppendWords(words []uint64) Members {
	for _, word := range words {
		m = binary.LittleEndian.AppendUint64(m, word)
	}
	return m
}

// Words appends the members as Pulsar's ack set.
func (m Members) Words(into []uint64) []uint64 {
	for ; len(m) > 0; m = m[min(8, len(m)):] {
		var word [8]byte
		copy(word[:], m)
		into = append(into, binary.LittleEndian.Uint64(word[:]))
	}
	return into
}

// Count is the number of unacked messages in a batch of the given size.
func (m Members) Count(size int32) int32 {
	count := 0
	for i, b := range m[:min(len(m), int(size+7)/8)] {
		count += bits.OnesCount8(b & inBatch(i, size))
	}
	return int32(count)
}

// Has reports whether a message of the batch is among them.
func (m Members) Has(i int32) bool { return m.byteAt(int(i/8))>>(i%8)&1 != 0 }

// Intersect keeps, in place, the members that are in both. It is empty if none is.
func (m Members) Intersect(other Members) Members {
	m = m[:min(len(m), len(other))]
	for i := range m {
		m[i] &= other[i]
	}
	return m.trimmed()
}

// Within drops, in place, the bits beyond a batch of the given size.
func (m Members) Within(size int32) Members {
	m = m[:min(len(m), int(size+7)/8)]
	if last := len(m) - 1; last >= 0 {
		m[last] &= inBatch(last, size)
	}
	return m.trimmed()
}

// inBatch is the bits of the i-th byte that stand for members. That byte must have some.
func inBatch(i int, size int32) byte { return 0xff >> max(8*(i+1)-int(size), 0) }

// Covers reports whether every member of other is also one of m.
func (m Members) Covers(other Members) bool {
	for i, b := range other {
		if b&^m.byteAt(i) != 0 {
			return false
		}
	}
	return true
}

// BothTake reports whether two acks, each given by what it leaves of a batch, take a member in common.
func BothTake(leftByOne, leftByOther Members, size int32) bool {
	const word = 8
	i := 0
	for ; i+word <= int(size)/8; i += word {
		if leftByOne.wordAt(i)|leftByOther.wordAt(i) != math.MaxUint64 {
			return true
		}
	}
	for ; i < int(size+7)/8; i++ {
		if inBatch(i, size)&^leftByOne.byteAt(i)&^leftByOther.byteAt(i) != 0 {
			return true
		}
	}
	return false
}

func (m Members) wordAt(i int) uint64 {
	var word [8]byte
	copy(word[:], m[min(i, len(m)):])
	return binary.LittleEndian.Uint64(word[:])
}

func (m Members) byteAt(i int) byte {
	if i < len(m) {
		return m[i]
	}
	return 0
}

func (m Members) trimmed() Members {
	for len(m) > 0 && m[len(m)-1] == 0 {
		m = m[:len(m)-1]
	}
	return m
}
