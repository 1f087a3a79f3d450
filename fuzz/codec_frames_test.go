package fuzz

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// sampleFrame is one frame said twice: in the codec's types, and in the generated ones.
type sampleFrame struct {
	command *pb.BaseCommand
	entry   *sampleEntry // Of a SEND or MESSAGE.
	// appendByHand writes the frame up to its payload.
	appendByHand func(dst []byte, payloadBytes int) []byte
	// parsesByHand fails unless the codec reads the frame as it was drawn.
	parsesByHand func(*rapid.T, wire.Frame)
}

type sampleEntry struct {
	metadata   wire.Metadata
	properties []wire.Property
	generated  *pb.MessageMetadata
	value      []byte
	members    []sampleMember
}

type sampleMember struct {
	member     wire.BatchMember
	properties []wire.Property
	generated  *pb.SingleMessageMetadata
}

func anyOf[T any](t *rapid.T) T { return rapid.Make[T]().Draw(t, "field") }

func fieldIf[T any](present bool, value T) *T {
	if !present {
		return nil
	}
	return &value
}

func fieldIfSet[T comparable](value T) *T { return fieldIf(value != *new(T), value) }

func drawIf[T any](t *rapid.T, present bool) (value T) {
	if present {
		value = anyOf[T](t)
	}
	return value
}

// drawFieldBytes reaches lengths that need a second byte, and is never nil.
func drawFieldBytes(t *rapid.T) []byte {
	padding := make([]byte, rapid.SampledFrom([]int{0, 0, 120, 300}).Draw(t, "padding"))
	return append(padding, rapid.SliceOfN(rapid.Byte(), 0, 12).Draw(t, "bytes")...)
}

func drawOptionalBytes(t *rapid.T) []byte {
	if anyOf[bool](t) {
		return drawFieldBytes(t)
	}
	return nil
}

func drawAckSet(t *rapid.T) (set wire.AckSet, signed []int64) {
	for _, word := range rapid.SliceOfN(rapid.Int64(), 0, 20).Draw(t, "ack set") {
		set, signed = append(set, uint64(word)), append(signed, word)
	}
	return set, signed
}

func drawProperties(t *rapid.T) (properties []wire.Property, generated []*pb.KeyValue) {
	for range rapid.IntRange(0, 2).Draw(t, "properties") {
		key, value := anyOf[string](t), string(drawFieldBytes(t))
		properties = append(properties, wire.Property{Key: key, Value: value})
		generated = append(generated, &pb.KeyValue{Key: &key, Value: &value})
	}
	return properties, generated
}

func parsesAs[T any, P interface {
	*T
	Parse(wire.Frame) error
}](want T) func(*rapid.T, wire.Frame) {
	return func(t *rapid.T, frame wire.Frame) {
		var got T
		require.NoError(t, P(&got).Parse(frame))
		require.Equal(t, want, got)
	}
}

func withoutPayload(appendFrame func([]byte) []byte) func([]byte, int) []byte {
	return func(dst []byte, _ int) []byte { return appendFrame(dst) }
}

func drawFrame(t *rapid.T) sampleFrame {
	kinds := []func(*rapid.T) sampleFrame{drawSend, drawSendReceipt, drawMessage, drawAck, drawAckResponse, drawFlow, drawLookup}
	return kinds[rapid.IntRange(0, len(kinds)-1).Draw(t, "kind")](t)
}

func drawSend(t *rapid.T) sampleFrame {
	s := anyOf[wire.Send](t)
	s.Txn = drawIf[wire.TxnID](t, s.HasTxn)
	return sampleFrame{entry: drawSampleEntry(t), appendByHand: s.AppendHeader, parsesByHand: parsesAs(s), command: &pb.BaseCommand{
		Type: pb.BaseCommand_SEND.Enum(),
		Send: &pb.CommandSend{
			ProducerId: new(uint64(s.Producer)), SequenceId: new(uint64(s.Sequence)), NumMessages: &s.Messages,
			TxnidLeastBits: fieldIf(s.HasTxn, s.Txn.Least), TxnidMostBits: fieldIf(s.HasTxn, s.Txn.Most),
			HighestSequenceId: fieldIfSet(uint64(s.HighestSequence)), IsChunk: fieldIfSet(s.IsChunk), Marker: fieldIfSet(s.IsMarker),
		},
	}}
}

func drawSendReceipt(t *rapid.T) sampleFrame {
	r := anyOf[wire.SendReceipt](t)
	return sampleFrame{appendByHand: withoutPayload(r.Append), parsesByHand: parsesAs(r), command: &pb.BaseCommand{
		Type: pb.BaseCommand_SEND_RECEIPT.Enum(),
		SendReceipt: &pb.CommandSendReceipt{
			ProducerId: new(uint64(r.Producer)), SequenceId: new(uint64(r.Sequence)),
			HighestSequenceId: new(uint64(r.HighestSequence)), MessageId: r.ID.Data(),
		},
	}}
}

