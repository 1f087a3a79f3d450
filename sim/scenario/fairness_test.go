package scenario

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim"
)

func TestThrottledFloodsLeaveThePublishBufferToOthers(t *testing.T) {
	s := begin(t, "maxMessagePublishBufferSizeInMB=1")
	other := s.elsewhere()
	s.obey(policy.Set{PublishRate: perSecond(1, 0)})
	p := other.producer("modest")
	publish := func() {
		for _, value := range padded(numbered(0, 50), 1000) {
			p.publish(value)
		}
	}
	alone := s.timed(publish)
	floods := []*producer{s.producer("a"), s.producer("b"), s.producer("c")}
	for range 50 {
		for _, flood := range floods {
			flood.sendAll(padded(numbered(0, 1), 10_000))
		}
		s.Advance(10 * time.Millisecond)
	}
	require.Less(t, s.timed(publish), 2*alone)
	require.False(t, s.reached("broker: publish buffer full"))
}

func TestAFullPublishBufferStopsOnlyThoseThatFillIt(t *testing.T) {
	s := begin(t, "maxMessagePublishBufferSizeInMB=1")
	other := s.about("non-persistent://public/default/orders") // It needs no bookie.
	flood, p := s.producer("flood"), other.producer("modest")
	flood.publish("first")
	resume := s.stallBookies()
	flood.sendAll(padded(numbered(0, 12), 100_000))
	s.Await("the buffer is full", func() bool { return s.reached("broker: publish buffer full") })
	require.Less(t, s.timed(func() { p.publish("a"); p.publish("b"); p.publish("c") }), 0.1)
	resume()
	flood.awaitReceipts(12)
}

func TestAConnectionWithMuchToSayWaitsForTheOthersTurns(t *testing.T) {
	const sends = 20_000
	s := begin(t)
	flood, modest := s.producer("flood"), s.producer("modest")
	pause := s.Pause("broker-1") // So that one turn finds both waiting.
	payload := wire.AppendPayload(nil, &wire.Metadata{ProducerName: []byte("f"), PublishTime: 1, Messages: 1}, nil, nil)
	flood.Skip(sends)
	flood.Write(slices.Repeat(append((&wire.Send{Producer: producerID, Messages: 1}).AppendHeader(nil, len(payload)), payload...), sends))
	s.Advance(100 * time.Millisecond)
	modest.send("m")
	s.Advance(100 * time.Millisecond)
	pause.End()
	s.Await("the flood is taken", flood.Skipped)
	require.LessOrEqual(t, modest.receipt().Entry, int64(2048))
	require.True(t, s.reached("broker: a connection used up its turn"))
	require.EqualValues(t, sends+1, s.stats().Published.Messages)
}

func TestWhatAClientSentBeforeItHungUpIsHandledWhateverTurnsItTakes(t *testing.T) {
	s := begin(t)
	c := s.consumer(exclusive)
	s.publish("a")
	c.receive(1)
	c.Write(slices.Repeat(wire.AppendCommand(nil, &pb.CommandPong{}), 1000))
	c.Send(&pb.CommandAck{ConsumerId: c.asked.ConsumerId, AckType: pb.CommandAck_Individual.Enum(), MessageId: c.idsOf([]string{"a"})})
	c.Close()
	s.Advance(time.Second)
	require.Empty(t, s.consumer(exclusive).drain())
}

func TestABacklogDoesNotKeepASocketFromTheOtherConsumersOnIt(t *testing.T) {
	s := begin(t, "pulsarChannelWriteBufferHighWaterMark=8KiB")
	other := s.elsewhere()
	c := s.consumer(exclusive, permits(0))
	c.Send(&pb.CommandSubscribe{Topic: &other.topic, Subscription: new("billing"), SubType: exclusive.Enum(), ConsumerId: new(uint64(7)), RequestId: c.nextRequest()})
	c.succeeded()
	s.publish(padded(numbered(0, 900), 4000)...)
	other.publish("urgent")
	c.Write(slices.Concat(
		wire.AppendCommand(nil, &pb.CommandFlow{ConsumerId: c.asked.ConsumerId, MessagePermits: new(uint32(1000))}),
		wire.AppendCommand(nil, &pb.CommandFlow{ConsumerId: new(uint64(7)), MessagePermits: new(uint32(1))}),
	))
	place := slices.IndexFunc(c.gather(pb.BaseCommand_MESSAGE), func(r sim.Reply) bool { return r.Message.GetConsumerId() == 7 })
	require.NotEqual(t, -1, place)
	require.Less(t, place, 10)
}

