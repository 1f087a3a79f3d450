package inspect

import (
	"fmt"
	"math"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/journal"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/topic/compact"
	"geminga/impl/topic/entry"
	"geminga/impl/topic/state"
)

// readTopic replays both logs as a load would, and parses every entry besides.
func (in *inspection) readTopic(topic *Topic, key meta.TopicKey) {
	var known *state.State
	replayed := in.readJournal(key.RecordKey(), key.StateLog(), func(stored journal.Stored) (err error) {
		known, err = state.Read(in.env, stored)
		return err
	})
	survivors := in.readView(topic, key)
	messages, ok := in.openLog(key.MessageLog())
	if !ok {
		return
	}
	topic.First, topic.Entries = int64(messages.Start), int64(messages.end-messages.Start)
	if topic.Compacted != nil {
		if err := compact.CheckHorizon(log.Offset(topic.Compacted.Horizon), messages.end); err != nil {
			in.blame(key.CompactedViewKey(), fmt.Errorf("topic %q: %w", topic.Name, err))
		}
	}
	if replayed && (known.Needed() < messages.Start || known.Reach() > messages.end) {
		in.blame(key.RecordKey(), fmt.Errorf("the state log of %q needs entries %d to %d, but its message log holds %d to %d",
			topic.Name, known.Needed(), known.Reach(), messages.Start, messages.end))
		replayed = false
	}
	var e entry.Entry
	_ = messages.Scan(func(offset log.Offset, stored []byte) error { // It reports any problem.
		if err := e.Parse(stored); err != nil {
			return err
		}
		if topic.Bytes += int64(len(e.Payload)); replayed && offset == known.Through {
			known.ApplyEntry(offset, &e, 0)
		}
		return nil
	})
	if topic.Bytes > 0 {
		in.Formats["message entry"] = entry.Version
	}
	if replayed {
		known.ForgetBelow(messages.Start)
		topic.describe(known, messages, survivors)
	}
}

// readView returns the offsets that the compacted view holds.
func (in *inspection) readView(topic *Topic, key meta.TopicKey) *roaring64.Bitmap {
	record, _ := decode[meta.CompactedView](in, in.metadata.get(key.CompactedViewKey()))
	if record.Generation == "" {
		return roaring64.New()
	}
	topic.Compacted = &Compacted{Horizon: record.Horizon, Entries: record.Entries}
	if view, ok := in.openLog(key.CompactedLog(record.Generation)); ok {
		survivors, err := compact.ReadStored(record, view.Scan)
		if err == nil {
			return survivors
		}
		in.blame(key.CompactedViewKey(), fmt.Errorf("the compacted view of %q: %w", topic.Name, err))
	}
	return roaring64.New()
}

func (topic *Topic) describe(known *state.State, messages storedLog, survivors *roaring64.Bitmap) {
	topic.Hidden, topic.Delayed, topic.Terminated = known.Txns.CountHidden(), int64(known.EverDelayed.GetCardinality()), known.Terminated
	for highest, latest := range known.Marks.All() {
		topic.Marks = append(topic.Marks, Mark{Producer: string(latest.Sequences.Producer), Sequence: int64(highest)})
	}
	for _, id := range known.Txns.Open() {
		topic.OpenTransactions = append(topic.OpenTransactions, id.String())
	}
	for _, s := range known.Subscriptions() {
		passedOver := known.Txns.HiddenFrom(s.Cursor.Floor())
		passedOver.AddRange(uint64(s.Cursor.Floor()), uint64(messages.Start))
		passedOver.AndNot(survivors)
		described := Subscription{
			Name: s.Name, Backlog: s.Cursor.Backlog(messages.end) - s.Cursor.CountUnacked(passedOver), Holes: len(s.Cursor.AckedRuns(math.MaxInt)),
		}
		for range s.Cursor.Partial() {
			described.PartlyAcked++
		}
		for range s.Claims.All {
			described.Claimed++
		}
		topic.Subscriptions = append(topic.Subscriptions, described)
	}
}
