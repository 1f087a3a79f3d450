package rest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

func (c *call) statsCall() partitionCall[topic.Stats] {
	if c.flag("getEarliestTimeInBacklog", false) {
		return datedStatsCall()
	}
	return statsCall()
}

func getStats(c *call) (reply, error) {
	described, err := c.admin.Describe(c.task, c.topic, false)
	if err != nil {
		return nil, err
	}
	stats, err := c.statsCall().run(c.admin, c.task, c.topic)
	if errors.Is(err, broker.ErrWrongKind) {
		err = fmt.Errorf("plain topic %s %w: it is partitioned, so ask for its partitioned-stats", c.topic, broker.ErrNotFound)
	}
	return func(w http.ResponseWriter) {
		body := c.newTopicBody(described.Created)
		body.add(stats)
		writeJSON(w, http.StatusOK, body)
	}, err
}

type partitionedBody struct {
	*topicBody
	Metadata   partitionsBody        `json:"metadata"`
	Partitions map[string]*topicBody `json:"partitions"`
}

func getPartitionedStats(c *call) (reply, error) {
	described, err := c.describePartitioned()
	if err != nil {
		return nil, err
	}
	body := partitionedBody{
		topicBody:  c.newTopicBody(described.Created),
		Metadata:   partitionsBody{Partitions: number(described.Partitions), Properties: described.Properties},
		Partitions: map[string]*topicBody{},
	}
	return c.offLoop(func() (reply, error) {
		gathered := gather(&body)
		defer gathered.release()
		err := c.statsCall().onEach(c, described.Partitions, func(partition wire.Topic, stats topic.Stats) error {
			body.add(stats)
			if c.flag("perPartition", true) {
				own := c.newTopicBody(described.Created)
				own.add(stats)
				body.Partitions[partition.String()] = own
			}
			return gathered.grew(weigh(stats))
		})
		return asJSON(body), err
	}), nil
}

type inflow struct {
	Messages    int64   `json:"msgInCounter"`
	Bytes       int64   `json:"bytesInCounter"`
	Rate        float64 `json:"msgRateIn"`
	Throughput  float64 `json:"msgThroughputIn"`
	AverageSize float64 `json:"averageMsgSize"`
}

func (f *inflow) add(traffic topic.Traffic) {
	f.Messages, f.Bytes = f.Messages+traffic.Messages, f.Bytes+traffic.Bytes
	f.Rate, f.Throughput = f.Rate+traffic.MessageRate, f.Throughput+traffic.ByteRate
	if f.Rate > 0 {
		f.AverageSize = f.Throughput / f.Rate
	}
}

type outflow struct {
	MessagesOut   int64   `json:"msgOutCounter"`
	BytesOut      int64   `json:"bytesOutCounter"`
	RateOut       float64 `json:"msgRateOut"`
	ThroughputOut float64 `json:"msgThroughputOut"`
}

func (f *outflow) add(traffic topic.Traffic) {
	f.MessagesOut, f.BytesOut = f.MessagesOut+traffic.Messages, f.BytesOut+traffic.Bytes
	f.RateOut, f.ThroughputOut = f.RateOut+traffic.MessageRate, f.ThroughputOut+traffic.ByteRate
}

// topicBody is the sum of one or more topics' statistics. Its collections are never null.
type topicBody struct {
	inflow
	outflow
	StorageBytes      int64                        `json:"storageSize"`
	BacklogBytes      int64                        `json:"backlogSize"`
	Oldest            env.WallTime                 `json:"earliestMsgPublishTimeInBacklogs"`
	Deduplication     string                       `json:"deduplicationStatus"`
	Created           env.WallTime                 `json:"topicCreationTimeStamp"`
	LastPublish       env.WallTime                 `json:"lastPublishTimestamp"`
	WaitingPublishers int                          `json:"waitingPublishers"`
	Publishers        []publisherBody              `json:"publishers"`
	Subscriptions     map[string]*subscriptionBody `json:"subscriptions"`
	Replication       replicationBodies            `json:"replication"`

	withoutPublishers, withoutConsumers bool
}

