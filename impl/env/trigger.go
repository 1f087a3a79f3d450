package env

import (
	"time"

	"geminga/impl/prefetch"
)

// Job is what a trigger or a timer runs. An owner that is its own job, and holds the trigger or the
// timer by value, is reached without a closure. Among thousands of topics, each of those is a cache miss.
type Job interface{ Run() }

type jobFunc func()

func (run jobFunc) Run() { run() }

// Trigger runs a job once, later in the turn, however often it is fired before then. Firing
// does not allocate, so it suits per-message paths.
type Trigger struct {
	scope     *Scope
	queue     jobSink
	job       Job
	footprint *prefetch.Footprint
	pending   bool
}

type jobSink interface {
	Push(queuedJob)
	Len() int
}

// NewTrigger returns a trigger that runs in order with the turn's other work.
func (s *Scope) NewTrigger(run func()) *Trigger {
	t := &Trigger{}
	t.Init(s, jobFunc(run))
	return t
}

// Init is NewTrigger in place. The trigger must not be copied afterwards.
func (t *Trigger) Init(s *Scope, job Job) { *t = Trigger{scope: s, queue: &s.loop.ready, job: job} }

// NewBatchTrigger returns a trigger that waits until the turn has no other work, so that it sees
// the whole batch: a group commit, or one write to a peer.
func (s *Scope) NewBatchTrigger(run func()) *Trigger {
	t := &Trigger{}
	t.InitBatch(s, jobFunc(run))
	return t
}

// InitBatch is NewBatchTrigger in place.
func (t *Trigger) InitBatch(s *Scope, job Job) {
	*t = Trigger{scope: s, queue: &s.loop.batches, job: job}
}

// InitScattered makes a trigger for work that thousands of owners may have at once, each on objects of its
// own. Such jobs run one by one, each with all that follows from it, while the next one's objects are
// fetched. Those of a long queue run in later turns.
func (t *Trigger) InitScattered(s *Scope, job Job, objects prefetch.Source) {
	*t = Trigger{scope: s, queue: &s.loop.scattered, job: job, footprint: prefetch.New(objects)}
}

// InitDelayed is InitScattered for a job that runs a fixed time after it was first fired. Unlike a timer it
// costs the same however many are waiting, but it cannot be stopped, and the loop keeps a line for each delay.
func (t *Trigger) InitDelayed(s *Scope, delay time.Duration, job Job, objects prefetch.Source) {
	*t = Trigger{scope: s, queue: s.loop.delayLine(delay), job: job, footprint: prefetch.New(objects)}
}

// Queued is how many jobs wait where this one would: for a delayed trigger, those of the same delay.
func (t *Trigger) Queued() int { return t.queue.Len() }

// Fire schedules the job unless it is scheduled already.
func (t *Trigger) Fire() {
	// The scope of a job with a footprint is looked at only once that has been fetched.
	if !t.pending && (t.footprint != nil || !t.scope.closed) {
		t.pending = true
		t.queue.Push(queuedJob{t.scope, (*firedTrigger)(t), t.footprint})
	}
}

type firedTrigger Trigger

func (t *firedTrigger) Run() {
	t.pending = false
	t.job.Run()
}
