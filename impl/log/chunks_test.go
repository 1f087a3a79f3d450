package log

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestARoomKeepsItsBytesUntilItIsGivenBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newChunks(64)
		var held []Room
		var want [][]byte
		for step := range rapid.IntRange(1, 400).Draw(t, "steps") {
			if len(held) > 0 && rapid.Bool().Draw(t, "give back") {
				i := rapid.IntRange(0, len(held)-1).Draw(t, "which")
				require.Equal(t, want[i], held[i].Data)
				c.giveBack(held[i])
				held, want = slices.Delete(held, i, i+1), slices.Delete(want, i, i+1)
				continue
			}
			content := bytes.Repeat([]byte{byte(step)}, rapid.IntRange(1, 10).Draw(t, "size"))
			room := c.cut(len(content))
			room.Data = append(room.Data, content...)
			held, want = append(held, room), append(want, content)
		}
		for i := range held {
			require.Equal(t, want[i], held[i].Data)
		}
	})
}

func TestASteadyStreamOfEntriesAllocatesNothing(t *testing.T) {
	c := newChunks(chunkBytesMax)
	window := make([]Room, 1000)
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for i := range 10 * len(window) {
			c.giveBack(window[i%len(window)])
			window[i%len(window)] = c.cut(1 << 10)
		}
	}))
}

func TestALargeEntryTakesTheMemoryOfAnEarlierOne(t *testing.T) {
	c := newChunks(chunkBytesMax)
	earlier := c.cut(chunkBytesMax)
	c.giveBack(earlier)
	require.Same(t, &earlier.Data[:1][0], &c.cut(chunkBytesMax - 100).Data[:1][0])
}
