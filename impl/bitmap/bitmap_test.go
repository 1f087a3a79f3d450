package bitmap

import (
	"bytes"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// drawBitmap has containers of every kind, some of which were emptied, on both sides of 2^32.
func drawBitmap(t *rapid.T) *roaring64.Bitmap {
	b := roaring64.New()
	for range rapid.IntRange(0, 8).Draw(t, "changes") {
		first := rapid.SampledFrom([]uint64{0, 65_000, 1<<32 - 70_000, 1 << 32}).Draw(t, "base") + rapid.Uint64Range(0, 100).Draw(t, "first")
		end := first + rapid.SampledFrom([]uint64{1, 50, 8192, 12_000, 300_000}).Draw(t, "length")
		scattered := roaring64.New()
		for n := first; n < min(end, first+12_000); n += 2 {
			scattered.Add(n)
		}
		rapid.SampledFrom([]func(){
			func() { b.AddRange(first, end) }, func() { b.RemoveRange(first, end) }, func() { b.RemoveRange(0, end) },
			func() { b.Or(scattered) }, func() { b.AndNot(scattered) }, func() { b.AndNot(b.Clone()) }, func() { b.Remove(first) }, b.RunOptimize,
		}).Draw(t, "change")()
	}
	return b
}

func TestWhatIsEncodedDecodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, got := drawBitmap(t), roaring64.BitmapOf(7)
		require.NoError(t, Decode(got, Encode(want)))
		require.True(t, want.Equals(got))
	})
}

func TestDamageIsRefusedOrLeavesASoundBitmap(t *testing.T) {
	sound := roaring64.BitmapOf(1, 5, 1<<33)
	sound.AddRange(70_000, 70_100)
	sound.AddRange(70_200, 70_300)
	encoded := Encode(sound)
	for at := range encoded {
		require.ErrorIs(t, Decode(roaring64.New(), encoded[:at]), errMalformed)
		for _, value := range []byte{0, 1, 0x7f, 0xff} {
			damaged, got := bytes.Clone(encoded), roaring64.New()
			if damaged[at] = value; Decode(got, damaged) == nil {
				require.NoError(t, got.Validate(), "byte %d is %#x", at, value)
			}
		}
	}
}
