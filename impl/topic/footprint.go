package topic

import "geminga/impl/prefetch"

// footprintPeersMax is how many producers and subscriptions count. A topic with more has enough work
// for each entry to stay in the CPU's cache.
const footprintPeersMax = 2

// AddTo notes what Publish touches.
func (p *Producer) AddTo(f *prefetch.Footprint) {
	tp := p.topic
	prefetch.Add(f, p)
	prefetch.AddFields(f, &tp.Host, &tp.lastTaken)
	prefetch.Add(f, &tp.publishing)
	prefetch.Add(f, &tp.policy.Deduplication)
	prefetch.AddFields(f, &tp.policy.MessageBytesMax, &tp.policy.DelayedDelivery)
	tp.pending.AddTo(f)
	tp.messages.AddAppendTo(f)
}

// AddTo notes what an entry touches from its confirmation to its delivery.
func (e *logEvents) AddTo(f *prefetch.Footprint) {
	prefetch.AddFields(f, &e.Host, &e.pending)
	prefetch.AddFields(f, &e.published, &e.attended)
	prefetch.Add(f, &e.replication)
	prefetch.Add(f, &e.dispatching)
	e.pending.AddTo(f)
	e.journal.AddEntryTo(f)
	for i := range min(e.producers.Len(), footprintPeersMax) {
		_, p, _ := e.producers.GetAt(i)
		prefetch.AddFields(f, &p.topic, &p.settled)
		prefetch.AddFrom(f, p.peer)
	}
	prefetch.AddSlice(f, e.attended)
	for _, s := range e.attended[:min(len(e.attended), footprintPeersMax)] {
		prefetch.Add(f, s)
		prefetch.AddFields(f, &s.Cursor, &s.Claims)
		prefetch.Add(f, s.Cursor)
		prefetch.AddFrom(f, s.dispatcher)
		prefetch.Add(f, s.scope)
		prefetch.Add(f, s.reader)
		if len(s.consumers) == 1 {
			prefetch.Add(f, s.consumers[0])
			prefetch.AddFrom(f, s.consumers[0].peer)
		}
	}
}

// AddTo notes what Ack touches.
func (c *Consumer) AddTo(f *prefetch.Footprint) {
	s, tp := c.subscription, c.subscription.topic
	prefetch.AddFields(f, &c.subscription, &c.attached)
	prefetch.AddFields(f, &c.lastAck, &c.acked)
	prefetch.AddFields(f, &s.Subscription, &s.compactedSource)
	prefetch.AddFields(f, &s.ID, &s.Cursor)
	prefetch.Add(f, &s.Replicated)
	prefetch.Add(f, s.Cursor)
	prefetch.Add(f, &tp.Env)
	prefetch.AddFields(f, &tp.scope, &tp.journal)
	prefetch.Add(f, &tp.trimTimer)
	prefetch.Add(f, tp.scope)
	tp.messages.AddTo(f)
	tp.journal.AddRecordTo(f)
}
