// Package topic is one partition under one ownership: its producers, its subscriptions, and the two
// logs behind them.
//
// A topic is crash-only. Whatever goes wrong, it closes its scope, its clients are told to come
// again, and the next load starts from what is durable.
package topic

import (
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/btree"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/queue"
	"geminga/impl/topic/compact"
	"geminga/impl/topic/dedup"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/state"
	"geminga/impl/topic/txn"
	"geminga/impl/wire"
)

// Config is the same for all of a broker's topics.
type Config struct {
	ClusterName string
	Messages    log.Config
	State       state.Config
	Compaction  CompactionConfig
	// TrimDelay is how long acks gather before the topic looks for ledgers to delete.
	TrimDelay time.Duration
	// DispatchBatchMax is how many entries a subscription sends before others get a turn.
	DispatchBatchMax int
	// CheckInterval is the time between looks at expiry, quotas, retention and idleness.
	CheckInterval time.Duration
	// IdleMax is how long a topic that nobody uses stays loaded.
	IdleMax time.Duration
	// UnloadTimeout is how long Unload may take before the topic just closes, which is as safe.
	UnloadTimeout time.Duration
	// TellInterval is the least time between two reports of a replicated subscription's acks.
	TellInterval time.Duration
	// MessageBytesMax bounds a payload that the topic has to rewrite.
	MessageBytesMax int
}

// Host is what a topic gets from its broker.
type Host struct {
	log.Owner
	Config *Config
	Cache  *log.Cache
	Prover *meta.Prover
	// Inspector is scratch space, shared by all the broker's topics.
	Inspector    *dedup.Inspector
	Workshop     *compact.Workshop
	Scratch      *[]byte // For one payload.
	Coordinators Coordinators
	Remotes      Remotes
	// Crowded reports whether so many topics are loaded that an unused one should not wait for IdleMax.
	Crowded func() bool
	// Rest is called last in a clean unload, when no ledger is open. The topic has work to do at
	// the deadline even if nobody asks for it, or never if that is zero.
	Rest func(t *env.Task, deadline env.WallTime)
	// Discard comes just before that, if the topic is to be deleted as inactive.
	Discard func(t *env.Task)
}

// Peer is the connection behind a producer or a consumer.
type Peer interface {
	// Probe returns once the connection has shown that it is alive, or has been closed, which
	// detaches all that was on it.
	Probe(t *env.Task)
	// OnDetached says that the topic has let go, and the client should attach again.
	OnDetached()
	Client() Client
}

// Client describes a connection.
type Client struct {
	Address, Version string
	// Role is who it has shown itself to be. It is empty without authentication.
	Role string
}

// Topic lives in the scope of the task that loaded it. Its methods that take a task may be called
// from any scope.
type Topic struct {
	Host
	name     wire.Topic
	scope    *env.Scope
	messages *log.Log
	journal  *state.Journal
	// unloading means that nothing new is taken, while what is under way is finished.
	unloading   bool
	terminating bool
	pending     queue.Queue[pendingSend]
	lastTaken   entry.Header

	published meter
	// stored is broadcast after entries are confirmed.
	stored        env.Signal
	appended      env.Trigger
	attended      []*subscription // Those that have consumers.
	subscriptions btree.Map[string, *subscription]

	policy policy.Effective
	admission

	enlistments txn.Index[*enlistment] // Those that a coordinator has confirmed.
	// candidacies await its answer, one for each role: only it knows whose transaction that is.
	candidacies  txn.Index[[]*enlistment]
	enlisting    int            // Questions to coordinators that are under way.
	enlistingFor map[string]int // The same, by role.
	markersEnd   log.Offset     // After the newest marker.
	abandoned    int            // Requests under way whose callers have gone.

	nextDue *env.Timer

	compaction compaction

	replication
	rates
	upkeep
	disuse
}

// Load fences both logs and replays them. The caller has raised the topic's epoch, which is the
// host's Guard, and closes the task's scope on an error.
func Load(t *env.Task, host Host, name wire.Topic, key meta.TopicKey, rules policy.Effective) (*Topic, error) {
	tp := &Topic{Host: host, name: name, scope: t.Scope()}
	tp.startRates()
	tp.SetPolicy(rules)
	tp.nextDue = tp.scope.NewTimer(tp.releaseDue)
	tp.appended.Init(tp.scope, (*appendedJob)(tp))
	tp.trimTimer.Init(tp.scope, (*trimJob)(tp))

	messages, journal := host.Config.Messages, host.Config.State
	messages.Volatile, journal.Log.Volatile = !name.Persistent(), !name.Persistent()
	messages.Quorum, journal.Log.Quorum = quorumUnder(rules, messages.Quorum), quorumUnder(rules, journal.Log.Quorum)
	var err error
	if tp.messages, err = log.Open(t, host.Owner, key.MessageLog(), messages, host.Cache, (*logEvents)(tp)); err != nil {
		return nil, err
	}
	if tp.journal, err = state.Open(t, host.Owner, key.StateLog(), journal, tp.fail); err != nil {
		return nil, err
	}
	if err := tp.replayMessages(t); err != nil {
		return nil, err
	}
	if tp.compaction.views, err = compact.Open(t, host.Owner, key, messages, tp.fail); err != nil {
		return nil, err
	}
	if err := compact.CheckHorizon(tp.compacted().Horizon(), tp.messages.End()); err != nil {
		return nil, err
	}
	tp.journal.State.ForgetBelow(tp.messages.Start()) // A snapshot comes before the trim that it allows.
	tp.lastTaken = tp.journal.State.Last
	tp.paceAckWrites()
	for _, durable := range tp.journal.State.Subscriptions() {
		if durable.IsReplicator() {
			tp.addReplicator(durable)
		} else {
			tp.addSubscription(durable, true)
		}
	}
	tp.arrived = true
	tp.ackArrivals()
	tp.applyReplication()
	tp.scope.OnClose(tp.detachAll)
	tp.startUpkeep(t)
	return tp, nil
}

