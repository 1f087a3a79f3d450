package segment_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"geminga/impl/bookie/segment"
	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/meta"
)

const headBytes = 32

// killDuringAdd leaves entries written and not synced.
func (r *rig) killDuringAdd(ledger meta.LedgerID, first, last meta.EntryID) {
	r.disk.OnWrite = func(string) { r.machine.Kill() }
	r.node.Do(func() {
		for entry := first; entry <= last; entry++ {
			r.store.Add(ledger, entry, nil, entryBytes(ledger, entry))
		}
	})
	r.idle()
	r.disk.OnWrite = nil
}

func TestTornTailIsNotDamage(t *testing.T) {
	r := newRig(t, tinyConfig())
	r.add(1, 0, 3)
	r.killDuringAdd(1, 4, 7)
	name := r.segments()[0]
	r.flip(name, r.offsetOf(name, 6))
	require.NoError(t, r.open())
	require.False(t, r.store.Damaged())
	r.requireEntries(1, 0, 5)
	r.requireError(1, 6, segment.ErrAbsent)
	r.requireError(1, 7, segment.ErrAbsent)
}

func TestWhatRecoveryShowsIsDurable(t *testing.T) {
	r := newRig(t, tinyConfig())
	r.add(1, 0, 3)
	r.killDuringAdd(1, 4, 7)
	require.NoError(t, r.open())
	r.powerCycle()
	r.requireEntries(1, 0, 7)
}

func TestDamagedEntryCostsOnlyItselfAndARepeatRepairsIt(t *testing.T) {
	r := newRig(t, tinyConfig())
	r.add(1, 0, 3)
	r.machine.Kill()
	name := r.segments()[0]
	r.flip(name, r.offsetOf(name, 2))
	require.NoError(t, r.open())
	require.False(t, r.store.Damaged())
	r.requireEntries(1, 0, 1)
	r.requireError(1, 2, segment.ErrDamaged)
	r.requireEntries(1, 3, 3)
	r.requireError(1, 4, segment.ErrAbsent)
	r.add(1, 2, 2)
	r.requireEntries(1, 0, 3)
}

func TestLostRecordPutsEverythingInDoubtUntilItIsBounded(t *testing.T) {
	r := newRig(t, tinyConfig())
	r.add(1, 0, 3)
	r.machine.Kill()
	name := r.segments()[0]
	r.flip(name, r.offsetOf(name, 3)-1)
	r.flip(name, r.offsetOf(name, 3)-2)
	for range 2 {
		r.powerCycle()
		require.True(t, r.store.Damaged())
		require.True(t, r.store.Ledger(9).Doubtful)
		r.requireEntries(1, 0, 2)
		r.requireError(1, 3, segment.ErrDamaged)
		r.requireError(9, 0, segment.ErrDamaged)
	}
}

func TestMisplacedRecordDoesNotPass(t *testing.T) {
	r := newRig(t, tinyConfig())
	r.add(1, 0, 0)
	r.delete(1)
	r.add(1, 1, 1)
	r.machine.Kill()
	name := r.segments()[0]
	content, start := r.disk.ReadFile(name), r.offsetOf(name, 0)
	r.disk.WriteFile(name, append(content, content[start-headBytes:start+len(entryBytes(1, 0))]...))
	require.NoError(t, r.open())
	r.requireError(1, 0, segment.ErrAbsent)
}

func TestSealedSegmentsAreNotScanned(t *testing.T) {
	r := newRig(t, tinyConfig())
	r.add(1, 0, 200)
	r.close()
	reads := map[string]int{}
	r.disk.FailRead = func(name string) error { reads[name]++; return nil }
	require.NoError(t, r.open())
	for _, name := range r.segments() {
		require.Equal(t, 2, reads[name], "the trailer and the summary")
	}
}

func TestDamagedSummaryForcesAScan(t *testing.T) {
	r := newRig(t, tinyConfig())
	r.add(1, 0, 9)
	r.fence(1)
	r.close()
	r.flip(r.segments()[0], -70)
	require.NoError(t, r.open())
	r.requireMark("segment: a damaged summary forced a scan")
	r.idle()
	r.requireEntries(1, 0, 9)
	require.Equal(t, segment.LedgerState{Known: true, Fenced: true, LastEntry: 9}, r.store.Ledger(1))
}

// A page of three slots, and a summary of one extent, have the size of a trailer.
func TestASealThatIsCutShortAnywhereIsMadeAgain(t *testing.T) {
	const indexAndSummaryBytes = 3 * 52
	for cut := 1; cut <= indexAndSummaryBytes; cut++ {
		r := newRig(t, tinyConfig())
		r.add(7, 0, 2)
		r.close()
		name := r.segments()[0]
		content := r.disk.ReadFile(name)
		content = content[:len(content)-cut]
		require.NoError(t, segment.CheckVersions(fstest.MapFS{name: {Data: content}}), cut)
		r.disk.WriteFile(name, content)
		require.NoError(t, r.open(), cut)
		r.requireEntries(7, 0, 2)
	}
}

func TestDamagedIndexForcesAScan(t *testing.T) {
	r := newRig(t, tinyConfig())
	r.add(1, 0, 9)
	r.close()
	name := r.segments()[0]
	r.flip(name, r.offsetOf(name, 9)+len(entryBytes(1, 9))+headBytes)
	r.flip(name, r.offsetOf(name, 5)-1)
	r.flip(name, r.offsetOf(name, 5)-2)
	require.NoError(t, r.open())
	r.requireEntries(1, 0, 4)
	r.requireMark("segment: a damaged index forced a scan")
	r.requireError(1, 5, segment.ErrDamaged)
	r.requireEntries(1, 6, 9)
}

