package idtable

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestATableAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table[int64, int]
		model := map[int64]*int{}
		ids := rapid.OneOf(rapid.Int64Range(-20, 40), rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt64}))
		for range rapid.IntRange(1, 100).Draw(t, "steps") {
			if id := ids.Draw(t, "id"); rapid.Bool().Draw(t, "set") {
				model[id] = new(len(model))
				table.Set(id, model[id])
			} else {
				delete(model, id)
				table.Delete(id)
				require.Nil(t, table.Get(id))
			}
		}
		values := table.Values()
		require.Len(t, values, len(model))
		require.Equal(t, len(model), table.Len())
		for i, id := range slices.Sorted(maps.Keys(model)) {
			require.Same(t, model[id], values[i])
			require.Same(t, model[id], table.Get(id))
			table.Delete(id)
		}
		require.Empty(t, table.pages)
	})
}
