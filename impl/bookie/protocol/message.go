// Package protocol is the format that brokers and bookies speak. A connection carries messages, each
// a fixed header and a body of whole entries. The first in each direction is a Hello. After that
// every request gets exactly one reply, which repeats its tag; replies may pass one another.
//
//	 0       1      2        3          4            8     16       24      32     40         44     48
//	| version | kind | status |  flags   | body bytes | tag | ledger | first | last | bytes max | CRC |
//
// Numbers are little-endian. The CRC-32C covers the header; each entry carries its own.
package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"geminga/impl/meta"
)

// version is the first byte of every message.
const version = 1

// Sizes of a message and its parts.
const (
	HeaderBytes     = 48
	BodyBytesMax    = 64 << 20
	PayloadBytesMax = BodyBytesMax - PrefixBytes
)

// ErrMalformed means that the stream cannot be understood, and must be closed.
var ErrMalformed = errors.New("malformed bookie message")

// ErrCorrupt means that every copy of an entry is damaged or missing.
var ErrCorrupt = errors.New("no intact copy")

// Kind says what a message asks or answers.
type Kind uint8

// The kinds of message.
const (
	Hello   Kind = iota + 1 // The body names the cluster and the bookie.
	Add                     // Store the body, which is the entries First to Last.
	Added                   // With OK: all of First to Last are synced.
	Read                    // Send entries from First: at least one, then up to Last and BytesMax.
	Entries                 // With OK: the body is the entries First to Last.
	Copy                    // As Add, but of confirmed entries: it passes a fence, and sets none.
	Check                   // Say how many of First to Last you have, without reading them.
	Checked                 // With OK: First to Last, which may be less than was asked, are synced.
	Busy                    // Unasked, from a bookie: its disk is getting on, so the replies that it owes will come.
)

// IsReply reports whether the kind answers a request.
func (k Kind) IsReply() bool { return k == Added || k == Entries || k == Checked }

// Stores reports whether the kind's body is entries to be stored.
func (k Kind) Stores() bool { return k == Add || k == Copy }

// Newest, as a Read's First, asks for the highest entry that the bookie has.
const Newest meta.EntryID = -1

// Status is the outcome in a reply.
type Status uint8

// The outcomes. Only Absent says that a bookie never confirmed an entry.
const (
	OK      Status = iota
	Fenced         // The ledger takes no more ordinary adds.
	Deleted        // Metadata no longer has the ledger.
	Absent
	Damaged // The bookie may have had the entry, and cannot read it.
	Refused // The bookie cannot do this now; another may.
	NoSpace // The bookie is read-only, and stored none of the entries. That passes.
)

func (s Status) String() string {
	if s > NoSpace {
		return fmt.Sprintf("status %d", uint8(s))
	}
	return [...]string{"ok", "fenced", "deleted", "absent", "damaged", "refused", "out of space"}[s]
}

const (
	flagRecovery = 1 << iota
	flagEssential
)

// Header is all of a message but its body.
type Header struct {
	Kind   Kind
	Status Status
	// Recovery makes a request fence its ledger, and lets an Add pass the fence.
	Recovery bool
	// Essential marks an Add that helps to free space, which a read-only bookie still takes.
	Essential   bool
	Tag         uint64
	Ledger      meta.LedgerID
	First, Last meta.EntryID
	BytesMax    uint32
}

// PassesFence reports whether a request is served for a ledger that takes no ordinary adds.
func (h Header) PassesFence() bool { return h.Recovery || h.Kind == Copy }

// Message is a header and its body. A decoded body is valid only while it is being handled.
type Message struct {
	Header
	Body []byte
}

// Append adds the encoded header of a message whose body has that many bytes.
func (h Header) Append(to []byte, bodyBytes int) []byte {
	start, flags := len(to), byte(0)
	if h.Recovery {
		flags |= flagRecovery
	}
	if h.Essential {
		flags |= flagEssential
	}
	to = append(to, version, byte(h.Kind), byte(h.Status), flags)
	to = binary.LittleEndian.AppendUint32(to, uint32(bodyBytes))
	to = binary.LittleEndian.AppendUint64(to, h.Tag)
	to = binary.LittleEndian.AppendUint64(to, uint64(h.Ledger))
	to = binary.LittleEndian.AppendUint64(to, uint64(h.First))
	to = binary.LittleEndian.AppendUint64(to, uint64(h.Last))
	to = binary.LittleEndian.AppendUint32(to, h.BytesMax)
	return binary.LittleEndian.AppendUint32(to, checksum(0, to[start:]))
}

// Reply returns the header that answers this request.
func (h Header) Reply(status Status) Header {
	reply := Header{Kind: Entries, Status: status, Tag: h.Tag, Ledger: h.Ledger, First: h.First, Last: h.Last}
	if h.Kind.Stores() {
		reply.Kind = Added
	} else if h.Kind == Check {
		reply.Kind = Checked
	}
	return reply
}

func parseHeader(data []byte) (h Header, bodyBytes int, err error) {
	if checksum(0, data[:44]) != binary.LittleEndian.Uint32(data[44:]) {
		return h, 0, fmt.Errorf("%w: the header's checksum is wrong", ErrMalformed)
	}
	h = Header{
		Kind:      Kind(data[1]),
		Status:    Status(data[2]),
		Recovery:  data[3]&flagRecovery != 0,
		Essential: data[3]&flagEssential != 0,
		Tag:       binary.LittleEndian.Uint64(data[8:]),
		Ledger:    meta.LedgerID(binary.LittleEndian.Uint64(data[16:])),
		First:     meta.EntryID(binary.LittleEndian.Uint64(data[24:])),
		Last:      meta.EntryID(binary.LittleEndian.Uint64(data[32:])),
		BytesMax:  binary.LittleEndian.Uint32(data[40:]),
	}
	if h.Kind < Hello || h.Kind > Busy || h.Status > NoSpace || data[3] > flagRecovery|flagEssential {
		return h, 0, fmt.Errorf("%w: kind %d, status %d, flags %d", ErrMalformed, data[1], data[2], data[3])
	}
	length := binary.LittleEndian.Uint32(data[4:])
	if length > BodyBytesMax {
		return h, 0, fmt.Errorf("%w: a body of %d bytes, and the limit is %d", ErrMalformed, length, BodyBytesMax)
	}
	return h, int(length), nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(seed uint32, data []byte) uint32 {
	return crc32.Update(seed, castagnoli, data)
}
