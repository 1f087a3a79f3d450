package inspect

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"geminga/impl/env"
	"geminga/impl/host"
)

var errReadOnly = errors.New("an inspection changes nothing")

// disk is a directory that can only be read. Nothing else runs on the loop, so it blocks.
type disk struct{ path string }

func answer[T any](scope *env.Scope, done func(T, error), value T, err error) {
	scope.Post(func() { done(value, err) })
}

func finish(scope *env.Scope, done func(error), err error) { scope.Post(func() { done(err) }) }

// List takes a missing directory for an empty one, as a server does.
func (d disk) List(scope *env.Scope, done func([]env.FileInfo, error)) {
	files, err := host.ListFiles(d.path)
	if _, absent := os.Stat(d.path); errors.Is(absent, fs.ErrNotExist) {
		err = nil
	}
	answer(scope, done, files, err)
}

func (d disk) Open(scope *env.Scope, name string, done func(env.File, error)) {
	raw, err := os.Open(filepath.Join(d.path, name))
	answer(scope, done, env.File(file{raw}), err)
}

func (disk) SyncDirectory(scope *env.Scope, done func(error)) { finish(scope, done, nil) }

func (disk) Space(scope *env.Scope, done func(env.Space, error)) {
	answer(scope, done, env.Space{}, nil)
}

func (disk) Create(scope *env.Scope, _ string, done func(env.File, error)) {
	answer(scope, done, nil, errReadOnly)
}

func (disk) Rename(scope *env.Scope, _, _ string, done func(error)) { finish(scope, done, errReadOnly) }

func (disk) Remove(scope *env.Scope, _ string, done func(error)) { finish(scope, done, errReadOnly) }

type file struct{ raw *os.File }

func (f file) Read(scope *env.Scope, into []byte, offset int64, done func(int, error)) {
	n, err := f.raw.ReadAt(into, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	answer(scope, done, n, err)
}

func (f file) Close() { _ = f.raw.Close() } // It was only read.

func (file) Sync(scope *env.Scope, done func(error)) { finish(scope, done, nil) }

func (file) Reload(scope *env.Scope, done func(error)) { finish(scope, done, nil) }

func (file) Write(scope *env.Scope, _ []byte, _ int64, done func(error)) {
	finish(scope, done, errReadOnly)
}

func (file) WriteSync(scope *env.Scope, _ []byte, _ int64, done func(error)) {
	finish(scope, done, errReadOnly)
}

func (file) Truncate(scope *env.Scope, _ int64, done func(error)) { finish(scope, done, errReadOnly) }

func (file) Allocate(scope *env.Scope, _ int64, done func(error)) { finish(scope, done, errReadOnly) }
