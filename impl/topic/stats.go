package topic

import (
	"time"

	"geminga/impl/env"
	"geminga/impl/topic/dispatch"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Traffic is what has passed under this ownership. Rates are per second, over the last check interval.
type Traffic struct {
	Messages, Bytes       int64
	MessageRate, ByteRate float64
}

type meter struct {
	Traffic
	messagesBefore, bytesBefore int64
}

func (m *meter) add(messages int64, bytes int) {
	m.Messages += messages
	m.Bytes += int64(bytes)
}

func updateRates(elapsed time.Duration, meters ...*meter) {
	for _, m := range meters {
		m.MessageRate = float64(m.Messages-m.messagesBefore) / elapsed.Seconds()
		m.ByteRate = float64(m.Bytes-m.bytesBefore) / elapsed.Seconds()
		m.messagesBefore, m.bytesBefore = m.Messages, m.Bytes
	}
}

func (tp *Topic) updateRates(elapsed time.Duration) {
	updateRates(elapsed, &tp.published)
	for _, p := range tp.producers.Scan {
		updateRates(elapsed, &p.published)
	}
	for s := range tp.cursors {
		updateRates(elapsed, &s.delivered, &s.redelivered, &s.expired)
		for _, c := range s.consumers {
			updateRates(elapsed, &c.delivered, &c.acked)
		}
	}
}

// Traffic is what has gone in and out together. Asking does not count as a use of the topic.
func (tp *Topic) Traffic() Traffic {
	sum := tp.published.Traffic
	for _, s := range tp.subscriptions.Scan {
		sum.Messages, sum.Bytes = sum.Messages+s.delivered.Messages, sum.Bytes+s.delivered.Bytes
		sum.MessageRate, sum.ByteRate = sum.MessageRate+s.delivered.MessageRate, sum.ByteRate+s.delivered.ByteRate
	}
	return sum
}

// Stats describe a topic at one moment. They share nothing that changes.
type Stats struct {
	Published     Traffic
	LastPublish   env.WallTime // Zero before the first.
	StorageBytes  int64
	BacklogBytes  int64
	Deduplication bool
	Terminated    bool
	ProducerEpoch int64 // -1 before the first exclusive producer.
	// OpenTxns have sent here and not ended, oldest first. Readers stop at the first one's first entry.
	OpenTxns []wire.TxnID
	// HiddenEntries are the markers and aborted entries that are not trimmed yet.
	HiddenEntries int64
	// WaitingProducers are queued to be the exclusive one.
	WaitingProducers int
	Producers        []ProducerStats
	Subscriptions    []SubscriptionStats
	Replicators      []ReplicatorStats
	// Inbound are the replicators of other clusters.
	Inbound []ProducerStats
}

// ProducerStats describe one attachment.
type ProducerStats struct {
	Client
	ID         wire.ProducerID
	Name       string
	AccessMode pb.ProducerAccessMode
	Metadata   Pairs
	Since      env.WallTime
	Published  Traffic
}

// SubscriptionStats describe one subscription.
type SubscriptionStats struct {
	Name       string
	Durable    bool
	Replicated bool
	Properties Properties
	// Type and Sharing mean something only while there are consumers.
	Type           pb.CommandSubscribe_SubType
	Sharing        dispatch.Sharing
	ActiveConsumer string
	MarkDelete     wire.MessageID
	// Oldest is when the backlog's first entry was published. Only DatedStats sets it.
	Oldest env.WallTime

	BacklogEntries, BacklogBytes, DelayedEntries int64
	Unacked                                      int64
	PausedByUnacked                              bool

	Delivered, Redelivered, Expired Traffic
	Consumers                       []ConsumerStats
}

// ConsumerStats describe one attachment.
type ConsumerStats struct {
	Client
	Name             string
	Metadata         Pairs
	Permits, Unacked int64
	PausedByUnacked  bool
	Ranges           []dispatch.Range
	// Draining are the hash slots that have moved to another consumer and that this one blocks.
	Draining []DrainingSlot

	Since, LastFlow, LastAck, LastDelivery env.WallTime
	Delivered, Acked                       Traffic
}

// DrainingSlot is blocked until its old consumer acks or gives back its unacked entries.
type DrainingSlot struct {
	Slot             dispatch.Slot
	Unacked, Waiting int64
}

// Stats counts as a use of the topic. It does not prove that this broker still owns it.
func (tp *Topic) Stats() Stats {
	tp.lastUsed = tp.Env.Now()
	return tp.Observe()
}

// Observe is Stats for a monitor: it does not keep an idle topic loaded.
func (tp *Topic) Observe() Stats {
	known := tp.journal.State
	stats := Stats{
		Published: tp.published.Traffic, LastPublish: known.Last.Time,
		StorageBytes: tp.messages.Bytes(), BacklogBytes: tp.messages.BytesFrom(known.Needed()),
		Deduplication: tp.policy.Deduplication, Terminated: known.Terminated,
		ProducerEpoch: known.ProducerEpoch, WaitingProducers: len(tp.queued), HiddenEntries: known.Txns.CountHidden(),
	}
	for _, id := range known.Txns.Open() {
		stats.OpenTxns = append(stats.OpenTxns, id)
	}
	for _, p := range tp.producers.Scan {
		list := &stats.Producers
		if p.replicates {
			list = &stats.Inbound
		}
		if p.attached {
			*list = append(*list, ProducerStats{
				Client: p.peer.Client(), ID: wire.ProducerID(p.asked.GetProducerId()), Name: p.name, Since: p.since,
				AccessMode: p.asked.GetProducerAccessMode(), Metadata: p.asked.GetMetadata(), Published: p.published.Traffic,
			})
		}
	}
	for _, s := range tp.subscriptions.Scan {
		stats.Subscriptions = append(stats.Subscriptions, s.stats())
	}
	for _, r := range tp.replicators.Scan {
		stats.Replicators = append(stats.Replicators, r.stats())
	}
	return stats
}

// Stats returns those of an attached consumer, without its hash slots, and a summary of its subscription.
func (c *Consumer) Stats() (ConsumerStats, SubscriptionStats) {
	return c.stats(), c.subscription.summary()
}

// summary leaves out all that costs more with more consumers.
func (s *subscription) summary() SubscriptionStats {
	messages, floor := s.topic.messages, s.Cursor.Floor()
	return SubscriptionStats{
		Name: s.Name, Durable: s.durable, Replicated: s.Replicated, Properties: s.Properties, Type: s.kind.subType, Sharing: s.kind.sharing,
		MarkDelete: s.markDelete(), BacklogEntries: s.visibleBacklog(), BacklogBytes: messages.BytesFrom(floor),
		Delivered: s.delivered.Traffic, Redelivered: s.redelivered.Traffic, Expired: s.expired.Traffic,
	}
}

func (s *subscription) stats() SubscriptionStats {
	stats, floor := s.summary(), s.Cursor.Floor()
	var ranges map[*dispatch.Consumer][]dispatch.Range
	draining := map[*dispatch.Consumer][]DrainingSlot{}
	switch d := s.dispatcher.(type) {
	case *dispatch.Single:
		stats.ActiveConsumer = d.Active().Name
	case *dispatch.Shared:
		stats.Unacked, stats.PausedByUnacked = d.Unacked()
		stats.DelayedEntries = s.topic.journal.State.NotDue.CountFrom(floor) + d.Postponed()
		ranges = d.Ranges()
		for _, slot := range d.Draining() {
			draining[slot.By] = append(draining[slot.By], DrainingSlot{Slot: slot.Slot, Unacked: int64(slot.Unacked), Waiting: slot.Waiting})
		}
	}
	for _, c := range s.consumers {
		own := c.stats()
		own.Ranges, own.Draining = ranges[&c.flow], draining[&c.flow]
		stats.Consumers = append(stats.Consumers, own)
	}
	return stats
}

func (c *Consumer) stats() ConsumerStats {
	stats := ConsumerStats{
		Client: c.peer.Client(), Name: c.flow.Name, Metadata: c.asked.GetMetadata(), Permits: c.flow.Permits,
		Since: c.since, LastFlow: c.lastFlow, LastAck: c.lastAck, LastDelivery: c.lastDelivery,
		Delivered: c.delivered.Traffic, Acked: c.acked.Traffic,
	}
	stats.Unacked, stats.PausedByUnacked = c.flow.Unacked()
	return stats
}

// Entry reads the entry at an id. It is nil if the topic shows none there.
func (tp *Topic) Entry(t *env.Task, id wire.MessageID) (e *entry.Entry, err error) {
	err = tp.do(t, func(t *env.Task) error {
		switch offset, exact := tp.find(tp.compacted(), positionOf(id)); {
		case !exact || !tp.visible(offset):
		case offset < tp.messages.Start():
			var found Peeked
			found, err = tp.peekInView(t, offset)
			e = found.Entry
		default:
			e, err = tp.read(t, offset)
		}
		return err
	})
	return e, err
}
