package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"geminga/impl/format"
	"geminga/impl/pulsar"
)

// register names a number that only rises.
type register string

const (
	identityRegister register = "identity"   // Of Kafka's topic.
	firstRegister    register = "partitions" // How many it had at the first start.
	// versionRegister is unset in version 1. A build that gives registers another meaning raises it first.
	versionRegister register = "version"
)

const (
	progressVersion = 1
	unset           = -1
)

func anchorRegister(p partitionID) register { return register(fmt.Sprintf("%d-anchor", p)) }

// nextRegister is an offset before which all is dealt with. The output's own mark names only the last
// record, and cannot tell whether what Kafka has deleted since were records or transaction markers.
func nextRegister(p partitionID) register { return register(fmt.Sprintf("%d-next", p)) }

// progress keeps each register as the deduplication mark of a lasting name, on a topic beside the
// output. Unlike a message, a mark is subject to no retention or TTL.
type progress struct {
	client pulsar.Client
	config *Config
	topic  string
}

func (p *progress) checkVersion(ctx context.Context) error {
	version, err := p.read(ctx, versionRegister)
	if err == nil && version > progressVersion {
		return format.Refuse("the progress in "+p.topic, version, progressVersion)
	}
	return err
}

func (p *progress) read(ctx context.Context, name register) (value int64, err error) {
	err = p.with(ctx, name, func(producer pulsar.Producer) error {
		value, err = producer.LastSequence(ctx)
		return err
	})
	return value, err
}

func (p *progress) raise(ctx context.Context, name register, value int64) error {
	return p.with(ctx, name, func(producer pulsar.Producer) error {
		_, err := producer.Send(ctx, pulsar.Outgoing{Sequence: &value})
		return err
	})
}

// settle returns the register's value, which becomes the given one if it has none.
func (p *progress) settle(ctx context.Context, name register, value int64) (int64, error) {
	stored, err := p.read(ctx, name)
	if err != nil || stored != unset {
		return stored, err
	}
	return value, p.raise(ctx, name, value)
}

// with holds the name only briefly, and waits a while for another instance that does the same.
func (p *progress) with(ctx context.Context, name register, use func(pulsar.Producer) error) error {
	const triesMax, pause = 100, 50 * time.Millisecond
	for tries := 1; ; tries++ {
		producer, err := p.client.NewProducer(ctx, pulsar.ProducerOptions{Topic: p.topic, Name: p.config.producerName(string(name))})
		if err == nil {
			defer release(producer)
			return use(producer)
		}
		if !errors.Is(err, pulsar.ErrBusy) || tries == triesMax || p.client.Clock().Sleep(ctx, pause) != nil {
			return fmt.Errorf("keep progress: %w", err)
		}
	}
}

// release ignores the outcome, because the next holder of the name asks the broker what it has.
func release(producer pulsar.Producer) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = producer.Close(ctx)
}

// identity is as much of a topic's id as a register holds.
func (id topicID) identity() int64 { return int64(binary.BigEndian.Uint64(id[8:]) >> 2) }
