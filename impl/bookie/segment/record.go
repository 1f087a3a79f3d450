package segment

import (
	"encoding/binary"
	"hash/crc32"

	"geminga/impl/format"
	"geminga/impl/meta"
)

// FormatVersion is that of every file of a store.
const FormatVersion = 1

// A segment file, format version 1. Numbers are little-endian and checksums are CRC-32C.
//
//	+----------+-------+------+-------+------+-----+------+-------+---------+---------+
//	| preamble | group | mark | group | mark | ... | mark | index | summary | trailer |
//	+----------+-------+------+-------+------+-----+------+-------+---------+---------+
//	                                                      '----- once it is sealed ---'
//
// Every file of the store opens with the preamble, whose layout no version may change:
//
//	+-----------------+-------------+--------------+
//	| "GEMINGA\n" (8) | version (4) | checksum (4) |
//	+-----------------+-------------+--------------+
//
// A group is the records that one sync covered. A mark is a record too, written only after all
// that precedes it was synced.
//
//	+-------------------+-------------------+------------+----------+------------+-----------+------+
//	| head checksum (4) | body checksum (4) | length (4) | kind (4) | ledger (8) | entry (8) | body |
//	+-------------------+-------------------+------------+----------+------------+-----------+------+
//
// The head has its own checksum so that a damaged body still says whose it was. Both are seeded
// with the file's random salt and the record's offset, so that stale bytes, misdirected writes and
// users' payloads do not pass as records.
const (
	magic         = "GEMINGA\n"
	preambleBytes = 16
	headBytes     = 32
)

type kind uint32

const (
	kindEntry kind = iota + 1
	kindFence
	kindDeletion // Its entry field is a segment number: see tombstone.
	kindMark
)

// record is the head of one record.
type record struct {
	kind         kind
	ledger       meta.LedgerID
	entry        meta.EntryID
	length       uint32
	bodyChecksum uint32
}

func (r record) size() int64 { return headBytes + int64(r.length) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// salt is drawn for each segment, and kept in its file name, where damage cannot reach it.
type salt uint64

// checksum sums data that belongs at this offset of the salt's file.
func (s salt) checksum(offset int64, data []byte) uint32 {
	seed := (uint64(s) + uint64(offset)) * 0x9e3779b97f4a7c15
	return crc32.Update(uint32(seed>>32), castagnoli, data)
}

// appendChecksum adds the checksum of b[from:], which belongs at offset.
func (s salt) appendChecksum(b []byte, from int, offset int64) []byte {
	return binary.LittleEndian.AppendUint32(b, s.checksum(offset, b[from:]))
}

// verified returns what appendChecksum covered, if it is intact.
func (s salt) verified(b []byte, offset int64) ([]byte, bool) {
	n := len(b) - crc32.Size
	if n < 0 || binary.LittleEndian.Uint32(b[n:]) != s.checksum(offset, b[:n]) {
		return nil, false
	}
	return b[:n], true
}

// unsalted is for files that are written whole.
const unsalted salt = 0

func appendPreamble(b []byte) []byte {
	from := len(b)
	b = binary.LittleEndian.AppendUint32(append(b, magic...), FormatVersion)
	return unsalted.appendChecksum(b, from, 0)
}

// checkVersion refuses an intact preamble of another version. A damaged one says nothing.
func checkVersion(name string, b []byte) error {
	fields, intact := unsalted.verified(b[:min(len(b), preambleBytes)], 0)
	if !intact || len(b) < preambleBytes || string(fields[:len(magic)]) != magic {
		return nil
	}
	if version := binary.LittleEndian.Uint32(fields[len(magic):]); version != FormatVersion {
		return format.Refuse("file "+name, int64(version), FormatVersion)
	}
	return nil
}

// appendRecord encodes a record that belongs at offset. Its body is the two parts together.
func (s salt) appendRecord(b []byte, offset int64, r record, part1, part2 []byte) []byte {
	from := len(b)
	var blank [headBytes]byte
	b = append(append(append(b, blank[:]...), part1...), part2...)
	head, body := b[from:from+headBytes], b[from+headBytes:]
	binary.LittleEndian.PutUint32(head[4:], s.checksum(offset, body))
	binary.LittleEndian.PutUint32(head[8:], uint32(len(body)))
	binary.LittleEndian.PutUint32(head[12:], uint32(r.kind))
	binary.LittleEndian.PutUint64(head[16:], uint64(r.ledger))
	binary.LittleEndian.PutUint64(head[24:], uint64(r.entry))
	binary.LittleEndian.PutUint32(head, s.checksum(offset, head[4:]))
	return b
}

func (s salt) appendMark(b []byte, offset int64) []byte {
	return s.appendRecord(b, offset, record{kind: kindMark}, nil, nil)
}

// parseHead decodes the head at the start of b, which was read from offset.
func (s salt) parseHead(b []byte, offset int64) (r record, valid bool) {
	if len(b) < headBytes {
		return r, false
	}
	r.kind = kind(binary.LittleEndian.Uint32(b[12:]))
	if r.kind < kindEntry || r.kind > kindMark || binary.LittleEndian.Uint32(b) != s.checksum(offset, b[4:headBytes]) {
		return r, false
	}
	r.bodyChecksum = binary.LittleEndian.Uint32(b[4:])
	r.length = binary.LittleEndian.Uint32(b[8:])
	r.ledger = meta.LedgerID(binary.LittleEndian.Uint64(b[16:]))
	r.entry = meta.EntryID(binary.LittleEndian.Uint64(b[24:]))
	return r, r.length <= entryBytesMax
}

// mendHead is parseHead for a head with one wrong byte, which its checksum can single out. That
// turns the commonest loss of a record, which would put every ledger in doubt, into none.
func (s salt) mendHead(b []byte, offset int64) (r record, valid bool) {
	if len(b) < headBytes {
		return r, false
	}
	head := [headBytes]byte(b)
	for i, found := range head {
		// Unless the kind is the damaged field it is right, which spares most garbage the search.
		if k := kind(binary.LittleEndian.Uint32(head[12:])); i/4 != 3 && (k < kindEntry || k > kindMark) {
			continue
		}
		for value := range 256 {
			head[i] = byte(value)
			if r, valid = s.parseHead(head[:], offset); valid {
				return r, true
			}
		}
		head[i] = found
	}
	return r, false
}

// words is a run of 8-byte numbers, taken from the front. The caller checks its length first.
type words []byte

const wordBytes = 8

func (w *words) next() int64 {
	value := int64(binary.LittleEndian.Uint64(*w))
	*w = (*w)[wordBytes:]
	return value
}

func appendWords(b []byte, values ...int64) []byte {
	for _, value := range values {
		b = binary.LittleEndian.AppendUint64(b, uint64(value))
	}
	return b
}
