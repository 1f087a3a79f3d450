package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"geminga/impl/env"
)

const (
	// readsInFlightMax keeps catch-up reads from filling the device's queue ahead of writes.
	readsInFlightMax       = 4
	directoryOperationsMax = 4
	unlimitedBytes         = 1 << 60
)

type disk struct {
	runner *Runner
	path   string
	names  *workQueue
	reads  *workQueue
	reaper *reaper
}

func newDisk(r *Runner, path string) *disk {
	d := &disk{
		runner: r,
		path:   path,
		names:  newWorkQueue(&r.workers, directoryOperationsMax),
		reads:  newWorkQueue(&r.workers, readsInFlightMax),
	}
	d.reaper = &reaper{disk: d, queue: newWorkQueue(&r.workers, 1), users: map[inode]int{}}
	return d
}

func (d *disk) List(scope *env.Scope, done func([]env.FileInfo, error)) {
	d.names.add(func() {
		files, err := ListFiles(d.path)
		d.runner.complete(scope, func() { done(files, classify(err)) })
	})
}

// ListFiles is what a Disk at that path lists.
func ListFiles(path string) ([]env.FileInfo, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []env.FileInfo
	for _, entry := range entries {
		// Stat follows links, so that a file moved to another disk by hand is not taken for lost.
		info, err := os.Stat(filepath.Join(path, entry.Name()))
		switch {
		case errors.Is(err, fs.ErrNotExist) && entry.Type().IsRegular(): // Removed meanwhile.
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			files = append(files, env.FileInfo{Name: entry.Name(), Size: info.Size()})
		}
	}
	return files, nil
}

func (d *disk) Create(scope *env.Scope, name string, done func(env.File, error)) {
	d.open(scope, name, os.O_CREATE|os.O_EXCL, done)
}

func (d *disk) Open(scope *env.Scope, name string, done func(env.File, error)) {
	d.open(scope, name, 0, done)
}

func (d *disk) open(scope *env.Scope, name string, flags int, done func(env.File, error)) {
	d.names.add(func() {
		raw, err := os.OpenFile(filepath.Join(d.path, name), os.O_RDWR|flags, fileMode)
		if err != nil {
			err = d.reaper.note(classify(err))
			d.runner.complete(scope, func() { done(nil, err) })
			return
		}
		bypassPageCache(raw)
		untrack := d.reaper.track(raw)
		posted := d.runner.post(func() {
			if f := newFile(d, raw, untrack); scope.Closed() {
				f.Close()
			} else {
				done(f, nil)
			}
		})
		if !posted {
			untrack()
			_ = raw.Close() // Nothing was written to it.
		}
	})
}

func (d *disk) Rename(scope *env.Scope, from, to string, done func(error)) {
	d.change(scope, done, func() error { return os.Rename(filepath.Join(d.path, from), filepath.Join(d.path, to)) })
}

func (d *disk) Remove(scope *env.Scope, name string, done func(error)) {
	d.change(scope, done, func() error { return d.reaper.remove(filepath.Join(d.path, name)) })
}

func (d *disk) SyncDirectory(scope *env.Scope, done func(error)) {
	d.change(scope, done, func() error { return syncDirectory(d.path) })
}

func (d *disk) Space(scope *env.Scope, done func(env.Space, error)) {
	d.names.add(func() {
		space, err := spaceOf(d.path)
		d.runner.complete(scope, func() { done(space, classify(err)) })
	})
}

func spaceOf(path string) (env.Space, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(path, &stat); err != nil {
		return env.Space{}, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	if stat.Blocks == 0 { // Some file systems have no size.
		return env.Space{Free: unlimitedBytes, Total: unlimitedBytes}, nil
	}
	blockBytes := int64(stat.Bsize) //nolint:unconvert // The types differ on macOS.
	return env.Space{Free: int64(stat.Bavail) * blockBytes, Total: int64(stat.Blocks) * blockBytes}, nil
}

func (d *disk) change(scope *env.Scope, done func(error), work func() error) {
	d.names.add(func() {
		err := d.reaper.note(classify(work()))
		d.runner.complete(scope, func() { done(err) })
	})
}

// classify adds the name by which package env knows a system error.
func classify(err error) error {
	var failed *os.PathError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &failed) && (failed.Op == "sync" || failed.Op == "fdatasync"): // Whatever its cause, it is final.
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %w", env.ErrFileNotFound, err)
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("%w: %w", env.ErrFileExists, err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w: %w", env.ErrDiskFull, err)
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return fmt.Errorf("%w: %w", env.ErrNoDescriptors, err)
	}
	return err
}
