package wire

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"geminga/impl/wire/pb"
)

func frameOf(t *testing.T, whole []byte) Frame {
	frame, err := ParseFrame(whole)
	require.NoError(t, err)
	return frame
}

func unhex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return data
}

func TestKnownBytes(t *testing.T) {
	require.Equal(t, unhex(t, "00000009 00000005 0812 920100"), AppendCommand(nil, &pb.CommandPing{}))
	require.Equal(t, unhex(t, "0000000d 00000009 080b 5a05 0801 10e807"), (&Flow{Consumer: 1, Permits: 1000}).Append(nil))
	require.EqualValues(t, 0xe3069283, checksumOf([]byte("123456789")))
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	var (
		send     = Send{Producer: 1, Sequence: 300, Messages: 1, HasTxn: true}
		receipt  = SendReceipt{Producer: 1, ID: Latest()}
		message  = Message{Consumer: 2, Partition: NoPartition, AckSet: AckSet{5, 1 << 63}, HasEpoch: true}
		ack      = Ack{IDs: []AckID{{AckSet: make(AckSet, 100)}, {ID: Earliest()}}, HasRequest: true}
		response = AckResponse{Request: 9}
		flow     = Flow{Permits: 10}
		metadata Metadata
		member   BatchMember
		framer   Framer

		name, properties               = []byte("name"), []Property{{Key: "k", Value: "v"}}
		body, payload, stream, scratch []byte
		frames, failures               int
	)
	check := func(err error) {
		if err != nil {
			failures++
		}
	}
	parse := func(frame Frame) {
		frames++
		switch frame.Type {
		case pb.BaseCommand_SEND:
			check(send.Parse(frame))
			split, err := SplitPayload(frame.Payload)
			check(err)
			check(split.Verify())
			check(metadata.Parse(split.Metadata))
			_, err = member.Parse(split.Body)
			check(err)
			scratch = split.AppendChecksummed(scratch[:0])
		case pb.BaseCommand_SEND_RECEIPT:
			check(receipt.Parse(frame))
		case pb.BaseCommand_MESSAGE:
			check(message.Parse(frame))
		case pb.BaseCommand_ACK:
			check(ack.Parse(frame))
		case pb.BaseCommand_ACK_RESPONSE:
			check(response.Parse(frame))
		default:
			check(flow.Parse(frame))
		}
	}
	const runs = 10
	allocations := testing.AllocsPerRun(runs, func() {
		body = (&BatchMember{Value: name, Key: name}).Append(body[:0], properties)
		payload = AppendPayload(payload[:0], &Metadata{ProducerName: name, IsBatch: true, Messages: 1}, properties, body)
		stream = append(send.AppendHeader(stream[:0], len(payload)), payload...)
		stream = append(message.AppendHeader(stream, len(payload)), payload...)
		stream = flow.Append(response.Append(ack.Append(receipt.Append(stream))))
		for _, chunk := range [][]byte{stream[:20], stream[20:]} {
			framer.Feed(chunk)
			for frame, ok, _ := framer.Next(); ok; frame, ok, _ = framer.Next() {
				parse(frame)
			}
		}
	})
	require.Zero(t, allocations)
	require.Zero(t, failures)
	require.Equal(t, 6*(runs+1), frames)
}

func TestFramerCopiesOnlyASplitFrameAndReleasesALargeOne(t *testing.T) {
	large := append((&Send{}).AppendHeader(nil, 2*keptBytesMax), make([]byte, 2*keptBytesMax)...)
	stream := append((&Send{}).AppendHeader(large, 1), 'x')
	var framer Framer
	framer.Feed(stream[:1])
	framer.Feed(stream[1:])
	first, _, err := framer.Next()
	require.NoError(t, err)
	require.Len(t, first.Payload, 2*keptBytesMax)
	second, _, err := framer.Next()
	require.NoError(t, err)
	require.Same(t, &stream[len(stream)-1], &second.Payload[0])
	require.Zero(t, cap(framer.kept))
}

func TestFramerRefusesAnOversizedFrameByItsHeader(t *testing.T) {
	ping := AppendCommand(nil, &pb.CommandPing{})
	for limit, want := range map[int]error{len(ping): nil, len(ping) - 1: errFrameTooLarge} {
		framer := Framer{FrameBytesMax: limit}
		framer.Feed(ping[:sizeBytes])
		_, _, err := framer.Next()
		require.ErrorIs(t, err, want)
	}
}

