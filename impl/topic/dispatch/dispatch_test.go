package dispatch_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/dispatch"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// stream is a feed of one entry over and over, and a receiver that always has room.
type stream struct {
	dispatch.Dispatcher
	acks     *cursor.Cursor
	entry    entry.Entry
	end      log.Offset
	received []log.Offset
}

func (s *stream) Now() env.WallTime             { return 1 }
func (s *stream) End() log.Offset               { return s.end }
func (s *stream) Entry(log.Offset) *entry.Entry { return &s.entry }
func (s *stream) NotDue(log.Offset) bool        { return false }
func (s *stream) Retire(offset log.Offset)      { s.ack(offset) }
func (s *stream) Writable() bool                { return true }
func (s *stream) OnActive(bool)                 {}
func (s *stream) Receive(d dispatch.Delivery)   { s.received = append(s.received, d.Offset) }

func (s *stream) Hidden(log.Offset) bool { return false }

func (s *stream) Free(offset log.Offset) (cursor.Members, bool) { return s.acks.Unacked(offset), false }

func (s *stream) CountRedelivery(offset log.Offset) {
	s.acks.SetRedeliveries(offset, s.acks.Redeliveries(offset)+1)
}

func newStream(metadata wire.Metadata) *stream {
	s := &stream{acks: cursor.New(0)}
	s.entry.Messages, s.entry.Payload = 1, wire.AppendPayload(nil, &metadata, nil, nil)
	return s
}

func (s *stream) share(sharing dispatch.Sharing) *dispatch.Shared {
	d := dispatch.NewShared(s, s.acks, sharing)
	s.Dispatcher = d
	return d
}

func (s *stream) join(t testing.TB, permits int64, ranges ...dispatch.Range) *dispatch.Consumer {
	c := &dispatch.Consumer{Receiver: s, Permits: permits, Ranges: ranges}
	require.NoError(t, s.Add(c))
	return c
}

func (s *stream) publish(entries log.Offset) []log.Offset {
	s.end, s.received = s.end+entries, s.received[:0]
	s.Dispatch(math.MaxInt)
	return s.received
}

func (s *stream) ack(offset log.Offset) {
	s.acks.Ack(offset)
	s.Acked(offset, offset+1)
}

func TestSlotsAreThoseOfPulsar(t *testing.T) {
	for key, slot := range map[string]dispatch.Slot{
		"hello": 64071, "key1": 293, "key3": 60248, "key-shared-0": 30051, "key-shared-2": 34195,
	} {
		require.Equal(t, slot, dispatch.SlotOfKey([]byte(key)), key)
	}
}

func TestWhichKeyChoosesTheSlot(t *testing.T) {
	for key, metadata := range map[string]wire.Metadata{
		"NONE_KEY": {},
		"key1":     {Key: []byte("key1")},
		"key3":     {Key: []byte("key1"), OrderingKey: []byte("key3")},
		"hello":    {Key: []byte("aGVsbG8="), KeyIsBase64: true},
		"?":        {Key: []byte("?"), KeyIsBase64: true},
	} {
		s, slot := newStream(metadata), dispatch.SlotOfKey([]byte(key))
		s.share(dispatch.Sharing{ByKey: true, Sticky: true})
		s.join(t, 1, dispatch.Range{First: slot, Last: slot})
		require.Len(t, s.publish(1), 1, key)
	}
}

func TestRangesSplitAndMerge(t *testing.T) {
	s := newStream(wire.Metadata{})
	d := s.share(dispatch.Sharing{ByKey: true})
	owns := func(c *dispatch.Consumer, first, last dispatch.Slot) {
		t.Helper()
		require.Equal(t, []dispatch.Range{{First: first, Last: last}}, d.Ranges()[c])
	}
	a, b, c := s.join(t, 0), s.join(t, 0), s.join(t, 0)
	owns(c, 0, 16383)
	owns(b, 16384, 32767)
	owns(a, 32768, 65535)
	d.Remove(b)
	owns(a, 16384, 65535)
	d.Remove(a)
	owns(c, 0, 65535)
}

