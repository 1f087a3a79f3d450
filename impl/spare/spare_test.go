package spare

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestABufferHasOneHolderAndTheRestAreBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Buffers{BytesMax: rapid.IntRange(0, 2000).Draw(t, "bound")}
		var held [][]byte
		for range rapid.IntRange(1, 300).Draw(t, "steps") {
			if len(held) > 0 && rapid.Bool().Draw(t, "put") {
				i := rapid.IntRange(0, len(held)-1).Draw(t, "which")
				b.Put(held[i])
				held = slices.Delete(held, i, i+1)
				kept := 0
				for _, buffer := range b.kept {
					kept += cap(buffer)
				}
				require.LessOrEqual(t, kept, b.BytesMax)
				continue
			}
			length := rapid.IntRange(64, 512).Draw(t, "length")
			taken := b.Take(length)
			require.Len(t, taken, length)
			require.LessOrEqual(t, cap(taken), length+length/4)
			require.False(t, slices.ContainsFunc(held, func(other []byte) bool { return &other[0] == &taken[0] }))
			held = append(held, taken)
		}
	})
}

func TestBuffersOfAboutOneSizeAllocateNothing(t *testing.T) {
	b := Buffers{BytesMax: 1 << 20}
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for i := range 100 {
			b.Put(b.Take(120<<10 + i*50))
		}
	}))
}
