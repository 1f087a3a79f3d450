package journal

import (
	"slices"

	"geminga/impl/env"
	"geminga/impl/log"
)

// bytesPerSnapshotByte keeps snapshots to a fraction of all that is written, however large the state.
const bytesPerSnapshotByte = 4

// extent is where a snapshot lies in the log.
type extent struct{ start, end log.Offset }

type snapshots struct {
	durable       extent // Zero until this owner has written one.
	writing       extent
	inFlight      bool
	written       env.Signal
	snapshotBytes int
	bytesSince    int
	trimming      bool
}

// SnapshotIfDue starts a snapshot if a load would replay at least bytesMin, and far more than a
// snapshot takes. A machine that also follows another log calls it with what that one has grown by.
func (j *Journal) SnapshotIfDue(replayBytes, bytesMin int) {
	if replayBytes >= max(bytesMin, bytesPerSnapshotByte*j.snapshotBytes) {
		j.snapshot()
	}
}

// Checkpoint returns once a snapshot of the present state is durable. It runs in the journal's scope.
func (j *Journal) Checkpoint(t *env.Task) {
	j.awaitSnapshot(t)
	j.snapshot()
	j.awaitSnapshot(t)
}

// Seal leaves the log as short as it can be and closed, for a quick next load. The caller must have
// stopped writing.
func (j *Journal) Seal(t *env.Task) error {
	if len(j.group) > 0 || j.bytesSince > 0 {
		j.Checkpoint(t)
	}
	j.log.Seal(t)
	return j.trim(t)
}

func (j *Journal) snapshot() {
	if j.inFlight {
		return
	}
	j.inFlight = true
	j.flush()
	records := j.machine.Snapshot()
	j.snapshotBytes, j.bytesSince, j.writing.start = len(records), 0, j.log.Next()
	flags, left := byte(flagSnapshot|flagFirst), len(records)
	for part := range slices.Chunk(records, j.config.EntryBytesMax) {
		if left -= len(part); left == 0 {
			flags |= flagLast
		} else {
			j.env.Mark("journal: snapshot spans entries")
		}
		j.append(append([]byte{FormatVersion, flags}, part...))
		flags = flagSnapshot
	}
	j.writing.end = j.log.Next()
}

func (j *Journal) awaitSnapshot(t *env.Task) {
	for end := j.writing.end; j.durable.end < end; {
		j.written.Wait(t)
	}
}

func (j *Journal) confirmSnapshot(end log.Offset) {
	if j.inFlight && end == j.writing.end {
		j.durable, j.inFlight = j.writing, false
		j.machine.OnSnapshotDurable()
		j.written.Broadcast()
		j.trimSoon()
	}
}

func (j *Journal) trimSoon() {
	if j.trimming || !j.log.CanTrim(j.durable.start) {
		return
	}
	j.trimming = true
	j.scope.Go(func(t *env.Task) {
		if err := j.trim(t); err != nil {
			j.machine.OnFailed(err)
		}
		j.trimming = false
	})
}

func (j *Journal) trim(t *env.Task) error {
	return j.log.Trim(t, func() log.Offset { return j.durable.start })
}
