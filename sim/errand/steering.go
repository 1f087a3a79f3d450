package errand

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/model"
	"geminga/sim/cast"
	"geminga/sim/draw"
)

const (
	anchored = "anchored" // Never moves, so the topic keeps every entry.
	steered  = "steered"
)

// helm moves one cursor about a terminated topic, and so knows at every step where it must be. It
// gives no call up, since one that the topic had begun could then take effect after the next.
type helm struct {
	*runner
	subject wire.Topic
	ids     []wire.MessageID
	passed  int // Entries that the cursor has passed.
}

func (r *runner) steer() {
	h := &helm{runner: r, subject: r.topic(fmt.Sprintf("course-%d", r.written))}
	h.prepare()
	for range 5 {
		h.move()
	}
	h.survey()
	h.dismantle()
}

func (h *helm) do(doing string, call cast.Call, final ...error) bool {
	return h.Persist(doing, func() error { return h.site.Ask(h.Task, call) }, final...) == nil
}

func (h *helm) prepare() {
	h.createTopic(h.subject, 0)
	for _, name := range []string{anchored, steered} {
		h.do("creating a subscription", func(t *env.Task, a *broker.Admin) error {
			return a.CreateSubscription(t, h.subject, name, wire.Earliest(), map[string]string{"first": name})
		}, broker.ErrExists)
	}
	c := h.connect()
	producer := h.router(c, client.ProducerOptions{Topic: h.subject.String()})
	var confirmed []wire.MessageID
	for range 2 + h.env.Rand.IntN(5) {
		if _, receipt, ok := h.post(producer, nil); ok && receipt.ID != wire.Earliest() {
			confirmed = append(confirmed, receipt.ID)
		}
	}
	c.Close()
	query(h.runner, "terminating its topic", func(t *env.Task, a *broker.Admin) (wire.MessageID, error) { return a.Terminate(t, h.subject) })
	for id, found := h.peek(anchored, 1); found; id, found = h.peek(anchored, len(h.ids)+1) {
		h.ids = append(h.ids, id)
	}
	for _, id := range confirmed {
		h.require(slices.Contains(h.ids, id), model.Durable, "%v was confirmed, and peeks show only %v", id, h.ids)
	}
}

func (h *helm) peek(subscription string, n int) (id wire.MessageID, found bool) {
	found = h.do("peeking", func(t *env.Task, a *broker.Admin) error {
		peeked, err := a.Peek(t, h.subject, subscription, int64(n))
		id = peeked.ID
		return err
	}, broker.ErrNotFound)
	return id, found
}

// course is a call, and how many entries the cursor has passed after it.
type course struct {
	what   string
	passed int
	call   cast.Call
}

func (h *helm) courses() []course {
	type (
		task  = *env.Task
		admin = *broker.Admin
	)
	name, all, skipped := h.subject, len(h.ids), h.env.Rand.IntN(4)
	onBundle := func(call func(task, admin, broker.Bundle) error) cast.Call {
		return func(t task, a admin) error {
			bundle, err := a.BundleOf(t, name)
			if err != nil {
				return err
			}
			return call(t, a, bundle)
		}
	}
	skip := course{"skipping", min(h.passed+skipped, all), func(t task, a admin) error { return a.Skip(t, name, steered, int64(skipped)) }}
	courses := []course{
		skip, skip,
		{"rewinding by time", 0, func(t task, a admin) error { return a.ResetCursorToTime(t, name, steered, 0) }},
		{"clearing", all, func(t task, a admin) error { return a.ClearBacklog(t, name, steered) }},
		{"expiring nothing", h.passed, func(t task, a admin) error { return a.Expire(t, name, topic.EverySubscription, 10_000*time.Hour) }},
		{"clearing a bundle", all, onBundle(func(t task, a admin, b broker.Bundle) error { return a.ClearBundleBacklog(t, b, steered) })},
		{"unloading a bundle", h.passed, onBundle(func(t task, a admin, b broker.Bundle) error { return a.UnloadBundle(t, b, "") })},
	}
	if all == 0 {
		return courses
	}
	at, excluded := h.env.Rand.IntN(all), h.env.Rand.IntN(2)
	place := topic.Place{ID: h.ids[at], Excluded: excluded == 1}
	reset := course{"resetting", at + excluded, func(t task, a admin) error { return a.ResetCursor(t, name, steered, place) }}
	return append(courses, reset, reset,
		course{"resetting to a first member", at, func(t task, a admin) error {
			return a.ResetCursor(t, name, steered, topic.Place{ID: place.ID, Member: new(int32(0))})
		}},
		course{"expiring", max(h.passed, at+1-excluded), func(t task, a admin) error { return a.ExpireThrough(t, name, steered, place) }},
	)
}

