package segment

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"geminga/impl/env"
)

// A ledger directory holds an empty file "is-ID", and the write directory a matching "uses-ID". So an
// unmounted disk is not taken for an empty one. Only the names count, which rot cannot reach.
const (
	isPrefix   = "is-"
	usesPrefix = "uses-"
)

// IsLedgerDirectoryTag reports whether a file's name makes its directory a ledger directory.
func IsLedgerDirectoryTag(name string) bool { return strings.HasPrefix(name, isPrefix) }

// directory is one disk of the store. The first takes all writes; the mover fills the others.
type directory struct {
	store *Store
	disk  env.Disk
	found []env.FileInfo // During recovery.
	total int64
	room  int64 // Free when last measured, less what has been promised since.
	spent int64 // All that was ever promised.
}

func (d *directory) spend(bytes int64) { d.room, d.spent = d.room-bytes, d.spent+bytes }

func (d *directory) idsFound(prefix string) (ids []string) {
	for _, file := range d.found {
		if id, found := strings.CutPrefix(file.Name, prefix); found {
			ids = append(ids, id)
		}
	}
	return ids
}

func (d *directory) holdsData() bool {
	return slices.ContainsFunc(d.found, func(file env.FileInfo) bool {
		_, valid := parseSegmentName(file.Name)
		return valid
	})
}

// surveyDirectories lists every directory, and returns those that are new to the store.
func (s *Store) surveyDirectories(t *env.Task) (fresh []*directory, err error) {
	for _, d := range s.directories {
		// A killed process leaves names that are visible but not durable, and we are about to rely on them.
		if err := d.sync(t); err != nil {
			return nil, fmt.Errorf("sync a directory: %w", err)
		}
		if d.found, err = withDescriptor(s, t, func(done func([]env.FileInfo, error)) { d.disk.List(t.Scope(), done) }); err != nil {
			return nil, fmt.Errorf("list a directory: %w", err)
		}
	}
	wanted, seen := s.home.idsFound(usesPrefix), []string(nil)
	for i, d := range s.directories[1:] {
		ids := slices.DeleteFunc(d.idsFound(isPrefix), func(id string) bool { return !slices.Contains(wanted, id) })
		_, named := findFile(d.found, identityName)
		switch {
		case named || len(d.idsFound(usesPrefix)) > 0:
			return nil, fmt.Errorf("%w: ledger directory %d is a bookie's write directory", ErrDirectory, i+1)
		case len(ids) == 0 && d.holdsData():
			return nil, fmt.Errorf("%w: ledger directory %d holds another store's data", ErrDirectory, i+1)
		case len(ids) == 0:
			fresh = append(fresh, d)
		case slices.Contains(seen, ids[0]):
			return nil, fmt.Errorf("%w: ledger directory %d is given twice", ErrDirectory, i+1)
		}
		seen = append(seen, ids...)
	}
	for _, id := range wanted {
		if !slices.Contains(seen, id) {
			return nil, fmt.Errorf("%w: the ledger directory with the file %s is missing; mount it, or if it is lost for good remove the file %s",
				ErrDirectory, isPrefix+id, usesPrefix+id)
		}
	}
	return fresh, nil
}

// enrol pairs new directories with the write directory.
func (s *Store) enrol(t *env.Task, fresh []*directory) error {
	for _, d := range fresh {
		for _, stale := range d.idsFound(isPrefix) {
			if err := d.remove(t, isPrefix+stale); err != nil {
				return err
			}
		}
		id := fmt.Sprintf("%016x", s.env.Rand.Uint64())
		if err := d.createEmpty(t, isPrefix+id); err != nil {
			return err
		}
		if err := s.home.createEmpty(t, usesPrefix+id); err != nil {
			return err
		}
	}
	_, err := s.surveyDirectories(t) // Two names for one directory show only now.
	return err
}

// withDescriptor repeats an operation until the process has a file descriptor for it.
func withDescriptor[T any](s *Store, t *env.Task, start func(done func(T, error))) (T, error) {
	backoff := env.Backoff{First: time.Millisecond, Longest: time.Second}
	for first := true; ; first = false {
		value, err := env.Await(t, start)
		if !errors.Is(err, env.ErrNoDescriptors) {
			return value, err
		}
		if first {
			s.env.Mark("segment: waited for a file descriptor")
			s.env.Log.Warn("the store waits for a file descriptor: raise the limit on open files (ulimit -n)")
		}
		s.files.trimTo(0)
		t.Sleep(backoff.Next(s.env))
	}
}

func (d *directory) create(t *env.Task, name string) (env.File, error) {
	return withDescriptor(d.store, t, func(done func(env.File, error)) { d.disk.Create(t.Scope(), name, done) })
}

func (d *directory) createEmpty(t *env.Task, name string) error {
	file, err := d.create(t, name)
	if err != nil {
		return err
	}
	file.Close()
	return d.sync(t)
}

func (d *directory) open(t *env.Task, name string) (env.File, error) {
	return withDescriptor(d.store, t, func(done func(env.File, error)) { d.disk.Open(t.Scope(), name, done) })
}

// remove succeeds if there is no such file.
func (d *directory) remove(t *env.Task, name string) error {
	err := env.AwaitDone(t, func(done func(error)) { d.disk.Remove(t.Scope(), name, done) })
	if errors.Is(err, env.ErrFileNotFound) {
		return nil
	}
	return err
}

func (d *directory) sync(t *env.Task) error {
	_, err := withDescriptor(d.store, t, func(done func(struct{}, error)) {
		d.disk.SyncDirectory(t.Scope(), func(err error) { done(struct{}{}, err) })
	})
	return err
}
