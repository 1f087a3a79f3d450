package bitmap_test

import (
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/stretchr/testify/require"

	"geminga/impl/bitmap"
)

func TestTheEndsOfARunAreFoundFromAnywhereInIt(t *testing.T) {
	runs := [][2]uint64{{0, 40}, {41, 42}, {43, 59}, {60, 77}, {100, 70_000}, {70_001, 1<<32 + 50}}
	b := roaring64.New()
	for _, run := range runs {
		b.AddRange(run[0], run[1])
	}
	for _, run := range runs {
		first, end := run[0], run[1]
		for step := range min(end-first, 40) + 1 {
			for _, at := range []uint64{first + step, end - step} {
				require.Equal(t, end, bitmap.EndOfRun(b, at))
				require.Equal(t, first, bitmap.StartOfRun(b, at))
			}
		}
	}
	require.EqualValues(t, 7, bitmap.EndOfRun(roaring64.New(), 7))
	require.EqualValues(t, 7, bitmap.StartOfRun(roaring64.New(), 7))
}
