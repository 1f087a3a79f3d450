package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"geminga/impl/pulsar"
)

const leavePatience = 3 * time.Second

// copier copies one partition for as long as it holds that partition's producer name.
//
// It starts from the broker's mark and leaves out nothing after it. So one that was cut off, and comes
// back when another has gone further, sends only duplicates until it has caught up.
type copier struct {
	*source
	partition partitionID
	log       *slog.Logger
	trouble   trouble
	input     *input
	producer  pulsar.Producer
	lastSend  pulsar.Confirmation

	sent    place // All before it is with the producer.
	saved   place // As in the progress topic.
	savedAt time.Time
}

// place is how far a partition has been copied.
type place struct {
	next   offset // noOffset means wherever Kafka's log starts.
	anchor anchor
}

// copyPartition tries until the context ends, or it meets an error that would only come again.
func (s *source) copyPartition(ctx context.Context, partition partitionID, output string) error {
	c := &copier{source: s, partition: partition, log: s.Log.With("partition", partition)}
	c.trouble = trouble{log: c.log, beat: s.beat}
	err := c.trouble.retry(ctx, isFinal, func() error { return c.claim(ctx, output) })
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("partition %d of %s: %w", partition, s.Input, err)
}

func (c *copier) claim(ctx context.Context, output string) (err error) {
	// Each record is an entry of its own. Flink's connector, for one, loses the rest of a batch when it restores.
	options := pulsar.ProducerOptions{Topic: output, Name: c.producerName(strconv.Itoa(int(c.partition))), BatchMessagesMax: 1, Chunking: true}
	c.producer, err = c.client.NewProducer(ctx, options)
	if err != nil {
		return err
	}
	defer release(c.producer)
	if err := c.resume(ctx); err != nil {
		return err
	}
	if c.input, err = openInput(&c.Config); err != nil {
		return err
	}
	defer c.input.close()
	c.log.Info("copying", "output", output, "offset", c.sent.next)
	outsideKafka := func(err error) bool { return isFinal(err) || errors.As(err, new(outputError)) }
	err = c.trouble.retry(ctx, outsideKafka, func() error { return c.Cluster.blamePin(c.follow(ctx)) })
	if ctx.Err() != nil {
		c.leave(ctx)
	}
	return err
}

// outputError means that what the output has must be asked again.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

func (c *copier) resume(ctx context.Context) error {
	mark, err := c.producer.LastSequence(ctx)
	if err != nil {
		return err
	}
	next, err := c.progress.read(ctx, nextRegister(c.partition))
	if err != nil {
		return err
	}
	latest, err := c.progress.read(ctx, anchorRegister(c.partition))
	if err != nil {
		return err
	}
	c.saved, c.savedAt, c.lastSend = place{offset(next), anchor(latest)}, time.Time{}, nil
	switch c.sent = c.saved; {
	case c.saved.anchor.offset() > offset(mark):
		c.log.Warn("the output no longer has what was copied to it, so that is copied again")
		c.sent.next = noOffset
	case c.sent.next == noOffset && c.partition >= c.firstPartitions: // All that it has ever held is due.
		c.sent.next = 0
	}
	if mark != unset {
		c.sent.next = max(c.sent.next, offset(mark)+1)
	}
	return nil
}

// follow copies from the partition's present leader. It returns nil if the log must be checked again.
func (c *copier) follow(ctx context.Context) error {
	from, err := c.findLog(ctx)
	if err != nil {
		return err
	}
	for answered := time.Now(); time.Since(answered) < beatsToAbsence*c.beat; {
		// The broker stores the last fetch during this one.
		records, next, err := from.fetch(ctx, c.sent.next, c.beat/2)
		answered = time.Now()
		if errors.Is(err, kerr.OffsetOutOfRange) {
			return c.explainRange(ctx, from)
		} else if err != nil {
			return fmt.Errorf("read Kafka: %w", err)
		}
		if err := c.publish(ctx, records, next); err != nil {
			return outputError{err}
		}
		c.trouble.end()
	}
	return nil
}

