package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/wire/pb"
)

func (s *story) observed() (seen broker.Observation) {
	s.t.Helper()
	s.Administer("broker-1", "observe", func(t *env.Task, a *broker.Admin) error {
		seen = a.Observe(t, false)
		return nil
	})
	return seen
}

func TestManySmallPublishersCannotTakeMoreThanTwiceThePublishBuffer(t *testing.T) {
	const buffer, publishers, sendBytes = 256 << 10, 40, 30_000
	s := begin(t, "maxMessagePublishBufferSizeInMB=256KiB", "bookkeeperClientTimeoutInSeconds=60")
	var all []*producer
	for i := range publishers {
		all = append(all, s.producer(fmt.Sprint("p", i)))
	}
	all[0].publish("first")
	resume := s.stallBookies()
	for _, p := range all {
		p.sendAll(padded(numbered(0, 1), sendBytes))
		s.Advance(10 * time.Millisecond)
	}
	require.InDelta(t, 2*buffer, s.observed().PendingPublishBytes, 2*sendBytes)
	resume()
	for _, p := range all {
		p.receipt()
	}
}

func TestStalledConsumersShareOneDispatchBufferAndStarveNobody(t *testing.T) {
	const buffer, messageBytes = 256 << 10, 4000
	s := begin(t, "maxDispatchBufferSizeInMB=256KiB")
	var stalled []*consumer
	for i := range 10 {
		c := s.consumer(exclusive, of(fmt.Sprint("stalled-", i)))
		c.SetReading(false)
		stalled = append(stalled, c)
	}
	lively := s.consumer(exclusive)
	values := padded(numbered(0, 400), messageBytes)
	s.publish(values...)
	require.Equal(t, values, lively.receive(len(values)))
	require.InDelta(t, buffer, s.observed().PendingDispatchBytes, float64(len(stalled)*messageBytes))
	for _, c := range stalled[1:] {
		c.SetReading(true)
		require.Equal(t, values, c.receive(len(values)))
	}
	stalled[0].Close()
	s.Advance(10 * time.Second)
	require.Zero(t, s.observed().PendingDispatchBytes)
}

func TestAClientThatKeepsSendingIsServedWithoutADrain(t *testing.T) {
	s := begin(t)
	slow := s.consumer(shared)
	slow.SetReading(false)
	s.publish(padded(numbered(0, 400), 8000)...)
	delivered := func() int64 {
		s.Advance(time.Second)
		return s.subscription().Consumers[0].Unacked
	}
	before := delivered()
	slow.SetReading(true)
	slow.receive(1)
	slow.SetReading(false)
	require.Equal(t, before, delivered(), "the socket has room, but has not drained")
	slow.Send(&pb.CommandPing{})
	require.Greater(t, delivered(), before)
}

func TestAStalledConsumerGivesUpWhatWasReadAheadForIt(t *testing.T) {
	s := begin(t, noCache)
	values := padded(numbered(0, 10), 1000)
	stalled, lively := s.consumer(exclusive, of("stalled"), permits(0)), s.consumer(exclusive, permits(0))
	s.publish(values...)
	stalled.flow(1)
	require.Equal(t, values[:1], stalled.receive(1))
	require.False(t, s.reached("log: a stalled reader lost its window"))
	lively.flow(10)
	require.Equal(t, values, lively.receive(10))
	require.True(t, s.reached("log: a stalled reader lost its window"))
	stalled.flow(9)
	require.Equal(t, values[1:], stalled.receive(9))
}

func TestUnusedTopicsMakeRoomWhenManyAreLoaded(t *testing.T) {
	s := begin(t, "maxLoadedTopics=5", neverIdle)
	p := s.producer("busy")
	for i := range 20 {
		other := s.about(fmt.Sprint("topic-", i))
		other.subscribe()
		other.leave("kept")
	}
	s.Advance(time.Minute)
	require.LessOrEqual(t, s.observed().LoadedTopics, 5)
	p.publish("still attached")
	require.Equal(t, []string{"kept"}, s.about("topic-0").consumer(exclusive).receive(1))
}

func TestSendsThatWaitForARateDoNotStopOtherPublishers(t *testing.T) {
	const buffer, publishers, sendBytes = 256 << 10, 20, 30_000
	s := begin(t, "maxMessagePublishBufferSizeInMB=256KiB")
	s.obey(policy.Set{PublishRate: perSecond(1, 0)})
	quiet := s.elsewhere().producer("quiet")
	quiet.publish("first")
	var all []*producer
	for i := range publishers {
		all = append(all, s.producer(fmt.Sprint("p", i)))
	}
	for _, p := range all {
		p.sendAll(padded(numbered(0, 1), sendBytes))
		s.Advance(10 * time.Millisecond)
	}
	require.Greater(t, s.observed().PendingPublishBytes, 2*buffer)
	require.Less(t, s.timed(func() { quiet.publish("second") }), 0.1)
	for _, p := range all {
		p.receipt()
	}
}
