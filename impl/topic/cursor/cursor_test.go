package cursor_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/log"
	"geminga/impl/topic/cursor"
)

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // Pooled buffers outlive one collection.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func withHoles(holes, spacing log.Offset) *cursor.Cursor {
	c := cursor.New(0)
	for hole := range holes {
		for i := log.Offset(1); i < spacing; i++ {
			c.Ack(hole*spacing + i)
		}
	}
	return c
}

func TestAMillionHolesStaySmall(t *testing.T) {
	const holes = 1_000_000
	for _, spacing := range []log.Offset{2, 10} {
		before := heapBytes()
		c := withHoles(holes, spacing)
		heap := heapBytes() - before
		snapshot := c.Islands()
		t.Logf("one entry in %d unacked: heap %d bytes, snapshot %d bytes", spacing, heap, len(snapshot))
		require.Less(t, len(snapshot), int(holes*spacing/7), "about a bit for each entry")

		restored := cursor.New(0)
		require.NoError(t, restored.RestoreIslands(snapshot))
		require.EqualValues(t, holes, restored.Backlog(holes*spacing))
		for hole := range log.Offset(holes) {
			if next := restored.NextUnacked(hole*spacing + 1); next != (hole+1)*spacing {
				t.Fatalf("hole %d is followed by %d", hole, next)
			}
		}
	}
}

// BenchmarkAckAmongHoles fills the oldest hole and makes a new one, so their number stays the same.
func BenchmarkAckAmongHoles(b *testing.B) {
	const pairs = 10_000
	holes := [2]log.Offset{1_000, 1_000_000}
	cursors := [2]*cursor.Cursor{withHoles(holes[0], 2), withHoles(holes[1], 2)}
	var spent [2]time.Duration
	for b.Loop() {
		for i, c := range cursors {
			start := time.Now()
			for range pairs {
				c.Ack(c.Floor() + 2*holes[i] + 1)
				c.Ack(c.Floor())
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[0])/float64(2*pairs*b.N), "ns/ack-1k")
	b.ReportMetric(float64(spent[1])/float64(2*pairs*b.N), "ns/ack-1M")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "ratio")
}

func TestTheEndOfALongRunOfAcksIsFound(t *testing.T) {
	for _, end := range []log.Offset{4112, 4113, 4114, 4115, 100_000_000} {
		c := cursor.New(0)
		c.AckRange(1, end)
		require.Equal(t, end, c.NextUnacked(1))
		c.Ack(end + 1)
		require.Equal(t, end, c.NextUnacked(1))
	}
}

func TestTwoAcksMeetInAnyOneMemberOfABatch(t *testing.T) {
	for _, size := range []int32{1, 8, 63, 64, 65, 128, 150} {
		leaving := func(stays func(int32) bool) cursor.Members {
			left := make(cursor.Members, (size+7)/8)
			for i := range size {
				if stays(i) {
					left[i/8] |= 1 << (i % 8)
				}
			}
			return left.Within(size)
		}
		for member := range size {
			takesIt, takesTheRest := leaving(func(i int32) bool { return i != member }), leaving(func(i int32) bool { return i == member })
			require.True(t, cursor.BothTake(takesIt, takesIt, size))
			require.False(t, cursor.BothTake(takesIt, takesTheRest, size))
			require.Equal(t, size > 1, cursor.BothTake(takesTheRest, takesTheRest, size))
		}
	}
}
