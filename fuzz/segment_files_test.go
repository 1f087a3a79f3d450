package fuzz

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/bookie/segment"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/sim/world"
)

// A script edits the files of a store: segments, with their indexes and summaries, the manifest and the identity. The
// store must refuse to open, or go on taking entries. Unless the checksums are made right, it must return no wrong one.
func FuzzSegments(f *testing.F) {
	sound := writeSoundStore(f)
	for _, file := range sound {
		require.Equal(f, file.content, file.resealed(slices.Clone(file.content)), "the checksums of %s are not where this test has them", file.name)
	}
	f.Add([]byte{}, false)
	for seed := range uint64(20) {
		f.Add(randomScript(seed, 2, 8), seed%4 != 0)
	}
	f.Fuzz(func(t *testing.T, script []byte, reseal bool) {
		contents := make([][]byte, len(sound))
		for i, file := range sound {
			contents[i] = slices.Clone(file.content)
		}
		for _, step := range stepsOf(script, 20) {
			i := step.below(len(sound))
			if edit(&step, contents[i], binary.LittleEndian); step.oneIn(16) {
				contents[i] = contents[i][:step.place(len(contents[i])+1)]
			}
		}
		w := world.New(2, world.Options{EventsMax: 100_000, Log: logIfVerbose(t)}) // The writer's seed would draw its salts again.
		defer w.Close()
		machine := w.AddMachine("bookie")
		for i, file := range sound {
			if reseal {
				file.resealed(contents[i])
			}
			machine.Disk().WriteFile(file.name, contents[i])
		}
		requireAllocatesAtMost(t, 16<<20, func() { useEditedStore(t, machine, reseal) })
	})
}

// place is one of up to 65,536.
func (c *choices) place(count int) int { return (c.next() | c.next()<<8) % count }

// edit changes some bytes in place.
func edit(c *choices, content []byte, order binary.AppendByteOrder) {
	if len(content) == 0 {
		return
	}
	at := content[len(content)-1-c.place(len(content)):] // From the end, where the numbers of a trailer lie.
	switch c.below(6) {
	case 0:
		at[0] += byte(c.next())
	case 1:
		at[0] += pick[byte](c, 1, 255)
	case 2:
		copy(at, order.AppendUint32(nil, uint32(c.number())))
	case 3, 4:
		copy(at, order.AppendUint64(nil, uint64(c.number())))
	default:
		copy(at[:min(len(at), 1+c.below(64))], content[c.place(len(content)):])
	}
}

// sealedFile is a store's file, and the places of its checksums. Inner ones come first.
type sealedFile struct {
	name    string
	content []byte
	salt    uint64
	seals   []seal
	entries []storedEntry
}

// seal is a checksum at one offset, of the bytes from and to two others. It is seeded with the place of what it guards.
type seal struct{ at, from, to, place int }

type storedEntry struct {
	ledger   meta.LedgerID
	id       meta.EntryID
	from, to int
}

// filesOf finds the checksums by the layouts of docs/formats.md.
func filesOf(disk *world.Disk) (files []sealedFile) {
	for _, name := range disk.Files() {
		file := sealedFile{name: name, content: disk.ReadFile(name)}
		switch stem, isSegment := strings.CutSuffix(name, ".seg"); {
		case isSegment:
			file.salt = must(strconv.ParseUint(stem[strings.Index(stem, "-")+1:], 16, 64))
			file.findSealsOfIndex(file.findSealsOfRecords())
		case name == "ballast":
			continue
		case name != "identity":
			file.salt = uint64(crc32.Checksum([]byte(name), castagnoli))
			fallthrough
		default:
			file.sealUpTo(0, len(file.content))
		}
		files = append(files, file)
	}
	return files
}

func (f *sealedFile) sealUpTo(from, end int) {
	f.seals = append(f.seals, seal{at: end - crc32.Size, from: from, to: end - crc32.Size, place: from})
}

func (f *sealedFile) checksum(content []byte, s seal) uint32 {
	return crc32.Update(uint32((f.salt+uint64(s.place))*0x9e3779b97f4a7c15>>32), castagnoli, content[s.from:s.to])
}

func (f *sealedFile) word(at int) int { return int(binary.LittleEndian.Uint64(f.content[at:])) }

func (f *sealedFile) findSealsOfRecords() (end int) {
	const preambleBytes, headBytes, kindEntry = 16, 32, 1
	order := binary.LittleEndian
	for end = preambleBytes; end+headBytes <= len(f.content); {
		head := seal{at: end, from: end + crc32.Size, to: end + headBytes, place: end}
		if order.Uint32(f.content[end:]) != f.checksum(f.content, head) {
			break
		}
		body := seal{at: head.from, from: head.to, to: head.to + int(order.Uint32(f.content[end+8:])), place: end}
		if order.Uint32(f.content[end+12:]) == kindEntry {
			f.entries = append(f.entries, storedEntry{meta.LedgerID(f.word(end + 16)), meta.EntryID(f.word(end + 24)), body.from, body.to})
		}
		f.seals, end = append(f.seals, body, head), body.to
	}
	return end
}

