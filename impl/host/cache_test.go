package host

import (
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
)

func TestASmallCacheKeepsOneBlockAboveItsShare(t *testing.T) {
	newest := newestEntries{values: map[env.CacheKey][]byte{}, room: 1 << 10}
	for part := range uint64(3) {
		newest.add(env.CacheKey{Part: part}, make([]byte, 2<<10))
		require.Len(t, newest.values, 1)
		require.Contains(t, newest.values, env.CacheKey{Part: part})
	}
}

func TestAFullCacheKeepsTheBlockThatIsBeingRead(t *testing.T) {
	const cacheBytes, blockBytes, blocks = 16 << 20, 256 << 10, 400
	c, err := NewCache(cacheBytes)
	require.NoError(t, err)
	defer c.Close()
	block := make([]byte, blockBytes)
	kept := func(part int) bool {
		_, hit := c.Get(env.CacheKey{Object: 1, Part: uint64(part)})
		return hit
	}
	for part := range blocks {
		require.False(t, kept(part))
		c.Set(env.CacheKey{Object: 1, Part: uint64(part)}, block)
		require.True(t, kept(part), part)
	}
	c.entries.Wait()
	keptBytes := 0
	for part := range blocks {
		if kept(part) {
			keptBytes += blockBytes
		}
	}
	require.LessOrEqual(t, keptBytes, cacheBytes)
}
