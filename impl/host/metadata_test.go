package host_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/meta"
)

// life opens the store, runs a script against it, and closes it.
func life(t *testing.T, path string, script func(task *env.Task, e *env.Env)) {
	store := openStore(t, path)
	r := start(t, host.Options{Metadata: store})
	runTask(t, r, script)
	r.Stop()
	require.NoError(t, store.Close())
}

func commit(t *testing.T, task *env.Task, e *env.Env, changes ...env.Change) env.Revision {
	revision, err := meta.NewStore(e).Commit(task, env.Txn{Then: changes})
	assert.NoError(t, err)
	return revision
}

func grant(t *testing.T, task *env.Task, e *env.Env) env.LeaseID {
	lease, err := env.Await(task, func(done func(env.LeaseID, error)) { e.Meta.Grant(task.Scope(), time.Hour, done) })
	assert.NoError(t, err)
	return lease
}

func firstReport(task *env.Task, e *env.Env, prefix string, after env.Revision) ([]env.Event, error) {
	return env.Await(task, func(done func([]env.Event, error)) { e.Meta.Watch(task.Scope(), prefix, after, done) })
}

func TestARestartKeepsKeysAndEndsLeases(t *testing.T) {
	path := filepath.Join(t.TempDir(), "metadata")
	var kept, last env.Revision
	var leased, unused env.LeaseID
	life(t, path, func(task *env.Task, e *env.Env) {
		leased = grant(t, task, e)
		commit(t, task, e, env.Change{Key: "kept", Lease: leased}, env.Change{Key: "leased", Lease: leased}, meta.Put("deleted", 0))
		kept = commit(t, task, e, env.Change{Key: "kept", Value: []byte("value")})
		last = commit(t, task, e, meta.Delete("deleted"))
		unused = grant(t, task, e)
	})
	life(t, path, func(task *env.Task, e *env.Env) {
		items, revision := meta.NewStore(e).List(task, "")
		assert.Equal(t, []env.KeyValue{{Key: "kept", Value: []byte("value"), Revision: kept}}, items)
		assert.Greater(t, revision, last)
		assert.Greater(t, grant(t, task, e), unused)
		assert.ErrorIs(t, env.AwaitDone(task, func(done func(error)) { e.Meta.KeepAlive(task.Scope(), leased, done) }), env.ErrLeaseExpired)
		_, err := firstReport(task, e, "", last)
		assert.ErrorIs(t, err, env.ErrCompacted)
	})
}

func TestHistoryIsBoundedButAQuietWatchKeepsUp(t *testing.T) {
	life(t, filepath.Join(t.TempDir(), "metadata"), func(task *env.Task, e *env.Env) {
		start := commit(t, task, e, meta.Put("start", 0))
		events, err := env.Await(task, func(done func([]env.Event, error)) {
			e.Meta.Watch(task.Scope(), "quiet", start, done)
			task.Scope().Go(func(task *env.Task) {
				for range 5 {
					commit(t, task, e, env.Change{Key: "busy", Value: make([]byte, 1<<20)})
				}
				e.Meta.Commit(task.Scope(), env.Txn{Then: []env.Change{meta.Put("quiet", 0)}}, func(env.Revision, error) {})
			})
		})
		assert.NoError(t, err)
		assert.Len(t, events, 1)
		_, err = firstReport(task, e, "busy", start)
		assert.ErrorIs(t, err, env.ErrCompacted)
	})
}

func TestConcurrentWritesShareCommits(t *testing.T) {
	const writes = 1000
	path := filepath.Join(t.TempDir(), "metadata")
	life(t, path, func(task *env.Task, e *env.Env) {
		revisions := map[env.Revision]bool{}
		assert.NoError(t, env.AwaitDone(task, func(done func(error)) {
			for i := range writes {
				e.Meta.Commit(task.Scope(), env.Txn{Then: []env.Change{meta.Put(fmt.Sprint(i), i)}}, func(revision env.Revision, err error) {
					if revisions[revision] = true; err != nil || len(revisions) == writes {
						done(err)
					}
				})
			}
		}))
	})
	editFile(t, path, func(tx *bbolt.Tx) error {
		assert.Less(t, tx.ID(), writes/2)
		return nil
	})
}

func editFile(t *testing.T, path string, edit func(*bbolt.Tx) error) {
	db, err := bbolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(db.Update(edit), db.Close()))
}

func TestAFileThatCannotBeReadIsRefused(t *testing.T) {
	for want, prepare := range map[string]func(path string){
		"has version 2, and this build reads version 1": func(path string) {
			require.NoError(t, openStore(t, path).Close())
			editFile(t, path, func(tx *bbolt.Tx) error {
				return tx.Bucket([]byte("header")).Put([]byte("format"), binary.BigEndian.AppendUint64(nil, 2))
			})
		},
		"not a Geminga metadata store": func(path string) { editFile(t, path, func(*bbolt.Tx) error { return nil }) },
		"the file is empty":            func(path string) { require.NoError(t, os.WriteFile(path, nil, 0o600)) },
		"invalid database":             func(path string) { require.NoError(t, os.WriteFile(path, make([]byte, 1<<16), 0o600)) },
	} {
		path := filepath.Join(t.TempDir(), "metadata")
		prepare(path)
		_, err := host.OpenMetadataStore(path, nil)
		require.ErrorContains(t, err, want)
	}
}

func TestACrashWhileCreatingTheFileDoesNoHarm(t *testing.T) {
	path := filepath.Join(t.TempDir(), "metadata")
	require.NoError(t, os.WriteFile(path+".new", []byte("torn"), 0o600))
	life(t, path, func(task *env.Task, e *env.Env) { commit(t, task, e, meta.Put("a", 0)) })
}