func TestBadStickyRangesAreRefused(t *testing.T) {
	s := newStream(wire.Metadata{})
	s.share(dispatch.Sharing{ByKey: true, Sticky: true})
	s.join(t, 0, dispatch.Range{First: 10, Last: 20})
	for _, ranges := range [][]dispatch.Range{nil, {{20, 30}}, {{0, 10}}, {{-1, 5}}, {{5, 4}}, {{30, 65536}}, {{1, 2}, {2, 3}}} {
		err := s.Add(&dispatch.Consumer{Receiver: s, Ranges: ranges})
		require.True(t, wire.HasCode(err, pb.ServerError_ConsumerAssignError), "%v: %v", ranges, err)
	}
}

func TestAMovedSlotSaysWhoBlocksIt(t *testing.T) {
	s := newStream(wire.Metadata{Key: []byte("key1")})
	d := s.share(dispatch.Sharing{ByKey: true})
	old := s.join(t, 10)
	s.publish(1)
	s.join(t, 10)
	require.Empty(t, s.publish(2))
	require.Equal(t, []dispatch.DrainingSlot{{Slot: 293, By: old, Unacked: 1, Waiting: 2}}, d.Draining())
	s.ack(0)
	require.Equal(t, []log.Offset{1, 2}, s.publish(0))
	require.Empty(t, d.Draining())
}

func TestSharedTakesConsumersInTurn(t *testing.T) {
	s := newStream(wire.Metadata{})
	s.share(dispatch.Sharing{})
	consumers := []*dispatch.Consumer{s.join(t, 10), s.join(t, 10), s.join(t, 10)}
	s.publish(9)
	for _, c := range consumers {
		require.EqualValues(t, 7, c.Permits)
	}
}

func TestChunksThatAreGivenBackTakeTheQueuedOnesWithThem(t *testing.T) {
	s := newStream(wire.Metadata{ChunkUUID: []byte("m"), Chunks: 3})
	s.entry.Flags = entry.Chunk
	s.share(dispatch.Sharing{})
	slow := s.join(t, 1)
	s.join(t, 10)
	require.Equal(t, []log.Offset{0}, s.publish(2))
	s.Redeliver(slow, nil)
	require.Equal(t, []log.Offset{0, 1, 2}, s.publish(1))
}

// steadyStreams yields, for each dispatcher, a step that publishes, delivers and acks one message.
func steadyStreams(t testing.TB, yield func(name string, step func())) {
	for _, kind := range []struct {
		name  string
		start func(*stream)
	}{
		{"Exclusive", func(s *stream) { s.Dispatcher = dispatch.NewExclusive(s, s.acks) }},
		{"Failover", func(s *stream) { s.Dispatcher = dispatch.NewFailover(s, s.acks, 0) }},
		{"Shared", func(s *stream) { s.share(dispatch.Sharing{}) }},
		{"Key_Shared", func(s *stream) { s.share(dispatch.Sharing{ByKey: true}) }},
	} {
		s := newStream(wire.Metadata{Key: []byte("aGVsbG8="), KeyIsBase64: true})
		kind.start(s)
		s.join(t, math.MaxInt64, dispatch.Range{Last: dispatch.Slots - 1})
		yield(kind.name, func() { s.ack(s.publish(1)[0]) })
	}
}

func TestASteadyStreamDoesNotAllocate(t *testing.T) {
	steadyStreams(t, func(name string, step func()) { require.Zero(t, testing.AllocsPerRun(1000, step), name) })
}

func BenchmarkSteadyStream(b *testing.B) {
	steadyStreams(b, func(name string, step func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	})
}

