package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/policy"
)

// apache/pulsar#21898
func TestADelayedMessageExpiresCountingFromItsDueTime(t *testing.T) {
	s := begin(t)
	s.obey(policy.Set{TTL: new(time.Minute)})
	s.subscribe()
	p := s.producer("p")
	p.publish("delayed", delay(3*time.Minute))
	p.publish("plain")
	s.Advance(3*time.Minute + 30*time.Second)
	require.Equal(t, []string{"delayed"}, s.consumer(shared).drain())
	s.Advance(30 * time.Second)
	require.Zero(t, s.subscription().BacklogEntries)
}

// apache/pulsar#21940
func TestExpiryIgnoresTheProducersClock(t *testing.T) {
	const year = 365 * 24 * time.Hour
	s := begin(t)
	s.obey(policy.Set{TTL: new(time.Minute)})
	s.subscribe()
	p := s.producer("p")
	p.publish("from the past", clockAhead(-year))
	p.publish("from the future", clockAhead(year))
	p.publish("on time")
	s.Advance(55 * time.Second)
	require.EqualValues(t, 3, s.subscription().BacklogEntries)
	s.Advance(10 * time.Second)
	require.Empty(t, s.consumer(exclusive).drain())
}

func TestWhatExpiredWhileATopicWasAwayIsNotDelivered(t *testing.T) {
	s := begin(t)
	s.obey(policy.Set{TTL: new(time.Minute)})
	s.subscribe()
	s.publish("old")
	s.Advance(40 * time.Second)
	s.publish("young")
	s.unload()
	s.Advance(30 * time.Second)
	require.Equal(t, []string{"young"}, s.consumer(exclusive).drain())
}

func TestExpiryFreesAKeyThatAConsumerHolds(t *testing.T) {
	s := begin(t)
	s.obey(policy.Set{TTL: new(time.Minute)})
	first, p := s.consumer(keyShared), s.producer("p")
	p.publish("held", key(lowKey))
	first.receive(1)
	second := s.consumer(keyShared)
	s.Advance(30 * time.Second)
	p.publish("blocked", key(lowKey))
	require.Empty(t, second.drain())
	s.Advance(30 * time.Second)
	require.Equal(t, []string{"blocked"}, second.drain())
}

// Expiry reads a delayed entry to learn its due time, and the world moves on meanwhile.
func TestASubscriptionMayVanishWhileExpiryReadsForAnother(t *testing.T) {
	s := begin(t, noCache, "bookkeeperClientTimeoutInSeconds=60")
	s.obey(policy.Set{TTL: new(20 * time.Second)})
	s.subscribe()
	vanishing, p := s.consumer(exclusive, of("vanishing")), s.producer("p")
	p.publish("delayed", delay(time.Second))
	p.publish("plain")
	vanishing.receive(2)
	vanishing.ack("delayed")
	s.Advance(15 * time.Second)
	resume := s.stallBookies()
	s.Advance(10 * time.Second)
	vanishing.askToUnsubscribe(false).sync()
	resume()
	vanishing.succeeded()
	s.Advance(5 * time.Second)
	require.Zero(t, s.subscription().BacklogEntries)
}

func TestAnIdleTopicSleepsUntilItsDelayedMessageExpires(t *testing.T) {
	s := begin(t, "topicIdleUnloadSeconds=5")
	s.obey(policy.Set{TTL: new(10 * time.Second)})
	s.subscribe()
	p := s.producer("p")
	id := p.publish("delayed", delay(30*time.Minute))
	p.close()
	s.Advance(29 * time.Minute)
	require.True(t, s.ledgerExists(id))
	require.LessOrEqual(t, s.World().Marks()["broker: a topic was woken for its upkeep"], 2)
	s.Advance(3 * time.Minute)
	require.False(t, s.ledgerExists(id))
}

func TestExpiryThatTakesSeveralTurnsPassesEveryEntryOfEverySubscription(t *testing.T) {
	const pairs = 3000
	s := begin(t)
	s.subscribe()
	s.subscribe(of("audit"))
	p := s.producer("p")
	for range pairs {
		p.send("delayed", delay(time.Hour))
		p.send("plain")
	}
	for range 2 * pairs {
		p.receipt()
	}
	s.obey(policy.Set{TTL: new(time.Minute)})
	s.Advance(70 * time.Second)
	for _, subscription := range s.stats().Subscriptions {
		require.EqualValues(t, pairs, subscription.BacklogEntries, subscription.Name)
	}
	s.Advance(time.Hour + time.Minute)
	require.Zero(t, s.subscription().BacklogEntries)
}
