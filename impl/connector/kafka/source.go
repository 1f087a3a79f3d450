package kafka

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"geminga/impl/pulsar"
	"geminga/impl/wire"
)

// source is what the copiers of one instance have in common. None of it changes once they run.
type source struct {
	Config
	client   pulsar.Client
	output   wire.Topic
	progress *progress
	peers    *peers

	identity        int64       // Or unset, if Kafka gave the topic no id.
	firstPartitions partitionID // How many the topic had at the first start.
}

// Run copies until the context ends, and then returns nil. It fails if either side is out of reach
// at the start, and from then on waits for them. After an error the client may be of no more use.
func Run(ctx context.Context, client pulsar.Client, config Config) error {
	if err := config.Check(); err != nil {
		return err
	}
	config.beat = cmp.Or(config.beat, defaultBeat)
	in, err := openInput(&config)
	if err != nil {
		return err
	}
	defer in.close()
	running, fail := context.WithCancelCause(ctx)
	s := &source{Config: config, client: client}
	if err = s.start(running, in); err == nil {
		err = s.supervise(running, in)
	}
	if fail(err); ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func (s *source) start(ctx context.Context, in *input) (err error) {
	if s.output, err = wire.ParseTopic(s.Output); err != nil {
		return err
	}
	topic, err := in.describe(ctx)
	if err != nil {
		return advise(err)
	}
	if _, err := s.outputsFor(ctx, len(topic.partitions)); err != nil {
		return err
	}
	beside := s.output.Namespace() + "/kafka-source." + s.output.Local()
	kept, err := s.client.Partitions(ctx, "persistent://"+beside+".progress")
	if err != nil {
		return fmt.Errorf("find the topic that keeps progress, persistent://%s.progress: %w", beside, err)
	}
	s.progress = &progress{client: s.client, config: &s.Config, topic: kept[0]}
	if err := s.progress.checkVersion(ctx); err != nil {
		return err
	}
	s.peers = newPeers(s.client, "non-persistent://"+beside+".peers", &s.Config)
	if err := s.recognise(ctx, topic); err != nil {
		return err
	}
	if !s.Cluster.hidesAborted() {
		s.Log.Warn("this protocol has no headers and no transactions: a newer broker drops the one, and shows the aborted records of the other")
	}
	s.Log.Info("ready")
	return nil
}

// recognise compares the topic with the one of the first start, or notes it if this is the first.
func (s *source) recognise(ctx context.Context, topic layout) (err error) {
	if s.identity = unset; topic.id != (topicID{}) {
		if s.identity, err = s.progress.settle(ctx, identityRegister, topic.id.identity()); err != nil {
			return err
		}
	}
	first, err := s.progress.settle(ctx, firstRegister, int64(len(topic.partitions)))
	if err != nil {
		return err
	}
	s.firstPartitions = partitionID(first)
	return s.checkID(topic.id)
}

func (s *source) checkID(id topicID) error {
	if s.identity != unset && id != (topicID{}) && id.identity() != s.identity {
		return replaced("%s has another id, so it was deleted and made again, or is in another cluster", s.Input)
	}
	return nil
}

// outputsFor returns the topic for each of Kafka's partitions, or with an error for as many as it can.
// A partition keeps its number. Folding them would make the place of a partition's mark depend on the
// output's size, and two instances that saw different sizes would both copy it.
func (s *source) outputsFor(ctx context.Context, partitions int) ([]string, error) {
	outputs, err := s.client.Partitions(ctx, s.output.String())
	if err != nil {
		return nil, fmt.Errorf("find %s: %w", s.output, err)
	}
	for outputs[0] == s.output.String() && len(outputs) < partitions { // It is not partitioned.
		outputs = append(outputs, outputs[0])
	}
	if len(outputs) < partitions {
		return outputs, fmt.Errorf("%s has %d partitions in Kafka and %s has %d: run geminga admin topics update-partitioned-topic %[3]s -p %[2]d",
			s.Input, partitions, s.output, len(outputs))
	}
	return outputs[:partitions], nil
}

// supervise keeps a copier running for each partition that falls to this instance.
func (s *source) supervise(ctx context.Context, in *input) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		unheard := trouble{log: s.Log.With("topic", s.peers.topic), beat: s.beat}
		if err := unheard.retry(ctx, isFinal, func() error { return s.peers.attend(ctx) }); ctx.Err() == nil {
			s.Log.Warn("this instance cannot hear others, so it takes every partition that is free", "cause", err)
		}
		return nil
	})
	surveyed := make(chan []string)
	group.Go(func() error { return s.survey(ctx, in, surveyed) })

	var outputs []string
	running := map[partitionID]context.CancelFunc{}
	for {
		select {
		case <-ctx.Done():
			return group.Wait()
		case outputs = <-surveyed:
		case <-time.After(s.beat):
		}
		mine := s.peers.share()
		for i, output := range outputs {
			partition := partitionID(i)
			switch stop, runs := running[partition]; {
			case runs && !mine(partition):
				stop()
				delete(running, partition)
			case !runs && mine(partition):
				var copying context.Context
				copying, running[partition] = context.WithCancel(ctx)
				group.Go(func() error { return s.copyPartition(copying, partition, output) })
			}
		}
	}
}

// survey looks at both sides every beat, and reports the outputs whenever there are more of them.
func (s *source) survey(ctx context.Context, in *input, surveyed chan<- []string) error {
	known, trouble := 0, trouble{log: s.Log, beat: s.beat}
	return trouble.retry(ctx, isFinal, func() error {
		topic, err := in.describe(ctx)
		if err != nil {
			return err
		}
		if err := s.checkID(topic.id); err != nil {
			return err
		}
		s.peers.vouch()
		var outputs []string
		if len(topic.partitions) > known {
			outputs, err = s.outputsFor(ctx, len(topic.partitions))
		}
		if len(outputs) > known {
			select {
			case surveyed <- outputs:
				known = len(outputs)
			case <-ctx.Done():
			}
		}
		if err != nil {
			return err
		}
		trouble.end()
		return s.client.Clock().Sleep(ctx, s.beat)
	})
}
