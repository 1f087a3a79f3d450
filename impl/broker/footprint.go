package broker

import "geminga/impl/prefetch"

// AddTo notes what a receipt touches.
func (p *producer) AddTo(f *prefetch.Footprint) {
	prefetch.AddFields(f, &p.connection, &p.id)
	prefetch.Add(f, p.scope)
}

// AddTo notes what a delivery touches.
func (co *consumer) AddTo(f *prefetch.Footprint) { prefetch.AddFields(f, &co.connection, &co.message) }
