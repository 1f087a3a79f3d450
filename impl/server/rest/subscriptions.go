package rest

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/topic"
	"geminga/impl/wire"
)

func subscriptionRoutes() []route {
	const one = "{T}/subscription/{subscription}"
	return []route{
		{http.MethodGet, "{T}/subscriptions", listSubscriptions},
		{http.MethodPut, one, createSubscription},
		{http.MethodDelete, one, deleteSubscription},
		{http.MethodGet, one + "/properties", getSubscriptionProperties},
		{http.MethodPut, one + "/properties", setSubscriptionProperties},
		{http.MethodPost, one + "/resetcursor", resetCursor},
		{http.MethodPost, one + "/resetcursor/{millis}", resetCursorToTime},
		{http.MethodPost, one + "/skip/{entries}", skip},
		{http.MethodPost, one + "/skip_all", skipAll},
		{http.MethodPost, one + "/expireMessages", expireThrough},
		{http.MethodPost, one + "/expireMessages/{seconds}", expire},
		{http.MethodPost, "{T}/all_subscription/expireMessages/{seconds}", expire},
		{http.MethodGet, one + "/position/{position}", peek},
	}
}

// subscription is the name in the path, or topic.EverySubscription.
func (c *call) subscription() string { return c.request.PathValue("subscription") }

// unescapeSubscription undoes the second escaping that Pulsar's clients give the name, except in
// grants. It changes the request, so that authorization and the handler see the same name.
func unescapeSubscription(request *http.Request) {
	once := request.PathValue("subscription")
	if strings.Contains(request.Pattern, "/permissions/") || !strings.Contains(once, "%") && strings.Contains(request.URL.EscapedPath(), once) {
		return // Go's client leaves a plus as it is, while Java's escaped plus is a space.
	}
	if twice, err := url.QueryUnescape(once); err == nil {
		request.SetPathValue("subscription", twice)
	}
}

func subscriptionNames(a *broker.Admin, t *env.Task, member wire.Topic, onlyDurable, onlyReplicated bool) ([]string, error) {
	all, err := a.Subscriptions(t, member)
	names := []string{}
	for i := range all {
		if (all[i].Durable || !onlyDurable) && (all[i].Replicated || !onlyReplicated) {
			names = append(names, all[i].Name)
		}
	}
	return names, err
}

func listSubscriptions(c *call) (reply, error) {
	return onMembers(c, func(a *broker.Admin, t *env.Task, member wire.Topic) ([]string, error) {
		return subscriptionNames(a, t, member, c.flag("onlyDurable", false), c.flag("onlyReplicated", false))
	}, func(lists [][]string) reply {
		names := slices.Concat(lists...)
		slices.Sort(names)
		return asJSON(append([]string{}, slices.Compact(names)...))
	})
}

// placeBody is a message id, and what may come with one.
type placeBody struct {
	Ledger     *number           `json:"ledgerId"`
	Entry      *number           `json:"entryId"`
	Member     *number           `json:"batchIndex"`
	Excluded   bool              `json:"excluded"`
	Properties map[string]string `json:"properties"`
}

func (b placeBody) place() (topic.Place, error) {
	if b.Ledger == nil || b.Entry == nil {
		return topic.Place{}, fmt.Errorf("%w: its body needs a ledgerId and an entryId", errMalformed)
	}
	place := topic.Place{ID: wire.MessageID{Ledger: int64(*b.Ledger), Entry: int64(*b.Entry)}, Excluded: b.Excluded}
	if b.Member != nil && *b.Member >= 0 {
		place.Member = new(int32(min(*b.Member, math.MaxInt32)))
	}
	return place, nil
}

func (c *call) place() (topic.Place, error) {
	body, err := requiredBody[placeBody](c)
	if err != nil {
		return topic.Place{}, err
	}
	return body.place()
}

func createSubscription(c *call) (reply, error) {
	start := topic.Place{ID: wire.Latest()}
	body, err := optionalBody[placeBody](c)
	if err == nil && (body.Ledger != nil || body.Entry != nil) {
		start, err = body.place()
	}
	if err != nil {
		return nil, err
	}
	create := func(a *broker.Admin, t *env.Task, member wire.Topic) error {
		err := a.CreateSubscription(t, member, c.subscription(), start.ID, body.Properties)
		if err == nil && c.flag("replicated", false) {
			err = a.SetReplicated(t, member, c.subscription(), true)
		}
		return err
	}
	switch described, err := c.admin.Describe(c.task, c.topic, c.topic.Persistent()); {
	case err != nil:
		return nil, err
	case described.Partitions == 0: // It may be yet to be created.
		return nil, create(c.admin, c.task, c.topic)
	}
	return c.changeMembers(create)
}