func (tp *Topic) replayMessages(t *env.Task) error {
	known := tp.journal.State
	// Moving a cursor up to what is left would hide lost messages, and an ack past the end would hide new ones.
	if known.Needed() < tp.messages.Start() || known.Reach() > tp.messages.End() {
		return fmt.Errorf("the state log needs entries %d to %d, but the message log holds %d to %d",
			known.Needed(), known.Reach(), tp.messages.Start(), tp.messages.End())
	}
	return tp.messages.Scan(t, known.Through, func(offset log.Offset, stored []byte) error {
		var e entry.Entry
		err := e.Parse(stored)
		if err == nil {
			tp.journal.ApplyEntry(offset, &e)
		}
		return err
	})
}

// Replayed is what Load had to read of both logs.
func (tp *Topic) Replayed() log.Volume { return tp.journal.Replayed().Plus(tp.messages.Scanned()) }

// Name is the topic's name.
func (tp *Topic) Name() wire.Topic { return tp.name }

// SetPolicy takes effect at once for sends and deliveries, and at the next check for the rest.
func (tp *Topic) SetPolicy(rules policy.Effective) {
	if !tp.name.Persistent() {
		rules = rules.WithoutStorage()
	}
	if rules == tp.policy {
		return
	}
	if rules.BacklogAge != tp.policy.BacklogAge {
		tp.turnedAway = ""
	}
	before := tp.policy
	tp.policy = rules
	tp.applyRates()
	tp.applyReplication()
	tp.applyPersistence(before)
	for _, s := range tp.subscriptions.Scan {
		s.applyPolicy()
	}
}

// Serving reports whether the topic still takes requests.
func (tp *Topic) Serving() bool { return !tp.unloading && !tp.scope.Closed() }

func (tp *Topic) fail(cause error) {
	tp.Env.Mark("topic: closed by an error")
	tp.Env.Log.Warn("topic closed, and will load again on demand", "topic", tp.name.String(), "error", cause)
	tp.scope.Close()
}

func (tp *Topic) detachAll() {
	tp.detachConsumers()
	tp.abandonSends()
	tp.detachProducers()
}

// ErrClosed means that the topic unloaded or failed during a request, which the next load can serve.
var ErrClosed = errors.New("the topic is moving or reloading")

func (tp *Topic) errClosed() error { return fmt.Errorf("%s: %w", tp.name, ErrClosed) }

// sync returns once all that the topic has recorded so far is durable.
func (tp *Topic) sync(t *env.Task) error {
	if tp.journal.Sync(t) != nil {
		return tp.errClosed()
	}
	return nil
}

// waitsMax bounds each kind of work that no connection is charged for: abandoned requests, and enlistments.
const waitsMax = 2048

// ErrBusy means that nothing was done, and that the client should try again later.
var ErrBusy = errors.New("too many requests are waiting for storage or for a coordinator")

func (tp *Topic) errBusy() error { return fmt.Errorf("%s: %w", tp.name, ErrBusy) }

// do runs a request as a task of the topic, so that it ends with the topic and not with its caller.
func (tp *Topic) do(t *env.Task, request func(*env.Task) error) error {
	if tp.abandoned >= waitsMax {
		return tp.errBusy()
	}
	caller := t.Scope()
	err := env.DoIn(t, tp.scope, func(t *env.Task) error {
		if !tp.Serving() {
			return tp.errClosed()
		}
		tp.lastUsed = tp.Env.Now()
		abandoned := 0
		gone := caller.OnClose(func() { abandoned, tp.abandoned = 1, tp.abandoned+1 })
		defer func() {
			gone.Cancel()
			tp.abandoned -= abandoned
		}()
		return request(t)
	})
	if errors.Is(err, env.ErrScopeClosed) {
		return tp.errClosed()
	}
	return err
}

// proveOwnership comes before a reply that asserts the topic's state without writing. Otherwise:
// (1) we are paused and another broker takes over, (2) it confirms an ack, (3) we wake, accept a
// consumer, and give it the acked message.
func (tp *Topic) proveOwnership(t *env.Task) error {
	if !tp.Prover.Holds(t, tp.Guard) && !tp.scope.Closed() {
		tp.Env.Mark("topic: ownership proof failed")
		tp.fail(fmt.Errorf("another owner has raised the epoch above %d", tp.Guard.Revision))
	}
	if !tp.Serving() {
		return tp.errClosed()
	}
	return nil
}

// logEvents is the topic as the handler of its message log.
type logEvents Topic

func (e *logEvents) OnConfirmed(offset log.Offset, stored []byte) {
	(*Topic)(e).onStored(offset, stored)
}

func (e *logEvents) OnSealed() { (*Topic)(e).trimSoon() }

func (e *logEvents) OnFailed(cause error) { (*Topic)(e).fail(cause) }
