package fuzz

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"geminga/impl/topic/cursor"
	"geminga/impl/topic/dedup"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// The parsers of frames, metadata and batches agree with the generated protobuf code. The parts come apart, so that a
// mutation leaves the sizes and the checksum right. The first is also read as a raw stream.
func FuzzFrames(f *testing.F) {
	samples := rapid.Custom(drawFrame)
	for seed := range 40 {
		sample := samples.Example(seed)
		whole, metadata, body := sample.byHand(nil), []byte{}, []byte{}
		if e := sample.entry; e != nil {
			body = must(wire.SplitPayload(must(wire.ParseFrame(whole)).Payload)).Body
			e.generated.Compression, e.generated.UncompressedSize = new(pb.CompressionType(seed%5)), new(uint32(len(body)))
			metadata, body = must(proto.Marshal(e.generated)), compressed(e.generated.GetCompression(), body)
		}
		f.Add(must(proto.Marshal(sample.command)), metadata, body)
		f.Add(whole, []byte{}, []byte{})
	}
	f.Add([]byte{}, must(proto.Marshal(&pb.MessageMetadata{
		ProducerName: new("p"), SequenceId: new(uint64(1)), PublishTime: new(uint64(1)),
		EncryptionKeys: []*pb.EncryptionKeys{{Key: new("k"), Value: []byte("v"), Metadata: []*pb.KeyValue{{Key: new("a"), Value: new("b")}}}},
	})), []byte{})
	f.Fuzz(func(t *testing.T, command, metadata, body []byte) {
		parseUntrusted(t, command)
		requireFramingIgnoresSplits(t, command, 1+len(body))
		requireCommandAgrees(t, command)
		requireMetadataAgrees(t, metadata, body)
		requireMembersAgree(t, body)
	})
}

func requireFramingIgnoresSplits(t *testing.T, stream []byte, pieceBytes int) {
	read := func(pieceBytes int) (frames []string, err error) {
		var framer wire.Framer
		for piece := range slices.Chunk(stream, pieceBytes) {
			framer.Feed(piece)
			frame, whole, err := framer.Next()
			for ; whole; frame, whole, err = framer.Next() {
				frames = append(frames, frame.Type.String()+string(frame.Payload))
			}
			if err != nil {
				return frames, err
			}
		}
		return frames, nil
	}
	requireAllocatesAtMost(t, 100*len(stream), func() {
		want, wantErr := read(len(stream) + 1)
		got, gotErr := read(pieceBytes)
		require.Equal(t, want, got)
		require.Equal(t, wantErr, gotErr)
	})
}

func requireCommandAgrees(t *testing.T, command []byte) {
	frame, err := wire.ParseFrame(sized(sized(command)))
	if err != nil {
		return
	}
	decoded, err := frame.Decode()
	if err != nil {
		return
	}
	require.Equal(t, decoded.GetType(), frame.Type)
	// The generated code's reading, written plainly, must parse to the same.
	plain := must(wire.ParseFrame(sized(sized(must(proto.Marshal(decoded))))))
	requireParsesAlike[wire.Send](t, frame, plain, nil)
	requireParsesAlike[wire.SendReceipt](t, frame, plain, nil)
	requireParsesAlike[wire.Redeliver](t, frame, plain, nil)
	requireParsesAlike[wire.Flow](t, frame, plain, nil)
	requireParsesAlike[wire.AckResponse](t, frame, plain, nil)
	requireParsesAlike(t, frame, plain, func(m *wire.Message) {
		m.Partition = 0 // Of an id that is given twice we take the last, where protobuf merges them.
		require.Equal(t, []uint64(m.AckSet), cursor.Members(nil).AppendWords(m.AckSet).Words(nil))
	})
	requireParsesAlike(t, frame, plain, func(a *wire.Ack) {
		require.Len(t, a.IDs, len(decoded.Ack.MessageId))
		for i, id := range a.IDs {
			require.Equal(t, wire.MessageIDOf(decoded.Ack.MessageId[i]), id.ID)
			require.Len(t, id.AckSet, len(decoded.Ack.MessageId[i].AckSet))
		}
	})
}

