package errand

import (
	"fmt"
	"time"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/sim/draw"
)

// warden works in a namespace that deletes inactive topics within moments. It comes to a topic at about
// that moment, and whichever wins, all that is confirmed must be delivered. It then tries the topic's
// limits, and lets its subscription expire.
type warden struct {
	*runner
	rounds int
}

const wardenTopicsMax = 20

func (w *warden) round() {
	const subscription = "kept"
	w.rounds++
	name, after := w.topic(fmt.Sprint("fleeting-", w.rounds)), draw.Pick(w.env.Rand, time.Millisecond, time.Second)
	mode := draw.Pick(w.env.Rand, policy.WhenNoSubscriptions, policy.WhenCaughtUp)
	w.admin("setting its namespace's policies", func(t *env.Task, a *broker.Admin) error {
		return a.ChangeNamespacePolicies(t, w.namespace, func(set *policy.Set) {
			set.InactiveTopics = &policy.InactiveTopics{Delete: true, Mode: policy.WhenNoSubscriptions, After: after}
			set.TopicsMax, set.Retention, set.Deduplication = new(int64(wardenTopicsMax)), &policy.Retention{}, new(false)
		})
	})
	w.refusedAs(broker.ErrInvalid, "too many topics", func(t *env.Task, a *broker.Admin) error {
		return a.CreatePartitionedTopic(t, w.topic("vast"), wardenTopicsMax+1, nil)
	})
	w.createTopic(name, 0)
	w.Pause(time.Duration(w.env.Rand.IntN(8000)) * time.Millisecond)

	c := w.connect()
	producer := w.router(c, client.ProducerOptions{Topic: name.String(), InitialSubscription: subscription})
	var confirmed []letter
	for range 1 + w.env.Rand.IntN(3) {
		if l, _, ok := w.post(producer, nil); ok {
			confirmed = append(confirmed, l)
		}
	}
	if w.chance(50) { // Only the subscription keeps the topic now.
		c.Close()
		w.Pause(time.Duration(w.env.Rand.IntN(8000)) * time.Millisecond)
		c = w.connect()
	}
	options := client.ConsumerOptions{Topic: name.String(), Subscription: subscription, WaitIfBusy: true, InitialPosition: client.Earliest}
	w.collect(c, options, confirmed, func(letter, client.Message) {})
	c.Close()
	w.tryLimits(name)
	w.abandon(name, &policy.InactiveTopics{Delete: true, Mode: mode, After: after})
}

func (w *warden) change(name wire.Topic, change func(*policy.Set)) {
	w.admin("setting policies on "+name.String(), func(t *env.Task, a *broker.Admin) error {
		return a.ChangeGlobalTopicPolicies(t, name, change)
	}, broker.ErrNotFound)
}

func (w *warden) tryLimits(name wire.Topic) {
	w.change(name, func(set *policy.Set) {
		set.MessageBytesMax, set.SubscriptionsMax = new(int64(1)), new(int64(1))
		set.ProducersMax, set.ConsumersMax = new(int64(100)), new(int64(100))
		set.BookieAffinity = &policy.BookieAffinity{Primary: "absent"}
	})
	c := w.connect()
	defer c.Close()
	l, _, ok := w.post(w.router(c, client.ProducerOptions{Topic: name.String()}), nil)
	w.require(!ok, wrongAnswer, "letter %d was confirmed, though it is above the topic's maxMessageSize", l)
	w.Doing = "asking for a subscription too many"
	_, err := c.SubscribeAll(w.Task, client.Sources{}, client.ConsumerOptions{Topic: name.String(), Subscription: "surplus"})
	w.require(err != nil, wrongAnswer, "a second subscription was made, where one is allowed")
}

func (w *warden) abandon(name wire.Topic, inactive *policy.InactiveTopics) {
	w.change(name, func(set *policy.Set) { set.SubscriptionExpiry, set.InactiveTopics = new(inactive.After), inactive })
}
