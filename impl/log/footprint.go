package log

import "geminga/impl/prefetch"

// AddTo notes what turning an offset into a position touches.
func (l *Log) AddTo(f *prefetch.Footprint) {
	prefetch.AddFields(f, &l.config.Volatile, &l.endByte)
	prefetch.AddSlice(f, l.chain[max(len(l.chain)-1, 0):])
}

// AddAppendTo notes what an append touches.
func (l *Log) AddAppendTo(f *prefetch.Footprint) {
	prefetch.AddFields(f, &l.config.LedgerEntriesMax, &l.writing.rolling)
	prefetch.Add(f, l.scope)
	if l.tail.AddTo(f); l.writing.writer != nil {
		l.writing.writer.AddTo(f)
	}
}

func (e *ledgerEvents) AddTo(f *prefetch.Footprint) {
	(*Log)(e).AddTo(f)
	prefetch.Add(f, &e.writing.first)
	prefetch.Add(f, e.scope)
	e.tail.AddTo(f)
	prefetch.AddFrom(f, e.handler)
}

// warmNextRuns asks for the logs whose entries go next, and for the tails of those that have arrived.
func (c *Cache) warmNextRuns() {
	const logLead, tailLead = 4, 2
	if c.runs.Len() > logLead {
		far, near := c.runs.At(logLead).log, c.runs.At(tailLead).log
		prefetch.Of(&far.sentToAll)
		prefetch.Of(&far.tailStart)
		if near.tail.Len() > 0 {
			prefetch.Of(near.tail.At(0))
		}
	}
}