func drawMessage(t *rapid.T) sampleFrame {
	m := anyOf[wire.Message](t)
	m.Epoch = drawIf[uint64](t, m.HasEpoch)
	body := &pb.CommandMessage{
		ConsumerId: new(uint64(m.Consumer)), MessageId: m.ID.Data(),
		RedeliveryCount: fieldIfSet(m.RedeliveryCount), ConsumerEpoch: fieldIf(m.HasEpoch, m.Epoch),
	}
	body.MessageId.Partition = &m.Partition
	m.AckSet, body.AckSet = drawAckSet(t)
	return sampleFrame{
		entry: drawSampleEntry(t), appendByHand: m.AppendHeader, parsesByHand: parsesAs(m),
		command: &pb.BaseCommand{Type: pb.BaseCommand_MESSAGE.Enum(), Message: body},
	}
}

func drawAck(t *rapid.T) sampleFrame {
	a := wire.Ack{Consumer: anyOf[wire.ConsumerID](t), Cumulative: anyOf[bool](t), HasTxn: anyOf[bool](t), HasRequest: anyOf[bool](t)}
	a.Txn, a.Request = drawIf[wire.TxnID](t, a.HasTxn), drawIf[wire.RequestID](t, a.HasRequest)
	body := &pb.CommandAck{
		ConsumerId: new(uint64(a.Consumer)), AckType: pb.CommandAck_Individual.Enum(), RequestId: fieldIf(a.HasRequest, uint64(a.Request)),
		TxnidLeastBits: fieldIf(a.HasTxn, a.Txn.Least), TxnidMostBits: fieldIf(a.HasTxn, a.Txn.Most),
	}
	if a.Cumulative {
		body.AckType = pb.CommandAck_Cumulative.Enum()
	}
	for range rapid.IntRange(0, 5).Draw(t, "ids") {
		id := wire.AckID{ID: anyOf[wire.MessageID](t), BatchSize: anyOf[int32](t)}
		data := id.ID.Data()
		data.BatchSize = fieldIfSet(id.BatchSize)
		id.AckSet, data.AckSet = drawAckSet(t)
		a.IDs, body.MessageId = append(a.IDs, id), append(body.MessageId, data)
	}
	return sampleFrame{
		appendByHand: withoutPayload(a.Append), parsesByHand: parsesAs(a),
		command: &pb.BaseCommand{Type: pb.BaseCommand_ACK.Enum(), Ack: body},
	}
}

func drawAckResponse(t *rapid.T) sampleFrame {
	r := wire.AckResponse{Consumer: anyOf[wire.ConsumerID](t), Request: anyOf[wire.RequestID](t), HasTxn: anyOf[bool](t)}
	r.Txn = drawIf[wire.TxnID](t, r.HasTxn)
	body := &pb.CommandAckResponse{
		ConsumerId: new(uint64(r.Consumer)), RequestId: new(uint64(r.Request)),
		TxnidLeastBits: fieldIf(r.HasTxn, r.Txn.Least), TxnidMostBits: fieldIf(r.HasTxn, r.Txn.Most),
	}
	if anyOf[bool](t) {
		r.Err = wire.Errorf(pb.ServerError(rapid.IntRange(0, 25).Draw(t, "code")), "no: %s", drawFieldBytes(t))
		body.Error, body.Message = &r.Err.Code, &r.Err.Message
	}
	return sampleFrame{
		appendByHand: withoutPayload(r.Append), parsesByHand: parsesAs(r),
		command: &pb.BaseCommand{Type: pb.BaseCommand_ACK_RESPONSE.Enum(), AckResponse: body},
	}
}

func drawFlow(t *rapid.T) sampleFrame {
	f := anyOf[wire.Flow](t)
	return sampleFrame{appendByHand: withoutPayload(f.Append), parsesByHand: parsesAs(f), command: &pb.BaseCommand{
		Type: pb.BaseCommand_FLOW.Enum(),
		Flow: &pb.CommandFlow{ConsumerId: new(uint64(f.Consumer)), MessagePermits: &f.Permits},
	}}
}

// drawLookup stands for the commands that have no parser of their own.
func drawLookup(t *rapid.T) sampleFrame {
	body := &pb.CommandLookupTopic{Topic: new(string(drawFieldBytes(t))), RequestId: new(anyOf[uint64](t))}
	return sampleFrame{
		command:      &pb.BaseCommand{Type: pb.BaseCommand_LOOKUP.Enum(), LookupTopic: body},
		appendByHand: func(dst []byte, _ int) []byte { return wire.AppendCommand(dst, body) },
		parsesByHand: func(t *rapid.T, frame wire.Frame) { require.Error(t, new(wire.Flow).Parse(frame)) },
	}
}

