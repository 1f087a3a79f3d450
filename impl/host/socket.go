package host

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	// lingerMax bounds the effort to send what was written before a close.
	lingerMax = 2 * time.Second
	// With two chunks, one is filled while the loop works on the other.
	chunksPerSocket = 2
	// inlineBytesMax is the most that the loop sends itself. Up to there, waking a goroutine costs more than the write.
	inlineBytesMax = 64 << 10
)

// socket is the transport over a net.Conn. One goroutine reads, and another writes what the loop could not.
type socket struct {
	raw       net.Conn
	direct    syscall.RawConn // Nil under TLS.
	conn      *conn
	writes    *workQueue
	free      chan *socketChunk
	readEnded chan struct{}

	// These two belong to the write queue while a send is in flight, and otherwise to the loop.
	unsent   []byte
	writeErr error

	reading reading

	// Method values, bound once so that using them does not allocate.
	writeUnsent       func()
	tryWrite, tryRead func(descriptor uintptr) bool
}

// reading belongs to the goroutine that reads.
type reading struct {
	busy   bool // The last read would have filled a small buffer.
	filled *buffer
	err    error
}

type socketChunk struct {
	chunk
	buffer   *buffer
	onFilled func()
}

func startSocket(r *Runner, raw net.Conn) *conn {
	s := &socket{raw: raw, writes: newWorkQueue(&r.workers, 1), free: make(chan *socketChunk, chunksPerSocket), readEnded: make(chan struct{})}
	s.writeUnsent, s.tryWrite, s.tryRead = s.finishSend, s.writeWithoutWaiting, s.readWithoutWaiting
	if plain, is := raw.(syscall.Conn); is {
		s.direct, _ = plain.SyscallConn() // Without it, the socket is used as one under TLS is.
	}
	s.conn = newConn(r, s, raw.RemoteAddr().String())
	for range chunksPerSocket {
		c := &socketChunk{}
		c.release = func() {
			c.buffer.giveBackRead()
			c.buffer, c.data = nil, nil
			s.free <- c
		}
		c.onFilled = func() { s.conn.onReceived(&c.chunk) }
		s.free <- c
	}
	r.workers.Go(s.readAll)
	return s.conn
}

// send leaves even a small write to another goroutine while the loop is behind. A write also runs the
// kernel's network code, and a local peer that it wakes takes the writer's core. But somebody who waits for a
// drain could then wait for good, if every turn wrote a little more.
func (s *socket) send(data []byte) (done bool) {
	hasTime := !s.conn.runner.behind || s.conn.wantsDrain
	if s.unsent = data; s.direct != nil && len(data) <= inlineBytesMax && s.writeErr == nil && hasTime {
		_ = s.direct.Write(s.tryWrite) // The queue meets any error again, and reports it.
		if len(s.unsent) == 0 {
			s.unsent = nil
			return true
		}
	}
	s.writes.add(s.writeUnsent)
	return false
}

func (s *socket) writeWithoutWaiting(descriptor uintptr) bool {
	if n, err := syscall.Write(int(descriptor), s.unsent); err == nil {
		s.unsent = s.unsent[n:]
	}
	return true
}

func (s *socket) finishSend() {
	s.write(s.unsent)
	s.unsent = nil
	s.conn.runner.post(s.conn.onSent)
}

func (s *socket) write(data []byte) {
	if s.writeErr != nil || len(data) == 0 {
		return
	}
	if _, err := s.raw.Write(data); err != nil {
		s.writeErr = err
		s.conn.runner.post(func() { s.conn.onBroken(err) })
	}
}

func (s *socket) hangUp(rest []byte) {
	_ = s.raw.SetDeadline(time.Now().Add(lingerMax)) // Fails only if the socket is closed already.
	s.writes.add(func() {
		s.write(rest)
		// Closing with unread input would send a reset, which can destroy what was just written. So
		// half-close, and let the reader discard input until the peer hangs up or the deadline passes.
		if half, can := s.raw.(interface{ CloseWrite() error }); can && s.writeErr == nil && half.CloseWrite() == nil {
			<-s.readEnded
		}
		closeSocket(s.raw)
	})
}

func (s *socket) readAll() {
	defer close(s.readEnded)
	for {
		c := <-s.free
		filled, err := s.read()
		if c.buffer, c.data = filled, filled.bytes(); filled != nil && (len(c.data) == 0 || !s.conn.runner.post(c.onFilled)) {
			c.release()
		}
		if err != nil {
			s.conn.runner.post(func() { s.conn.onEnded(err) })
			return
		}
	}
}

// read returns no buffer only with an error. Unless it is under TLS, it holds none while it waits.
func (s *socket) read() (filled *buffer, err error) {
	r := &s.reading
	if s.direct == nil {
		filled = takeReadBuffer(r.busy)
		n, err := s.raw.Read(filled.data[:cap(filled.data)])
		filled.data, r.busy = filled.data[:n], n >= smallReadBytes && n%smallReadBytes == 0 // A full record has more behind it.
		return filled, err
	}
	if err := s.direct.Read(s.tryRead); err != nil {
		return nil, err
	}
	filled, r.filled = r.filled, nil
	r.busy = len(filled.data) >= smallReadBytes/4
	return filled, r.err
}

func (s *socket) readWithoutWaiting(descriptor uintptr) bool {
	r := &s.reading
	into := takeReadBuffer(r.busy)
	n, err := syscall.Read(int(descriptor), into.data[:cap(into.data)])
	for errors.Is(err, syscall.EINTR) {
		n, err = syscall.Read(int(descriptor), into.data[:cap(into.data)])
	}
	switch {
	case errors.Is(err, syscall.EAGAIN):
		into.giveBackRead()
		return false
	case err != nil:
		r.err = os.NewSyscallError("read", err)
	case n == 0:
		r.err = io.EOF
	default:
		into.data = into.data[:n]
	}
	r.filled = into
	return true
}
