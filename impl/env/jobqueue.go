package env

import (
	"time"

	"geminga/impl/prefetch"
	"geminga/impl/queue"
)

// footprintLead is how many jobs ahead a footprint is asked for, so that it is there to be fetched.
const footprintLead = 3

type queuedJob struct {
	scope     *Scope
	job       Job
	footprint *prefetch.Footprint // May be nil.
}

// jobQueue runs jobs in the order in which they came.
type jobQueue struct{ queue.Queue[queuedJob] }

func (q *jobQueue) empty() bool { return q.Len() == 0 }

func (q *jobQueue) runOne() bool {
	if q.empty() {
		return false
	}
	if j := q.Pop(); !j.scope.closed {
		if j.footprint != nil {
			j.footprint.Used()
		}
		j.job.Run()
	}
	return true
}

// lookAhead has the memory of the next jobs arrive while the first one runs. All have footprints. Each
// is fetched twice, because a CPU drops some requests when so many are pending.
func (q *jobQueue) lookAhead() {
	if q.Len() > footprintLead {
		q.At(0).footprint.Fetch()
		q.At(1).footprint.Fetch()
		prefetch.Of(q.At(footprintLead).footprint)
	}
}

// delayLine holds jobs for one fixed time. They come due in the order in which they came, so any
// number of them take one place in the heap of timers.
type delayLine struct {
	loop    *Loop
	delay   time.Duration
	waiting queue.Queue[delayedJob]
	timer   Timer
}

type delayedJob struct {
	queuedJob
	due Instant
}

func (l *Loop) delayLine(delay time.Duration) *delayLine {
	for _, line := range l.lines {
		if line.delay == delay {
			return line
		}
	}
	line := &delayLine{loop: l, delay: delay}
	line.timer.Init(l.root, line)
	l.lines = append(l.lines, line)
	return line
}

// Push implements jobSink.
func (d *delayLine) Push(j queuedJob) {
	d.waiting.Push(delayedJob{j, d.loop.now.Add(d.delay)})
	d.timer.Within(d.delay)
}

// Len implements jobSink.
func (d *delayLine) Len() int { return d.waiting.Len() }

// Run passes on the jobs that are due.
func (d *delayLine) Run() {
	for d.waiting.Len() > 0 {
		if left := d.waiting.At(0).due.Sub(d.loop.now); left > 0 {
			d.timer.Reset(left)
			return
		}
		d.loop.scattered.Push(d.waiting.Pop().queuedJob)
	}
}
