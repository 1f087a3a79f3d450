package segment

import (
	"errors"
	"slices"
	"time"

	"geminga/impl/env"
)

const (
	readAttempts   = 3
	readRetryDelay = 10 * time.Millisecond
)

// files bounds the open segment files and the reads in flight. Reads run in tasks of the store's
// own, so a caller that goes away neither leaks a file nor frees a place that the disk still holds.
type files struct {
	store   *Store
	open    []*segment // Least recently used first.
	waiting []readRequest
	workers int
	idle    env.Signal
}

// readRequest gets its buffer only when its turn comes.
type readRequest struct {
	scope          *env.Scope
	segment        *segment
	offset, length int64
	allocate       func(length int) []byte
	done           func([]byte, error)
}

func (f *files) init(s *Store) {
	f.store = s
	s.scope.OnClose(func() {
		for _, seg := range f.open {
			seg.file.Close()
			seg.file = nil
		}
		f.open = nil
	})
}

// read returns part of a segment, or less at the end of its file.
func (f *files) read(t *env.Task, seg *segment, offset, length int64) ([]byte, error) {
	return f.readInto(t, freshMemory, seg, offset, length)
}

func freshMemory(length int) []byte { return make([]byte, length) }

func (f *files) readInto(t *env.Task, allocate func(length int) []byte, seg *segment, offset, length int64) ([]byte, error) {
	if f.store.closing {
		return nil, ErrClosed
	}
	return env.Await(t, func(done func([]byte, error)) {
		f.waiting = append(f.waiting, readRequest{t.Scope(), seg, offset, length, allocate, done})
		if f.workers < f.store.config.ReadsMax {
			f.workers++
			f.store.scope.Go(f.work)
		}
	})
}

func (f *files) work(t *env.Task) {
	for len(f.waiting) > 0 {
		request := f.waiting[0]
		f.waiting[0], f.waiting = readRequest{}, f.waiting[1:]
		if !request.scope.Closed() {
			request.done(f.serve(t, request))
		}
	}
	f.workers--
	f.idle.Broadcast()
}

func (f *files) serve(t *env.Task, r readRequest) ([]byte, error) {
	if err := f.acquire(t, r.segment); err != nil {
		return nil, err
	}
	defer f.release(r.segment)
	return readAt(t, r.segment.file, r.allocate(int(r.length)), r.offset)
}

// drain waits until every read has been answered.
func (f *files) drain(t *env.Task) {
	for f.workers > 0 {
		f.idle.Wait(t)
	}
}

// acquire keeps seg.file open until release.
func (f *files) acquire(t *env.Task, seg *segment) error {
	if seg.file == nil {
		file, err := f.openReloaded(t, seg)
		if err != nil {
			return err
		}
		if seg.file == nil {
			f.adopt(seg, file)
			return nil
		}
		file.Close() // Another read opened it meanwhile.
	}
	seg.users++
	i := slices.Index(f.open, seg)
	f.open = append(slices.Delete(f.open, i, i+1), seg)
	return nil
}

// openReloaded lets nothing be read of a file before the reload that it missed.
func (f *files) openReloaded(t *env.Task, seg *segment) (env.File, error) {
	file, err := seg.directory.open(t, seg.name())
	if err != nil || !seg.reloadDue {
		return file, err
	}
	abandoned := t.Scope().OnClose(file.Close)
	err = env.AwaitDone(t, func(done func(error)) { file.Reload(t.Scope(), done) })
	if abandoned.Cancel(); err != nil {
		file.Close()
		return nil, err
	}
	seg.reloadDue = false
	return file, nil
}

// adopt is acquire for a file that the caller has opened.
func (f *files) adopt(seg *segment, file env.File) {
	seg.file, seg.users = file, 1
	f.open = append(f.open, seg)
	f.trim()
}

func (f *files) release(seg *segment) {
	seg.users--
	f.trim()
}

// trim closes unused files that are over the limit, or that would keep an unlinked segment's space.
func (f *files) trim() { f.trimTo(f.store.config.OpenFilesMax) }

func (f *files) trimTo(limit int) {
	excess := len(f.open) - limit
	f.open = slices.DeleteFunc(f.open, func(seg *segment) bool {
		if seg.users > 0 || (excess <= 0 && seg.stage < stageUnlisted) {
			return false
		}
		excess--
		seg.file.Close()
		seg.file = nil
		return true
	})
}

// retryRead gives a read that recovery depends on a few chances.
func retryRead(t *env.Task, read func() ([]byte, error)) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		b, err := read()
		if err == nil || attempt == readAttempts || errors.Is(err, ErrClosed) {
			return b, err
		}
		t.Sleep(readRetryDelay)
	}
}

func write(t *env.Task, file env.File, data []byte, offset int64) error {
	return env.AwaitDone(t, func(done func(error)) { file.Write(t.Scope(), data, offset, done) })
}

func writeSync(t *env.Task, file env.File, data []byte, offset int64) error {
	return env.AwaitDone(t, func(done func(error)) { file.WriteSync(t.Scope(), data, offset, done) })
}

func readAt(t *env.Task, file env.File, into []byte, offset int64) ([]byte, error) {
	n, err := env.Await(t, func(done func(int, error)) { file.Read(t.Scope(), into, offset, done) })
	if err != nil {
		return nil, err
	}
	return into[:n], nil
}
