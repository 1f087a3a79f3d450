package host_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"geminga/impl/env"
	"geminga/impl/host"
)

func TestStopRunsWhatWasPostedAndRefusesTheRest(t *testing.T) {
	r := start(t, host.Options{})
	var want, got []int
	for i := range 1000 {
		want = append(want, i)
		require.True(t, r.Post(func(*env.Env) { got = append(got, i) }))
	}
	r.Stop()
	require.Equal(t, want, got)
	require.ErrorIs(t, r.Call(func(*env.Env) error { return nil }), host.ErrStopped)
	require.ErrorIs(t, r.RunTask(t.Context(), nil), host.ErrStopped)
}

func TestRunTaskEndsWithItsBodyItsContextOrItsRunner(t *testing.T) {
	r := start(t, host.Options{})
	cause := errors.New("cause")
	sleepAfter := func(begin func()) func(*env.Task, *env.Env) error {
		return func(task *env.Task, _ *env.Env) error {
			go begin()
			task.Sleep(time.Hour)
			return nil
		}
	}
	require.Equal(t, cause, r.RunTask(t.Context(), func(*env.Task, *env.Env) error { return cause }))
	ctx, cancel := context.WithCancelCause(t.Context())
	require.Equal(t, cause, r.RunTask(ctx, sleepAfter(func() { cancel(cause) })))
	require.Equal(t, host.ErrStopped, r.RunTask(t.Context(), sleepAfter(r.Stop)))
}

// handler calls its functions on data and at the end.
type handler struct {
	data   func([]byte)
	closed func(error)
}

func (h handler) OnData(data []byte)   { h.data(data) }
func (handler) OnDrained()             {}
func (h handler) OnClosed(cause error) { h.closed(cause) }

func serve(t testing.TB, r *host.Runner, address string, onData func(c env.Conn, data []byte)) (bound string) {
	require.NoError(t, r.Call(func(e *env.Env) (err error) {
		bound, err = e.Net.Listen(e.Root(), address, func(c env.Conn) {
			c.Start(e.Root(), handler{data: func(data []byte) { onData(c, data) }, closed: func(error) {}})
		})
		return err
	}))
	return bound
}

// echoes returns a function that sends a message from one runner to another and waits for its echo.
func echoes(t testing.TB, address string, message []byte) func() {
	pipes := new(host.Pipes)
	bound := serve(t, start(t, host.Options{Pipes: pipes}), address, env.Conn.Write)
	near, echoed, received := start(t, host.Options{Pipes: pipes}), make(chan struct{}, 1), 0
	var conn env.Conn
	require.NoError(t, near.RunTask(t.Context(), func(task *env.Task, e *env.Env) (err error) {
		conn, err = env.Await(task, func(done func(env.Conn, error)) { e.Net.Dial(task.Scope(), bound, done) })
		if err == nil {
			conn.Start(e.Root(), handler{closed: func(error) { close(echoed) }, data: func(data []byte) {
				if received = (received + len(data)) % len(message); received == 0 {
					echoed <- struct{}{}
				}
			}})
		}
		return err
	}))
	send := func(*env.Env) {
		for range len(message) / messageBytes {
			conn.Write(message[:messageBytes])
		}
	}
	return func() {
		near.Post(send)
		<-echoed
	}
}

// drainWatcher closes its channel at the drain.
type drainWatcher struct {
	handler
	drained chan struct{}
}

func (w drainWatcher) OnDrained() { close(w.drained) }

func TestADrainIsReportedAlthoughABusyLoopWritesInEveryTurn(t *testing.T) {
	bound := serve(t, start(t, host.Options{}), loopback, func(env.Conn, []byte) {})
	watcher := drainWatcher{handler{closed: func(error) {}}, make(chan struct{})}
	require.NoError(t, start(t, host.Options{}).RunTask(t.Context(), func(task *env.Task, e *env.Env) error {
		conn, err := env.Await(task, func(done func(env.Conn, error)) { e.Net.Dial(task.Scope(), bound, done) })
		if err != nil {
			return err
		}
		conn.Start(e.Root(), watcher)
		conn.Write([]byte{0})
		conn.NotifyDrained()
		for turn := 0; turn < 1_000_000; turn++ {
			select {
			case <-watcher.drained:
				return nil
			default:
				conn.Write([]byte{0})
				task.Sleep(0)
			}
		}
		return errors.New("no drain was reported")
	}))
}

const messageBytes = 128

func TestMessagesAreCarriedWithoutAllocating(t *testing.T) {
	for _, address := range []string{loopback, host.PipeHost + ":1"} {
		const messages = 1000
		roundTrip := echoes(t, address, make([]byte, messages*messageBytes))
		// One allocation is Post's. The race detector adds some, as it makes pools drop buffers.
		require.Less(t, testing.AllocsPerRun(200, roundTrip), messages/20.0, address)
	}
}

func BenchmarkEcho(b *testing.B) {
	for name, address := range map[string]string{"tcp": loopback, "pipe": host.PipeHost + ":1"} {
		b.Run(name, func(b *testing.B) {
			const batchBytes = 64 << 10
			roundTrip := echoes(b, address, make([]byte, batchBytes))
			b.SetBytes(batchBytes)
			b.ReportAllocs()
			for b.Loop() {
				roundTrip()
			}
		})
	}
}

func TestLastWordsReachAPeerThatIsStillSending(t *testing.T) {
	lastWords := bytes.Repeat([]byte("bye "), 1<<18)
	address := serve(t, start(t, host.Options{}), loopback, func(c env.Conn, _ []byte) {
		c.Write(lastWords)
		c.Close()
	})
	peer := dialRaw(t, address)
	_, err := peer.Write(make([]byte, 1<<20))
	require.NoError(t, err)
	heard, err := io.ReadAll(peer)
	require.NoError(t, err)
	require.Len(t, heard, len(lastWords))
}

func TestStopDoesNotWaitForEverOnAPeerThatNeverReads(t *testing.T) {
	t.Parallel()
	r := start(t, host.Options{})
	peer := dialRaw(t, serve(t, r, loopback, func(c env.Conn, _ []byte) { c.Write(make([]byte, 32<<20)) }))
	_, err := peer.Write([]byte{0})
	require.NoError(t, err)
	_, err = peer.Read(make([]byte, 1))
	require.NoError(t, err)
	r.Stop()
	rest, err := io.Copy(io.Discard, peer)
	require.NoError(t, err)
	require.Less(t, rest, int64(32<<20-1))
}

func dialRaw(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}
