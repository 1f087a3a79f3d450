package segment_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/bookie/segment"
	"geminga/impl/env"
	"geminga/impl/meta"
)

func (r *rig) borrow(first meta.EntryID, bytesMax int) (loan segment.Loan) {
	require.NoError(r.t, r.run(func(t *env.Task) (err error) {
		loan, err = r.store.Borrow(t, 1, first, 1<<40, bytesMax)
		return err
	}))
	return loan
}

// pass reads ledger 1 up to an entry, and gives everything back.
func (r *rig) pass(end meta.EntryID, bytesMax int) {
	for next := meta.EntryID(0); next < end; {
		loan := r.borrow(next, bytesMax)
		next += meta.EntryID(len(loan.Entries))
		r.store.GiveBack(loan)
	}
}

func TestALoanKeepsItsBytesWhileOthersComeAndGo(t *testing.T) {
	config := segment.DefaultConfig()
	config.ReadAheadBytes = 512
	r := newRig(t, config)
	r.add(1, 0, 1999)
	fetcher, sharer := r.borrow(0, 100), r.borrow(0, 100)
	r.store.GiveBack(fetcher)
	lasting, err := r.read(1, 20, 39)
	require.NoError(t, err)

	r.pass(2000, 200)

	require.Len(t, sharer.Entries, 4)
	for i, got := range sharer.Entries {
		require.Equal(t, entryBytes(1, meta.EntryID(i)), got)
	}
	for i, got := range lasting {
		require.Equal(t, entryBytes(1, meta.EntryID(20+i)), got)
	}
}

func TestABacklogIsCachedOnlyOnceItIsReadAgain(t *testing.T) {
	const entries, entryBytes = 32_000, 1 << 10
	r := newRig(t, segment.DefaultConfig())
	r.commit(func() {
		body := make([]byte, entryBytes)
		for entry := range meta.EntryID(entries) {
			r.store.Add(1, entry, nil, body)
		}
	})
	r.powerCycle()
	r.node.Env.Cache = faithfulCache{}
	reads := 0
	r.disk.FailRead = func(string) error { reads++; return nil }

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.pass(entries, 64<<10)
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(entries*entryBytes/3))
	require.Less(t, reads, 170, "each block and index page once")

	r.pass(entries, 64<<10)
	reads = 0
	r.pass(entries, 64<<10)
	require.Zero(t, reads)
}
