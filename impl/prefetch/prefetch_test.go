package prefetch

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

type sourceFunc func(*Footprint)

func (s sourceFunc) AddTo(f *Footprint) { s(f) }

func TestASpanCoversEveryLineOfItsBytesUpToItsLimit(t *testing.T) {
	memory := make([]byte, 3<<12)
	for offset := range uintptr(2 * lineBytes) {
		for _, bytes := range []uintptr{1, 63, 64, 65, 1000, 2 << 12} {
			start := unsafe.Pointer(&memory[offset])
			s := uintptr(spanOf(start, bytes))
			first, lines := s&^(lineBytes-1), s%lineBytes+1
			require.Less(t, uintptr(start)-first, uintptr(lineBytes))
			require.Equal(t, min((uintptr(start)+bytes-first+lineBytes-1)/lineBytes, lineBytes), lines)
		}
	}
}

func TestAFootprintIsRenewedOftenAtFirstAndThenSteadily(t *testing.T) {
	var renewedAt []uint32
	f := New(sourceFunc(func(f *Footprint) { renewedAt = append(renewedAt, f.uses) }))
	for range 4 * renewalUses {
		f.Used()
	}
	require.Equal(t, []uint32{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768, 1024}, renewedAt)
}

func TestAFootprintSkipsWhatIsNotThereAndStopsWhenFull(t *testing.T) {
	var f Footprint
	Add(&f, (*int)(nil))
	AddSlice(&f, []int(nil))
	AddFrom(&f, Source(nil))
	require.Zero(t, f.count)
	for range 2 * spansMax {
		Add(&f, new(int))
	}
	require.EqualValues(t, spansMax, f.count)

	f.spans[0] = lineBytes - 1 // Nothing is mapped at this address.
	require.NotPanics(t, f.Fetch)
}
