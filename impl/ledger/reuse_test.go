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

// cachedLog is a log with a tiny cache, whose entries are told apart by their bytes.
type cachedLog struct {
	*log.Log
	cluster *cluster
	broker  *broker
	cache   *log.Cache
}

func openCachedLog(t *testing.T, c *cluster) *cachedLog {
	l := &cachedLog{cluster: c, broker: c.newBroker()}
	require.NoError(t, l.broker.run(func(task *env.Task) (err error) {
		e := l.broker.node.Env
		l.cache = log.NewCache(e, e.Root(), 8<<10, 0)
		config := log.Config{Quorum: threeTwo, LedgerEntriesMax: 1 << 20, LedgerBytesMax: 1 << 30, LedgerAgeMax: time.Hour, ReadBytesMax: 2 << 10}
		l.Log, err = log.Open(task, log.Owner{Env: e, Ledgers: l.broker.client, Guard: l.broker.guard}, "reuse", config, l.cache, logWatcher{t})
		return err
	}))
	return l
}

func entryAt(offset log.Offset) []byte {
	return bytes.Repeat([]byte{byte(offset), byte(offset >> 8)}, 128)
}

func (l *cachedLog) write(entries int) {
	l.broker.node.Do(func() {
		for range entries {
			room := l.cache.Allocate(256)
			room.Data = append(room.Data, entryAt(l.Next())...)
			l.AppendRoom(room)
		}
	})
	l.cluster.await(func() bool { return l.End() == l.Next() })
}

// follow takes each entry below the end from a new reader, and lets its read-ahead arrive in between.
func (l *cachedLog) follow(end log.Offset, take func(*log.Reader, log.Offset) ([]byte, bool), visit func(log.Offset, []byte)) {
	var reader *log.Reader
	l.broker.node.Do(func() { reader = l.NewReader(l.broker.node.Env.Root(), func() {}) })
	for offset := log.Offset(0); offset < end; l.cluster.pass(20 * time.Millisecond) {
		l.broker.node.Do(func() {
			if entry, ready := take(reader, offset); ready {
				visit(offset, entry)
				offset++
			}
		})
	}
}

func TestABorrowedBacklogPassesThroughTheSameMemory(t *testing.T) {
	const entries = 500
	l := openCachedLog(t, newCluster(t, 3))
	l.write(2 * entries)
	places := map[*byte]bool{}
	l.follow(entries, (*log.Reader).Borrow, func(offset log.Offset, entry []byte) {
		require.Equal(t, entryAt(offset), entry)
		places[&entry[0]] = true
	})
	require.Less(t, len(places), entries/10)
}

func TestEntriesOfABacklogLastUnlessTheyAreBorrowed(t *testing.T) {
	const entries = 500
	l := openCachedLog(t, newCluster(t, 3))
	l.write(2 * entries)
	var kept [][]byte
	l.follow(entries, (*log.Reader).Entry, func(_ log.Offset, entry []byte) { kept = append(kept, entry) })
	for offset := range log.Offset(entries) {
		require.Equal(t, entryAt(offset), kept[offset])
	}
}

// A writer keeps entries for a bookie that is away, long after the log's cache has let go of them.
func TestReusedMemorySparesALaggingBookie(t *testing.T) {
	const rounds, perRound = 50, 10
	c := newCluster(t, 3)
	c.config.Timeout, c.config.ReconnectGrace = time.Hour, time.Hour
	l := openCachedLog(t, c)

	l.write(1)
	c.bookies[0].Kill()
	for range rounds {
		l.write(perRound)
	}
	c.boot(c.bookies[0])
	c.pass(5 * time.Second)
	require.NoError(t, l.broker.run(func(task *env.Task) error {
		l.Seal(task)
		return nil
	}))
	require.Len(t, c.record(l.Position(0).Ledger).Fragments, 1)

	c.bookies[1].Kill()
	c.bookies[2].Kill()
	read := 0
	require.NoError(t, l.broker.run(func(task *env.Task) error {
		return l.Scan(task, 0, func(offset log.Offset, entry []byte) error {
			if bytes.Equal(entryAt(offset), entry) {
				read++
			}
			return nil
		})
	}))
	require.Equal(t, 1+rounds*perRound, read)
}
