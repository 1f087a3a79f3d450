// Package wire reads and writes Pulsar's binary protocol, for brokers and clients alike.
//
//	frame:    size u32 | command size u32 | BaseCommand | payload (SEND and MESSAGE only)
//	payload:  [0x0e02 | size u32 | BrokerEntryMetadata] [0x0e01 | CRC32C u32] size u32 | MessageMetadata | body
//	batch:    a body of (size u32 | SingleMessageMetadata | value), repeated
//
// Integers are big-endian, a size counts the bytes after itself, and the checksum covers all that
// follows it.
//
// The commands that pass once per message are parsed in place and appended to the caller's buffer,
// without allocating. Parsed byte slices point into the input. The other commands use package pb.
// Malformed input is an error, never a panic.
package wire

import (
	"cmp"
	"fmt"
	"math"

	"geminga/impl/wire/pb"
)

const (
	// ProtocolVersion is the newest version of the protocol that this package covers.
	ProtocolVersion = 20
	// DefaultMessageBytesMax applies until a broker announces its own limit.
	DefaultMessageBytesMax = 5 << 20
	// FramePaddingBytes is how much larger than the largest message a frame may be.
	FramePaddingBytes = 10 << 10
	// DeliveryHeaderBytes is kept free in a frame, so that whatever a broker accepts can be delivered.
	DeliveryHeaderBytes = 256
	// NoPartition is the partition index of a topic that is not a partition.
	NoPartition = -1
)

type (
	// ProducerID names a producer on one connection. The client chooses it.
	ProducerID uint64
	// ConsumerID names a consumer on one connection. The client chooses it.
	ConsumerID uint64
	// RequestID ties a reply to its request.
	RequestID uint64
	// SequenceID numbers one producer's messages. Replies use -1 for "none yet".
	SequenceID int64
)

// NoRequest stands in where a command that answers nothing must carry a request id.
const NoRequest RequestID = math.MaxUint64

// TxnID names a transaction. Zero is a valid id.
type TxnID struct{ Most, Least uint64 }

// MessageID is the position of an entry in a partition. Its halves travel unsigned, but -1 has a
// meaning: an entry of -1 is the position before a ledger's first.
type MessageID struct{ Ledger, Entry int64 }

// Earliest comes before every entry. It also stands for "no entry".
func Earliest() MessageID { return MessageID{Ledger: -1, Entry: -1} }

// Latest comes after every entry.
func Latest() MessageID { return MessageID{Ledger: math.MaxInt64, Entry: math.MaxInt64} }

// MessageIDOf converts from the generated type.
func MessageIDOf(data *pb.MessageIdData) MessageID {
	return MessageID{Ledger: int64(data.GetLedgerId()), Entry: int64(data.GetEntryId())}
}

// Data converts to the generated type.
func (id MessageID) Data() *pb.MessageIdData {
	return &pb.MessageIdData{LedgerId: new(uint64(id.Ledger)), EntryId: new(uint64(id.Entry))}
}

// Compare orders positions within one partition.
func (id MessageID) Compare(other MessageID) int {
	return cmp.Or(cmp.Compare(id.Ledger, other.Ledger), cmp.Compare(id.Entry, other.Entry))
}

func (id MessageID) String() string { return fmt.Sprintf("%d:%d", id.Ledger, id.Entry) }
