package wire

import (
	"google.golang.org/protobuf/encoding/protowire"

	"geminga/impl/wire/pb"
)

// BatchMessagesMax bounds the count that a batch may claim, and so the memory to track its acks.
const BatchMessagesMax = 1 << 20

// Metadata is the part of a MessageMetadata that routing and delivery need. A nil slice is an
// absent field. Times are milliseconds since the Unix epoch, or zero.
type Metadata struct {
	ProducerName      []byte
	Sequence          SequenceID
	HighestSequence   SequenceID
	PublishTime       int64
	EventTime         int64
	DeliverAt         int64
	IsBatch           bool  // Even a batch of one has the batch layout.
	Messages          int32 // From 1 to BatchMessagesMax; 1 if it is not a batch.
	Key               []byte
	KeyIsBase64       bool
	OrderingKey       []byte
	SchemaVersion     []byte
	ChunkUUID         []byte
	ChunkID           int32
	Chunks            int32
	ChunkedBytes      int32 // Of all the chunks together.
	MarkerType        int32
	IsMarker          bool
	Compression       pb.CompressionType
	UncompressedBytes uint32
	IsEncrypted       bool // Parsed only: the keys are not kept.
	// ReplicatedFrom is the cluster where it was published, if that is another.
	ReplicatedFrom []byte
	ReplicateTo    []string // Appended only: see Payload.Reaches.
}

// Parse overwrites m with an encoded MessageMetadata.
func (m *Metadata) Parse(encoded []byte) error {
	*m = Metadata{Messages: 1}
	f := fields{rest: encoded}
	for f.next() {
		m.take(&f)
	}
	f.expect(m.Messages >= 1 && m.Messages <= BatchMessagesMax)
	return f.finish("message metadata", field1|field2|field3)
}

// ExpandedBytes is what opening a compressed batch may cost. It is zero for anything else.
func (m *Metadata) ExpandedBytes() int {
	if !m.IsBatch || m.Compression == pb.CompressionType_NONE {
		return 0
	}
	return int(min(m.UncompressedBytes, UncompressedBytesMax))
}

func (m *Metadata) take(f *fields) {
	switch f.number {
	case 1:
		m.ProducerName = f.bytes()
	case 2:
		m.Sequence = SequenceID(f.varint())
	case 3:
		m.PublishTime = int64(f.varint())
	case 4:
		f.property() // Checked here, so that no consumer is handed what it cannot decode.
	case replicatedFromField:
		m.ReplicatedFrom = f.bytes()
	case replicateToField:
		f.bytes()
	case 6:
		m.Key = f.bytes()
	case 8:
		m.Compression = pb.CompressionType(f.varint())
	case 9:
		m.UncompressedBytes = uint32(f.varint())
	case 11:
		m.Messages, m.IsBatch = int32(f.varint()), true
	case 12:
		m.EventTime = int64(f.varint())
	case 13:
		m.IsEncrypted = true
		f.encryptionKey()
	case 16:
		m.SchemaVersion = f.bytes()
	case 17:
		m.KeyIsBase64 = f.flag()
	case 18:
		m.OrderingKey = f.bytes()
	case 19:
		m.DeliverAt = int64(f.varint())
	case 20:
		m.MarkerType, m.IsMarker = int32(f.varint()), true
	case 24:
		m.HighestSequence = SequenceID(f.varint())
	case 26:
		m.ChunkUUID = f.bytes()
	case 27:
		m.Chunks = int32(f.varint())
	case 28:
		m.ChunkedBytes = int32(f.varint())
	case 29:
		m.ChunkID = int32(f.varint())
	}
}

func (m *Metadata) append(dst []byte, properties []Property) []byte {
	dst = appendBytes(dst, 1, m.ProducerName)
	dst = appendVarint(dst, 2, uint64(m.Sequence))
	dst = appendVarint(dst, 3, uint64(m.PublishTime))
	dst = appendProperties(dst, 4, properties)
	dst = appendPresent(dst, replicatedFromField, m.ReplicatedFrom)
	dst = appendPresent(dst, 6, m.Key)
	for _, cluster := range m.ReplicateTo {
		dst = appendString(dst, replicateToField, cluster)
	}
	dst = appendNonZero(dst, 8, uint64(m.Compression))
	dst = appendNonZero(dst, 9, uint64(m.UncompressedBytes))
	if m.IsBatch {
		dst = appendVarint(dst, 11, uint64(m.Messages))
	}
	dst = appendNonZero(dst, 12, uint64(m.EventTime))
	dst = appendPresent(dst, 16, m.SchemaVersion)
	dst = appendFlag(dst, 17, m.KeyIsBase64)
	dst = appendPresent(dst, 18, m.OrderingKey)
	dst = appendNonZero(dst, 19, uint64(m.DeliverAt))
	if m.IsMarker {
		dst = appendVarint(dst, 20, uint64(m.MarkerType))
	}
	dst = appendNonZero(dst, 24, uint64(m.HighestSequence))
	if m.ChunkUUID != nil {
		dst = appendBytes(dst, 26, m.ChunkUUID)
		dst = appendVarint(dst, 27, uint64(m.Chunks))
		dst = appendNonZero(dst, 28, uint64(m.ChunkedBytes))
		dst = appendVarint(dst, 29, uint64(m.ChunkID))
	}
	return dst
}

// Property is one of the pairs that an application attaches to a message.
type Property struct{ Key, Value string }

// Properties copies the properties out of metadata that Metadata.Parse has accepted.
func (p *Payload) Properties() []Property { return propertiesOf(p.Metadata, 4) }

func propertiesOf(encoded []byte, number protowire.Number) (properties []Property) {
	for f := (fields{rest: encoded}); f.next(); {
		if f.number == number {
			key, value := f.property()
			properties = append(properties, Property{Key: string(key), Value: string(value)})
		}
	}
	return properties
}

func (f *fields) property() (key, value []byte) {
	pair := fields{rest: f.bytes()}
	for pair.next() {
		switch pair.number {
		case 1:
			key = pair.bytes()
		case 2:
			value = pair.bytes()
		}
	}
	f.expect(pair.complete(field1 | field2))
	return key, value
}

// encryptionKey checks one, which is a property that may have properties of its own.
func (f *fields) encryptionKey() {
	f.property()
	key := fields{rest: f.bytes()}
	for key.next() {
		if key.number == 3 {
			key.property()
		}
	}
	f.expect(!key.broken)
}

func appendProperties(dst []byte, number protowire.Number, properties []Property) []byte {
	for _, property := range properties {
		var start int
		dst, start = beginNested(dst, number)
		dst = endNested(appendString(appendString(dst, 1, property.Key), 2, property.Value), start)
	}
	return dst
}
