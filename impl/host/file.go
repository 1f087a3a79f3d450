package host

import (
	"errors"
	"io"
	"os"
	"sync/atomic"

	"geminga/impl/env"
)

const (
	// evictBytesMin spares small operations a system call that would free next to nothing.
	evictBytesMin = 128 << 10
	// pageGroupBytesMax is the most that Linux reads ahead as one aligned group, which it evicts only whole.
	pageGroupBytesMax = 2 << 20
	// directBytesMin is where the cost of the page cache outweighs one more trip to the disk.
	directBytesMin = 1 << 20
)

type file struct {
	disk    *disk
	raw     *os.File
	writes  *workQueue
	users   atomic.Int32 // The open handle, and each read in flight.
	owner   *env.Hook
	untrack func()
	closed  bool
	cached  span // Written and not yet evicted. Belongs to the write queue.
}

// span is the bytes from start up to end.
type span struct{ start, end int64 }

// wholeFile is how the kernel reads an empty span at the start.
var wholeFile = span{}

func newFile(d *disk, raw *os.File, untrack func()) *file {
	f := &file{disk: d, raw: raw, untrack: untrack, writes: newWorkQueue(&d.runner.workers, 1)}
	f.users.Store(1)
	f.owner = d.runner.env.Root().OnClose(f.closeWhenIdle)
	return f
}

func (f *file) Write(scope *env.Scope, data []byte, offset int64, done func(error)) {
	f.inOrder(scope, done, func() error { return f.write(data, offset) })
}

func (f *file) WriteSync(scope *env.Scope, data []byte, offset int64, done func(error)) {
	f.inOrder(scope, done, func() error {
		if err := f.writeThrough(data, offset); err != nil {
			return err
		}
		return syncData(f.raw)
	}, f.evictSynced)
}

func (f *file) Sync(scope *env.Scope, done func(error)) {
	f.inOrder(scope, done, func() error { return syncData(f.raw) }, f.evictSynced)
}

// Reload can evict the pages of a failed sync because Linux marks them clean.
func (f *file) Reload(scope *env.Scope, done func(error)) {
	f.inOrder(scope, done, func() error {
		defer evictPages(f.raw, wholeFile)
		return syncData(f.raw)
	})
}

func (f *file) Truncate(scope *env.Scope, size int64, done func(error)) {
	f.inOrder(scope, done, func() error { return f.raw.Truncate(size) })
}

func (f *file) Allocate(scope *env.Scope, size int64, done func(error)) {
	f.inOrder(scope, done, func() error { return allocate(f.raw, size) })
}

func writeZeros(f *os.File, size int64) error {
	zeros := make([]byte, min(size, 1<<20))
	for offset := int64(0); offset < size; offset += int64(len(zeros)) {
		if _, err := f.WriteAt(zeros[:min(int64(len(zeros)), size-offset)], offset); err != nil {
			return err
		}
	}
	return nil
}

// inOrder queues work behind the file's earlier writes. The chores run after the callback has been
// posted, so that they delay no confirmation.
func (f *file) inOrder(scope *env.Scope, done func(error), work func() error, chores ...func()) {
	if f.closed {
		scope.Post(func() { done(os.ErrClosed) })
		return
	}
	f.writes.add(func() {
		err := f.disk.reaper.note(classify(work()))
		f.disk.runner.complete(scope, func() { done(err) })
		for _, chore := range chores {
			chore()
		}
	})
}

func (f *file) write(data []byte, offset int64) error {
	end := offset + int64(len(data))
	if f.cached.start == f.cached.end {
		f.cached = span{offset, end}
	}
	f.cached = span{min(f.cached.start, offset), max(f.cached.end, end)}
	_, err := f.raw.WriteAt(data, offset)
	return err
}

// writeThrough sends the whole pages of a large write past the page cache. They need a sync all the same.
func (f *file) writeThrough(data []byte, offset int64) error {
	if len(data) < directBytesMin {
		return f.write(data, offset)
	}
	start := pageStart(offset+int64(os.Getpagesize())-1) - offset
	end := pageStart(offset+int64(len(data))) - offset
	if err := f.write(data[:start], offset); err != nil {
		return err
	}
	err := writeDirect(f.raw, data[start:end], offset+start)
	if errors.Is(err, errors.ErrUnsupported) {
		return f.write(data[start:], offset+start)
	}
	if err != nil {
		return err
	}
	return f.write(data[end:], offset+end)
}

// evictSynced lets the kernel reuse the same few pages for a stream of appends, which is several
// times faster than taking fresh ones. The last, partial page stays: without it the next append
// would have to read it back.
func (f *file) evictSynced() {
	if f.cached.end-f.cached.start >= evictBytesMin {
		evictPages(f.raw, span{pageStart(f.cached.start), pageStart(f.cached.end)})
		// A page group that straddles the end was spared, so the next eviction starts before it.
		f.cached.start = max(f.cached.start, f.cached.end-evictBytesMin/2)
	}
}

func pageStart(offset int64) int64 { return offset - offset%int64(os.Getpagesize()) }

func (f *file) Read(scope *env.Scope, into []byte, offset int64, done func(int, error)) {
	if f.closed {
		scope.Post(func() { done(0, os.ErrClosed) })
		return
	}
	f.users.Add(1)
	f.disk.reads.add(func() {
		defer f.release()
		n, err := f.raw.ReadAt(into, offset)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		f.disk.runner.complete(scope, func() { done(n, classify(err)) })
		if n >= evictBytesMin { // The node caches what it wants to keep.
			evictPages(f.raw, span{offset - offset%pageGroupBytesMax, pageStart(offset + int64(n))})
		}
	})
}

func (f *file) Close() {
	f.owner.Cancel()
	f.closeWhenIdle()
}

func (f *file) closeWhenIdle() {
	if !f.closed {
		f.closed = true
		f.writes.add(f.release)
	}
}

func (f *file) release() {
	if f.users.Add(-1) > 0 {
		return
	}
	f.untrack()
	if err := f.raw.Close(); err != nil {
		f.disk.runner.env.Log.Warn("cannot close a file", "error", err)
	}
}
