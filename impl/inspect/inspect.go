// Package inspect verifies the data directory of a stopped standalone or bookie, and says what is in
// it. It reads with the code that a server loads with, and opens no file for writing.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"geminga/impl/bookie/segment"
	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/host"
	"geminga/impl/meta"
)

const cacheBytes = 64 << 20

// Directories that there is nothing to say about.
var (
	errEmpty   = errors.New("it holds no data")
	errForeign = errors.New("it is not a Geminga data directory")
)

// inspection is one pass over a directory.
type inspection struct {
	*Report
	task        *env.Task
	env         *env.Env
	directories []string // The data directory, and then the ledger directories.

	store    *segment.Store
	metadata *metadata
	ledgers  map[meta.LedgerID]*ledger
}

// Directory inspects a data directory, with the ledger directories that it uses. Damage is in the
// report. An error means that there is none: see also host.ErrLocked and format.ErrUnknown.
func Directory(ctx context.Context, path string, ledgerDirectories ...string) (*Report, error) {
	in := &inspection{Report: newReport(path), directories: append([]string{path}, ledgerDirectories...), ledgers: map[meta.LedgerID]*ledger{}}
	for _, directory := range in.directories {
		lock, err := host.ShareDirectory(directory)
		switch {
		case errors.Is(err, host.ErrLocked):
			return nil, fmt.Errorf("%s is %w: stop that first", directory, err)
		case err == nil:
			defer func() { _ = lock.Release() }() // Nothing was written.
		case !errors.Is(err, fs.ErrNotExist): // A backup may lack the lock's file.
			return nil, err
		}
	}
	var err error
	if in.Role, err = roleOf(path); err == nil {
		err = in.runOnLoop(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	in.OK = len(in.Problems) == 0
	return in.Report, nil
}

func roleOf(path string) (Role, error) {
	names, err := namesIn(path)
	if failure, is := errors.AsType[*fs.PathError](err); is {
		return "", failure.Err
	}
	stored, err := namesIn(filepath.Join(path, host.BookieDirName))
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "", err
	case slices.Contains(names, host.MetadataFileName):
		return Standalone, nil
	case slices.ContainsFunc(stored, segment.IsLedgerDirectoryTag):
		return "", errors.New("it is a ledger directory: name the data directory that uses it first, and this one after that")
	case slices.ContainsFunc(stored, segment.IsStoreFile):
		return Bookie, nil
	case slices.ContainsFunc(names, segment.IsStoreFile) && filepath.Base(path) == host.BookieDirName:
		return "", fmt.Errorf("%w, but a part of one: name its parent", errForeign)
	case len(names) == 0, err == nil && len(stored) == 0:
		return "", errEmpty
	}
	return "", fmt.Errorf("%w: it has no %s, and no bookie's files in %s", errForeign, host.MetadataFileName, host.BookieDirName)
}

func namesIn(path string) (names []string, err error) {
	files, err := os.ReadDir(path)
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names, err
}

func (in *inspection) runOnLoop(ctx context.Context) error {
	cache, err := host.NewCache(cacheBytes)
	if err != nil {
		return err
	}
	defer cache.Close()
	runner := host.Start(host.Options{Cache: cache})
	defer runner.Stop()
	return runner.RunTask(ctx, func(t *env.Task, e *env.Env) error {
		in.task, in.env = t, e
		return in.run()
	})
}

func (in *inspection) run() error {
	if in.Role == Standalone {
		if err := in.readMetadata(); err != nil {
			return err
		}
	}
	if err := in.readStore(); err != nil {
		return err
	}
	if in.metadata != nil && in.store != nil {
		in.checkIdentity()
		in.readLedgerRecords()
		in.readNamespaces()
		in.readTopics()
		in.readSchemas()
		in.readTransactions()
		in.checkUnreadLedgers()
	}
	in.listLedgers()
	return nil
}

// errReported ends a step whose problem is in the report already.
var errReported = errors.New("the problem has been reported")

func (in *inspection) report(file string, offset int64, err error) {
	if !errors.Is(err, errReported) {
		in.Problems = append(in.Problems, Problem{File: file, Offset: offset, What: err.Error(), UnknownVersion: errors.Is(err, format.ErrUnknown)})
	}
}
