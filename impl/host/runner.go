// Package host is the real world of a node: sockets, files, clocks, a ristretto cache and a bbolt
// metadata store, behind the interfaces of package env. System calls run on other goroutines, which
// hand their results to the node's loop in batches.
package host

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"time"

	"geminga/impl/env"
	"geminga/impl/host/certs"
)

// ErrStopped means that a runner stopped before it could do what was asked.
var ErrStopped = errors.New("node stopped")

// Options says what a node is given besides a clock and TCP. Each member may be left out, and each
// outlives the runner: whoever opened it closes it.
type Options struct {
	Log         *slog.Logger
	Disk        string   // A directory that exists.
	LedgerDisks []string // More of them.
	Metadata    SharedMetadata
	Cache       *Cache
	Pipes       *Pipes // Joins this node to others of the same process.
	// Net secures env.Net, which is otherwise plain. With SecureNet there is an env.SecureNet too.
	Net, SecureNet TLS
	// Abroad secures the connections to other clusters that ask for TLS.
	Abroad *certs.Source
	// OnPanic is told of a panic on the loop. If it returns, the panic goes on.
	OnPanic func(cause string, stack []byte)
}

// SharedMetadata is a metadata store that serves any number of this process's nodes.
type SharedMetadata interface {
	For(runner *Runner) env.Metadata
}

// Runner drives one node's loop on a goroutine of its own. Its methods are for other goroutines;
// only Post may also be used from the loop.
type Runner struct {
	env     *env.Env
	clock   clock
	wake    chan struct{}
	ended   chan struct{}
	workers sync.WaitGroup // Every goroutine that does I/O for this node.

	mutex    sync.Mutex
	inbox    []func() // Each source bounds what it has here.
	stopping bool

	// These belong to the loop.
	unflushed []*conn
	behind    bool // Its last turn left work for the next.
}

// Start returns a running node that has nothing to do yet.
func Start(options Options) *Runner {
	r := &Runner{clock: clock{origin: time.Now()}, wake: make(chan struct{}, 1), ended: make(chan struct{})}
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	r.env = &env.Env{
		Loop:  env.NewLoop(r.clock),
		Probe: probe{log: log},
		Rand:  unpredictable(),
		Log:   log,
		Net:   network{runner: r, pipes: options.Pipes, tls: options.Net},
	}
	if options.SecureNet != (TLS{}) {
		r.env.SecureNet = network{runner: r, tls: options.SecureNet, secure: true}
	}
	r.env.Abroad.Plain, r.env.Abroad.Secure = network{runner: r}, network{runner: r, tls: TLS{Dial: options.Abroad}, secure: true}
	if options.Disk != "" {
		r.env.Disk = newDisk(r, options.Disk)
	}
	for _, path := range options.LedgerDisks {
		r.env.LedgerDisks = append(r.env.LedgerDisks, newDisk(r, path))
	}
	if options.Metadata != nil {
		r.env.Meta = options.Metadata.For(r)
	}
	if options.Cache != nil {
		r.env.Cache = options.Cache
	}
	go func() {
		defer reportPanic(options.OnPanic)
		r.run()
	}()
	return r
}

func reportPanic(report func(cause string, stack []byte)) {
	if report == nil {
		return
	}
	if cause := recover(); cause != nil {
		report(fmt.Sprint(cause), debug.Stack())
		panic(cause)
	}
}

// Post runs a function on the loop, in the order of posting, and reports false if the runner is
// stopping. It never waits, so the caller must bound what it has outstanding.
func (r *Runner) Post(run func(e *env.Env)) bool { return r.post(func() { run(r.env) }) }

// Call runs a function on the loop and returns its result.
func (r *Runner) Call(run func(e *env.Env) error) error {
	result := make(chan error, 1)
	if !r.Post(func(e *env.Env) { result <- run(e) }) {
		return ErrStopped
	}
	return <-result
}

// RunTask runs a task on the loop, in a scope of its own that closes when RunTask returns. If the
// context ends first, the task has stopped running by the time that its cause is returned.
func (r *Runner) RunTask(ctx context.Context, body func(t *env.Task, e *env.Env) error) error {
	var scope *env.Scope
	result, closed := ErrStopped, make(chan struct{})
	started := r.Post(func(e *env.Env) {
		scope = e.Root().Child()
		scope.OnClose(func() { close(closed) })
		scope.Go(func(t *env.Task) {
			if err := body(t, e); !scope.Closed() {
				result = err
				scope.Close()
			}
		})
	})
	if !started {
		return ErrStopped
	}
	defer context.AfterFunc(ctx, func() {
		r.post(func() {
			if !scope.Closed() {
				result = context.Cause(ctx)
				scope.Close()
			}
		})
	})()
	<-closed
	return result
}

// Stop runs what was posted, shuts the loop down, and waits for its files and connections to close.
func (r *Runner) Stop() {
	r.mutex.Lock()
	r.stopping = true
	r.mutex.Unlock()
	nudge(r.wake)
	<-r.ended
	r.workers.Wait()
}

// post promises, when it reports true, that run will be called before the loop shuts down.
func (r *Runner) post(run func()) bool {
	r.mutex.Lock()
	if r.stopping {
		r.mutex.Unlock()
		return false
	}
	r.inbox = append(r.inbox, run)
	first := len(r.inbox) == 1
	r.mutex.Unlock()
	if first {
		nudge(r.wake)
	}
	return true
}

// complete runs an operation's callback on the loop, unless its scope has closed by then.
func (r *Runner) complete(scope *env.Scope, done func()) {
	r.post(func() {
		if !scope.Closed() {
			done()
		}
	})
}

func (r *Runner) run() {
	defer close(r.ended)
	var batch []func()
	deliver := func() {
		for _, run := range batch {
			run()
		}
		clear(batch)
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for stopping := false; !stopping; {
		r.sleep(timer)
		r.mutex.Lock()
		batch, r.inbox, stopping = r.inbox, batch[:0], r.stopping
		r.mutex.Unlock()
		r.env.Turn(deliver)
		r.flush()
	}
	r.env.Shutdown()
}

func (r *Runner) sleep(timer *time.Timer) {
	deadline, needed := r.env.NextDeadline()
	if !needed {
		<-r.wake
		return
	}
	if delay := deadline.Sub(r.clock.now()); delay > 0 {
		timer.Reset(delay)
		select {
		case <-r.wake:
		case <-timer.C:
		}
	}
}

func (r *Runner) flush() {
	deadline, needed := r.env.NextDeadline()
	r.behind = needed && deadline <= r.env.Now()
	for _, c := range r.unflushed {
		c.flush()
	}
	clear(r.unflushed)
	r.unflushed = r.unflushed[:0]
}

// nudge wakes the reader of a channel that has room for one.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

type clock struct{ origin time.Time }

func (c clock) now() env.Instant { return env.Instant(time.Since(c.origin)) }

func (c clock) Read() (env.Instant, env.WallTime) {
	now := time.Now()
	return env.Instant(now.Sub(c.origin)), env.WallTime(now.UnixMilli())
}

type probe struct{ log *slog.Logger }

func (p probe) Mark(name string) {
	p.log.LogAttrs(context.Background(), slog.LevelDebug, "rare path", slog.String("mark", name))
}

func (probe) Buggify(string) bool { return false }

// unpredictable is fit for secrets as well as for jitter.
func unpredictable() *rand.Rand {
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // It never fails.
	return rand.New(rand.NewChaCha8(seed))
}
