package host

import (
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/dgraph-io/ristretto/v2"

	"geminga/impl/env"
	"geminga/impl/queue"
)

const (
	// Ristretto asks for ten counters for each entry that fits.
	countersPerEntry  = 10
	typicalEntryBytes = 8 << 10
	// The newest entries take 1/newestShare of the cache.
	newestShare = 16
)

// Cache is an env.Cache on ristretto. That takes an entry in late, and when it is full mostly refuses one that has
// had no hits. So the newest are also kept apart, or a reader would fetch a block again for each piece of it.
type Cache struct {
	entries *ristretto.Cache[uint64, cacheEntry]
	seed    maphash.Seed
	newest  newestEntries
}

// cacheEntry repeats its key, because ristretto keeps only a hash and two keys may share one.
type cacheEntry struct {
	key   env.CacheKey
	value []byte
}

// NewCache returns a cache that holds about bytesMax bytes.
func NewCache(bytesMax int64) (*Cache, error) {
	entries, err := ristretto.NewCache(&ristretto.Config[uint64, cacheEntry]{
		NumCounters: countersPerEntry * (bytesMax/typicalEntryBytes + 1),
		MaxCost:     bytesMax - bytesMax/newestShare,
		BufferItems: 64,
	})
	if err != nil {
		return nil, fmt.Errorf("create a cache of %d bytes: %w", bytesMax, err)
	}
	return &Cache{
		entries: entries, seed: maphash.MakeSeed(), newest: newestEntries{values: map[env.CacheKey][]byte{}, room: bytesMax / newestShare},
	}, nil
}

// Get implements env.Cache.
func (c *Cache) Get(key env.CacheKey) (value []byte, hit bool) {
	entry, found := c.entries.Get(maphash.Comparable(c.seed, key))
	if !found || entry.key != key {
		return c.newest.get(key)
	}
	return entry.value, true
}

// Set implements env.Cache.
func (c *Cache) Set(key env.CacheKey, value []byte) {
	c.newest.add(key, value)
	c.entries.Set(maphash.Comparable(c.seed, key), cacheEntry{key: key, value: value}, int64(cap(value)))
}

// Close stops the cache's goroutines. Stop the runners that use it first.
func (c *Cache) Close() { c.entries.Close() }

// newestEntries forgets in order of arrival. It keeps the last whatever its size, since a reader is at it.
type newestEntries struct {
	mutex  sync.Mutex
	values map[env.CacheKey][]byte
	order  queue.Queue[env.CacheKey]
	room   int64
}

func (n *newestEntries) get(key env.CacheKey) (value []byte, hit bool) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	value, hit = n.values[key]
	return value, hit
}

func (n *newestEntries) add(key env.CacheKey, value []byte) {
	const overheadBytes = 64
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if old, known := n.values[key]; known {
		n.room += int64(cap(old)) + overheadBytes
	} else {
		n.order.Push(key)
	}
	n.values[key] = value
	for n.room -= int64(cap(value)) + overheadBytes; n.room < 0 && n.order.Len() > 1; {
		oldest := n.order.Pop()
		n.room += int64(cap(n.values[oldest])) + overheadBytes
		delete(n.values, oldest)
	}
}
