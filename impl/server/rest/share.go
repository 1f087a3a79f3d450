package rest

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/wire"
)

// share is one partition's or one bundle's part of a call. Where another broker owns that part, it
// is asked by a public route, so it judges the request as it would a client's.
type share[Result any] struct {
	run            func(*env.Task, *broker.Admin) (Result, error)
	method, target string
	body           []byte
}

// ask runs off the loop.
func (s share[Result]) ask(c *call) (Result, error) {
	var local Result
	err := c.shell.run(c.request.Context(), func(t *env.Task, admin *broker.Admin) (err error) {
		local, err = s.run(t, admin)
		return err
	})
	if moved, elsewhere := errors.AsType[*broker.NotOwnerError](err); elsewhere {
		return resultOf[Result](c, moved, s.method, s.target, s.body)
	}
	if err != nil {
		return *new(Result), err
	}
	return local, nil
}

func pathOf(name wire.Topic) string {
	domain, _, _ := strings.Cut(name.String(), ":")
	return "/admin/v2/" + domain + "/" + name.Namespace() + "/" + url.PathEscape(name.Local())
}

// shareOf is this very request, about another topic.
func shareOf[Result any](c *call, member wire.Topic, run func(*broker.Admin, *env.Task, wire.Topic) (Result, error)) share[Result] {
	const throughTopic = 7 // "", admin, v2, domain, tenant, namespace, topic
	parts := strings.SplitN(c.request.URL.EscapedPath(), "/", throughTopic+1)
	return share[Result]{
		run:    func(t *env.Task, a *broker.Admin) (Result, error) { return run(a, t, member) },
		method: c.request.Method, target: pathOf(member) + "/" + parts[throughTopic] + "?" + c.request.URL.RawQuery, body: c.body,
	}
}

// onMembers serves a call on a plain topic or a partition, or on each partition of a partitioned
// topic. Partitions need not have the same subscriptions, so that one is missing or exists already is
// an error only if it is so on all of them. Any other error ends the call.
func onMembers[Result any](c *call, run func(*broker.Admin, *env.Task, wire.Topic) (Result, error), answer func([]Result) reply) (reply, error) {
	described, err := c.admin.Describe(c.task, c.topic, false)
	if err != nil {
		return nil, err
	}
	if described.Partitions == 0 {
		result, err := run(c.admin, c.task, c.topic)
		return answer([]Result{result}), err
	}
	return c.offLoop(func() (reply, error) {
		var results []Result
		var refusal error
		gathered := gather(&results)
		defer gathered.release()
		for _, member := range broker.Members(c.topic, described.Partitions) {
			switch result, err := shareOf(c, member, run).ask(c); {
			case err == nil:
				results = append(results, result)
				if err := gathered.grew(weigh(result)); err != nil {
					return nil, err
				}
			case statusOf(err) == http.StatusNotFound, statusOf(err) == http.StatusConflict:
				refusal = err
			default:
				return nil, err
			}
		}
		if len(results) == 0 {
			return nil, refusal
		}
		return answer(results), nil
	}), nil
}

// changeMembers is onMembers for a call that has no result.
func (c *call) changeMembers(change func(*broker.Admin, *env.Task, wire.Topic) error) (reply, error) {
	return onMembers(c, func(a *broker.Admin, t *env.Task, member wire.Topic) (struct{}, error) {
		return struct{}{}, change(a, t, member)
	}, func([]struct{}) reply { return nil })
}