func TestAFloodDoesNotPushAQuietTopicOutOfTheTailCache(t *testing.T) {
	s, values := begin(t, "managedLedgerCacheSizeMB=256KiB"), numbered(0, 10)
	other := s.elsewhere()
	other.subscribe()
	other.publish(values...)
	flood := s.producer("flood")
	for _, value := range padded(numbered(0, 100), 10_000) {
		flood.publish(value)
	}
	require.Equal(t, values, other.consumer(exclusive).receive(10))
	require.False(t, s.reached("log: catch-up read"))
}

func TestOneTopicsBacklogScansLeaveRoomInABookiesReadQueue(t *testing.T) {
	s := begin(t, noCache)
	other := s.elsewhere()
	var scanners []*consumer
	for i := range 30 {
		scanners = append(scanners, s.consumer(exclusive, of(fmt.Sprint("scan-", i)), permits(0)))
	}
	c := other.consumer(exclusive, permits(0))
	s.publish("old")
	other.publish("urgent")
	resume := s.stallBookies()
	for _, scanner := range scanners {
		scanner.flow(1)
	}
	c.flow(1)
	require.EqualValues(t, 4+1, s.World().Marks()["log: catch-up read"])
	scanners[0].askToUnsubscribe(false) // Its read is abandoned, and another's takes its place.
	s.Advance(10 * time.Millisecond)
	resume()
	require.Equal(t, []string{"urgent"}, c.receive(1))
	for _, scanner := range scanners[1:] {
		require.Equal(t, []string{"old"}, scanner.receive(1))
	}
}

func TestABacklogIsPacedOnlyWhileThereArePublishers(t *testing.T) {
	s := begin(t, noCache, "catchUpReadBytesPerSecond=1MiB")
	values := padded(numbered(0, 512), 4000)
	beside, alone := s.consumer(exclusive, of("beside"), permits(0)), s.consumer(exclusive, of("alone"), permits(0))
	s.publish(values...)
	p := s.elsewhere().producer("p")
	p.publish("first")
	beside.flow(amplePermits)
	for range 20 {
		p.publish("m")
		s.Advance(50 * time.Millisecond)
	}
	require.InDelta(t, 200, s.stats().Subscriptions[1].Delivered.Messages, 80) // A second's worth, less the time that reads take.
	require.Equal(t, values, beside.receive(len(values)))
	s.Advance(time.Second)
	require.Less(t, s.timed(func() { alone.flow(amplePermits); alone.receive(len(values)) }), 0.5)
}

func TestAPacedConsumerKeepsUpWithItsOwnTopic(t *testing.T) {
	s := begin(t, noCache, "catchUpReadBytesPerSecond=64KiB")
	c, p := s.consumer(exclusive), s.producer("p")
	for range 100 {
		p.publishAll(padded(numbered(0, 10), 4000))
		s.Advance(50 * time.Millisecond)
	}
	require.Greater(t, s.stats().Subscriptions[0].Delivered.Messages, int64(900))
	c.receive(1000)
}

// Each takes a pass over the entry's properties to find that its key is not theirs.
func TestEntriesThatAreOnlyLookedAtCountAgainstATopicsTurn(t *testing.T) {
	s := begin(t)
	other := s.elsewhere()
	c := s.consumer(exclusive, permits(0))
	var flows []byte
	const readers = 5
	for id := range uint64(readers) {
		c.Send(&pb.CommandSubscribe{
			Topic: &s.topic, Subscription: new(fmt.Sprint("r", id)), SubType: exclusive.Enum(), ConsumerId: new(10 + id), RequestId: c.nextRequest(),
			KeySharedMeta: &pb.KeySharedMeta{KeySharedMode: pb.KeySharedMode_STICKY.Enum(), HashRanges: []*pb.IntRange{{Start: new(int32(293)), End: new(int32(293))}}},
		})
		c.succeeded()
		flows = wire.AppendCommand(flows, &pb.CommandFlow{ConsumerId: new(10 + id), MessagePermits: new(uint32(1))})
	}
	c.Send(&pb.CommandSubscribe{Topic: &other.topic, Subscription: new("billing"), SubType: exclusive.Enum(), ConsumerId: new(uint64(7)), RequestId: c.nextRequest()})
	c.succeeded()
	p := s.producer("p")
	p.publish(padded([]string{"large"}, 3<<20)[0], key("hello"))
	p.publish("wanted", key("key1"))
	other.publish("urgent")
	c.Write(wire.AppendCommand(flows, &pb.CommandFlow{ConsumerId: new(uint64(7)), MessagePermits: new(uint32(1))}))
	messages := c.gather(pb.BaseCommand_MESSAGE)
	require.Len(t, messages, readers+1)
	require.Equal(t, 1, slices.IndexFunc(messages, func(r sim.Reply) bool { return r.Message.GetConsumerId() == 7 }))
}