// BenchmarkAckAmongHoles has a Shared consumer hold every second entry. It delivers two more, and
// acks one of them and the oldest hole, so the number of holes stays the same.
func BenchmarkAckAmongHoles(b *testing.B) {
	const pairs = 10_000
	var streams [2]*stream
	for i, holes := range []int{1_000, 1_000_000} {
		s := newStream(wire.Metadata{})
		s.share(dispatch.Sharing{})
		s.join(b, math.MaxInt64)
		for range holes {
			s.ack(s.publish(2)[1])
		}
		streams[i] = s
	}
	var spent [2]time.Duration
	for b.Loop() {
		for i, s := range streams {
			start := time.Now()
			for range pairs {
				s.ack(s.publish(2)[1])
				s.ack(s.acks.Floor())
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[0])/float64(2*pairs*b.N), "ns/ack-1k")
	b.ReportMetric(float64(spent[1])/float64(2*pairs*b.N), "ns/ack-1M")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "ratio")
}

// hesitant has no room when it is asked for the first times, and has room when it is asked again.
type hesitant struct {
	*stream
	refusals int
}

func (h *hesitant) Writable() bool {
	h.refusals--
	return h.refusals < 0
}

func TestAnEntryDoesNotPassThoseQueuedForAConsumerThatHasJustGainedRoom(t *testing.T) {
	for refusals := range 8 {
		s, slot := newStream(wire.Metadata{Key: []byte("k")}), dispatch.SlotOfKey([]byte("k"))
		s.share(dispatch.Sharing{ByKey: true, Sticky: true})
		s.join(t, 1, dispatch.Range{First: slot + 1, Last: slot + 1})
		require.NoError(t, s.Add(&dispatch.Consumer{Receiver: &hesitant{s, refusals}, Permits: 9, Ranges: []dispatch.Range{{First: slot, Last: slot}}}))
		require.Equal(t, []log.Offset{0, 1, 2, 3, 4, 5, 6, 7}, s.publish(8), "after %d refusals", refusals)
	}
}

// standby counts its notices.
type standby struct {
	*stream
	hasRoom bool
	notices []bool
}

func (s *standby) Writable() bool       { return s.hasRoom }
func (s *standby) OnActive(active bool) { s.notices = append(s.notices, active) }

func TestAStandbyWithNoRoomIsToldOnlyWhenItsOwnPartChanges(t *testing.T) {
	s := newStream(wire.Metadata{})
	d := dispatch.NewFailover(s, s.acks, wire.NoPartition)
	s.Dispatcher = d
	second, reading, stalled := &standby{stream: s}, &standby{stream: s, hasRoom: true}, &standby{stream: s}
	for _, receiver := range []*standby{second, reading, stalled} {
		require.NoError(t, d.Add(&dispatch.Consumer{Receiver: receiver, Priority: 1}))
	}
	s.publish(0)
	for range 2 {
		first := s.join(t, 0)
		s.publish(0)
		d.Remove(first)
		s.publish(0)
	}
	require.Equal(t, []bool{true, false, true, false, true}, second.notices)
	require.Equal(t, make([]bool, 5), reading.notices)
	require.Equal(t, []bool{false}, stalled.notices)
}

func TestStickyRangesFitBetweenThoseOfOthersOrAreRefusedWhole(t *testing.T) {
	s := newStream(wire.Metadata{})
	d := s.share(dispatch.Sharing{ByKey: true, Sticky: true})
	one := s.join(t, 0, dispatch.Range{First: 30, Last: 39}, dispatch.Range{First: 10, Last: 19})
	for _, clash := range []dispatch.Range{{First: 5, Last: 10}, {First: 19, Last: 20}, {First: 32, Last: 33}, {First: 25, Last: 50}} {
		require.ErrorContains(t, d.Add(&dispatch.Consumer{Receiver: s, Ranges: []dispatch.Range{{First: 0, Last: 1}, clash}}), "overlaps")
	}
	other := s.join(t, 0, dispatch.Range{First: 40, Last: 40}, dispatch.Range{First: 0, Last: 9}, dispatch.Range{First: 20, Last: 29})
	require.Equal(t, map[*dispatch.Consumer][]dispatch.Range{
		one:   {{First: 10, Last: 19}, {First: 30, Last: 39}},
		other: {{First: 0, Last: 9}, {First: 20, Last: 29}, {First: 40, Last: 40}},
	}, d.Ranges())
}
