package dedup_test

import (
	"bytes"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"

	"geminga/impl/topic/dedup"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

var codecs = []pb.CompressionType{pb.CompressionType_LZ4, pb.CompressionType_ZLIB, pb.CompressionType_ZSTD, pb.CompressionType_SNAPPY}

func compress(t *testing.T, codec pb.CompressionType, body []byte) []byte {
	switch codec {
	case pb.CompressionType_LZ4:
		into := make([]byte, lz4.CompressBlockBound(len(body)))
		n, err := lz4.CompressBlock(body, into, nil)
		require.NoError(t, err)
		return into[:n]
	case pb.CompressionType_ZLIB:
		var into bytes.Buffer
		stream := zlib.NewWriter(&into)
		_, err := stream.Write(body)
		require.NoError(t, err)
		require.NoError(t, stream.Flush())
		return into.Bytes()
	case pb.CompressionType_ZSTD:
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		require.NoError(t, err)
		return encoder.EncodeAll(body, nil)
	case pb.CompressionType_SNAPPY:
		return s2.EncodeSnappy(nil, body)
	default:
		return body
	}
}

func batch(t *testing.T, codec pb.CompressionType, ids ...wire.SequenceID) (*wire.Metadata, []byte) {
	var body []byte
	for _, id := range ids {
		body = (&wire.BatchMember{Sequence: id, HasSequence: true, Value: bytes.Repeat([]byte{byte(id)}, 100)}).Append(body, nil)
	}
	return &wire.Metadata{
		Sequence: ids[0], IsBatch: true, Messages: int32(len(ids)), Compression: codec, UncompressedBytes: uint32(len(body)),
	}, compress(t, codec, body)
}

func inspect(metadata *wire.Metadata, body []byte) (h entry.Header, err error) {
	err = new(dedup.Inspector).Inspect(&h, &wire.Send{Sequence: metadata.Sequence}, metadata, body)
	return h, err
}

func strip(t *testing.T, metadata *wire.Metadata, body []byte, highest wire.SequenceID) ([]byte, wire.SequenceID, error) {
	payload, err := wire.SplitPayload(wire.AppendPayload(nil, metadata, []wire.Property{{Key: "k", Value: "v"}}, body))
	require.NoError(t, err)
	return new(dedup.Inspector).Strip(&payload, metadata, highest)
}

func TestEveryCodecIsReadAndStripped(t *testing.T) {
	for _, codec := range codecs {
		metadata, body := batch(t, codec, 5, 6, 9)
		h, err := inspect(metadata, body)
		require.NoError(t, err, codec)
		require.EqualValues(t, 9, h.Sequences.Last, codec)

		stripped, first, err := strip(t, metadata, body, 5)
		require.NoError(t, err, codec)
		require.EqualValues(t, 6, first)
		var got wire.Metadata
		rest, err := (&entry.Entry{Payload: stripped}).Open(&got)
		require.NoError(t, err)
		want, wantBody := batch(t, pb.CompressionType_NONE, 6, 9)
		got.ProducerName = nil
		require.Equal(t, *want, got)
		require.Equal(t, wantBody, rest.Body)
		require.Equal(t, []wire.Property{{Key: "k", Value: "v"}}, rest.Properties())
	}
}

func TestLyingSizesAndCountsAreErrors(t *testing.T) {
	for _, codec := range codecs {
		metadata, body := batch(t, codec, 5, 6, 9)
		size := metadata.UncompressedBytes
		for _, claimed := range []uint32{0, 1, size - 1, size + 1, wire.UncompressedBytesMax + 1, 1<<32 - 1} {
			metadata.UncompressedBytes = claimed
			_, err := inspect(metadata, body)
			require.ErrorIs(t, err, wire.ErrMalformed, "%v claiming %d", codec, claimed)
		}
		metadata.UncompressedBytes = size
		_, err := inspect(metadata, body[:len(body)/2])
		require.ErrorIs(t, err, wire.ErrMalformed, codec)
		metadata.Messages++
		_, err = inspect(metadata, body)
		require.ErrorIs(t, err, wire.ErrMalformed, codec)
	}
}

func TestOverlapThatCannotBeReadFailsOpenly(t *testing.T) {
	metadata, body := batch(t, pb.CompressionType_NONE, 5, 6, 7)
	metadata.IsEncrypted = true
	h, err := inspect(metadata, body)
	require.NoError(t, err)
	var mark dedup.Mark
	mark.Advance(&h)
	require.Equal(t, dedup.Duplicate, mark.Judge(&h.Sequences))
	require.Equal(t, dedup.Unclear, mark.Judge(&entry.Sequences{First: 6, Last: 8}))
	require.Equal(t, dedup.New, mark.Judge(&entry.Sequences{First: 8, Last: 8}))

	_, _, err = strip(t, metadata, body, 5)
	require.ErrorIs(t, err, wire.ErrEncrypted)
	_, _, err = strip(t, &wire.Metadata{Sequence: 5, HighestSequence: 7, Messages: 1}, body, 4)
	require.ErrorContains(t, err, "not a batch")
}

func TestTheGapsOfABatchAreKnownHoweverManyItsMembers(t *testing.T) {
	var mark dedup.Mark
	for _, members := range []wire.SequenceID{10, 5000, 6000} {
		ids := []wire.SequenceID{mark.Highest + 1}
		for i := members; i > 0; i-- { // Out of order, as no client sends them.
			ids = append(ids, ids[0]+2*i)
		}
		h, err := inspect(batch(t, pb.CompressionType_NONE, ids...))
		require.NoError(t, err)
		mark.Advance(&h)
		for _, id := range ids[2:] {
			require.Equal(t, dedup.Duplicate, mark.Judge(&entry.Sequences{First: id, Last: id}))
			require.Equal(t, dedup.New, mark.Judge(&entry.Sequences{First: id + 1, Last: id + 1}))
		}
	}
}