// findLog returns the leader, if its log is still the one that was being copied.
func (c *copier) findLog(ctx context.Context) (*leader, error) {
	topic, err := c.input.describe(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.checkID(topic.id); err != nil {
		return nil, err
	}
	from, err := c.input.leaderOf(topic, c.partition)
	if err != nil {
		return nil, err
	}
	if c.sent.next == noOffset {
		earliest, err := from.earliest(ctx)
		if err != nil {
			return nil, fmt.Errorf("find the start of Kafka's log: %w", err)
		}
		c.sent.next = earliest
	}
	if c.sent.anchor == noAnchor {
		return from, nil
	}
	at := c.sent.anchor.offset()
	records, _, err := from.fetch(ctx, at, 0)
	if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) { // Retention or compaction may have taken it.
		return nil, fmt.Errorf("read Kafka: %w", err)
	}
	if len(records) > 0 && offset(records[0].Offset) == at && anchorOf(records[0]) != c.sent.anchor {
		return nil, replaced("it has another record at offset %d", at)
	}
	return from, nil
}

func (c *copier) explainRange(ctx context.Context, from *leader) error {
	earliest, err := from.earliest(ctx)
	if err != nil {
		return fmt.Errorf("find the start of Kafka's log: %w", err)
	}
	if earliest <= c.sent.next {
		return replaced("it ends before offset %d, up to which it was read", c.sent.next)
	}
	if err := c.confirm(ctx); err != nil { // Kafka could not give those records again.
		return outputError{err}
	}
	if err := c.lose(fmt.Errorf("offsets %d to %d were deleted from Kafka before they were read", c.sent.next, earliest-1)); err != nil {
		return err
	}
	c.sent.next, c.savedAt = earliest, time.Time{}
	return nil
}

func (c *copier) lose(cause error) error {
	if !c.SkipLost {
		return fmt.Errorf("%w: %w. To go on without them, give --skip-lost", errLost, cause)
	}
	c.log.Error("records are lost", "cause", cause)
	return nil
}

func (c *copier) publish(ctx context.Context, records []*kgo.Record, next offset) error {
	stalled := time.AfterFunc(beatsToComplaint*c.beat, func() {
		c.log.Warn("the output confirms nothing: it is out of reach, or above its quota")
	})
	defer stalled.Stop()
	if err := c.confirm(ctx); err != nil {
		return err
	}
	if time.Since(c.savedAt) >= beatsToCheckpoint*c.beat {
		if err := c.save(ctx); err != nil {
			return err
		}
	}
	var last *kgo.Record
	for _, record := range records {
		send, err := c.producer.SendAsync(ctx, messageOf(record))
		if err == nil {
			last, c.lastSend = record, send
		} else if errors.Is(err, pulsar.ErrTooLarge) {
			err = c.lose(fmt.Errorf("offset %d: %w", record.Offset, err))
		}
		if err != nil {
			return err
		}
	}
	if c.sent.next = next; last != nil {
		c.sent.anchor = max(c.sent.anchor, anchorOf(last))
	}
	return nil
}

// confirm waits until all that was sent is durable. A failed send ends a connector's producer and fails all
// after it, so the last one speaks for them all, however often it is asked.
func (c *copier) confirm(ctx context.Context) error {
	if c.lastSend == nil {
		return nil
	}
	_, err := c.lastSend.Wait(ctx)
	return err
}

// save follows confirm. The anchor goes first, because it is what tells a later claim whether the
// output still has all that is before the offset.
func (c *copier) save(ctx context.Context) error {
	if c.sent.anchor > c.saved.anchor {
		if err := c.progress.raise(ctx, anchorRegister(c.partition), int64(c.sent.anchor)); err != nil {
			return err
		}
		c.saved.anchor, c.savedAt = c.sent.anchor, time.Now()
	}
	if c.sent.next > c.saved.next {
		if err := c.progress.raise(ctx, nextRegister(c.partition), int64(c.sent.next)); err != nil {
			return err
		}
		if c.saved.next = c.sent.next; c.saved.anchor != noAnchor { // The first anchor should not wait.
			c.savedAt = time.Now()
		}
	}
	return nil
}

// leave saves what it can when the copier is told to stop.
func (c *copier) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
	defer cancel()
	if c.confirm(ctx) == nil && c.save(ctx) == nil {
		c.log.Info("stopped", "offset", c.sent.next)
	}
}
