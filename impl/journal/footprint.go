package journal

import "geminga/impl/prefetch"

// AddSnapshotsTo notes what SnapshotIfDue touches.
func (j *Journal) AddSnapshotsTo(f *prefetch.Footprint) { prefetch.Add(f, &j.snapshotBytes) }

// AddWriteTo notes what Write touches.
func (j *Journal) AddWriteTo(f *prefetch.Footprint) {
	prefetch.AddFields(f, &j.config.EntryBytesMax, &j.unconfirmedBytes)
	prefetch.AddSlice(f, j.group[:min(cap(j.group), 1)])
}

func (j *flushJob) AddTo(f *prefetch.Footprint) {
	(*Journal)(j).AddWriteTo(f)
	(*Journal)(j).AddSnapshotsTo(f)
	prefetch.Add(f, j.scope)
	j.log.AddAppendTo(f)
}

func (e *logEvents) AddTo(f *prefetch.Footprint) {
	prefetch.AddFields(f, &e.unconfirmedBytes, &e.inFlight)
}
