package format_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"geminga/impl/bookie/protocol"
	"geminga/impl/bookie/segment"
	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/host"
	"geminga/impl/inspect"
	"geminga/impl/journal"
	"geminga/impl/meta"
)

const refusal = "has version 2, and this build reads version 1"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func newerPreamble(content []byte) []byte {
	binary.LittleEndian.PutUint32(content[8:], 2)
	binary.LittleEndian.PutUint32(content[12:], crc32.Checksum(content[:12], castagnoli))
	return content
}

func newerTrailer(t *testing.T, path string) {
	_, text, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), ".seg"), "-")
	salt, err := strconv.ParseUint(text, 16, 64)
	require.NoError(t, err)
	editFile(t, path, func(content []byte) []byte {
		offset := len(content) - 52
		seed, trailer := (salt+uint64(^offset))*0x9e3779b97f4a7c15, content[offset:]
		binary.LittleEndian.PutUint64(trailer, 2)
		binary.LittleEndian.PutUint32(trailer[48:], crc32.Update(uint32(seed>>32), castagnoli, trailer[:48]))
		return content
	})
}

// newerRecord returns the change that undoes it.
func newerRecord(t *testing.T, dir, key string) env.Change {
	value, exists := storedKeys(t, dir)[key]
	require.True(t, exists, key)
	changeMetadata(t, dir, env.Change{Key: key, Value: []byte("v2 of another shape")})
	return env.Change{Key: key, Value: []byte(value)}
}

func TestANewerFileIsRefusedByNameAndNoByteChanges(t *testing.T) {
	sealed, open := segmentsOf(t, filepath.Join(firstRelease, dataName))
	stories := map[string]func(t *testing.T, dir string){
		"metadata.db: the file": func(t *testing.T, dir string) {
			// Without a list of free pages, bbolt would write one as soon as it opened the file for writing.
			db, err := bbolt.Open(filepath.Join(dir, host.MetadataFileName), 0o600, &bbolt.Options{NoFreelistSync: true})
			require.NoError(t, err)
			require.NoError(t, errors.Join(db.Update(func(tx *bbolt.Tx) error {
				return errors.Join(tx.DeleteBucket([]byte("leased")), tx.Bucket([]byte("header")).Put([]byte("format"), binary.BigEndian.AppendUint64(nil, 2)))
			}), db.Close()))
		},
		`key "cluster"`: func(t *testing.T, dir string) { newerRecord(t, dir, meta.ClusterKey) },
		"index of file " + filepath.Base(sealed): func(t *testing.T, dir string) {
			newerTrailer(t, filepath.Join(dir, host.BookieDirName, filepath.Base(sealed)))
		},
	}
	for _, name := range []string{"identity", "identity.copy", "manifest", filepath.Base(sealed), filepath.Base(open)} {
		stories["file "+name] = func(t *testing.T, dir string) {
			editFile(t, filepath.Join(dir, host.BookieDirName, name), newerPreamble)
		}
	}
	for what, renew := range stories {
		t.Run(what, func(t *testing.T) {
			dir := copyOfData(t, firstRelease)
			renew(t, dir)
			before := filesIn(t, dir)
			_, started := launch(t, dir)
			_, inspected := inspect.Directory(t.Context(), dir)
			for _, err := range []error{started, inspected} {
				require.ErrorIs(t, err, format.ErrUnknown)
				require.ErrorContains(t, err, what+" "+refusal)
			}
			require.True(t, maps.Equal(before, filesIn(t, dir)), "a file has changed")
		})
	}
}

func keyUnder(t *testing.T, dir, prefix string) (last string) {
	for key := range storedKeys(t, dir) {
		if strings.HasPrefix(key, prefix) {
			last = max(last, key)
		}
	}
	require.NotEmpty(t, last, prefix)
	return last
}

func lastLedgerOf(t *testing.T, dir string, name meta.LogName) meta.LedgerID {
	id, err := strconv.ParseInt(filepath.Base(keyUnder(t, dir, string(name)+"/0")), 10, 64)
	require.NoError(t, err)
	return meta.LedgerID(id)
}

func TestANewerRecordIsRefusedByNameAndKeptForTheBuildThatReadsIt(t *testing.T) {
	t.Parallel()
	dir := copyOfData(t, firstRelease)
	requests := map[string]string{
		"topics/shop/eu/orders":                                  "GET T/orders/stats",
		"policies/shop/eu/orders":                                `POST T/orders/maxProducers 1`,
		"catalog/shop/eu/events":                                 "POST T/events/partitions 3",
		"logs/shop/eu/prices/compacted/current":                  "GET T/prices/stats",
		"schema-versions/shop/eu/orders/000000":                  "GET schemas/shop/eu/orders/schema",
		"properties/shop/eu":                                     `PUT N/properties {"a":"b"}`,
		"grants/shop/eu":                                         `POST N/permissions/other ["produce"]`,
		"tenants/shop":                                           `POST tenants/shop {"allowedClusters":["standalone"]}`,
		keyUnder(t, dir, "logs/shop/eu/aborted-results/state/0"): "GET T/aborted-results/stats",
		meta.LedgerKey(lastLedgerOf(t, dir, "logs/shop/eu/reminders/messages")): "GET T/reminders/stats",
	}
	for key, request := range requests {
		undo := newerRecord(t, dir, key)
		report, err := inspect.Directory(t.Context(), dir)
		require.NoError(t, err)
		require.Len(t, report.Problems, 1, key)
		require.True(t, report.Problems[0].UnknownVersion, key)

		r := start(t, dir)
		_, answer := r.ask(request)
		require.Contains(t, answer, key+`\" `+refusal)
		r.stop()
		require.Equal(t, "v2 of another shape", storedKeys(t, dir)[key])
		changeMetadata(t, dir, undo)
	}
	requireWhole(t, firstRelease, dir)
}

