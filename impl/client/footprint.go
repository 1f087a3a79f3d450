package client

import "geminga/impl/prefetch"

func (l *link) addTo(f *prefetch.Footprint) {
	prefetch.Add(f, l)
	prefetch.Add(f, l.scope)
}

func (j *writeJob) AddTo(f *prefetch.Footprint) {
	j.link.addTo(f)
	j.entries.AddTo(f)
	j.callbacks.AddTo(f)
	prefetch.AddSlice(f, j.name)
}

func (j *ackJob) AddTo(f *prefetch.Footprint) {
	j.link.addTo(f)
	j.pending.AddTo(f)
	prefetch.AddSlice(f, j.ids)
}

// warmProducer and warmConsumer take nil too.
func (c *Client) warmProducer(p *Producer) *Producer {
	if p != nil {
		prefetch.Warm(prefetch.Crowd(len(c.links)), p, &p.footprint)
	}
	return p
}

func (c *Client) warmConsumer(consumer *Consumer) *Consumer {
	if consumer != nil {
		prefetch.Warm(prefetch.Crowd(len(c.links)), consumer, &consumer.footprint)
	}
	return consumer
}
