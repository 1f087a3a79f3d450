package rest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/topic"
	"geminga/impl/wire"
)

func replicationRoutes() []route {
	const status = "{T}/subscription/{subscription}/replicatedSubscriptionStatus"
	return []route{{http.MethodGet, status, getReplicatedStatus}, {http.MethodPost, status, setReplicatedStatus}}
}

func getReplicatedStatus(c *call) (reply, error) {
	return onMembers(c, func(a *broker.Admin, t *env.Task, member wire.Topic) (map[string]bool, error) {
		all, err := a.Subscriptions(t, member)
		if i := slices.IndexFunc(all, func(s topic.SubscriptionStats) bool { return s.Name == c.subscription() }); i >= 0 {
			return map[string]bool{member.String(): all[i].Replicated}, err
		}
		return nil, cmp.Or(err, fmt.Errorf("subscription %.300q of %s %w", c.subscription(), member, broker.ErrNotFound))
	}, func(each []map[string]bool) reply {
		merged := map[string]bool{}
		for _, one := range each {
			maps.Copy(merged, one)
		}
		return asJSON(merged)
	})
}

func setReplicatedStatus(c *call) (reply, error) {
	on, err := requiredBody[bool](c)
	if err != nil {
		return nil, err
	}
	return c.changeMembers(func(a *broker.Admin, t *env.Task, member wire.Topic) error {
		return a.SetReplicated(t, member, c.subscription(), on)
	})
}

// replicationBody is the traffic with one other cluster, summed over partitions.
type replicationBody struct {
	inflow
	outflow
	Backlog       int64   `json:"replicationBacklog"`
	DelaySeconds  int64   `json:"replicationDelayInSeconds"`
	ExpiryRate    float64 `json:"msgRateExpired"`
	Connected     bool    `json:"connected"`
	Inbound       string  `json:"inboundConnection,omitempty"`
	InboundSince  string  `json:"inboundConnectedSince,omitempty"`
	Outbound      string  `json:"outboundConnection,omitempty"`
	OutboundSince string  `json:"outboundConnectedSince,omitempty"`
	LastError     string  `json:"lastError,omitempty"`
}

type replicationBodies map[string]*replicationBody

func (all replicationBodies) with(cluster string) *replicationBody {
	if all[cluster] == nil {
		all[cluster] = &replicationBody{}
	}
	return all[cluster]
}

func (all replicationBodies) add(stats topic.Stats) {
	for _, r := range stats.Replicators {
		b := all.with(r.Cluster)
		b.outflow.add(r.Sent)
		b.Backlog += r.BacklogEntries
		b.ExpiryRate += r.Expired.MessageRate
		b.DelaySeconds, b.LastError = max(b.DelaySeconds, int64(r.Delay.Seconds())), cmp.Or(b.LastError, r.Trouble)
		if r.Address != "" {
			b.Connected, b.Outbound, b.OutboundSince = true, r.Address, formatTime(r.Since)
		}
	}
	for _, p := range stats.Inbound {
		b := all.with(wire.PassportIn(p.Metadata).From)
		b.inflow.add(p.Published)
		b.Inbound, b.InboundSince = p.Address, formatTime(p.Since)
	}
}
