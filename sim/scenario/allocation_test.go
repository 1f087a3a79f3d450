package scenario

import (
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// The count covers the whole world: the broker, its bookies, and the simulated network and disks.
func TestPublishingDispatchingAndAckingDoNotAllocatePerMessage(t *testing.T) {
	const messages = 2000
	for _, subType := range []pb.CommandSubscribe_SubType{exclusive, shared, keyShared} {
		t.Run(subType.String(), func(t *testing.T) {
			s := deduplicating(t)
			c, p := s.consumer(subType), s.producer("p")
			last := p.publish("first")
			c.ack(c.receive(1)...)
			var frames, payload []byte
			metadata := wire.Metadata{ProducerName: []byte("p"), PublishTime: int64(s.Wall()), Messages: 1, Key: []byte(lowKey)}
			ack, body := wire.Ack{Consumer: consumerID, IDs: make([]wire.AckID, 1), HasRequest: true}, make([]byte, 32)
			allocations := testing.AllocsPerRun(5, func() {
				frames = frames[:0]
				for range messages {
					metadata.Sequence++
					payload = wire.AppendPayload(payload[:0], &metadata, nil, body)
					send := wire.Send{Producer: producerID, Sequence: metadata.Sequence, Messages: 1}
					frames = append(send.AppendHeader(frames, len(payload)), payload...)
				}
				p.Write(frames)
				p.Skip(messages)
				c.Skip(messages)
				s.Await("all is delivered", func() bool { return p.Skipped() && c.Skipped() })
				frames = frames[:0]
				for range messages {
					last.Entry++
					ack.IDs[0].ID = last
					frames = ack.Append(frames)
				}
				c.Write(frames)
				c.Skip(messages)
				s.Await("all is acked", c.Skipped)
			})
			require.Equal(t, last, s.subscription().MarkDelete)
			require.Less(t, allocations/messages, 0.5)
		})
	}
}

// A scrape, or a request that lists subscriptions, must not hold up the loop for as long as clients please.
func TestStatisticsCostTheSameWhateverClientsSayOfThemselves(t *testing.T) {
	allocationsWith := func(keys int) float64 {
		var pairs []*pb.KeyValue
		for _, key := range numbered(0, keys) {
			pairs = append(pairs, &pb.KeyValue{Key: &key, Value: &key})
		}
		s := begin(t)
		s.consumer(shared, func(c *consumer) { c.asked.SubscriptionProperties, c.asked.Metadata = pairs, pairs })
		subscription := s.stats().Subscriptions[0]
		require.Len(t, subscription.Properties.Map(), keys)
		require.Equal(t, subscription.Properties.Map(), subscription.Consumers[0].Metadata.Map())
		return testing.AllocsPerRun(10, func() { s.stats() })
	}
	require.InDelta(t, allocationsWith(1), allocationsWith(1500), 2)
}
