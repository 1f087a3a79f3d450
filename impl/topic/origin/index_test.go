package origin

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"geminga/impl/log"
	"geminga/impl/wire/pb"
)

func TestEntriesKeepTheirNamesAcrossTheWireASnapshotAndATrim(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var written, index Index
		var foreign, chosen []log.Offset
		next, offset := map[Name]Position{}, log.Offset(0)
		for range rapid.IntRange(0, 60).Draw(t, "entries") {
			from := rapid.SampledFrom([]Name{"a", "b"}).Draw(t, "from")
			next[from] += rapid.SampledFrom([]Position{1, 1, 3, 5000, 1 << 33}).Draw(t, "gap there")
			offset += rapid.SampledFrom([]log.Offset{1, 1, 2, 5000}).Draw(t, "gap here")
			written.Add(offset, []byte(from), next[from])
			foreign = append(foreign, offset)
		}
		start := log.Offset(rapid.Int64Range(0, int64(offset)).Draw(t, "start"))
		written.ForgetBelow(start)
		for next, packed := range written.All() {
			require.NoError(t, index.Restore(next, packed))
		}
		foreign = slices.DeleteFunc(foreign, func(o log.Offset) bool { return o < start })
		for _, o := range foreign {
			if rapid.Bool().Draw(t, "acked") {
				chosen = append(chosen, o)
			}
		}
		floor := log.Offset(rapid.Int64Range(int64(start), int64(offset)+1).Draw(t, "floor"))
		spans, err := FromWire(ToWire(index.Export("own", floor, append(slices.Clone(chosen), offset+1))))
		require.NoError(t, err)
		require.Equal(t, Span{Origin: "own", Start: Position(floor), Positions: []Position{Position(offset + 1)}}, spans[0])
		var acked, below []log.Offset
		for _, span := range spans[1:] {
			for _, o := range index.Import(span.Origin, 0, span.Positions).ToArray() {
				acked = append(acked, log.Offset(o))
			}
			for _, o := range index.Import(span.Origin, span.Start, nil).ToArray() {
				below = append(below, log.Offset(o))
			}
		}
		require.ElementsMatch(t, chosen, acked)
		require.ElementsMatch(t, slices.DeleteFunc(foreign, func(o log.Offset) bool { return o >= floor }), below)
	})
}

func TestRunsThatNameTooMuchAreRefused(t *testing.T) {
	for _, runs := range [][]uint64{{0, PositionsMax + 1}, {0, PositionsMax, 1, 1}, {math.MaxUint64, 1}, {1 << 62, 1, 1 << 62, 1}} {
		_, err := FromWire([]*pb.OriginAcks{{Origin: new("a"), Runs: runs}})
		require.Error(t, err, "%v", runs)
	}
}

func TestAnOriginThatIsNamedTwiceIsRefused(t *testing.T) {
	_, err := FromWire(ToWire([]Span{{Origin: "a", Start: 1}, {Origin: "b"}, {Origin: "a", Start: 2}}))
	require.ErrorIs(t, err, errRepeated)
}
