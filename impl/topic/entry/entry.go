// Package entry is the format of one entry of a topic's message log: a small header of the
// broker's, and then the producer's bytes, untouched.
//
//	0         1       3          7      15      23          31      39
//	+---------+-------+----------+------+-------+-----------+-------+----------+--------------------+
//	| version | flags | messages | time | index | published | bytes | sections | producer's payload |
//	+---------+-------+----------+------+-------+-----------+-------+----------+--------------------+
//
// Flags say which sections follow, in this order:
//
//	delayed:    due time (8)
//	in txn:     transaction id (16)
//	sequenced:  first id (8) | last id (8) | name length (4) | ids length (4) | producer name | ids
//
// Integers are big-endian.
package entry

import (
	"encoding/binary"
	"errors"
	"fmt"

	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/wire"
)

// Version is the first byte of every entry.
const Version = 1

const (
	fixedBytes     = 39
	delayedBytes   = 8
	sequencedBytes = 24
)

// Flags say what kind of entry it is.
type Flags uint16

// Their values are stored: never reuse one.
const (
	// Batch is set even for a batch of one.
	Batch Flags = 1 << iota
	// Chunk is a part of a larger message.
	Chunk
	// Delayed comes with Due.
	Delayed
	// Deduplicated means that deduplication was on when the entry was taken.
	Deduplicated
	// Sequenced comes with Sequences.
	Sequenced
	// Guessed means that the ids inside the batch could not be read, or were too many to keep.
	Guessed
	// InTxn comes with Txn.
	InTxn
	// Commit and Abort make it a transaction's marker, which has no messages and no payload.
	Commit
	Abort
	// Replicated comes with Sequences, which are its origin and its position there.
	Replicated

	flagsKnown = 1<<iota - 1
)

// Sequences are the ids that one send used.
type Sequences struct {
	Producer    []byte
	First, Last wire.SequenceID
	// IDs are varints counted from First. There are none if the send used every id up to Last.
	IDs []byte
}

// Header is what the broker records about an entry.
type Header struct {
	Flags    Flags
	Messages int32 // At least 1, except in a marker.
	// Time is when the broker took the entry. It never falls within a topic.
	Time env.WallTime
	// Index numbers the topic's messages from zero. It is that of the entry's last message.
	Index int64
	// Published is the latest time that a producer has stamped on this or any earlier entry. It never
	// falls, so it can be searched, whatever the producers' clocks say.
	Published env.WallTime
	// Bytes is the size of this and all earlier payloads, so that a backlog is a subtraction.
	Bytes     int64
	Due       env.WallTime
	Txn       wire.TxnID
	Sequences Sequences
}

// Entry is a parsed entry. Its slices point into the stored bytes.
type Entry struct {
	Header
	Payload []byte
}

var errShort = errors.New("message entry is shorter than its header")

// Is reports whether a flag is set.
func (h *Header) Is(flag Flags) bool { return h.Flags&flag != 0 }

// IsMarker reports whether the entry ends a transaction.
func (h *Header) IsMarker() bool { return h.Is(Commit | Abort) }

// Fixed returns the header without its sections, and so without any hold on the stored bytes.
func (h *Header) Fixed() Header {
	return Header{Flags: h.Flags & (Batch | Chunk), Messages: h.Messages, Time: h.Time, Index: h.Index, Published: h.Published, Bytes: h.Bytes}
}

// Size is the length of the encoded header.
func (h *Header) Size() int {
	size := fixedBytes
	if h.Is(Delayed) {
		size += delayedBytes
	}
	if h.Is(InTxn) {
		size += wire.TxnIDBytes
	}
	if h.Is(Sequenced) {
		size += sequencedBytes + len(h.Sequences.Producer) + len(h.Sequences.IDs)
	}
	return size
}

// AppendTo encodes the header. The payload goes after it.
func (h *Header) AppendTo(into []byte) []byte {
	order := binary.BigEndian
	into = order.AppendUint16(append(into, Version), uint16(h.Flags))
	into = order.AppendUint32(into, uint32(h.Messages))
	into = order.AppendUint64(into, uint64(h.Time))
	into = order.AppendUint64(into, uint64(h.Index))
	into = order.AppendUint64(into, uint64(h.Published))
	into = order.AppendUint64(into, uint64(h.Bytes))
	if h.Is(Delayed) {
		into = order.AppendUint64(into, uint64(h.Due))
	}
	if h.Is(InTxn) {
		into = h.Txn.AppendTo(into)
	}
	if s := &h.Sequences; h.Is(Sequenced) {
		into = order.AppendUint64(order.AppendUint64(into, uint64(s.First)), uint64(s.Last))
		into = order.AppendUint32(order.AppendUint32(into, uint32(len(s.Producer))), uint32(len(s.IDs)))
		into = append(append(into, s.Producer...), s.IDs...)
	}
	return into
}

// Parse overwrites e with a stored entry, in place.
func (e *Entry) Parse(stored []byte) error {
	if len(stored) < fixedBytes || stored[0] != Version {
		return refusal(stored)
	}
	order := binary.BigEndian
	flags := Flags(order.Uint16(stored[1:]))
	if flags&^flagsKnown != 0 {
		return format.RefusePart("a message entry", fmt.Sprintf("the flags %#x", flags&^flagsKnown))
	}
	e.Header = Header{
		Flags:     flags,
		Messages:  int32(order.Uint32(stored[3:])),
		Time:      env.WallTime(order.Uint64(stored[7:])),
		Index:     int64(order.Uint64(stored[15:])),
		Published: env.WallTime(order.Uint64(stored[23:])),
		Bytes:     int64(order.Uint64(stored[31:])),
	}
	e.Payload = stored[fixedBytes:]
	if len(stored) < e.Size() {
		return errShort
	}
	if e.Messages < 0 || e.Messages > wire.BatchMessagesMax { // Masks of acks are sized by it.
		return fmt.Errorf("message entry claims %d messages, which cannot be", e.Messages)
	}
	if e.Is(Delayed) {
		e.Due = env.WallTime(order.Uint64(e.cut(delayedBytes)))
	}
	if e.Is(InTxn) {
		e.Txn, e.Payload, _ = wire.CutTxnID(e.Payload) // Its length was checked above.
	}
	if e.Is(Sequenced) {
		return e.parseSequences()
	}
	return nil
}

// refusal looks at the version first, because another may have a shorter header.
func refusal(stored []byte) error {
	if len(stored) > 0 && stored[0] != Version {
		return format.Refuse("a message entry", int64(stored[0]), Version)
	}
	return errShort
}

func (e *Entry) parseSequences() error {
	order, section := binary.BigEndian, e.cut(sequencedBytes)
	nameBytes, idBytes := int(order.Uint32(section[16:])), int(order.Uint32(section[20:]))
	if nameBytes+idBytes > len(e.Payload) {
		return errShort
	}
	e.Sequences = Sequences{
		First:    wire.SequenceID(order.Uint64(section)),
		Last:     wire.SequenceID(order.Uint64(section[8:])),
		Producer: e.cut(nameBytes),
		IDs:      e.cut(idBytes),
	}
	return nil
}

func (e *Entry) cut(n int) (section []byte) {
	section, e.Payload = e.Payload[:n], e.Payload[n:]
	return section
}

// Open parses the producer's metadata, and returns the payload in its parts.
func (e *Entry) Open(metadata *wire.Metadata) (wire.Payload, error) {
	payload, err := wire.SplitPayload(e.Payload)
	if err != nil {
		return payload, err
	}
	return payload, metadata.Parse(payload.Metadata)
}
