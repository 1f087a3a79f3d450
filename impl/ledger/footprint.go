package ledger

import "geminga/impl/prefetch"

// warmedMax is how many exchanges are asked for at a time.
const warmedMax = 16

// AddTo notes what an append touches.
func (w *Writer) AddTo(f *prefetch.Footprint) {
	(*reviewJob)(w).AddTo(f)
	w.window.slots.AddTo(f)
}

func (j *reviewJob) AddTo(f *prefetch.Footprint) {
	prefetch.Add(f, j)
	prefetch.Add(f, j.scope)
	prefetch.AddFields(f, &j.ledger.id, &j.ledger.record.AckQuorum)
	prefetch.AddSlice(f, j.replicas)
	for _, r := range j.replicas {
		prefetch.Add(f, r)
	}
}

func (j *confirmJob) AddTo(f *prefetch.Footprint) {
	(*Writer)(j).AddTo(f)
	prefetch.AddFrom(f, j.handler)
}

// warm asks for the streams that have these tags, and for their writers. The first loop is short, so
// that its trips to memory overlap.
func (e *exchanges) warm(tags []uint64) {
	if len(tags) < 2 {
		return
	}
	var room [warmedMax]*Writer
	writers := room[:0]
	for _, tag := range tags {
		if r, is := e.find(tag).(*replica); is {
			writers = append(writers, r.writer)
		}
	}
	for _, w := range writers {
		prefetch.Of(&w.client)
		prefetch.Of(&w.window)
		prefetch.Of(&w.confirm)
	}
}