// move makes one attempt. If that fails it has taken effect once or not at all.
func (h *helm) move() {
	c := draw.Pick(h.env.Rand, h.courses()...)
	h.Doing = c.what
	unknown := h.Failed(h.site.Ask(h.Task, c.call))
	passed := len(h.ids) - int(h.subscription(steered).BacklogEntries)
	h.require(passed == c.passed || unknown && passed == h.passed, model.Cursor,
		"%s should take the cursor from %d to %d, and it is at %d (outcome unknown: %t)", c.what, h.passed, c.passed, passed, unknown)
	h.passed = max(passed, 0)
	id, found := h.peek(steered, 1)
	h.require(found == (h.passed < len(h.ids)) && (!found || id == h.ids[h.passed]), model.Cursor, "%v (%t) comes after %d of %v", id, found, h.passed, h.ids)
}

// subscription is the zero value for one that does not exist.
func (h *helm) subscription(name string) topic.SubscriptionStats {
	all := query(h.runner, "listing subscriptions", func(t *env.Task, a *broker.Admin) ([]topic.SubscriptionStats, error) {
		return a.Subscriptions(t, h.subject)
	})
	if i := slices.IndexFunc(all, func(s topic.SubscriptionStats) bool { return s.Name == name }); i >= 0 {
		return all[i]
	}
	return topic.SubscriptionStats{}
}

func (h *helm) survey() {
	if len(h.ids) == 0 {
		return
	}
	var last topic.LastMessage
	var newest topic.Peeked
	var first wire.MessageID
	var layout topic.Layout
	var stats topic.Stats
	h.do("asking about its topic", func(t *env.Task, a *broker.Admin) (err error) {
		if last, err = a.LastMessage(t, h.subject); err != nil {
			return err
		}
		if newest, err = a.PeekFromEnd(t, h.subject, 1); err != nil {
			return err
		}
		if first, err = a.MessageIDAt(t, h.subject, 0); err != nil {
			return err
		}
		if stats, err = a.DatedStats(t, h.subject); err != nil {
			return err
		}
		layout, err = a.Layout(t, h.subject)
		return err
	})
	want := h.ids[len(h.ids)-1]
	h.require(first == h.ids[0] && last.ID == want && newest.ID == want && layout.Last == want && layout.Added == int64(len(h.ids)), wrongAnswer,
		"it holds %v, but the first is %v, the last %v or %v, and the layout %+v", h.ids, first, last.ID, newest.ID, layout)
	for i := range stats.Subscriptions {
		s := &stats.Subscriptions[i]
		h.require(s.Oldest > 0 == (s.BacklogEntries > 0), wrongAnswer, "a backlog of %d dates from %d", s.BacklogEntries, s.Oldest)
	}
}

func (h *helm) dismantle() {
	properties := map[string]string{"second": h.name}
	h.do("setting properties", func(t *env.Task, a *broker.Admin) error {
		return a.SetSubscriptionProperties(t, h.subject, steered, properties)
	})
	got := h.subscription(steered).Properties.Map()
	h.require(maps.Equal(got, properties), wrongAnswer, "its properties are %v", got)
	h.do("unsubscribing a bundle", func(t *env.Task, a *broker.Admin) error {
		bundle, err := a.BundleOf(t, h.subject)
		if err != nil {
			return err
		}
		return a.UnsubscribeBundle(t, bundle, steered)
	})
	h.require(h.subscription(steered).Name == "", model.Cursor, "a subscription is back after its deletion")
	h.do("truncating", func(t *env.Task, a *broker.Admin) error { return a.Truncate(t, h.subject) })
	id, found := h.peek("", 1)
	h.require(!found, wrongAnswer, "%v is left after a truncation", id)
	h.deleteTopic(h.subject)
}
