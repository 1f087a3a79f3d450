package rate

import (
	"geminga/impl/env"
	"geminga/impl/policy"
)

// Whatever its rate, a line lets this much through and then waits for the loop's next turn.
const (
	turnEntriesMax = 4096
	turnBytesMax   = 4 << 20
)

// Line shares a bucket. Those that find it empty get one entry each, in rotation.
type Line struct {
	bucket      Bucket
	loop        *env.Loop
	timer       *env.Timer
	first, last *Place
	called      *Place // It may pass those that wait.

	turn           env.Instant // When the next two were last counted from zero.
	entries, bytes int
}

// Place is one user of a line.
type Place struct {
	// Call says that its turn has come. It should ask again during the call, or it loses that turn.
	Call          func()
	waiting       bool
	ahead, behind *Place
}

// Start readies a line that has no limit. Nobody is called once the scope has closed.
func (l *Line) Start(scope *env.Scope) { l.loop, l.timer = scope.Loop(), scope.NewTimer(l.serve) }

// Set changes the rate, also for those who are waiting.
func (l *Line) Set(rate policy.Rate) {
	if l.bucket.Set(l.loop.Now(), rate) && l.first != nil {
		l.timer.Reset(0)
	}
}

// Follow is Bucket.Follow.
func (l *Line) Follow(messages, bytes float64) {
	if l.bucket.Follow(messages, bytes); l.first != nil {
		l.callLater()
	}
}

// Limited reports whether there is a rate.
func (l *Line) Limited() bool { return l.bucket.Limited() }

// Admit reports whether one entry may go now. If not, the place is called when it may.
func (l *Line) Admit(p *Place) bool {
	if (l.called == p || l.first == nil) && l.open() {
		if l.entries++; l.Limited() {
			l.called = nil
		}
		return true
	}
	if !p.waiting {
		l.join(p)
		l.callLater()
	}
	return false
}

func (l *Line) join(p *Place) {
	if p.waiting, p.ahead = true, l.last; l.last == nil {
		l.first = p
	} else {
		l.last.behind = p
	}
	l.last = p
}

// Leave takes a place out of the line, if it is in it.
func (l *Line) Leave(p *Place) {
	if !p.waiting {
		return
	}
	if p.ahead == nil {
		l.first = p.behind
	} else {
		p.ahead.behind = p.behind
	}
	if p.behind == nil {
		l.last = p.ahead
	} else {
		p.behind.ahead = p.ahead
	}
	p.waiting, p.ahead, p.behind = false, nil, nil
}

// Handle counts an entry that was admitted against the turn, whether or not it then goes anywhere.
func (l *Line) Handle(bytes int) { l.bytes += bytes }

// Spend pays the rate for one that does.
func (l *Line) Spend(messages int32, bytes int) { l.bucket.Spend(l.loop.Now(), messages, bytes) }

func (l *Line) open() bool {
	now := l.loop.Now()
	if now != l.turn {
		l.turn, l.entries, l.bytes = now, 0, 0
	}
	return l.entries < turnEntriesMax && l.bytes < turnBytesMax && l.bucket.Wait(now) == 0
}

func (l *Line) callLater() { l.timer.Within(l.bucket.Wait(l.loop.Now())) }

func (l *Line) serve() {
	l.entries, l.bytes = 0, 0 // Two turns may begin at the same instant.
	for l.first != nil && l.open() {
		l.called = l.first
		l.Leave(l.called)
		l.called.Call()
		l.called = nil
	}
	if l.timer.Stop(); l.first != nil {
		l.callLater()
	}
}
