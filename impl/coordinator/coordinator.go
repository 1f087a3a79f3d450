// Package coordinator decides transactions. A decision is durable before any participant hears it,
// and is then driven until each of them has made it durable too.
//
// Every answer, a refusal too, waits for the journal. So none rests on a change that a crash could
// undo, and none comes from a coordinator that has been replaced.
package coordinator

import (
	"errors"
	"fmt"
	"time"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/journal"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/wire"
)

// milestonesPerRetention makes outcomes outstay their retention by at most an eighth of it.
const milestonesPerRetention = 16

// ErrClosed means that the coordinator closed during a request, whose outcome is unknown.
var ErrClosed = errors.New("the transaction coordinator is moving or reloading")

// Config is the same for all of a broker's coordinators.
type Config struct {
	Journal journal.Config
	// OutcomeRetention is the least time for which a finished transaction's outcome can be asked for.
	OutcomeRetention time.Duration
	// OpenMax bounds the unfinished transactions of one coordinator.
	OpenMax int
	// PartBytesMax bounds their parts together.
	PartBytesMax int
}

// Participants is the way to topics, wherever they are served.
type Participants interface {
	// End makes one attempt, of bounded length, to have a topic make the decision durable. A topic
	// that does not exist has nothing to end.
	End(t *env.Task, topic wire.Topic, id wire.TxnID, commit bool) error
}

// Host is what a coordinator gets from its broker.
type Host struct {
	log.Owner
	Config       *Config
	Participants Participants
}

// Coordinator lives in the scope of the task that loaded it. Its methods that take a task may be
// called from any scope.
type Coordinator struct {
	Host
	index   uint64
	scope   *env.Scope
	journal *journal.Journal
	state   *state

	abandoned int // Answers that wait for the journal, and whose callers have gone.
}

// Load fences the journal and replays it, and goes on with every transaction that it finds. The
// caller has raised the epoch, which is the host's Guard, and closes the task's scope on an error.
func Load(t *env.Task, host Host, index uint64, name meta.LogName) (*Coordinator, error) {
	c := &Coordinator{Host: host, index: index, scope: t.Scope(), state: newState()}
	var err error
	if c.journal, err = journal.Open(t, host.Owner, name, host.Config.Journal, (*machine)(c)); err != nil {
		return nil, err
	}
	for _, tx := range c.state.live.Scan {
		c.resume(tx)
	}
	c.scope.OnClose(func() {
		for _, tx := range c.state.live.Scan {
			tx.finished.Broadcast()
		}
	})
	c.forgetOldOutcomes()
	c.scope.Every(host.Config.OutcomeRetention/milestonesPerRetention, c.forgetOldOutcomes)
	return c, nil
}

// Replayed is what Load had to read.
func (c *Coordinator) Replayed() log.Volume { return c.journal.Replayed() }

// Scope closes when the coordinator does.
func (c *Coordinator) Scope() *env.Scope { return c.scope }

func (c *Coordinator) id(n number) wire.TxnID { return wire.TxnID{Most: c.index, Least: uint64(n)} }

func (c *Coordinator) record(r journal.Record) {
	assert.That(c.state.apply(r) == nil, "a live record does not apply")
	c.journal.Write(r)
}

func (c *Coordinator) errClosed() error { return fmt.Errorf("coordinator %d: %w", c.index, ErrClosed) }

func (c *Coordinator) forgetOldOutcomes() {
	s, now := c.state, c.Env.Wall()
	noted, expired := s.forgotten, s.forgotten
	for _, m := range s.milestones {
		if noted = m.below; m.time.Add(c.Config.OutcomeRetention) < now {
			expired = m.below
		}
	}
	if expired > s.forgotten {
		c.Env.Mark("coordinator: old outcomes forgotten")
		c.record(journal.Record{Kind: kindForget, Subject: uint64(expired)})
	}
	finishedBelow := s.next
	if oldest, _, exists := s.live.Min(); exists {
		finishedBelow = oldest
	}
	if finishedBelow > noted {
		c.record(journal.Record{Kind: kindMilestone, Subject: uint64(finishedBelow), Value: int64(now)})
	}
}

// machine is the coordinator as its journal sees it.
type machine Coordinator

func (m *machine) Reset() { m.state = newState() }

func (m *machine) Replay(record journal.Record) error { return m.state.apply(record) }

func (m *machine) Snapshot() []byte { return m.state.snapshot() }

func (m *machine) OnSnapshotDurable() {}

func (m *machine) OnFailed(cause error) {
	m.Env.Mark("coordinator: closed by an error")
	m.Env.Log.Warn("transaction coordinator closed, and will load again", "coordinator", m.index, "error", cause)
	m.scope.Close()
}
