package meta

import (
	"slices"
	"strings"

	"geminga/impl/env"
)

// Generation names one compacted view of a topic, and the log that holds it. It never repeats.
type Generation string

// CompactedView says which of a topic's compacted logs is whole and in force. Any other is garbage.
// It is deleted only with its topic: otherwise a late copy of the first write could bring it back.
type CompactedView struct {
	Generation Generation `json:"generation"` // Empty if the topic has no view.
	// Horizon is the offset in the message log below which the view stands for it.
	Horizon int64 `json:"horizon"`
	// Entries is how many survived. Their index follows them in the log.
	Entries int64 `json:"entries"`
	// Last is the offset of the last message, or -1. LastMember is its index in its batch, or -1.
	Last       int64 `json:"last"`
	LastMember int32 `json:"lastMember"`
}

func (v CompactedView) wellFormed() bool { return areCounts(v.Horizon, v.Entries, v.Last+1) }

func (k TopicKey) compactedPrefix() string { return "logs/" + string(k) + "/compacted/" }

// CompactedViewKey holds the CompactedView. It is absent until the first compaction ends.
func (k TopicKey) CompactedViewKey() string { return k.compactedPrefix() + "current" }

// CompactedLog names the log of one view.
func (k TopicKey) CompactedLog(g Generation) LogName { return LogName(k.compactedPrefix() + string(g)) }

// ReadCompacted returns a topic's CompactedView as it is stored, and every generation that has left
// anything in metadata. They are consistent only for the topic's owner.
func (s Store) ReadCompacted(t *env.Task, k TopicKey) (current env.KeyValue, generations []Generation) {
	current.Key = k.CompactedViewKey()
	items, _ := s.List(t, k.compactedPrefix())
	for _, item := range items {
		if name, _, inLog := strings.Cut(strings.TrimPrefix(item.Key, k.compactedPrefix()), "/"); inLog {
			generations = append(generations, Generation(name))
		} else if item.Key == current.Key {
			current = item
		}
	}
	return current, slices.Compact(generations)
}