func (c *call) newTopicBody(created env.WallTime) *topicBody {
	return &topicBody{
		Created: created, Deduplication: "Disabled", Publishers: []publisherBody{}, Subscriptions: map[string]*subscriptionBody{},
		Replication:       replicationBodies{},
		withoutPublishers: c.flag("excludePublishers", false), withoutConsumers: c.flag("excludeConsumers", false),
	}
}

func (b *topicBody) add(stats topic.Stats) {
	b.inflow.add(stats.Published)
	b.StorageBytes += stats.StorageBytes
	b.BacklogBytes += stats.BacklogBytes
	b.WaitingPublishers += stats.WaitingProducers
	b.LastPublish = max(b.LastPublish, stats.LastPublish)
	if b.Replication.add(stats); stats.Deduplication {
		b.Deduplication = "Enabled"
	}
	for _, producer := range stats.Producers {
		if !b.withoutPublishers {
			b.Publishers = append(b.Publishers, newPublisherBody(producer))
		}
	}
	for _, subscription := range stats.Subscriptions {
		b.outflow.add(subscription.Delivered)
		b.Oldest = earlier(b.Oldest, subscription.Oldest)
		sum := b.Subscriptions[subscription.Name]
		if sum == nil {
			sum = &subscriptionBody{Type: "None", Consumers: []consumerBody{}}
			b.Subscriptions[subscription.Name] = sum
		}
		sum.add(subscription, b.withoutConsumers)
	}
}

// earlier takes zero for no time at all.
func earlier(one, other env.WallTime) env.WallTime {
	return min(cmp.Or(one, other), cmp.Or(other, one))
}

type clientBody struct {
	Address  string      `json:"address"`
	Version  string      `json:"clientVersion"`
	Since    string      `json:"connectedSince"`
	Metadata topic.Pairs `json:"metadata"`
}

func newClientBody(client topic.Client, since env.WallTime, metadata topic.Pairs) clientBody {
	return clientBody{Address: client.Address, Version: client.Version, Since: formatTime(since), Metadata: metadata}
}

type publisherBody struct {
	clientBody
	inflow
	ID         uint64 `json:"producerId"`
	Name       string `json:"producerName"`
	AccessMode string `json:"accessMode"`
	// Partial is false because publishers of partitions are listed one by one, never merged by name.
	Partial bool `json:"supportsPartialProducer"`
}

func newPublisherBody(stats topic.ProducerStats) publisherBody {
	body := publisherBody{
		clientBody: newClientBody(stats.Client, stats.Since, stats.Metadata),
		ID:         uint64(stats.ID), Name: stats.Name, AccessMode: stats.AccessMode.String(),
	}
	body.add(stats.Published)
	return body
}

type drainingBody struct {
	DrainingCount   int   `json:"drainingHashesCount"`
	DrainingUnacked int64 `json:"drainingHashesUnackedMessages"`
}

func (b *drainingBody) add(slots []topic.DrainingSlot) {
	b.DrainingCount += len(slots)
	for _, slot := range slots {
		b.DrainingUnacked += slot.Unacked
	}
}

// activity is that of one consumer, or of all that a subscription has now.
type activity struct {
	AckRate      float64      `json:"messageAckRate"`
	LastFlow     env.WallTime `json:"lastConsumedFlowTimestamp"`
	LastAck      env.WallTime `json:"lastAckedTimestamp"`
	LastDelivery env.WallTime `json:"lastConsumedTimestamp"`
}

func (a *activity) add(stats topic.ConsumerStats) {
	a.AckRate += stats.Acked.MessageRate
	a.LastFlow, a.LastAck, a.LastDelivery = max(a.LastFlow, stats.LastFlow), max(a.LastAck, stats.LastAck), max(a.LastDelivery, stats.LastDelivery)
}

