package format_test

import (
	"bytes"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/host"
	"geminga/impl/inspect"
	"geminga/impl/meta"
)

var flipStride = flag.Int("stride", 97, "bytes between the bits that are flipped")

// inspected also requires that no byte has changed.
func inspected(t *testing.T, dir string, ledgerDirs ...string) *inspect.Report {
	before := filesIn(t, dir)
	report, err := inspect.Directory(t.Context(), dir, ledgerDirs...)
	require.NoError(t, err)
	require.True(t, maps.Equal(before, filesIn(t, dir)), "a file has changed")
	require.Equal(t, len(report.Problems) == 0, report.OK)
	return report
}

func topicOf(t *testing.T, report *inspect.Report, name string) inspect.Topic {
	i := slices.IndexFunc(report.Topics, func(topic inspect.Topic) bool { return topic.Name == "persistent://shop/eu/"+name })
	require.GreaterOrEqual(t, i, 0, name)
	return report.Topics[i]
}

// An inspection goes by no clock, so this is what shows for good that the open transactions are read.
func TestInspectSaysWhatTheFirstReleaseWrote(t *testing.T) {
	dir, told := copyOfData(t, firstRelease), toldOf(t, firstRelease)
	require.NoError(t, os.Remove(filepath.Join(dir, "lock")))
	report := inspected(t, dir)
	require.Empty(t, report.Problems)
	require.Equal(t, inspect.Standalone, report.Role)
	require.Equal(t, map[string]int{"segment store": 1, "metadata file": 1, "metadata record": 1, "message entry": 1, "journal entry": 1}, report.Formats)
	require.Equal(t, []bool{true, false}, []bool{report.Segments[0].Sealed, report.Segments[1].Sealed})
	require.Len(t, report.Topics, 14)

	orders := topicOf(t, report, "orders")
	require.EqualValues(t, 13, orders.Entries)
	require.Equal(t, []inspect.Subscription{{Name: "billing", Backlog: 6, Holes: 3, PartlyAcked: 1}}, orders.Subscriptions)
	require.Equal(t, []inspect.Mark{{Producer: "till", Sequence: 14}}, orders.Marks)
	require.NotNil(t, orders.Policies.Retention)
	require.Equal(t, []inspect.Schema{{Topic: orders.Name, Version: 0, Type: "JSON"}}, report.Schemas)
	prices := topicOf(t, report, "prices")
	require.Equal(t, &inspect.Compacted{Horizon: 6, Entries: 3}, prices.Compacted)
	require.EqualValues(t, 5, prices.First)
	require.EqualValues(t, 1, topicOf(t, report, "reminders").Delayed)
	require.True(t, topicOf(t, report, "größe 100%").Terminated)
	aborted := topicOf(t, report, "aborted-results")
	require.Equal(t, []int64{3, 2, 1}, []int64{aborted.Entries, aborted.Hidden, aborted.Subscriptions[0].Backlog})

	all := report.Transactions
	require.Equal(t, []int64{1, 1, 2}, []int64{all.Committed, all.Aborted, int64(len(all.Unfinished))})
	for _, name := range []string{"lasting", "brief"} {
		id := told.Transactions[name].String()
		i := slices.IndexFunc(all.Unfinished, func(txn inspect.Transaction) bool { return txn.ID == id })
		require.Equal(t, "OPEN", all.Unfinished[i].Status)
		require.Len(t, all.Unfinished[i].Topics, 2)
		require.Equal(t, []string{id}, topicOf(t, report, name+"-results").OpenTransactions)
		require.Equal(t, 1, topicOf(t, report, name+"-requests").Subscriptions[0].Claimed)
	}
}

// flipEach damages every so many bytes of a file, one at a time.
func flipEach(t *testing.T, dir, path string, stride int, judge func(offset int, report *inspect.Report, err error)) {
	sound, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	for offset := 0; offset < len(sound); offset += stride {
		_, err := file.WriteAt([]byte{sound[offset] ^ 1<<(offset%8)}, int64(offset))
		require.NoError(t, err)
		report, err := inspect.Directory(t.Context(), dir)
		judge(offset, report, err)
		_, err = file.WriteAt(sound[offset:][:1], int64(offset))
		require.NoError(t, err)
	}
	require.NoError(t, file.Close())
}

func TestInspectNamesTheFileAndOffsetOfAFlippedBit(t *testing.T) {
	t.Parallel()
	const recordBytesMax = 512
	dir := copyOfData(t, firstRelease)
	sealed, _ := segmentsOf(t, dir)
	for path, stride := range map[string]int{
		sealed: *flipStride, filepath.Join(dir, "bookie/identity"): 11, filepath.Join(dir, "bookie/identity.copy"): 11, filepath.Join(dir, "bookie/manifest"): 11,
	} {
		flipEach(t, dir, path, min(stride, *flipStride), func(offset int, report *inspect.Report, err error) {
			require.NoError(t, err)
			require.NotEmpty(t, report.Problems, "%s, offset %d", path, offset)
			first := report.Problems[0]
			require.Equal(t, path, first.File)
			require.LessOrEqual(t, first.Offset, int64(offset), first.What)
			if !strings.Contains(first.What, "summary") {
				require.Less(t, int64(offset)-first.Offset, int64(recordBytesMax), first.What)
			}
		})
	}
}