func requireParsesAlike[T any, P interface {
	*T
	Parse(wire.Frame) error
}](t *testing.T, frame, plain wire.Frame, inspect func(*T)) {
	var got, want T
	if P(&got).Parse(frame) != nil {
		return
	}
	require.NoError(t, P(&want).Parse(plain))
	if inspect != nil {
		inspect(&got)
		inspect(&want)
	}
	require.Equal(t, want, got)
}

func requireMetadataAgrees(t *testing.T, encoded, body []byte) {
	var got wire.Metadata
	if got.Parse(encoded) != nil {
		return
	}
	var want pb.MessageMetadata
	require.NoError(t, proto.Unmarshal(encoded, &want), "a broker would store what consumers cannot decode")
	require.Equal(t,
		[]any{want.GetProducerName(), want.GetSequenceId(), want.GetNumMessagesInBatch(), want.GetPartitionKey(), string(want.OrderingKey), want.GetCompression(), want.GetUncompressedSize(), want.GetDeliverAtTime(), want.EncryptionKeys != nil},
		[]any{string(got.ProducerName), uint64(got.Sequence), got.Messages, string(got.Key), string(got.OrderingKey), got.Compression, got.UncompressedBytes, got.DeliverAt, got.IsEncrypted})

	unsealed := must(wire.SplitPayload(append(sized(encoded), body...)))
	payload := must(wire.SplitPayload(unsealed.AppendChecksummed(nil)))
	require.NoError(t, payload.Verify())
	requirePropertiesAgree(t, want.Properties, payload.Properties())
	forwarded := must(wire.SplitPayload(payload.AppendForwarded(nil, "east", 1)))
	require.NoError(t, proto.Unmarshal(forwarded.Metadata, &want))
	require.Equal(t, "east", want.GetReplicatedFrom())
	requireBodyOpens(t, &got, &payload)
}

func requirePropertiesAgree(t *testing.T, want []*pb.KeyValue, got []wire.Property) {
	require.Len(t, got, len(want))
	for i, property := range want {
		require.Equal(t, wire.Property{Key: property.GetKey(), Value: property.GetValue()}, got[i])
	}
}

var (
	decompressor wire.Decompressor
	inspector    dedup.Inspector
)

func requireBodyOpens(t *testing.T, metadata *wire.Metadata, payload *wire.Payload) {
	const codecBytes = 1 << 20
	var opened []byte
	var err error
	requireAllocatesAtMost(t, min(2*int(metadata.UncompressedBytes), 2*wire.UncompressedBytesMax)+codecBytes, func() {
		opened, err = decompressor.Open(metadata, payload.Body)
	})
	if err != nil {
		return
	}
	if opened = bytes.Clone(opened); metadata.Compression != pb.CompressionType_NONE && len(opened) > 0 {
		require.Len(t, opened, int(metadata.UncompressedBytes))
		require.Equal(t, opened, must(decompressor.Open(metadata, compressed(metadata.Compression, opened))))
	}
	requireMembersAgree(t, opened)

	var header entry.Header
	if inspector.Inspect(&header, &wire.Send{Sequence: metadata.Sequence}, metadata, payload.Body) == nil {
		require.LessOrEqual(t, header.Sequences.First, header.Sequences.Last)
	}
	if stripped, first, err := inspector.Strip(payload, metadata, metadata.Sequence); err == nil {
		var rest wire.Metadata
		require.NoError(t, rest.Parse(must(wire.SplitPayload(stripped)).Metadata))
		require.Greater(t, first, metadata.Sequence)
		require.LessOrEqual(t, rest.Messages, metadata.Messages)
	}
}

func requireMembersAgree(t *testing.T, body []byte) {
	for {
		var got wire.BatchMember
		rest, err := got.Parse(body)
		if err != nil {
			return
		}
		var want pb.SingleMessageMetadata
		require.NoError(t, proto.Unmarshal(body[4:len(body)-len(rest)-len(got.Value)], &want))
		require.Equal(t,
			[]any{int(want.GetPayloadSize()), want.GetPartitionKey(), string(want.OrderingKey), want.GetSequenceId(), want.GetCompactedOut()},
			[]any{len(got.Value), string(got.Key), string(got.OrderingKey), uint64(got.Sequence), got.CompactedOut})
		requirePropertiesAgree(t, want.Properties, got.Properties())
		body = rest
	}
}
