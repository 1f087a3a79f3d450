package segment

import (
	"slices"

	"geminga/impl/env"
	"geminga/impl/spare"
)

const (
	// The recent blocks are at most so many and so large, but at least one. As many again are spare.
	passingBlocksMax, passingBytesMax = 16, 4 << 20
	// At least so many fetches are remembered, which is 2 GiB of blocks of the default size.
	fetchesRemembered = 8192
)

// block is part of a segment, in memory that is used again once it has no users.
type block struct {
	key   env.CacheKey
	data  []byte
	users int // Readers, and the list of recent blocks.
}

// passingBlocks holds the blocks that have been fetched only once. A backlog is mostly read once: in the
// cache it would push out all else, and as garbage it would have the collector delay every send.
//
// A block that is never released is only left to the collector.
type passingBlocks struct {
	recent    []*block // Oldest first.
	recentMax int
	spare     spare.Buffers

	fetched, fetchedEarlier map[env.CacheKey]bool
}

func newPassingBlocks(blockBytes int) passingBlocks {
	count := min(max(passingBytesMax/blockBytes, 1), passingBlocksMax)
	return passingBlocks{recentMax: count, spare: spare.Buffers{BytesMax: count * blockBytes}}
}

// noteFetch reports whether the block has been fetched lately.
func (p *passingBlocks) noteFetch(key env.CacheKey) (again bool) {
	again = p.fetched[key] || p.fetchedEarlier[key]
	if p.fetched == nil || len(p.fetched) == fetchesRemembered {
		p.fetched, p.fetchedEarlier = map[env.CacheKey]bool{}, p.fetched
	}
	p.fetched[key] = true
	return again
}

// use returns a recent block, which the caller then releases, or nil.
func (p *passingBlocks) use(key env.CacheKey) *block {
	for _, b := range slices.Backward(p.recent) {
		if b.key == key {
			b.users++
			return b
		}
	}
	return nil
}

// add is use for a block that has just been read into memory from p.spare.
func (p *passingBlocks) add(key env.CacheKey, data []byte) *block {
	if len(p.recent) == p.recentMax {
		p.release(p.recent[0])
		p.recent = slices.Delete(p.recent, 0, 1)
	}
	b := &block{key: key, data: data, users: 2}
	p.recent = append(p.recent, b)
	return b
}

func (p *passingBlocks) release(b *block) {
	if b.users--; b.users == 0 {
		p.spare.Put(b.data)
	}
}