// extendSubscriptions gives partitions the durable subscriptions of the first, so that what is
// published to them before consumers notice them is kept. It runs off the loop.
func (c *call) extendSubscriptions(partitions []wire.Topic) error {
	if len(partitions) == 0 {
		return nil
	}
	first := c.topic.WithPartition(0)
	list := func(onlyReplicated bool) ([]string, error) {
		return share[[]string]{
			method: http.MethodGet, target: fmt.Sprintf("%s/subscriptions?onlyDurable=true&onlyReplicated=%t", pathOf(first), onlyReplicated),
			run: func(t *env.Task, a *broker.Admin) ([]string, error) {
				return subscriptionNames(a, t, first, true, onlyReplicated)
			},
		}.ask(c)
	}
	names, err := list(false)
	replicated, failure := list(true)
	err = cmp.Or(err, failure)
	for _, partition := range partitions {
		for i := 0; i < len(names) && err == nil; i++ {
			err = c.subscribeFromEarliest(partition, names[i], slices.Contains(replicated, names[i]))
		}
	}
	if err != nil {
		return fmt.Errorf("%s has grown, but its new partitions may lack subscriptions; ask again with force=true: %w", c.topic, err)
	}
	return nil
}

func (c *call) subscribeFromEarliest(partition wire.Topic, name string, replicated bool) error {
	target := fmt.Sprintf("%s/subscription/%s?replicated=%t", pathOf(partition), escapeSubscription(name), replicated)
	_, err := share[struct{}]{
		method: http.MethodPut, target: target, body: []byte(`{"ledgerId":-1,"entryId":-1}`),
		run: func(t *env.Task, a *broker.Admin) (struct{}, error) {
			err := a.CreateSubscription(t, partition, name, wire.Earliest(), nil)
			if err == nil && replicated {
				err = a.SetReplicated(t, partition, name, true)
			}
			return struct{}{}, err
		},
	}.ask(c)
	if statusOf(err) == http.StatusConflict {
		return nil
	}
	return err
}

// escapeSubscription also hides dots, which a path would take for directories, and gives a space no plus.
func escapeSubscription(name string) string {
	return url.PathEscape(strings.NewReplacer(".", "%2E", "+", "%20").Replace(url.QueryEscape(name)))
}

func deleteSubscription(c *call) (reply, error) {
	return c.changeMembers(func(a *broker.Admin, t *env.Task, member wire.Topic) error {
		return a.DeleteSubscription(t, member, c.subscription(), c.flag("force", false))
	})
}

func getSubscriptionProperties(c *call) (reply, error) {
	return onMembers(c, func(a *broker.Admin, t *env.Task, member wire.Topic) (topic.Properties, error) {
		all, err := a.Subscriptions(t, member)
		if i := slices.IndexFunc(all, func(s topic.SubscriptionStats) bool { return s.Name == c.subscription() }); i >= 0 {
			return all[i].Properties, err
		}
		return nil, cmp.Or(err, fmt.Errorf("subscription %.300q of %s %w", c.subscription(), member, broker.ErrNotFound))
	}, func(each []topic.Properties) reply {
		var merged topic.Properties
		for _, properties := range each {
			merged = merged.With(properties)
		}
		return asJSON(merged)
	})
}

func setSubscriptionProperties(c *call) (reply, error) {
	properties, err := optionalBody[map[string]string](c)
	if err != nil {
		return nil, err
	}
	return c.changeMembers(func(a *broker.Admin, t *env.Task, member wire.Topic) error {
		return a.SetSubscriptionProperties(t, member, c.subscription(), properties)
	})
}

// resetCursor takes a partitioned topic only with an id that means the same on every partition.
func resetCursor(c *call) (reply, error) {
	place, err := c.place()
	if err != nil {
		return nil, err
	}
	reset := func(a *broker.Admin, t *env.Task, member wire.Topic) error {
		return a.ResetCursor(t, member, c.subscription(), place)
	}
	if place.ID == wire.Earliest() || place.ID == wire.Latest() {
		return c.changeMembers(reset)
	}
	return nil, reset(c.admin, c.task, c.topic)
}

func resetCursorToTime(c *call) (reply, error) {
	at, err := c.pathNumber("millis")
	if err != nil {
		return nil, err
	}
	return c.changeMembers(func(a *broker.Admin, t *env.Task, member wire.Topic) error {
		return a.ResetCursorToTime(t, member, c.subscription(), env.WallTime(at))
	})
}

func skip(c *call) (reply, error) {
	entries, err := c.pathNumber("entries")
	if err != nil {
		return nil, err
	}
	return nil, c.admin.Skip(c.task, c.topic, c.subscription(), int64(entries))
}

func skipAll(c *call) (reply, error) {
	return c.changeMembers(func(a *broker.Admin, t *env.Task, member wire.Topic) error {
		return a.ClearBacklog(t, member, c.subscription())
	})
}

func expire(c *call) (reply, error) {
	seconds, err := c.pathNumber("seconds")
	if err != nil {
		return nil, err
	}
	return c.changeMembers(func(a *broker.Admin, t *env.Task, member wire.Topic) error {
		return a.Expire(t, member, c.subscription(), scaled(seconds, time.Second))
	})
}

func expireThrough(c *call) (reply, error) {
	place, err := c.place()
	if err != nil {
		return nil, err
	}
	return nil, c.admin.ExpireThrough(c.task, c.topic, c.subscription(), place)
}

func peek(c *call) (reply, error) {
	position, err := c.pathNumber("position")
	if err != nil {
		return nil, err
	}
	found, err := c.admin.Peek(c.task, c.topic, c.subscription(), int64(position))
	return asEntry(found.ID, found.Entry), err
}