func (f *sealedFile) findSealsOfIndex(from int) {
	const trailerBytes, slotBytes, extentBytes, tombstoneBytes = 52, 16, 48, 16
	if !slices.ContainsFunc(f.content[from:], func(b byte) bool { return b != 0 }) {
		return
	}
	trailer := len(f.content) - trailerBytes
	pageBytes := f.word(trailer+24)*slotBytes + crc32.Size
	summary := trailer - f.word(trailer+32)*extentBytes - f.word(trailer+40)*tombstoneBytes - crc32.Size
	for ; from < summary; from += pageBytes {
		f.sealUpTo(from, min(from+pageBytes, summary))
	}
	f.sealUpTo(summary, trailer)
	f.sealUpTo(trailer, len(f.content))
	f.seals[len(f.seals)-1].place = ^trailer
}

// resealed makes the checksums of an edited copy right, in place.
func (f *sealedFile) resealed(content []byte) []byte {
	for _, s := range f.seals {
		if max(s.to, s.at+crc32.Size) <= len(content) {
			binary.LittleEndian.PutUint32(content[s.at:], f.checksum(content, s))
		}
	}
	return content
}

const editedLedgers, editedEntries = 3, 5

func editedEntry(ledger meta.LedgerID, id meta.EntryID) []byte { return []byte{byte(ledger), byte(id)} }

// strictHandler lets no damage stop a store that has opened.
type strictHandler struct{}

func (strictHandler) OnSynced(segment.Sequence)   {}
func (strictHandler) OnFailed(cause error)        { panic(cause) }
func (strictHandler) OnFullness(segment.Fullness) {}
func (strictHandler) OnDamaged(segment.Damage)    {}

func openEditedStore(task *env.Task, e *env.Env) (*segment.Store, error) {
	return segment.Open(task, e, segment.Config{
		SegmentBytes: 250, GroupBytes: 100, IndexPageEntries: 2, ReadAheadBytes: 128, ReadsMax: 2, OpenFilesMax: 4,
		ReclaimDelay: 10 * time.Millisecond, ReserveBytes: 1, SpaceInterval: time.Minute,
		MoveDelay: 2 * time.Second, MoveBytesPerSecond: 1 << 30, MoveBufferBytes: 4096, ScrubInterval: 4 * time.Second, ScrubBytesPerSecond: 1 << 30,
	}, strictHandler{})
}

// writeSoundStore leaves sealed segments and an open one, with a gap, a fence and a deletion.
func writeSoundStore(f *testing.F) []sealedFile {
	w := world.New(1, world.Options{})
	defer w.Close()
	node := w.AddMachine("bookie").Boot(nil)
	require.NoError(f, node.RunTask(time.Minute, func(task *env.Task) {
		store := must(openEditedStore(task, node.Env))
		must(0, store.SetIdentity(task, segment.Identity{Cluster: "c", Bookie: "b"}))
		for id := range meta.EntryID(editedEntries) {
			for ledger := meta.LedgerID(1); ledger <= editedLedgers; ledger++ {
				if ledger != 2 || id != 1 {
					store.Add(ledger, id, editedEntry(ledger, id), nil)
				}
			}
			if id == 2 {
				store.Fence(1)
				store.Delete(3)
			}
		}
		task.Sleep(time.Second)
	}))
	return filesOf(node.Machine().Disk())
}

func useEditedStore(t *testing.T, machine *world.Machine, resealed bool) {
	const newLedger = 77
	node := machine.Boot(nil)
	var wrong [][]byte
	var added error
	require.NoError(t, node.RunTask(time.Minute, func(task *env.Task) {
		store, err := openEditedStore(task, node.Env)
		if err != nil {
			return
		}
		for range 2 { // The mover and the scrubber work between the two.
			for ledger := meta.LedgerID(1); ledger <= editedLedgers; ledger++ {
				for first := range meta.EntryID(editedEntries) {
					store.HeldThrough(task, ledger, first, editedEntries)
					entries, _ := store.Read(task, ledger, first, editedEntries, 100)
					for i, got := range entries {
						if !slices.Equal(got, editedEntry(ledger, first+meta.EntryID(i))) {
							wrong = append(wrong, got)
						}
					}
				}
			}
			store.Delete(2)
			store.Add(newLedger, 0, []byte("new"), nil)
			task.Sleep(5 * time.Second)
		}
		_, added = store.Read(task, newLedger, 0, 0, 100)
	}))
	require.NoError(t, added)
	if !resealed {
		require.Empty(t, wrong, "wrong entries were returned")
	}
}