type subscriptionBody struct {
	outflow
	drainingBody
	activity
	Type           string           `json:"type"`
	Durable        bool             `json:"isDurable"`
	Replicated     bool             `json:"isReplicated"`
	ActiveConsumer string           `json:"activeConsumerName,omitempty"`
	KeySharedMode  string           `json:"keySharedMode,omitempty"`
	Backlog        int64            `json:"msgBacklog"`
	BacklogBytes   int64            `json:"backlogSize"`
	Undelayed      int64            `json:"msgBacklogNoDelayed"`
	Oldest         env.WallTime     `json:"earliestMsgPublishTimeInBacklog"`
	OutOfOrder     bool             `json:"allowOutOfOrderDelivery"`
	Delayed        int64            `json:"msgDelayed"`
	Unacked        int64            `json:"unackedMessages"`
	Blocked        bool             `json:"blockedSubscriptionOnUnackedMsgs"`
	RedeliveryRate float64          `json:"msgRateRedeliver"`
	ExpiryRate     float64          `json:"msgRateExpired"`
	Expired        int64            `json:"totalMsgExpired"`
	Properties     topic.Properties `json:"subscriptionProperties"`
	Consumers      []consumerBody   `json:"consumers"`
	// HeldBack is always empty: a consumer that joins waits for single slots, never for the cursor.
	HeldBack struct{} `json:"consumersAfterMarkDeletePosition"`
}

func (b *subscriptionBody) add(stats topic.SubscriptionStats, withoutConsumers bool) {
	b.outflow.add(stats.Delivered)
	b.Durable, b.Blocked = b.Durable || stats.Durable, b.Blocked || stats.PausedByUnacked
	b.ActiveConsumer, b.Replicated = cmp.Or(b.ActiveConsumer, stats.ActiveConsumer), b.Replicated || stats.Replicated
	b.Backlog += stats.BacklogEntries
	b.BacklogBytes += stats.BacklogBytes
	b.Delayed += stats.DelayedEntries
	b.Undelayed += max(stats.BacklogEntries-stats.DelayedEntries, 0)
	b.Oldest = earlier(b.Oldest, stats.Oldest)
	b.Unacked += stats.Unacked
	b.RedeliveryRate += stats.Redelivered.MessageRate
	b.ExpiryRate += stats.Expired.MessageRate
	b.Expired += stats.Expired.Messages
	b.Properties = b.Properties.With(stats.Properties)
	for _, consumer := range stats.Consumers {
		b.Type, b.OutOfOrder = stats.Type.String(), stats.Sharing.OutOfOrder
		b.activity.add(consumer)
		if stats.Sharing.Sticky {
			b.KeySharedMode = pb.KeySharedMode_STICKY.String()
		} else if stats.Sharing.ByKey {
			b.KeySharedMode = pb.KeySharedMode_AUTO_SPLIT.String()
		}
		b.drainingBody.add(consumer.Draining)
		if !withoutConsumers {
			b.Consumers = append(b.Consumers, newConsumerBody(consumer))
		}
	}
}

type consumerBody struct {
	clientBody
	outflow
	drainingBody
	activity
	Name     string     `json:"consumerName"`
	Permits  int64      `json:"availablePermits"`
	Unacked  int64      `json:"unackedMessages"`
	Blocked  bool       `json:"blockedConsumerOnUnackedMsgs"`
	Ranges   [][2]int32 `json:"keyHashRangeArrays"`
	Draining []hashBody `json:"drainingHashes"`
}

// hashBody is a slot that has moved on, and that the consumer which lists it still blocks.
type hashBody struct {
	Slot    int32 `json:"hash"`
	Unacked int64 `json:"unackMsgs"`
	Waiting int64 `json:"blockedAttempts"`
}

func newConsumerBody(stats topic.ConsumerStats) consumerBody {
	body := consumerBody{
		clientBody: newClientBody(stats.Client, stats.Since, stats.Metadata),
		Name:       stats.Name, Permits: stats.Permits, Unacked: stats.Unacked, Blocked: stats.PausedByUnacked,
		Ranges: [][2]int32{}, Draining: []hashBody{},
	}
	body.outflow.add(stats.Delivered)
	body.activity.add(stats)
	body.drainingBody.add(stats.Draining)
	for _, slots := range stats.Ranges {
		body.Ranges = append(body.Ranges, [2]int32{int32(slots.First), int32(slots.Last)})
	}
	for _, slot := range stats.Draining {
		body.Draining = append(body.Draining, hashBody{Slot: int32(slot.Slot), Unacked: slot.Unacked, Waiting: slot.Waiting})
	}
	return body
}
