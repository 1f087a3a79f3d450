package bitmap

import (
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// shortRun is how far it is cheaper to step than to search.
const shortRun = 16

// EndOfRun returns the first number at or after from that is not in the bitmap.
func EndOfRun(b *roaring64.Bitmap, from uint64) uint64 {
	for range shortRun {
		if !b.Contains(from) {
			return from
		}
		from++
	}
	last := from - 1
	rank := b.Rank(last)
	return last + uint64(sort.Search(int(b.Maximum()-last)+1, func(i int) bool { return b.Rank(last+uint64(i))-rank < uint64(i) }))
}

// StartOfRun returns the lowest number from which all below end are in the bitmap.
func StartOfRun(b *roaring64.Bitmap, end uint64) uint64 {
	for range shortRun {
		if end == 0 || !b.Contains(end-1) {
			return end
		}
		end--
	}
	rank := b.Rank(end)
	isWhole := func(first uint64) bool { return b.Contains(first) && rank-b.Rank(first) == end-first }
	return uint64(sort.Search(int(end), func(first int) bool { return isWhole(uint64(first)) }))
}
