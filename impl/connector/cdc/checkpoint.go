package cdc

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"geminga/impl/connector/change"
	"geminga/impl/format"
	"geminga/impl/pulsar"
)

const checkpointVersion = 1

// sequence numbers a source's changes, over all partitions.
type sequence int64

// checkpoint is all that a source needs to go on. Reading on from it gives the same changes the same
// numbers as before, so the topic drops those that it has.
type checkpoint struct {
	Version int `json:"version"`
	// Partitions is how many the topic had at first. To use more would move tables, and break their order.
	Partitions int `json:"partitions"`
	// Published tells a topic that was deleted and made again from one that has had no change yet.
	Published bool            `json:"published"`
	Binlog    *binlogProgress `json:"binlog,omitempty"`
	Inputs    []inputProgress `json:"inputs,omitempty"` // The latest is last.
}

// checkpoints is the topic that holds them. To be its one producer is to be the one source.
type checkpoints struct {
	topic    string
	producer pulsar.Producer
	saved    string
}

func openCheckpoints(ctx context.Context, client pulsar.Client, topic string, log *slog.Logger) (c *checkpoints, err error) {
	c = &checkpoints{}
	if c.topic, err = change.SideTopic(ctx, client, topic, "-position"); err != nil {
		return nil, err
	}
	notice := time.AfterFunc(2*time.Second, func() { log.Info("standing by until no other source has the topic", "topic", topic) })
	defer notice.Stop()
	c.producer, err = client.NewProducer(ctx, pulsar.ProducerOptions{Topic: c.topic, AccessMode: pulsar.WaitForExclusive, InitialSubscription: change.KeepingSubscription})
	return c, err
}

// load returns the zero checkpoint if there is none.
func (c *checkpoints) load(ctx context.Context, client pulsar.Client) (latest checkpoint, err error) {
	var text []byte
	if err := change.ReadAll(ctx, client, c.topic, pulsar.Earliest(), func(message pulsar.Message) { text = message.Value }); err != nil || text == nil {
		return latest, err
	}
	err = json.Unmarshal(text, &latest)
	if latest.Version > checkpointVersion { // That explains any other mistake.
		return latest, format.Refuse("the position in "+c.topic, int64(latest.Version), checkpointVersion)
	}
	if err != nil || latest.Version != checkpointVersion || latest.Partitions < 1 {
		return latest, fmt.Errorf("the last message of %s is not a source's position", c.topic)
	}
	return latest, nil
}

func (c *checkpoints) save(ctx context.Context, latest checkpoint) error {
	text, err := json.Marshal(latest)
	if err != nil || string(text) == c.saved {
		return err
	}
	if _, err := c.producer.Send(ctx, pulsar.Outgoing{Key: "position", Value: text}); err != nil {
		return fmt.Errorf("store the position: %w", err)
	}
	c.saved = string(text)
	return nil
}

// trim acks each checkpoint once there is a later one, until the consumer or the context ends.
func trim(ctx context.Context, keeper pulsar.Consumer) error {
	previous, err := keeper.Receive(ctx)
	for err == nil {
		var next pulsar.Message
		if next, err = keeper.Receive(ctx); err == nil && previous.ID.Compare(next.ID) < 0 {
			err = keeper.AckCumulative(ctx, previous)
		}
		previous = next
	}
	return err
}
