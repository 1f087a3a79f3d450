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

// warm asks for the streams that have these tags, and then for their writers.
func (e *exchanges) warm(tags []uint64) {
	if len(tags) < 2 {
		return
	}
	var streams [warmedMax]*replica
	for i, tag := range tags {
		if streams[i], _ = e.find(tag).(*replica); streams[i] != nil {
			prefetch.Of(streams[i])
		}
	}
	for _, r := range streams {
		if r != nil {
			prefetch.Of(&r.writer.window)
			prefetch.Of(&r.writer.confirm)
			prefetch.Of(&r.writer.client)
		}
	}
}
