package metrics

import (
	"geminga/impl/broker"
	"geminga/impl/topic"
)

func (o output) broker(b *broker.Observation) {
	o.put(gauge, "pulsar_broker_topics_count", "Topics that are loaded or loading.", float64(b.LoadedTopics))
	o.put(gauge, "geminga_broker_in_session", "1 if the broker holds a lease, as far as it knows.", truth(b.InSession))
	o.put(gauge, "geminga_broker_bundles", "Bundles that this broker owns.", float64(b.Bundles))
	o.put(gauge, "geminga_broker_pending_publish_bytes", "Sends that are not confirmed yet.", float64(b.PendingPublishBytes))
	o.put(gauge, "geminga_broker_pending_dispatch_bytes", "Deliveries that clients have not read yet, beyond 8 KiB for each.", float64(b.PendingDispatchBytes))
	o.put(gauge, "geminga_broker_bookie_lag_bytes", "Confirmed entries that a slow bookie has yet to store.", float64(b.Storage.LagBytes))
	o.put(gauge, "geminga_live_brokers", "Brokers that hold a lease.", float64(b.Brokers))
	o.put(gauge, "geminga_live_bookies", "Bookies that hold a lease.", float64(b.Storage.LiveBookies))
	o.put(gauge, "geminga_known_bookies", "Bookies in the registry.", float64(b.Storage.Bookies))
	o.put(gauge, "geminga_broker_healing", "1 on the broker that restores missing copies.", truth(b.Healing.Active))
	o.put(gauge, "geminga_under_replicated_ledgers", "Ledgers that await repair. Only the healing broker counts them.", float64(b.Healing.Marked))
	o.put(gauge, "geminga_unrepairable_ledgers", "Those of them with an entry that has no intact copy.", float64(b.Healing.Unreadable))
	o.put(counter, "geminga_broker_repaired_ledgers_total", "Ledgers that this broker has found or made whole.", float64(b.Healing.RepairedLedgers))
	o.put(counter, "geminga_broker_repaired_bytes_total", "Bytes that it has copied for that.", float64(b.Healing.CopiedBytes))
	for i := range b.Topics {
		t := &b.Topics[i]
		o.with("namespace", t.Name.Namespace()).with("topic", t.Name.String()).topic(&t.Stats)
	}
}

func (o output) topic(t *topic.Stats) {
	var backlog, consumers, messageRate, byteRate float64
	for i := range t.Subscriptions {
		s := &t.Subscriptions[i]
		o.with("subscription", s.Name).subscription(s)
		backlog, consumers = backlog+float64(s.BacklogEntries), consumers+float64(len(s.Consumers))
		messageRate, byteRate = messageRate+s.Delivered.MessageRate, byteRate+s.Delivered.ByteRate
	}
	o.put(counter, "pulsar_in_messages_total", "Messages published since the topic was loaded.", float64(t.Published.Messages))
	o.put(counter, "pulsar_in_bytes_total", "Bytes published since the topic was loaded.", float64(t.Published.Bytes))
	o.put(gauge, "pulsar_rate_in", "Messages published per second.", t.Published.MessageRate)
	o.put(gauge, "pulsar_throughput_in", "Bytes published per second.", t.Published.ByteRate)
	o.put(gauge, "pulsar_rate_out", "Messages delivered per second.", messageRate)
	o.put(gauge, "pulsar_throughput_out", "Bytes delivered per second.", byteRate)
	o.put(gauge, "pulsar_producers_count", "Attached producers.", float64(len(t.Producers)))
	o.put(gauge, "pulsar_subscriptions_count", "Subscriptions.", float64(len(t.Subscriptions)))
	o.put(gauge, "pulsar_consumers_count", "Attached consumers.", consumers)
	o.put(gauge, "pulsar_storage_size", "Bytes in one copy of the topic.", float64(t.StorageBytes))
	o.put(gauge, "pulsar_storage_backlog_size", "Bytes from the oldest unacked entry on.", float64(t.BacklogBytes))
	o.put(gauge, "pulsar_msg_backlog", "Unacked entries, summed over subscriptions.", backlog)
	for i := range t.Replicators {
		o.with("remote_cluster", t.Replicators[i].Cluster).replicator(&t.Replicators[i])
	}
}

func (o output) replicator(r *topic.ReplicatorStats) {
	o.put(gauge, "pulsar_replication_backlog", "Entries that another cluster has yet to confirm.", float64(r.BacklogEntries))
	o.put(gauge, "pulsar_replication_delay_in_seconds", "The age of the oldest of them.", r.Delay.Seconds())
	o.put(gauge, "pulsar_replication_rate_out", "Messages sent to it per second.", r.Sent.MessageRate)
	o.put(gauge, "pulsar_replication_throughput_out", "Bytes sent to it per second.", r.Sent.ByteRate)
	o.put(gauge, "pulsar_replication_rate_expired", "Messages per second that expired before they were sent.", r.Expired.MessageRate)
	o.put(gauge, "geminga_replication_held_up", "1 from a failed attempt until one gets through.", truth(r.Trouble != ""))
}

func (o output) subscription(s *topic.SubscriptionStats) {
	o.put(counter, "pulsar_out_messages_total", "Messages delivered since the topic was loaded.", float64(s.Delivered.Messages))
	o.put(counter, "pulsar_out_bytes_total", "Bytes delivered since the topic was loaded.", float64(s.Delivered.Bytes))
	o.put(gauge, "pulsar_subscription_back_log", "Unacked entries.", float64(s.BacklogEntries))
	o.put(gauge, "pulsar_subscription_delayed", "Entries that are not due yet.", float64(s.DelayedEntries))
	o.put(gauge, "pulsar_subscription_unacked_messages", "Messages that consumers of a shared subscription hold.", float64(s.Unacked))
	o.put(gauge, "pulsar_subscription_blocked_on_unacked_messages", "1 if that is so many that delivery has paused.", truth(s.PausedByUnacked))
	o.put(gauge, "pulsar_subscription_consumers_count", "Attached consumers.", float64(len(s.Consumers)))
	o.put(gauge, "pulsar_subscription_msg_rate_out", "Messages delivered per second.", s.Delivered.MessageRate)
	o.put(gauge, "pulsar_subscription_msg_throughput_out", "Bytes delivered per second.", s.Delivered.ByteRate)
	o.put(gauge, "pulsar_subscription_msg_rate_redeliver", "Messages delivered again per second.", s.Redelivered.MessageRate)
	o.put(gauge, "pulsar_subscription_msg_rate_expired", "Messages expired per second.", s.Expired.MessageRate)
}
