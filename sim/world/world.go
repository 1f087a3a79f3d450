// Package world is a deterministic stand-in for everything outside a node: a scheduler, and fakes of
// the network, disks, clocks, metadata store and caches of package env. One seed gives one run.
//
//	w := world.New(seed, world.Options{})
//	defer w.Close()
//	machine := w.AddMachine("bookie-1")
//	node := machine.Boot(func(e *env.Env) { ... })
//	err := node.RunTask(time.Minute, func(t *env.Task) { ... })
//	machine.PowerCut()
//
// A world is used from one goroutine. Separate worlds share nothing.
package world

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/cespare/xxhash/v2"

	"geminga/impl/assert"
)

const defaultEventsMax = 20_000_000

// Reasons, besides a *Panic, for which a run stops early.
var (
	ErrDeadline = errors.New("the simulated deadline passed")
	ErrRunaway  = errors.New("the run used up its event budget")
)

// Options shape a world. The zero value is a healthy, quiet one.
type Options struct {
	Log       io.Writer // Receives node logs, faults and marks, in simulated time.
	Steps     *[]Step   // If set, each event is appended to it.
	Buggify   bool      // Lets nodes take the unusual paths that they offer.
	EventsMax int64     // Bounds a runaway run.

	// Typical delays. Each one is drawn around these, with a long tail.
	NetworkLatency, DiskLatency, MetadataLatency time.Duration
	// SocketBytes is what the network holds for one direction of a connection.
	SocketBytes int
}

func (o Options) withDefaults() Options {
	o.EventsMax = orDefault(o.EventsMax, defaultEventsMax)
	o.NetworkLatency = orDefault(o.NetworkLatency, 200*time.Microsecond)
	o.DiskLatency = orDefault(o.DiskLatency, 500*time.Microsecond)
	o.MetadataLatency = orDefault(o.MetadataLatency, time.Millisecond)
	o.SocketBytes = orDefault(o.SocketBytes, 256<<10)
	return o
}

func orDefault[T ~int | ~int64](value, fallback T) T {
	if value <= 0 {
		return fallback
	}
	return value
}

// World is one simulated run.
type World struct {
	// OnMark, if set, is called inside the turn that reaches a mark, or in which a Buggify site fires.
	// It may kill the machine.
	OnMark func(m *Machine, name string)

	seed     uint64
	options  Options
	now      time.Duration
	alarms   alarmHeap
	spare    []*alarm // For After.
	armings  uint64
	events   int64
	hash     uint64
	lastTurn string // The machine that had it.
	failure  error
	machines []*Machine
	byName   map[string]*Machine
	metadata *Store
	faults   []*Fault
	fired    map[FaultKind]int
	ambient  [ambientKinds]bool
	marks    map[string]int
}

// New returns a world with no machines. Close it when done.
func New(seed uint64, options Options) *World {
	w := &World{
		seed: seed, options: options.withDefaults(), hash: seed,
		byName: map[string]*Machine{}, fired: map[FaultKind]int{}, marks: map[string]int{},
	}
	w.metadata = newStore(w, "metadata")
	return w
}

// Close ends every process, so that no task outlives the world.
func (w *World) Close() {
	w.OnMark, w.options.Log = nil, nil
	for _, m := range w.machines {
		for _, n := range m.nodes {
			n.dead = true
		}
	}
	for _, m := range w.machines {
		for _, n := range m.nodes {
			n.shutDown()
		}
		m.nodes = nil
	}
	w.alarms.clear()
}

// Now is the true time since the world began.
func (w *World) Now() time.Duration { return w.now }

// Events counts the events run so far.
func (w *World) Events() int64 { return w.events }

// TraceHash covers the time and order of every event so far, and all bytes sent or stored.
func (w *World) TraceHash() uint64 { return w.hash }

// Metadata is the cluster's metadata store.
func (w *World) Metadata() *Store { return w.metadata }

// Err is the *Panic or ErrRunaway that has stopped the world, if any.
func (w *World) Err() error { return w.failure }

// Stream returns a random stream that depends only on the seed and the name.
func (w *World) Stream(name string) *rand.Rand {
	return rand.New(rand.NewPCG(scramble(w.seed), xxhash.Sum64String(name)))
}

// After runs a callback, outside any node, once the delay has passed.
func (w *World) After(delay time.Duration, run func()) {
	var a *alarm
	if last := len(w.spare) - 1; last >= 0 {
		a, w.spare = w.spare[last], w.spare[:last]
	} else {
		a = &alarm{lent: true}
	}
	a.run = run
	w.arm(a, w.now+delay)
}

// Run lets time pass. It fails with a *Panic or ErrRunaway.
func (w *World) Run(d time.Duration) error {
	if err := w.RunUntil(d, func() bool { return false }); !errors.Is(err, ErrDeadline) {
		return err
	}
	return nil
}

// RunUntil runs until the condition, which is tested after every event, holds. It fails with
// ErrDeadline once the limit has passed, or with a *Panic or ErrRunaway.
func (w *World) RunUntil(limit time.Duration, condition func() bool) error {
	deadline := w.now + limit
	for w.failure == nil {
		if condition() {
			return nil
		}
		if len(w.alarms) == 0 || w.alarms[0].at > deadline {
			w.now = deadline
			return ErrDeadline
		}
		w.step()
	}
	return w.failure
}

func (w *World) step() {
	next := w.alarms[0]
	w.alarms.remove(next)
	assert.That(next.at >= w.now, "simulated time ran backwards")
	w.now = next.at
	w.trace(uint64(next.at))
	w.trace(next.arming)
	if w.events++; w.events > w.options.EventsMax {
		w.fail(fmt.Errorf("%w of %d", ErrRunaway, w.options.EventsMax))
		return
	}
	run := next.run
	if next.lent {
		next.run, w.spare = nil, append(w.spare, next)
	}
	run()
	w.recordStep()
}

func (w *World) fail(cause error) {
	if w.failure == nil {
		w.failure = cause
	}
}

func (w *World) trace(value uint64) {
	w.hash = bits.RotateLeft64(w.hash^value, 27)*0x9e3779b97f4a7c15 + 1
}

func (w *World) traceBytes(data []byte) { w.trace(xxhash.Sum64(data)) }

func (w *World) traceString(text string) { w.trace(xxhash.Sum64String(text)) }

// scramble spreads neighbouring seeds far apart.
func scramble(x uint64) uint64 {
	x = (x ^ x>>31 + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>29) * 0xd6e8feb86659fd93
	return x ^ x>>32
}

// around draws a delay near the typical one, and now and then one many times as long.
func around(r *rand.Rand, typical time.Duration) time.Duration {
	if r.Uint32()%64 == 0 {
		typical *= 12
	}
	return typical/2 + upTo(r, typical)
}

func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(limit) + 1))
}