// Most of a bbolt file is free space, so a flip is either found or changes nothing.
func TestInspectFindsEachFlipThatMattersInMetadata(t *testing.T) {
	t.Parallel()
	dir := copyOfData(t, firstRelease)
	path, sound, found := filepath.Join(dir, host.MetadataFileName), storedKeys(t, dir), 0
	flipEach(t, dir, path, 4**flipStride+1, func(offset int, report *inspect.Report, err error) {
		switch {
		case err != nil:
			require.ErrorContains(t, err, "the file has version", "offset %d", offset)
		case report.OK:
			require.Equal(t, sound, storedKeys(t, dir), "offset %d", offset)
		default:
			found++
			require.Equal(t, path, report.Problems[0].File)
		}
	})
	require.Positive(t, found)
}

func TestInspectFindsWhatIsMissing(t *testing.T) {
	sealed, open := segmentsOf(t, filepath.Join(firstRelease, dataName))
	remove := func(name string) func(*testing.T, string) {
		return func(t *testing.T, dir string) { require.NoError(t, os.RemoveAll(filepath.Join(dir, name))) }
	}
	halve := func(name string) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			editFile(t, filepath.Join(dir, name), func(content []byte) []byte { return content[:min(len(content)/2, 16<<10)] })
		}
	}
	forget := func(prefix string) func(*testing.T, string) {
		return func(t *testing.T, dir string) { changeMetadata(t, dir, meta.Delete(keyUnder(t, dir, prefix))) }
	}
	rewrite := func(t *testing.T, dir, key, old, text string) {
		change := meta.Touch(key)
		change.Value = []byte(strings.Replace(storedKeys(t, dir)[key], old, text, 1))
		changeMetadata(t, dir, change)
	}
	for says, harm := range map[string]func(*testing.T, string){
		"the manifest lists the file, and it is missing": remove("bookie/" + filepath.Base(sealed)),
		"the file is missing":                            remove("bookie/identity.copy"),
		"which is not in this directory":                 remove("bookie"),
		"the records end here, and more were synced":     halve("bookie/" + filepath.Base(sealed)),
		"before the last of its":                         halve(host.MetadataFileName),
		`needs the key "ledgers/`:                        forget("ledgers/"),
		`needs the key "schema-versions/`:                forget("schema-versions/"),
		`needs the key "tenants/shop"`:                   forget("tenants/shop"),
		"but its message log holds":                      forget("logs/shop/eu/orders/messages/0"),
		"the metadata is older than the bookie's files":  forget("horizons/"),
		"the metadata is of cluster": func(t *testing.T, dir string) {
			changeMetadata(t, dir, meta.Put(meta.ClusterKey, meta.Cluster{ID: "another"}))
		},
		"no such entry": func(t *testing.T, dir string) {
			rewrite(t, dir, meta.LedgerKey(lastLedgerOf(t, dir, "logs/shop/eu/reminders/messages")), `"entries":2`, `"entries":3`)
		},
		"the compacted view covers 60 entries": func(t *testing.T, dir string) {
			rewrite(t, dir, keyUnder(t, dir, "logs/shop/eu/prices/compacted/current"), `"horizon":6`, `"horizon":60`)
		},
		"fails its checksum": func(t *testing.T, dir string) {
			editFile(t, filepath.Join(dir, "bookie", filepath.Base(open)), func(content []byte) []byte {
				return bytes.Replace(content, []byte("order-13"), []byte("order-31"), 1)
			})
		},
	} {
		t.Run(says, func(t *testing.T) {
			dir := copyOfData(t, firstRelease)
			harm(t, dir)
			report := inspected(t, dir)
			require.NotEmpty(t, report.Problems)
			require.Contains(t, report.Problems[0].What, says)
			require.False(t, report.Problems[0].UnknownVersion)
		})
	}
}

func TestInspectTellsATornWriteFromDamage(t *testing.T) {
	dir := copyOfData(t, firstRelease)
	_, open := segmentsOf(t, dir)
	editFile(t, open, func(content []byte) []byte { return append(content, "half a record"...) })
	report := inspected(t, dir)
	require.Empty(t, report.Problems)
	require.EqualValues(t, len("half a record"), report.Segments[1].TornBytes)
}

func TestInspectOfABookieEndsWithItsLedgers(t *testing.T) {
	dir := copyOfData(t, firstRelease)
	require.NoError(t, os.Remove(filepath.Join(dir, host.MetadataFileName)))
	report := inspected(t, dir)
	require.Equal(t, inspect.Bookie, report.Role)
	require.Empty(t, report.Problems)
	require.NotEmpty(t, report.Ledgers)
	require.Empty(t, report.Topics)
}

func TestInspectFollowsSegmentsToALedgerDirectory(t *testing.T) {
	t.Parallel()
	dir, far := copyOfData(t, firstRelease), t.TempDir()
	r := start(t, dir, "ledgerDirectories="+far, "segmentMoveDelaySeconds=1ms", "segmentReclaimDelayMillis=1")
	r.await("a move", func() bool {
		sealed, _ := segmentsOf(t, filepath.Join(firstRelease, dataName))
		_, err := os.Stat(filepath.Join(dir, "bookie", filepath.Base(sealed)))
		return err != nil
	})
	_, err := inspect.Directory(t.Context(), dir, far)
	require.ErrorIs(t, err, host.ErrLocked)
	r.stop()

	_, err = inspect.Directory(t.Context(), dir)
	require.ErrorContains(t, err, "name each ledger directory")
	_, err = inspect.Directory(t.Context(), far)
	require.ErrorContains(t, err, "it is a ledger directory")
	report := inspected(t, dir, far)
	require.Empty(t, report.Problems)
	require.True(t, slices.ContainsFunc(report.Segments, func(s inspect.Segment) bool { return strings.HasPrefix(s.File, far) }))
	require.EqualValues(t, 6, topicOf(t, report, "orders").Subscriptions[0].Backlog)
}
