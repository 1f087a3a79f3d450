package topic

import (
	"time"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/dispatch"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/rate"
	"geminga/impl/topic/state"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// orphanedMax is how long a non-durable subscription waits for a consumer that a seek sent away,
// or that is still being admitted. Only its cursor knows where a seek by time has led.
const orphanedMax = time.Minute

// subscription joins a cursor to whoever is attached to it.
type subscription struct {
	*state.Subscription
	topic   *Topic
	scope   *env.Scope
	durable bool
	joined  bool // It has had a consumer under this ownership.
	// unsettled counts the creation and the seeks that are not durable yet. Consumers wait for them.
	unsettled int
	settled   env.Signal
	orphaned  *env.Timer
	expiry    *expiry // Nil until a TTL is applied.

	// These are set while it has consumers.
	consumers  []*Consumer
	kind       kind
	seat       int // Among the topic's attended subscriptions.
	dispatcher dispatch.Dispatcher
	shared     *dispatch.Shared // The dispatcher, if it is of that type.

	compactedSource
	reader  *log.Reader
	current entry.Entry
	soon    env.Trigger
	later   *env.Timer

	allowance rate.Bucket // Its own dispatch rate.
	place     rate.Place  // In the line for the topic's.

	delivered, redelivered, expired meter
}

// kind is what all the consumers of a subscription must agree on.
type kind struct {
	subType pb.CommandSubscribe_SubType
	sharing dispatch.Sharing
}

func (tp *Topic) addSubscription(stored *state.Subscription, durable bool) *subscription {
	s := tp.newSubscription(stored, durable)
	s.applyRate()
	tp.subscriptions.Set(s.Name, s)
	return s
}

func (tp *Topic) newSubscription(stored *state.Subscription, durable bool) *subscription {
	s := &subscription{Subscription: stored, topic: tp, scope: tp.scope.Child(), durable: durable}
	s.soon.Init(s.scope, (*dispatchJob)(s))
	s.later = s.scope.NewTimer(s.dispatch)
	s.orphaned = s.scope.NewTimer(s.remove)
	s.reader = tp.messages.NewReader(s.scope, s.soon.Fire)
	s.place.Call = s.dispatch
	return s
}

func (tp *Topic) createSubscription(name string, start log.Offset, durable bool) *subscription {
	if !durable {
		s := tp.addSubscription(&state.Subscription{Name: name, Cursor: cursor.New(start)}, false)
		s.orphaned.Reset(orphanedMax)
		return s
	}
	tp.setIdleSince(0)
	id := tp.journal.State.NextSubscription()
	tp.journal.Record(state.Change{Kind: state.Subscribe, Subscription: id, Offset: start, Value: tp.logFrom(start), Data: []byte(name)})
	s := tp.addSubscription(tp.journal.State.Subscription(id), true)
	s.settleWithJournal()
	return s
}

// CreateSubscription makes a durable subscription whose first entry is the first at or after start,
// unless one of that name exists.
func (tp *Topic) CreateSubscription(t *env.Task, name string, start wire.MessageID) (created bool, err error) {
	err = tp.do(t, func(t *env.Task) error {
		if _, exists := tp.subscriptions.Get(name); !exists {
			if err := tp.subscriptionRefusal(); err != nil {
				return err
			}
			offset, _ := tp.find(tp.compacted(), positionOf(start))
			tp.createSubscription(name, offset, true)
			created = true
		}
		return tp.sync(t)
	})
	return created, err
}

func (s *subscription) settleWithJournal() {
	s.unsettled++
	s.topic.journal.Notify((*settlement)(s), 0)
}

type settlement subscription

func (s *settlement) OnDurable(uint64, error) {
	s.unsettled--
	s.settled.Broadcast()
}

// remove deletes the subscription, which has no consumer.
func (s *subscription) remove() {
	tp := s.topic
	if s.durable {
		tp.journal.Record(state.Change{Kind: state.Unsubscribe, Subscription: s.ID})
	}
	tp.subscriptions.Delete(s.Name)
	s.scope.Close()
	tp.trimSoon()
}

// record applies a change to this subscription and, if that is durable, writes it.
func (s *subscription) record(change state.Change) {
	floor := s.Cursor.Floor()
	if change.Subscription = s.ID; s.durable {
		s.topic.journal.Record(change)
	} else {
		assert.That(s.Apply(change) == nil, "a live change does not apply")
	}
	if s.Cursor.Floor() > floor {
		s.topic.trimSoon()
	}
	if s.dispatcher == nil {
		return
	}
	switch change.Kind {
	case state.Ack, state.AckMembers:
		s.dispatcher.Acked(change.Offset, change.Offset+1)
	case state.AckBelow:
		s.dispatcher.Acked(floor, change.Offset)
	case state.AckRange:
		s.dispatcher.Acked(change.Offset, log.Offset(change.Value))
	default:
		return
	}
	if tp := s.topic; s.Cursor.Floor() < tp.messages.End() || tp.journal.State.Terminated || s.view != nil {
		s.soon.Fire() // An ack may unblock a key, lift a limit, or finish a terminated topic.
	}
}

func (s *subscription) backlog() int64 { return s.Cursor.Backlog(s.topic.messages.End()) }

// join adds a consumer. The first one decides the subscription's kind.
func (s *subscription) join(c *Consumer, wanted kind) error {
	if len(s.consumers) == 0 {
		s.startDispatcher(wanted)
	} else if wanted != s.kind {
		return wire.Errorf(pb.ServerError_ConsumerBusy, "subscription %q has consumers of another type or key-sharing mode", s.Name)
	}
	if err := s.dispatcher.Add(&c.flow); err != nil {
		s.stopIfEmpty()
		return err
	}
	s.joined = true
	s.consumers = append(s.consumers, c)
	s.chooseSource()
	s.orphaned.Stop()
	s.soon.Fire()
	return nil
}

func (s *subscription) startDispatcher(wanted kind) {
	s.kind, s.seat = wanted, len(s.topic.attended)
	s.topic.attended = append(s.topic.attended, s)
	switch view := (*feed)(s); wanted.subType {
	case pb.CommandSubscribe_Exclusive:
		s.dispatcher = dispatch.NewExclusive(view, s.Cursor)
	case pb.CommandSubscribe_Failover:
		s.dispatcher = dispatch.NewFailover(view, s.Cursor, s.topic.name.Partition())
	default:
		s.shared = dispatch.NewShared(view, s.Cursor, wanted.sharing)
		s.dispatcher = s.shared
		s.applyPolicy()
	}
}

func (s *subscription) stopIfEmpty() {
	if len(s.consumers) == 0 {
		s.leaveSeat()
		s.dispatcher, s.shared, s.current = nil, nil, entry.Entry{}
		s.reader.Release()
		s.topic.dispatching.Leave(&s.place)
	}
}

func (s *subscription) leaveSeat() {
	if s.dispatcher == nil {
		return
	}
	all, last := s.topic.attended, len(s.topic.attended)-1
	all[last].seat = s.seat
	all[s.seat] = all[last]
	all[last], s.topic.attended = nil, all[:last]
}

func (s *subscription) applyPolicy() {
	if rules := &s.topic.policy; s.shared != nil && s.durable {
		s.shared.Limit(rules.UnackedPerConsumer, rules.UnackedPerSubscription)
		s.soon.Fire()
	}
}