func TestANewerTopicOrCoordinatorIsNotEvenFenced(t *testing.T) {
	t.Parallel()
	dir := copyOfData(t, firstRelease)
	newerRecord(t, dir, "topics/shop/eu/orders")
	for key := range storedKeys(t, dir) {
		if strings.HasPrefix(key, "coordinators/") {
			newerRecord(t, dir, key)
		}
	}
	theirLedgers := func() (ledgers []inspect.Ledger) {
		report, err := inspect.Directory(t.Context(), dir)
		require.NoError(t, err)
		for _, l := range report.Ledgers {
			if strings.HasPrefix(string(l.Log), "logs/shop/eu/orders/") || strings.HasPrefix(string(l.Log), "coordinator-logs/") {
				ledgers = append(ledgers, l)
			}
		}
		return ledgers
	}
	before := theirLedgers()
	require.NotEmpty(t, before)
	r := start(t, dir)
	for _, request := range []string{"GET T/orders/stats", "GET X/outcome/0/1"} {
		_, answer := r.ask(request)
		require.Contains(t, answer, refusal, request)
	}
	r.stop()
	require.Equal(t, before, theirLedgers())
}

type quiet struct{ segment.Handler }

func (quiet) OnSynced(segment.Sequence)   {}
func (quiet) OnFullness(segment.Fullness) {}

// appendEntry writes to a log's open ledger, as the build that last owned it could have.
func appendEntry(t *testing.T, dir string, name meta.LogName, payload []byte) (meta.LedgerID, int64) {
	cache, err := host.NewCache(1 << 20)
	require.NoError(t, err)
	defer cache.Close()
	runner := host.Start(host.Options{Disk: filepath.Join(dir, host.BookieDirName), Cache: cache})
	defer runner.Stop()
	id, config := lastLedgerOf(t, dir, name), segment.DefaultConfig()
	config.ReserveBytes = 1 << 20
	var last meta.EntryID
	require.NoError(t, runner.RunTask(t.Context(), func(task *env.Task, e *env.Env) error {
		store, err := segment.Open(task, e, config, quiet{})
		if err != nil {
			return err
		}
		last = store.Ledger(id).LastEntry
		before, err := store.Read(task, id, last, last, 1)
		if err != nil {
			return err
		}
		var prefix protocol.Prefix
		prefix.Fill(id, last+1, last, protocol.Entry(before[0]).BytesThrough()+int64(len(payload)), payload)
		store.Add(id, last+1, prefix[:], payload)
		return store.Close(task)
	}))
	return id, int64(last) + 2
}

func TestANewerEntryIsRefusedByNameAndNeitherCutNorPassedOver(t *testing.T) {
	t.Parallel()
	const messages, states = "logs/shop/eu/orders/messages", "logs/shop/eu/orders/state"
	unknownKind := journal.Record{Kind: 200}.AppendTo([]byte{1, 0})
	brief := strconv.FormatUint(toldOf(t, firstRelease).Transactions["brief"].Most, 10)
	for _, story := range []struct {
		says    string
		log     meta.LogName
		payload []byte
	}{
		{"a message entry " + refusal, messages, []byte{2}},
		{"a message entry has the flags 0x8000, which this build does not know", messages, append([]byte{1, 0x80}, make([]byte, 60)...)},
		{"a journal entry " + refusal, states, []byte{2}},
		{"a journal entry has the flags 0x80, which this build does not know", states, []byte{1, 0x80}},
		{"a state record has kind 200, which this build does not know", states, unknownKind},
		{"a coordinator's record has kind 200, which this build does not know", meta.LogName("coordinator-logs/" + brief), unknownKind},
	} {
		dir := copyOfData(t, firstRelease)
		id, entries := appendEntry(t, dir, story.log, story.payload)
		r, request := start(t, dir), "GET T/orders/stats"
		if story.log != messages && story.log != states {
			request = "GET X/outcome/" + brief + "/1"
		}
		_, answer := r.ask(request)
		require.Contains(t, answer, story.says)
		r.stop()

		require.Equal(t, id, lastLedgerOf(t, dir, story.log), "nothing was written after it")
		require.Contains(t, storedKeys(t, dir)[meta.LedgerKey(id)], `"entries":`+strconv.FormatInt(entries, 10)+",")
		report, err := inspect.Directory(t.Context(), dir)
		require.NoError(t, err)
		require.Len(t, report.Problems, 1)
		require.Contains(t, report.Problems[0].What, story.says)
		require.True(t, report.Problems[0].UnknownVersion)
	}
}

func TestADamagedKeyCostsOnlyWhatNeedsIt(t *testing.T) {
	dir := copyOfData(t, firstRelease)
	path := filepath.Join(dir, host.MetadataFileName)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(content), `"partitions":2`, `"partitions":3`)), 0o600))
	r := start(t, dir)
	_, answer := r.ask("GET T/events/partitions")
	require.Contains(t, answer, `catalog/shop/eu/events\" is damaged`)
	require.Len(t, r.read("orders", false), 15)
}
