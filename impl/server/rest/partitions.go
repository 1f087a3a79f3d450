package rest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/topic"
	"geminga/impl/wire"
)

// partitionsPath leads to the routes that brokers keep for each other.
const partitionsPath = "/internal/v1/"

// partitionCall is one partition's share of a call on a partitioned topic, which no one broker may
// be able to serve.
type partitionCall[Result any] struct {
	name string
	run  func(*broker.Admin, *env.Task, wire.Topic) (Result, error)
}

func statsCall() partitionCall[topic.Stats] {
	return partitionCall[topic.Stats]{"stats", (*broker.Admin).Stats}
}

func datedStatsCall() partitionCall[topic.Stats] {
	return partitionCall[topic.Stats]{"dated-stats", (*broker.Admin).DatedStats}
}

func unloadCall() partitionCall[struct{}] { return withoutResult("unload", (*broker.Admin).Unload) }

func unusedCall() partitionCall[struct{}] {
	return withoutResult("unused", (*broker.Admin).CheckUnused)
}

func withoutResult(name string, run func(*broker.Admin, *env.Task, wire.Topic) error) partitionCall[struct{}] {
	return partitionCall[struct{}]{name, func(a *broker.Admin, t *env.Task, partition wire.Topic) (struct{}, error) {
		return struct{}{}, run(a, t, partition)
	}}
}

func partitionRoutes() []route {
	return []route{statsCall().route(), datedStatsCall().route(), unloadCall().route(), unusedCall().route()}
}

func (p partitionCall[Result]) route() route {
	return route{http.MethodPost, partitionsPath + "{T}/" + p.name, func(c *call) (reply, error) {
		result, err := p.run(c.admin, c.task, c.topic)
		return asJSON(result), err
	}}
}

// onEach runs off the loop, and stops at the first error. The visitor may be nil.
func (p partitionCall[Result]) onEach(c *call, partitions int, visit func(wire.Topic, Result) error) error {
	for _, partition := range broker.Members(c.topic, partitions) {
		var result Result
		err := c.shell.run(c.request.Context(), func(t *env.Task, admin *broker.Admin) (err error) {
			result, err = p.run(admin, t, partition)
			return err
		})
		if moved, elsewhere := errors.AsType[*broker.NotOwnerError](err); elsewhere {
			result, err = p.onOwner(c, partition, moved)
		}
		if err == nil && visit != nil {
			err = visit(partition, result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p partitionCall[Result]) onOwner(c *call, partition wire.Topic, moved *broker.NotOwnerError) (result Result, err error) {
	domain := "non-persistent/"
	if partition.Persistent() {
		domain = "persistent/"
	}
	target := url.URL{Path: partitionsPath + domain + partition.Namespace() + "/" + partition.Local() + "/" + p.name}
	return resultFrom[Result](c, moved, target)
}

// resultFrom posts to one of the routes that brokers keep for each other.
func resultFrom[Result any](c *call, moved *broker.NotOwnerError, target url.URL) (result Result, err error) {
	return resultOf[Result](c, moved, http.MethodPost, target.RequestURI(), nil)
}

// resultOf decodes another broker's answer. One with no content gives the zero value.
func resultOf[Result any](c *call, moved *broker.NotOwnerError, method, target string, body []byte) (result Result, err error) {
	response, err := c.askOwner(moved, method, target, body)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	decoder := json.NewDecoder(response.Body)
	switch response.StatusCode {
	case http.StatusNoContent:
		return result, nil
	case http.StatusOK:
		err = decoder.Decode(&result)
		return result, err
	}
	refusal := &peerError{status: response.StatusCode}
	if err := decoder.Decode(refusal); err != nil {
		return result, fmt.Errorf("the broker at %s answered %q to %s", moved.Owner, response.Status, target)
	}
	return result, refusal
}

// peerError is another broker's answer, to be passed on as it is.
type peerError struct {
	status int
	Reason string `json:"reason"`
}

func (e *peerError) Error() string { return e.Reason }
