package node

import (
	"math"
	"time"

	"geminga/impl/meta"
	"geminga/impl/policy"
)

func defaultPolicies() policy.Effective {
	unlimited := policy.Rate{Period: time.Second}
	return policy.Effective{
		UnackedPerConsumer: 50_000, UnackedPerSubscription: 200_000,
		PublishRate: unlimited, DispatchRate: unlimited, SubscriptionDispatchRate: unlimited, ReplicatorDispatchRate: unlimited,
		SubscribeRate:            policy.SubscribeRate{Period: 30 * time.Second},
		SchemaCompatibility:      policy.Full,
		SchemaAutoUpdate:         true,
		DelayedDelivery:          policy.DelayedDelivery{Active: true, Tick: time.Second},
		AutoTopicCreation:        policy.AutoTopicCreation{Allowed: true, Partitions: 1},
		AutoSubscriptionCreation: true,
		SnapshotInterval:         2 * time.Minute,
		InactiveTopics:           policy.InactiveTopics{Mode: policy.WhenNoSubscriptions, After: time.Minute},
	}
}

// defaults fills in the policies that no single setting stands for.
func (s *Settings) defaults() policy.Effective {
	d, quorum := s.quota.policies().Over(s.broker.Defaults), s.broker.Topic.Messages.Quorum
	d.SubscriptionDispatchRate.RelativeToPublish = d.DispatchRate.RelativeToPublish
	d.Persistence.Ensemble = max(d.Persistence.Ensemble, quorum.Write)
	d.Persistence.WriteQuorum, d.Persistence.AckQuorum = quorum.Write, quorum.Ack
	return d
}

func limit(field *int64) value { return count[int64]{field, 1, math.MaxInt32}.orOff(0) }

func oneOf[Word ~string](field *Word, words ...Word) value {
	var options []option[Word]
	for _, word := range words {
		options = append(options, option[Word]{string(word), word})
	}
	return choice[Word]{field, options}
}

func (s *Settings) rateTable() []setting {
	d := &s.broker.Defaults
	return []setting{
		{"maxPublishRatePerTopicInMessages", limit(&d.PublishRate.Messages), "Messages that one partition takes in a second. 0: no limit."},
		{"maxPublishRatePerTopicInBytes", byteCount(&d.PublishRate.Bytes).orOff(0), "The same in bytes."},
		{"dispatchThrottlingRatePerTopicInMsg", limit(&d.DispatchRate.Messages), "Messages that one partition delivers in a second. 0: no limit."},
		{"dispatchThrottlingRatePerTopicInByte", byteCount(&d.DispatchRate.Bytes).orOff(0), "The same in bytes."},
		{"dispatchThrottlingRatePerSubscriptionInMsg", limit(&d.SubscriptionDispatchRate.Messages), "Messages that one subscription of a partition delivers in a second. 0: no limit."},
		{"dispatchThrottlingRatePerSubscriptionInByte", byteCount(&d.SubscriptionDispatchRate.Bytes).orOff(0), "The same in bytes."},
		{"dispatchThrottlingRateRelativeToPublishRate", flag(&d.DispatchRate.RelativeToPublish), "Whether those four are on top of what is being published."},
		{"subscribeThrottlingRatePerConsumer", limit(&d.SubscribeRate.PerConsumer), "Times that one consumer may subscribe to a partition in a period. 0: no limit."},
		{"subscribeRatePeriodPerConsumerInSecond", duration{&d.SubscribeRate.Period, time.Second}, "That period."},
	}
}

func (s *Settings) contentTable() []setting {
	d := &s.broker.Defaults
	return []setting{
		{"schemaCompatibilityStrategy", oneOf(&d.SchemaCompatibility, policy.Compatibilities()...), "What a new version of a schema must have in common with earlier ones."},
		{"isSchemaValidationEnforced", flag(&d.SchemaValidation), "Whether a producer with no schema is refused on a topic that has one."},
		{"isAllowAutoUpdateSchemaEnabled", flag(&d.SchemaAutoUpdate), "Whether a client may add a version of a schema."},
		{"brokerServiceCompactionThresholdInBytes", byteCount(&d.CompactionThreshold).orOff(0), "Uncompacted bytes that start a topic's compaction. 0: never."},
		{"brokerDeduplicationSnapshotIntervalSeconds", duration{&d.SnapshotInterval, time.Second}.orOff(0), "The longest that a deduplicating topic's new entries go without a snapshot. 0: no limit."},
		{"delayedDeliveryEnabled", flag(&d.DelayedDelivery.Active), "Whether a message may name a time for its delivery. If not, it is delivered at once."},
		{"delayedDeliveryMaxDelayInMillis", duration{&d.DelayedDelivery.DelayMax, time.Millisecond}.orOff(0), "The longest delay that a message may ask for. 0: no limit."},
		{"delayedDeliveryTickTimeMillis", duration{&d.DelayedDelivery.Tick, time.Millisecond}, "How late a delayed message may be. The broker's own tick is 16 ms, whatever this says."},
		{"managedLedgerDefaultEnsembleSize", count[int]{&d.Persistence.Ensemble, 1, math.MaxInt32}.orOff(0), "Only shown in the persistence policy, as at least the write quorum: ledgers are not striped."},
	}
}

func (s *Settings) limitTable() []setting {
	d := &s.broker.Defaults
	return []setting{
		{"maxProducersPerTopic", limit(&d.ProducersMax), "Producers on one partition. 0: no limit."},
		{"maxConsumersPerTopic", limit(&d.ConsumersMax), "Consumers and readers on one partition. 0: no limit."},
		{"maxConsumersPerSubscription", limit(&d.ConsumersPerSubscriptionMax), "Consumers on one subscription of a partition. 0: no limit."},
		{"maxSubscriptionsPerTopic", limit(&d.SubscriptionsMax), "Subscriptions on one partition, those of readers too. 0: no limit."},
		{"maxTopicsPerNamespace", limit(&d.TopicsMax), "Plain topics and partitions in one namespace. 0: no limit."},
	}
}

func (s *Settings) lifeTable() []setting {
	d := &s.broker.Defaults
	return []setting{
		{"allowAutoTopicCreation", flag(&d.AutoTopicCreation.Allowed), "Whether a topic is created when a client first uses it."},
		{"allowAutoTopicCreationType", choice[bool]{&d.AutoTopicCreation.Partitioned, []option[bool]{{"non-partitioned", false}, {"partitioned", true}}}, "The kind of such a topic: non-partitioned or partitioned."},
		{"defaultNumPartitions", count[int]{&d.AutoTopicCreation.Partitions, 1, meta.PartitionsMax}, "Its partitions, if it is partitioned."},
		{"allowAutoSubscriptionCreation", flag(&d.AutoSubscriptionCreation), "Whether a durable subscription is created when a client first names it."},
		{"subscriptionExpirationTimeMinutes", duration{&d.SubscriptionExpiry, time.Minute}.orOff(0), "How long a subscription lasts with no consumer. 0: for good."},
		{"brokerDeleteInactiveTopicsEnabled", flag(&d.InactiveTopics.Delete), "Whether a topic that nobody uses is deleted."},
		{"brokerDeleteInactiveTopicsMode", oneOf(&d.InactiveTopics.Mode, policy.WhenNoSubscriptions, policy.WhenCaughtUp), "Which topics: delete_when_no_subscriptions or delete_when_subscriptions_caught_up."},
		{"brokerDeleteInactiveTopicsMaxInactiveDurationSeconds", duration{&d.InactiveTopics.After, time.Second}, "How long such a topic lasts."},
	}
}