func TestVanishedOrShortenedSegmentIsDamage(t *testing.T) {
	for story, harm := range map[string]func(r *rig, name string){
		"vanished":  func(r *rig, name string) { r.disk.RemoveFile(name) },
		"shortened": func(r *rig, name string) { r.disk.WriteFile(name, r.disk.ReadFile(name)[:100]) },
	} {
		t.Run(story, func(t *testing.T) {
			r := newRig(t, tinyConfig())
			r.add(1, 0, 9)
			r.close()
			harm(r, r.segments()[0])
			require.NoError(t, r.open())
			require.True(t, r.store.Damaged())
			r.requireError(1, 9, segment.ErrDamaged)
		})
	}
}

func TestNoFlippedByteYieldsWrongBytesOrAbsence(t *testing.T) {
	for story, stop := range map[string]func(*rig){"sealed": (*rig).close, "unsealed": func(r *rig) { r.machine.Kill() }} {
		t.Run(story, func(t *testing.T) {
			r := newRig(t, tinyConfig())
			r.add(1, 0, 2)
			r.fence(2)
			r.idle()
			r.add(1, 3, 4)
			stop(r)
			sound := map[string][]byte{}
			for _, name := range r.disk.Files() {
				sound[name] = r.disk.ReadFile(name)
			}
			for _, name := range r.disk.Files() {
				for offset := range sound[name] {
					r.disk.Wipe()
					for name, content := range sound {
						r.disk.WriteFile(name, content)
					}
					r.flip(name, offset)
					r.requireAtMostOneLoss()
					r.machine.PowerCut()
				}
			}
		})
	}
}

func (r *rig) requireAtMostOneLoss() {
	require.NoError(r.t, r.open())
	require.True(r.t, r.store.Ledger(2).Fenced || r.store.Ledger(2).Doubtful)
	damaged := 0
	for entry := range meta.EntryID(5) {
		if _, err := r.read(1, entry, entry); errors.Is(err, segment.ErrDamaged) {
			damaged++
		} else {
			r.requireEntries(1, entry, entry)
		}
	}
	require.LessOrEqual(r.t, damaged, 1)
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	newer := binary.LittleEndian.AppendUint32([]byte("GEMINGA\n"), 2)
	newer = binary.LittleEndian.AppendUint32(newer, crc32.Checksum(newer, crc32.MakeTable(crc32.Castagnoli)))
	newer = append(newer, make([]byte, 100)...)
	for _, name := range []string{"identity", "identity.copy", "manifest", "damaged", "000000000002-00000000000000ab.seg"} {
		r := newRig(t, tinyConfig())
		r.add(1, 0, 3)
		r.machine.Kill()
		r.disk.WriteFile(name, newer)
		r.disk.OnWrite = func(name string) { t.Errorf("wrote to %s", name) }
		err := r.open()
		require.ErrorIs(t, err, format.ErrUnknown)
		require.ErrorContains(t, err, name+" has version 2")
	}
}

func TestAFailedSyncInRecoveryIsNotCoveredUpByTheNext(t *testing.T) {
	r, cut := newRig(t, tinyConfig()), 0
	for ledger := range meta.LedgerID(10) {
		r.add(ledger, 0, 3)
		r.killDuringAdd(ledger, 4, 7)
		r.disk.FailSync = func(string) error { return errors.New("input/output error") }
		require.Error(t, r.open())
		r.machine.Exit()
		r.disk.FailSync = nil
		require.NoError(t, r.open())
		shown := r.store.Ledger(ledger).LastEntry
		r.powerCycle()
		require.False(t, r.store.Damaged())
		r.requireEntries(ledger, 0, max(shown, 3))
		if shown < 7 {
			cut++
		}
	}
	require.Positive(t, cut)
}

// flakyDisk fails the first opening of a segment.
type flakyDisk struct {
	env.Disk
	failed bool
}

func (d *flakyDisk) Open(scope *env.Scope, name string, done func(env.File, error)) {
	if d.failed || !segment.IsSegment(name) {
		d.Disk.Open(scope, name, done)
		return
	}
	d.failed = true
	scope.Post(func() { done(nil, errors.New("input/output error")) })
}

func TestAFailedSyncIsNotCoveredUpWhenASegmentOpensOnlyAtTheSecondTry(t *testing.T) {
	for entries := range meta.EntryID(6) {
		r := newRig(t, tinyConfig())
		r.add(1, 0, entries)
		r.killDuringAdd(1, entries+1, 9)
		r.disk.FailSync = func(string) error { return errors.New("input/output error") }
		require.Error(t, r.open())
		r.machine.Exit()
		r.disk.FailSync = nil
		r.node = r.machine.Boot(nil)
		flaky := &flakyDisk{Disk: r.node.Env.Disk}
		r.node.Env.Disk = flaky
		require.NoError(t, r.run(func(task *env.Task) (err error) {
			r.store, err = segment.Open(task, r.node.Env, r.config, r)
			return err
		}))
		require.True(t, flaky.failed)
		shown := r.store.Ledger(1).LastEntry
		r.powerCycle()
		r.requireEntries(1, 0, shown)
	}
}
