package rest

import (
	"fmt"
	"net/http"
	"slices"

	"geminga/impl/broker"
	"geminga/impl/topic"
	"geminga/impl/wire"
)

func compactionRoutes() []route {
	return []route{
		{http.MethodPut, "{T}/compaction", startCompaction},
		{http.MethodGet, "{T}/compaction", getCompaction},
		// In Pulsar the view belongs to a subscription of this name, and goes with it.
		{http.MethodDelete, "{T}/subscription/__compaction", dropCompacted},
		compactCall().route(), compactionCall().route(), dropCompactedCall().route(),
	}
}

func compactCall() partitionCall[struct{}] { return withoutResult("compact", (*broker.Admin).Compact) }

func compactionCall() partitionCall[topic.CompactionStatus] {
	return partitionCall[topic.CompactionStatus]{"compaction", (*broker.Admin).CompactionStatus}
}

func dropCompactedCall() partitionCall[bool] {
	return partitionCall[bool]{"drop-compacted", (*broker.Admin).DropCompacted}
}

func startCompaction(c *call) (reply, error) {
	described, err := c.admin.Describe(c.task, c.topic, false)
	if err != nil {
		return nil, err
	}
	return c.offLoop(func() (reply, error) { return nil, compactCall().onEach(c, described.Partitions, nil) }), nil
}

type compactionBody struct {
	Status    topic.CompactionPhase `json:"status"`
	LastError string                `json:"lastError"`
	Entries   int64                 `json:"entries"`
	Size      int64                 `json:"size"`
}

// add lets a partitioned topic have succeeded only once all its partitions have.
func (b *compactionBody) add(_ wire.Topic, status topic.CompactionStatus) error {
	order := []topic.CompactionPhase{topic.CompactionSucceeded, topic.CompactionNotRun, topic.CompactionFailed, topic.CompactionRunning}
	if slices.Index(order, status.Phase) > slices.Index(order, b.Status) {
		b.Status, b.LastError = status.Phase, status.LastError
	}
	b.Entries, b.Size = b.Entries+status.View.Entries, b.Size+status.View.Bytes
	return nil
}

func getCompaction(c *call) (reply, error) {
	described, err := c.admin.Describe(c.task, c.topic, false)
	if err != nil {
		return nil, err
	}
	return c.offLoop(func() (reply, error) {
		var body compactionBody
		err := compactionCall().onEach(c, described.Partitions, body.add)
		return asJSON(body), err
	}), nil
}

func dropCompacted(c *call) (reply, error) {
	described, err := c.admin.Describe(c.task, c.topic, false)
	if err != nil {
		return nil, err
	}
	return c.offLoop(func() (reply, error) {
		existed := false
		err := dropCompactedCall().onEach(c, described.Partitions, func(_ wire.Topic, had bool) error {
			existed = existed || had
			return nil
		})
		if err == nil && !existed {
			err = fmt.Errorf("the compacted view of %s %w", c.topic, broker.ErrNotFound)
		}
		return nil, err
	}), nil
}
