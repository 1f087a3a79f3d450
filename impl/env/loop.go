package env

import (
	"time"

	"geminga/impl/assert"
)

// Instant is a reading of a node's monotonic clock, in nanoseconds. It means nothing to another
// node, or to another life of this one.
type Instant int64

// Add returns the instant that comes d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// WallTime is milliseconds since the Unix epoch by a node's own clock, which may jump either way.
type WallTime int64

// Add returns the time that comes d later.
func (w WallTime) Add(d time.Duration) WallTime { return w + WallTime(d.Milliseconds()) }

// Clock is a node's source of time.
type Clock interface {
	Read() (Instant, WallTime)
}

// scatteredPerTurn ends a turn while what it has written is still in the CPU's cache, and lets the
// peers work on that meanwhile.
const scatteredPerTurn = 256

// Loop orders all the work of one node. Both worlds drive this same type: they call Turn when
// something arrives from outside, and when NextDeadline has come.
type Loop struct {
	clock  Clock
	now    Instant
	wall   WallTime
	root   *Scope
	inTurn bool

	ready, scattered, batches jobQueue
	lines                     []*delayLine

	timers   timerHeap
	armings  uint64
	orphaned []*Task // Tasks of closed scopes, yet to be unwound.
	idle     []*carrier
}

// NewLoop returns an idle loop.
func NewLoop(clock Clock) *Loop {
	l := &Loop{clock: clock}
	l.root = &Scope{loop: l}
	l.now, l.wall = clock.Read()
	return l
}

// Root is the scope of the node's whole life.
func (l *Loop) Root() *Scope { return l.root }

// Now is the monotonic time at which this turn began.
func (l *Loop) Now() Instant { return l.now }

// Wall is the wall-clock time at which this turn began.
func (l *Loop) Wall() WallTime { return l.wall }

// Turn calls deliver (which may be nil) to take in what has arrived, fires the timers that are due,
// and runs all that follows from them. Batch triggers run when nothing else is left, and again after
// the scattered ones. The world flushes connections after it returns.
func (l *Loop) Turn(deliver func()) {
	assert.That(!l.inTurn, "turn inside a turn")
	l.inTurn = true
	l.now, l.wall = l.clock.Read()
	armedBefore := l.armings
	if deliver != nil {
		deliver()
	}
	l.runReady()
	// A timer armed in this turn waits for the next, so that one which re-arms itself at zero
	// cannot shut out the network.
	for len(l.timers) > 0 && l.timers[0].deadline <= l.now && l.timers[0].arming <= armedBefore {
		timer := l.timers[0].timer
		timer.Stop()
		timer.job.Run()
		l.runReady()
	}
	l.runBatches()
	l.runScattered()
	l.runBatches()
	l.inTurn = false
}

func (l *Loop) runReady() {
	for l.ready.runOne() || l.unwindOne() {
	}
}

func (l *Loop) runBatches() {
	for l.batches.runOne() {
		l.runReady()
	}
}

func (l *Loop) runScattered() {
	for left := scatteredPerTurn; left > 0 && !l.scattered.empty(); left-- {
		l.scattered.lookAhead()
		l.scattered.runOne()
		l.runReady()
	}
}

func (l *Loop) unwindOne() bool {
	last := len(l.orphaned) - 1
	if last < 0 {
		return false
	}
	task := l.orphaned[last]
	l.orphaned[last] = nil
	l.orphaned = l.orphaned[:last]
	task.stop()
	return true
}

// NextDeadline is when the loop next needs a turn, if nothing arrives first.
func (l *Loop) NextDeadline() (deadline Instant, needed bool) {
	if !l.ready.empty() || !l.scattered.empty() || !l.batches.empty() || len(l.orphaned) > 0 {
		return l.now, true
	}
	if len(l.timers) == 0 {
		return 0, false
	}
	return l.timers[0].deadline, true
}

// Shutdown closes the root scope and unwinds every task, also after a turn that panicked. Close
// hooks and deferred calls run, so a simulated crash cuts off the node's world first.
func (l *Loop) Shutdown() {
	l.root.Close()
	for l.unwindOne() {
	}
	for _, c := range l.idle {
		c.stop()
	}
	l.ready, l.scattered, l.batches, l.lines, l.idle = jobQueue{}, jobQueue{}, jobQueue{}, nil, nil
}