func drawSampleEntry(t *rapid.T) *sampleEntry {
	m := anyOf[wire.Metadata](t)
	m.ProducerName, m.Key, m.OrderingKey, m.ChunkUUID = drawFieldBytes(t), drawOptionalBytes(t), drawOptionalBytes(t), drawOptionalBytes(t)
	m.SchemaVersion, m.ReplicatedFrom, m.ReplicateTo = drawOptionalBytes(t), drawOptionalBytes(t), nil
	chunked := m.ChunkUUID != nil
	m.ChunkedBytes = drawIf[int32](t, chunked)
	m.ChunkID, m.Chunks, m.MarkerType = drawIf[int32](t, chunked), drawIf[int32](t, chunked), drawIf[int32](t, m.IsMarker)
	m.Messages, m.IsEncrypted = 1, false
	e := &sampleEntry{value: drawFieldBytes(t)}
	if m.IsBatch {
		m.Messages = rapid.Int32Range(1, 3).Draw(t, "members")
		for range m.Messages {
			e.members = append(e.members, drawSampleMember(t))
		}
	}
	e.metadata, e.generated = m, &pb.MessageMetadata{
		ProducerName: new(string(m.ProducerName)), SequenceId: new(uint64(m.Sequence)), PublishTime: new(uint64(m.PublishTime)),
		HighestSequenceId: fieldIfSet(uint64(m.HighestSequence)), EventTime: fieldIfSet(uint64(m.EventTime)),
		DeliverAtTime: fieldIfSet(m.DeliverAt), NumMessagesInBatch: fieldIf(m.IsBatch, m.Messages),
		PartitionKey: fieldIf(m.Key != nil, string(m.Key)), PartitionKeyB64Encoded: fieldIfSet(m.KeyIsBase64), OrderingKey: m.OrderingKey,
		Uuid: fieldIf(chunked, string(m.ChunkUUID)), ChunkId: fieldIf(chunked, m.ChunkID), NumChunksFromMsg: fieldIf(chunked, m.Chunks),
		TotalChunkMsgSize: fieldIfSet(m.ChunkedBytes), SchemaVersion: m.SchemaVersion, ReplicatedFrom: fieldIf(m.ReplicatedFrom != nil, string(m.ReplicatedFrom)),
		MarkerType: fieldIf(m.IsMarker, m.MarkerType), Compression: fieldIfSet(m.Compression), UncompressedSize: fieldIfSet(m.UncompressedBytes),
	}
	e.properties, e.generated.Properties = drawProperties(t)
	return e
}

func drawSampleMember(t *rapid.T) sampleMember {
	m := wire.BatchMember{
		Value: drawFieldBytes(t), Key: drawOptionalBytes(t), OrderingKey: drawOptionalBytes(t), KeyIsBase64: anyOf[bool](t),
		HasSequence: anyOf[bool](t), EventTime: anyOf[int64](t), CompactedOut: anyOf[bool](t),
	}
	m.Sequence = drawIf[wire.SequenceID](t, m.HasSequence)
	s := sampleMember{member: m, generated: &pb.SingleMessageMetadata{
		PayloadSize: new(int32(len(m.Value))), PartitionKey: fieldIf(m.Key != nil, string(m.Key)), OrderingKey: m.OrderingKey,
		PartitionKeyB64Encoded: fieldIfSet(m.KeyIsBase64), SequenceId: fieldIf(m.HasSequence, uint64(m.Sequence)),
		EventTime: fieldIfSet(uint64(m.EventTime)), CompactedOut: fieldIfSet(m.CompactedOut),
	}}
	s.properties, s.generated.Properties = drawProperties(t)
	return s
}

// byHand encodes the frame with the codec, after a prefix that it must leave alone.
func (s sampleFrame) byHand(prefix []byte) []byte {
	var payload []byte
	if e := s.entry; e != nil {
		var body []byte
		for _, m := range e.members {
			body = m.member.Append(body, m.properties)
		}
		if !e.metadata.IsBatch {
			body = e.value
		}
		payload = wire.AppendPayload(nil, &e.metadata, e.properties, body)
	}
	return append(s.appendByHand(prefix, len(payload)), payload...)
}

// byModel encodes the frame plainly, with nothing of the codec.
func (s sampleFrame) byModel(t *rapid.T, checksum bool) []byte {
	marshal := func(message proto.Message) []byte {
		data, err := proto.Marshal(message)
		require.NoError(t, err)
		return sized(data)
	}
	content := marshal(s.command)
	if e := s.entry; e != nil {
		payload := marshal(e.generated)
		for _, m := range e.members {
			payload = append(append(payload, marshal(m.generated)...), m.member.Value...)
		}
		if !e.metadata.IsBatch {
			payload = append(payload, e.value...)
		}
		if checksum {
			content = binary.BigEndian.AppendUint32(append(content, 0x0e, 0x01), crc32.Checksum(payload, crc32.MakeTable(crc32.Castagnoli)))
		}
		content = append(content, payload...)
	}
	return sized(content)
}
