package fuzz

import (
	"bytes"
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// codecMachine pushes frames through a Framer in arbitrary pieces. Its model is a queue of frames
// and a count of bytes.
type codecMachine struct {
	framer   wire.Framer
	unfed    []byte
	buffered int
	expected []sampleFrame
	sizes    []int
	ack      wire.Ack // Reused, as a broker would.
}

func TestCodec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &codecMachine{}
		t.Repeat(map[string]func(*rapid.T){
			"write":  m.write,
			"feed":   m.feed,
			"resume": func(t *rapid.T) { m.take(t, 1) },
			"":       func(t *rapid.T) { require.Equal(t, m.buffered, m.framer.Buffered()) },
		})
		m.framer.Feed(m.unfed)
		m.buffered += len(m.unfed)
		m.take(t, len(m.expected)+1)
		require.Empty(t, m.expected)
	})
}

func (m *codecMachine) write(t *rapid.T) {
	sample, before := drawFrame(t), len(m.unfed)
	require.Equal(t, sample.byModel(t, true), sample.byHand(nil))
	if rapid.Bool().Draw(t, "by hand") {
		m.unfed = sample.byHand(m.unfed)
	} else {
		m.unfed = append(m.unfed, sample.byModel(t, rapid.Bool().Draw(t, "checksum"))...)
	}
	m.expected, m.sizes = append(m.expected, sample), append(m.sizes, len(m.unfed)-before)
}

// feed lends a chunk, takes some frames, and then overwrites the chunk as a socket would.
func (m *codecMachine) feed(t *rapid.T) {
	size := rapid.IntRange(0, len(m.unfed)).Draw(t, "chunk")
	chunk := bytes.Clone(m.unfed[:size])
	m.unfed, m.buffered = m.unfed[size:], m.buffered+size
	m.framer.Feed(chunk)
	if exhausted := m.take(t, rapid.IntRange(0, 4).Draw(t, "frames")); !exhausted {
		m.framer.Hold()
	}
	clear(chunk)
}

func (m *codecMachine) take(t *rapid.T, frames int) (exhausted bool) {
	for range frames {
		frame, ok, err := m.framer.Next()
		require.NoError(t, err)
		require.Equal(t, len(m.sizes) > 0 && m.sizes[0] <= m.buffered, ok)
		if !ok {
			return true
		}
		m.compare(t, m.expected[0], frame)
		m.buffered -= m.sizes[0]
		m.expected, m.sizes = m.expected[1:], m.sizes[1:]
	}
	return false
}

func (m *codecMachine) compare(t *rapid.T, want sampleFrame, frame wire.Frame) {
	command, err := frame.Decode()
	require.NoError(t, err)
	require.True(t, proto.Equal(want.command, command), "got %v, want %v", command, want.command)
	require.Equal(t, want.command.GetType(), frame.Type)
	want.parsesByHand(t, frame)
	if frame.Type == pb.BaseCommand_ACK {
		require.NoError(t, m.ack.Parse(frame))
		require.Equal(t, want.byHand(nil), m.ack.Append(nil))
	}
	if want.entry == nil {
		require.Empty(t, frame.Payload)
		return
	}
	compareEntry(t, want.entry, frame.Payload)
}

func compareEntry(t *rapid.T, want *sampleEntry, data []byte) {
	payload, err := wire.SplitPayload(data)
	require.NoError(t, err)
	require.NoError(t, payload.Verify())
	var metadata wire.Metadata
	require.NoError(t, metadata.Parse(payload.Metadata))
	require.Equal(t, want.metadata, metadata)
	require.Equal(t, want.properties, payload.Properties())
	if !metadata.IsBatch {
		require.Equal(t, want.value, payload.Body)
		return
	}
	rest := payload.Body
	for _, sample := range want.members {
		var got wire.BatchMember
		rest, err = got.Parse(rest)
		require.NoError(t, err)
		require.EqualExportedValues(t, sample.member, got)
		require.Equal(t, sample.properties, got.Properties())
	}
	require.Empty(t, rest)
}

func TestCodecRefusesDamageWithAnError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sound := drawFrame(t).byHand(nil)
		for range 30 {
			data := bytes.Clone(sound)
			at := rapid.IntRange(0, len(data)-1).Draw(t, "at")
			removed := rapid.IntRange(0, min(2, len(data)-at)).Draw(t, "removed")
			added := rapid.SliceOfN(rapid.Byte(), removed, removed+1).Draw(t, "added")
			parseUntrusted(t, append(slices.Replace(data, at, at+removed, added...), sound...))
		}
	})
}

// parseUntrusted runs every parser on a stream. None may panic, and any error must be a named one.
func parseUntrusted(t require.TestingT, stream []byte) {
	named := func(err error) {
		if err != nil {
			require.Regexp(t, "^(malformed|frame too large|payload checksum mismatch)", err.Error())
		}
	}
	var framer wire.Framer
	for framer.Feed(stream); ; {
		frame, ok, err := framer.Next()
		if named(err); !ok {
			return
		}
		_, err = frame.Decode()
		named(err)
		for _, command := range []interface{ Parse(wire.Frame) error }{
			&wire.Send{}, &wire.SendReceipt{}, &wire.Message{}, &wire.Ack{}, &wire.AckResponse{}, &wire.Flow{}, &wire.Redeliver{},
		} {
			named(command.Parse(frame))
		}
		payload, err := wire.SplitPayload(frame.Payload)
		named(cmp.Or(err, payload.Verify()))
		named(new(wire.Metadata).Parse(payload.Metadata))
		payload.Properties()
		var member wire.BatchMember
		for rest := payload.Body; len(rest) > 0; member.Properties() {
			rest, err = member.Parse(rest)
			named(err)
		}
	}
}
