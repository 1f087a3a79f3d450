// Package journal makes a state machine durable. It writes the machine's records to a log in
// groups, writes a snapshot from time to time, and trims what that makes needless. The state is
// always the last whole snapshot, plus the records after it.
package journal

import (
	"bytes"
	"time"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/queue"
)

const (
	// lazyDelay leaves half of the promised 100 ms for the write itself.
	lazyDelay = 50 * time.Millisecond
	// Past so many journals that wait for lazyDelay, further ones are promised a second. A write for every
	// ack of thousands of topics would double a broker's requests to its bookies.
	promptJournalsMax = 256
	crowdedDelay      = 900 * time.Millisecond
	// unconfirmedBytesMax is where the journal asks its sources to wait.
	unconfirmedBytesMax = 4 << 20
)

// Config shapes a journal.
type Config struct {
	Log log.Config
	// EntryBytesMax is where records, and snapshots, are split into another entry.
	EntryBytesMax int
	// SnapshotBytes is how much may be written before a snapshot, and so how much a load replays. A
	// large state waits longer.
	SnapshotBytes int
}

// Machine is the state that a journal keeps.
type Machine interface {
	// Reset goes back to the state in which nothing has happened. A snapshot's records follow.
	Reset()
	// Replay applies a stored record, by the same function that applied it live.
	Replay(Record) error
	// Snapshot returns the records that build the present state. One is written at a time.
	Snapshot() []byte
	// OnSnapshotDurable is about the last that Snapshot returned.
	OnSnapshotDurable()
	// OnFailed must close the journal's scope.
	OnFailed(error)
}

// Waiter is told once whether all that was written before it began to wait became durable. With an
// error, the journal is closing and the outcome is unknown. It is told inside the journal's own
// callbacks, so it does no more than reply.
type Waiter interface {
	OnDurable(token uint64, err error)
}

type waiting struct {
	end    log.Offset
	waiter Waiter
	token  uint64
}

// Journal lives in the scope of the task that opened it.
type Journal struct {
	env     *env.Env
	scope   *env.Scope
	config  Config
	machine Machine
	log     *log.Log

	group            []byte // The next entry.
	together         bool
	eager            env.Trigger
	lazy, crowded    env.Trigger
	lazier           *env.Timer // Nil without a laziness.
	laziness         time.Duration
	unconfirmedBytes int
	waiters          queue.Queue[waiting]

	snapshots
}

// Open fences the log, and replays it into a machine to which nothing has happened.
func Open(t *env.Task, owner log.Owner, name meta.LogName, config Config, machine Machine) (*Journal, error) {
	j := &Journal{env: owner.Env, scope: t.Scope(), config: config, machine: machine}
	var err error
	if j.log, err = log.Open(t, owner, name, config.Log, nil, (*logEvents)(j)); err != nil {
		return nil, err
	}
	if err := j.replay(t); err != nil {
		return nil, err
	}
	j.eager.InitBatch(j.scope, (*flushJob)(j))
	j.lazy.InitDelayed(j.scope, lazyDelay, (*flushJob)(j), (*flushJob)(j))
	j.crowded.InitDelayed(j.scope, crowdedDelay, (*flushJob)(j), (*flushJob)(j))
	j.scope.OnClose(j.abandonWaiters)
	return j, nil
}

// Write stores a record soon. The machine has applied it already.
func (j *Journal) Write(record Record) {
	j.openGroup()
	j.group = record.AppendTo(j.group)
	j.flushIfFull()
}

// SetLaziness lets records that nobody waits for gather for longer than they otherwise would.
func (j *Journal) SetLaziness(delay time.Duration) {
	if j.laziness = delay; delay > lazyDelay && j.lazier == nil {
		j.lazier = j.scope.NewTimer(j.flush)
	}
}

// Together puts the records that write makes in one entry, so that a crash keeps all or none.
func (j *Journal) Together(write func()) {
	j.together = true
	write()
	j.together = false
	j.flushIfFull()
}

func (j *Journal) flushIfFull() {
	if !j.together && len(j.group) >= j.config.EntryBytesMax {
		j.flush()
	}
}

func (j *Journal) openGroup() {
	if len(j.group) > 0 {
		return
	}
	switch j.group = append(j.group, FormatVersion, 0); {
	case j.laziness > lazyDelay:
		j.lazier.Reset(j.laziness)
	case j.lazy.Queued() < promptJournalsMax:
		j.lazy.Fire()
	default:
		j.crowded.Fire()
	}
}

// Notify tells the waiter when everything written so far is durable. It always waits for an append
// that began after the call, if only an empty one, which only the log's present owner can complete.
func (j *Journal) Notify(waiter Waiter, token uint64) {
	if j.scope.Closed() {
		waiter.OnDurable(token, env.ErrScopeClosed)
		return
	}
	j.openGroup()
	j.waiters.Push(waiting{end: j.log.Next() + 1, waiter: waiter, token: token})
	j.eager.Fire()
}

// Sync is Notify for a task.
func (j *Journal) Sync(t *env.Task) error {
	return env.AwaitDone(t, func(done func(error)) { j.Notify(waiterFunc(done), 0) })
}

// Congested reports whether sources of records should wait for a Notify before they go on.
func (j *Journal) Congested() bool { return j.unconfirmedBytes > unconfirmedBytesMax }

type flushJob Journal

func (j *flushJob) Run() { (*Journal)(j).flush() }

func (j *Journal) flush() {
	if len(j.group) == 0 {
		return
	}
	j.bytesSince += len(j.group)
	j.append(bytes.Clone(j.group))
	j.group = j.group[:0]
	j.SnapshotIfDue(j.bytesSince, j.config.SnapshotBytes)
}

func (j *Journal) append(stored []byte) {
	j.unconfirmedBytes += len(stored)
	j.log.Append(stored)
}

func (j *Journal) abandonWaiters() {
	for j.waiters.Len() > 0 {
		w := j.waiters.Pop()
		w.waiter.OnDurable(w.token, env.ErrScopeClosed)
	}
}

type waiterFunc func(error)

func (f waiterFunc) OnDurable(_ uint64, err error) { f(err) }

// logEvents is the journal as the handler of its log.
type logEvents Journal

func (e *logEvents) OnConfirmed(offset log.Offset, stored []byte) {
	j := (*Journal)(e)
	j.unconfirmedBytes -= len(stored)
	j.confirmSnapshot(offset + 1)
	for j.waiters.Len() > 0 && j.waiters.At(0).end <= offset+1 {
		w := j.waiters.Pop()
		w.waiter.OnDurable(w.token, nil)
	}
}

func (e *logEvents) OnSealed() { (*Journal)(e).trimSoon() }

func (e *logEvents) OnFailed(cause error) { e.machine.OnFailed(cause) }