func TestMalformedFrames(t *testing.T) {
	for name, text := range map[string]string{
		"empty":            "00000000",
		"command too long": "00000005 00000009 08",
		"no type":          "00000004 00000000",
		"no body":          "00000006 00000002 080b",
		"two bodies":       "0000000a 00000006 080b 5a00 5a00",
		"body is a number": "00000008 00000004 080b 5801",
	} {
		_, err := ParseFrame(unhex(t, text))
		require.ErrorIs(t, err, ErrMalformed, name)
	}
	incomplete := frameOf(t, unhex(t, "0000000a 00000006 080b 5a02 0801"))
	require.ErrorIs(t, new(Flow).Parse(incomplete), ErrMalformed)
	_, err := incomplete.Decode()
	require.ErrorIs(t, err, ErrMalformed)
	require.ErrorIs(t, new(Send).Parse(frameOf(t, new(Flow).Append(nil))), ErrMalformed)
}

func TestBodyBeforeTypeAndPackedAckSet(t *testing.T) {
	var message Message
	require.NoError(t, message.Parse(frameOf(t, unhex(t, "00000014 00000010 4a0c 0801 1204 0802 1003 2202 0507 0809"))))
	require.Equal(t, Message{Consumer: 1, ID: MessageID{Ledger: 2, Entry: 3}, Partition: NoPartition, AckSet: AckSet{5, 7}}, message)
}

func TestEveryCommandTypeNamesTheFieldOfItsBody(t *testing.T) {
	slots := (&pb.BaseCommand{}).ProtoReflect()
	kinds := pb.BaseCommand_PING.Descriptor().Values()
	require.Equal(t, kinds.Len()+1, slots.Descriptor().Fields().Len())
	for i := 1; i < slots.Descriptor().Fields().Len(); i++ {
		slot := slots.Descriptor().Fields().Get(i)
		require.EqualValues(t, kinds.Get(i-1).Number(), typeOf(slots.NewField(slot).Message().Interface()))
	}
}

func TestChecksumIsAddedVerifiedAndFoundBehindBrokerMetadata(t *testing.T) {
	whole := AppendPayload(nil, &Metadata{}, nil, []byte("body"))
	bare, err := SplitPayload(whole[ChecksumBytes:])
	require.NoError(t, err)
	require.NoError(t, bare.Verify())
	require.Equal(t, whole, bare.AppendChecksummed(nil))
	require.Len(t, whole, bare.ChecksummedBytes())

	stamped, err := SplitPayload(append(AppendBrokerMetadata(nil, 5, 6), whole...))
	require.NoError(t, err)
	require.Equal(t, whole, stamped.AppendChecksummed(nil))
	var stamp pb.BrokerEntryMetadata
	require.NoError(t, proto.Unmarshal(stamped.BrokerMetadata, &stamp))
	require.Equal(t, []uint64{5, 6}, []uint64{stamp.GetBrokerTimestamp(), stamp.GetIndex()})

	for i := magicBytes; i < len(whole); i++ {
		damaged := bytes.Clone(whole)
		damaged[i] ^= 0x10
		split, err := SplitPayload(damaged)
		if err == nil {
			err = split.Verify()
		}
		require.ErrorIs(t, err, ErrChecksum, "byte %d", i)
	}
}

func TestImpossibleBatchCountsAreRefused(t *testing.T) {
	for _, count := range []int32{-1, 0, BatchMessagesMax + 1} {
		encoded := (&Metadata{IsBatch: true, Messages: count}).append(nil, nil)
		require.ErrorIs(t, new(Metadata).Parse(encoded), ErrMalformed)
	}
}

func TestErrorCodesSurviveWrapping(t *testing.T) {
	err := fmt.Errorf("subscribe: %w", Errorf(pb.ServerError_ConsumerBusy, "held by %q", "a"))
	require.EqualError(t, err, `subscribe: ConsumerBusy: held by "a"`)
	require.True(t, HasCode(err, pb.ServerError_ConsumerBusy))
	require.Equal(t, pb.ServerError_ConsumerBusy, AsError(err, pb.ServerError_UnknownError).Code)
	require.Equal(t, pb.ServerError_ChecksumError, AsError(ErrChecksum, pb.ServerError_ChecksumError).Code)
}
