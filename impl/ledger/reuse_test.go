package ledger_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
	"geminga/impl/log"
)

type logWatcher struct{ t *testing.T }

func (logWatcher) OnConfirmed(log.Offset, []byte) {}
func (logWatcher) OnSealed()                      {}
func (w logWatcher) OnFailed(cause error)         { w.t.Error(cause) }

// A writer keeps entries for a bookie that is away, long after the log's cache has let go of them.
func TestReusedMemorySparesALaggingBookie(t *testing.T) {
	const rounds, perRound = 50, 10
	c := newCluster(t, 3)
	c.config.Timeout, c.config.ReconnectGrace = time.Hour, time.Hour
	b := c.newBroker()
	var l *log.Log
	var cache *log.Cache
	require.NoError(t, b.run(func(task *env.Task) (err error) {
		e := b.node.Env
		cache = log.NewCache(e, e.Root(), 8<<10, 0)
		config := log.Config{Quorum: threeTwo, LedgerEntriesMax: 1 << 20, LedgerBytesMax: 1 << 30, LedgerAgeMax: time.Hour, ReadBytesMax: 64 << 10}
		l, err = log.Open(task, log.Owner{Env: e, Ledgers: b.client, Guard: b.guard}, "reuse", config, cache, logWatcher{t})
		return err
	}))
	entryAt := func(offset log.Offset) []byte { return bytes.Repeat([]byte{byte(offset), byte(offset >> 8)}, 128) }
	write := func(entries int) {
		b.node.Do(func() {
			for range entries {
				room := cache.Allocate(256)
				room.Data = append(room.Data, entryAt(l.Next())...)
				l.AppendRoom(room)
			}
		})
		c.await(func() bool { return l.End() == l.Next() })
	}

	write(1)
	c.bookies[0].Kill()
	for range rounds {
		write(perRound)
	}
	c.boot(c.bookies[0])
	c.pass(5 * time.Second)
	require.NoError(t, b.run(func(task *env.Task) error {
		l.Seal(task)
		return nil
	}))
	require.Len(t, c.record(l.Position(0).Ledger).Fragments, 1)

	c.bookies[1].Kill()
	c.bookies[2].Kill()
	read := 0
	require.NoError(t, b.run(func(task *env.Task) error {
		return l.Scan(task, 0, func(offset log.Offset, entry []byte) error {
			if bytes.Equal(entryAt(offset), entry) {
				read++
			}
			return nil
		})
	}))
	require.Equal(t, 1+rounds*perRound, read)
}
