package state

import (
	"math"
	"time"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/journal"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/prefetch"
	"geminga/impl/topic/dedup"
	"geminga/impl/topic/entry"
)

// Config shapes a topic's state log.
type Config struct {
	journal.Config
	// SnapshotMessageBytes is how much may be written to the message log before a snapshot.
	SnapshotMessageBytes int
	// ProducerIdleMax is how far a topic's entries may run ahead of a producer name's last, in broker
	// time, before that name's deduplication mark is forgotten.
	ProducerIdleMax time.Duration
}

// Journal keeps a State durable, and knows how much of the message log that durable state needs.
type Journal struct {
	*journal.Journal
	State *State

	config            Config
	failed            func(error)
	messageBytesSince int
	// The first entry of the message log that a load could need, whichever later records it finds:
	// from the durable snapshot (zero until this owner has written one), and from the one in flight.
	durablyNeeded, neededNext log.Offset
}

// Open fences the state log and replays it. The caller then replays the message log from
// State.Through. After failed, it must close the task's scope.
func Open(t *env.Task, owner log.Owner, name meta.LogName, config Config, failed func(error)) (*Journal, error) {
	j := &Journal{State: New(), config: config, failed: failed}
	var err error
	j.Journal, err = journal.Open(t, owner, name, config.Config, (*machine)(j))
	return j, err
}

// Read returns the state in a stored state log. The caller then replays the message log from Through.
func Read(e *env.Env, stored journal.Stored) (*State, error) {
	m := &machine{State: New()}
	err := journal.Read(e, stored, m)
	return m.State, err
}

// AddRecordTo notes what Record touches, apart from the subscription.
func (j *Journal) AddRecordTo(f *prefetch.Footprint) {
	prefetch.AddFields(f, &j.Journal, &j.State)
	prefetch.AddFields(f, &j.State.recent, &j.State.Terminated)
	j.AddWriteTo(f)
}

// AddEntryTo notes what ApplyEntry touches, and a look at what may be delivered.
func (j *Journal) AddEntryTo(f *prefetch.Footprint) {
	prefetch.Add(f, j)
	prefetch.AddFields(f, &j.State.Terminated, &j.State.Txns)
	prefetch.Add(f, &j.State.NotDue)
	j.AddSnapshotsTo(f)
}

// Record applies a change now, and writes it soon. It must name only confirmed entries.
func (j *Journal) Record(change Change) {
	assert.That(j.State.Apply(change) == nil, "a live change does not apply")
	if change.Kind == Subscribe || change.Kind == Seek {
		needed := max(change.Offset, log.Offset(change.Value))
		j.durablyNeeded, j.neededNext = min(j.durablyNeeded, needed), min(j.neededNext, needed)
	}
	j.Write(change.record())
}

// ApplyEntry takes in the next confirmed entry of the message log.
func (j *Journal) ApplyEntry(offset log.Offset, e *entry.Entry) {
	j.State.ApplyEntry(offset, e, j.marksSince())
	j.messageBytesSince += e.Size() + len(e.Payload)
	j.SnapshotIfDue(j.messageBytesSince, j.config.SnapshotMessageBytes)
}

// SnapshotIfBehind starts a snapshot if a load would have to replay any of the message log.
func (j *Journal) SnapshotIfBehind() {
	if j.messageBytesSince > 0 {
		j.SnapshotIfDue(math.MaxInt, 0)
	}
}

// DurablyNeeded is the first entry of the message log that a load after a crash could need.
// Trimming goes by this, never by the state in memory, whose latest acks may yet be lost.
func (j *Journal) DurablyNeeded() log.Offset { return j.durablyNeeded }

// MarkOf returns a copy of what is durably known of a producer name's sequence ids.
func (j *Journal) MarkOf(producer string) dedup.Mark {
	return j.State.Marks.Of(producer, j.marksSince())
}

// marksSince goes by the log and not by the clock, so that a forgotten mark never comes back at a load.
func (j *Journal) marksSince() env.WallTime { return j.State.Last.Time.Add(-j.config.ProducerIdleMax) }

// Seal leaves nothing of either log to replay.
func (j *Journal) Seal(t *env.Task) error {
	if j.messageBytesSince > 0 {
		j.Checkpoint(t)
	}
	return j.Journal.Seal(t)
}

// machine is the state as its journal sees it.
type machine Journal

func (m *machine) Reset() { m.State = New() }

func (m *machine) Replay(record journal.Record) error { return m.State.replay(record) }

func (m *machine) Snapshot() []byte {
	m.State.Marks.Forget((*Journal)(m).marksSince())
	m.messageBytesSince, m.neededNext = 0, m.State.Needed()
	return m.State.Snapshot()
}

func (m *machine) OnSnapshotDurable() { m.durablyNeeded = m.neededNext }

func (m *machine) OnFailed(cause error) { m.failed(cause) }
