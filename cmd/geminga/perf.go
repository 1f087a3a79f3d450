package main

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/admin"
	"geminga/cmd/geminga/perf"
	"geminga/impl/client"
)

const (
	perfPayloadBytesMax = 64 << 20
	perfClientsMax      = 1_000_000
	perfRateMin         = 0.001
	perfRateMax         = 1e9
)

type perfFlags struct {
	perf.Options
	connectFlags
	subscriptionType string
	topics           int
	json             bool
}

func newPerfCommand() *cobra.Command {
	command := admin.NewGroup("perf", "Measure the throughput and latency of any server that speaks Pulsar's protocol")
	command.AddCommand(
		newPerfMode("produce", "Publish, and measure the time to each receipt", (*perfFlags).registerProducers),
		newPerfMode("consume", "Receive and ack, and measure the age of what 'perf produce' sent", (*perfFlags).registerConsumers, (*perfFlags).registerSubscription),
		newPerfMode("e2e", "Publish and receive, on a subscription that is removed afterwards", (*perfFlags).registerProducers, (*perfFlags).registerConsumers),
	)
	return command
}

func newPerfMode(name, purpose string, parts ...func(*perfFlags, *cobra.Command)) *cobra.Command {
	flags := new(perfFlags)
	command := &cobra.Command{
		Use:   name + " TOPIC",
		Short: purpose,
		Long: purpose + ".\n\nThe run ends at --count or at --duration, whichever comes first, or at Ctrl-C.\n" +
			"With --rate, latency counts from when a message was due, so a stall shows in all that it delays.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return flags.run(command, args[0]) },
	}
	set := command.Flags()
	flags.register(set)
	set.IntVar(&flags.topics, "topics", 1, "use `COUNT` topics, named TOPIC-0 and up if more than one")
	set.Int64VarP(&flags.Count, "count", "n", 1_000_000, "stop after `COUNT` messages in all; 0 for no limit")
	set.DurationVar(&flags.Duration, "duration", 30*time.Second, "stop after this long; 0 for no limit")
	set.DurationVar(&flags.Warmup, "warmup", 0, "leave out the latencies of this first part of the run")
	set.DurationVar(&flags.Drain, "drain", 30*time.Second, "at the end, wait this long for what is outstanding")
	set.BoolVar(&flags.json, "json", false, "print the result as one JSON object")
	for _, register := range parts {
		register(flags, command)
	}
	return command
}

func (f *perfFlags) registerProducers(command *cobra.Command) {
	f.Produce = new(perf.ProduceOptions)
	set := command.Flags()
	set.IntVar(&f.Produce.PerTopic, "producers", 1, "`COUNT` of producers on each topic")
	set.IntVar(&f.Produce.Bytes, "size", 1024, "`BYTES` in each message")
	set.Float64Var(&f.Produce.Rate, "rate", 0, "`MESSAGES` per second in all; 0 sends as fast as they are confirmed")
	set.DurationVar(&f.Produce.Tick, "tick", perf.DefaultTick, "with --rate, the least time between wake-ups, each of which sends all that is due")
	set.Int64Var(&f.Produce.InFlightMax, "in-flight", 10_000, "`COUNT` of unconfirmed messages at which sending waits")
	set.IntVar(&f.Produce.Batch, "batch", 0, "pack up to `COUNT` messages into one entry")
	set.DurationVar(&f.Produce.BatchDelay, "batch-delay", time.Millisecond, "how long a batch waits to fill")
	set.IntVar(&f.Produce.PerTransaction, "transaction", 0, "commit each `COUNT` messages together, with as many transactions open as --in-flight allows")
}

func (f *perfFlags) registerConsumers(command *cobra.Command) {
	f.Consume = new(perf.ConsumeOptions)
	set := command.Flags()
	set.IntVar(&f.Consume.PerTopic, "consumers", 1, "`COUNT` of consumers on each topic")
	set.StringVar(&f.subscriptionType, "type", "exclusive", "subscription `TYPE`: exclusive, failover or shared")
	set.IntVar(&f.Consume.ReceiverQueue, "receiver-queue", 10_000, "`COUNT` of messages that the server may send ahead")
}

func (f *perfFlags) registerSubscription(command *cobra.Command) {
	command.Flags().StringVarP(&f.Consume.Subscription, "subscription", "s", "perf", "subscription `NAME`; a new one starts at the earliest message")
}

func (f *perfFlags) run(command *cobra.Command, topic string) (err error) {
	if f.Client, f.Host, err = f.clientConfig(topic); err != nil {
		return err
	}
	if err := errors.Join(f.checkLimits(), f.checkProducers(), f.checkConsumers()); err != nil {
		return usageError{err}
	}
	if f.Topics = []string{topic}; f.topics > 1 {
		f.Topics = nil
		for i := range f.topics {
			f.Topics = append(f.Topics, fmt.Sprintf("%s-%d", topic, i))
		}
	}
	f.Progress = perfProgress(command.ErrOrStderr())
	ctx, restoreSignals := untilSignal(command.Context())
	defer restoreSignals()
	report, err := perf.Run(ctx, f.Options)
	if report != nil {
		err = errors.Join(err, writePerfReport(command.OutOrStdout(), report, f.json))
	}
	return err
}

func within[T int | int64](flag string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("--%s must be from %d to %d", flag, least, most)
	}
	return nil
}

func (f *perfFlags) checkLimits() error {
	if f.Count < 0 || f.Duration < 0 || f.Warmup < 0 || f.Drain <= 0 {
		return errors.New("--count, --duration and --warmup must not be negative, and --drain must be positive")
	}
	return within("topics", f.topics, 1, perfClientsMax)
}

func (f *perfFlags) checkProducers() error {
	p := f.Produce
	switch {
	case p == nil:
		return nil
	case math.IsNaN(p.Rate) || p.Rate != 0 && (p.Rate < perfRateMin || p.Rate > perfRateMax):
		return fmt.Errorf("--rate must be 0, or from %g to %.0f", perfRateMin, perfRateMax)
	case p.Tick < 0:
		return errors.New("--tick must not be negative")
	case p.Batch < 0 || p.BatchDelay < 0 || p.PerTransaction < 0:
		return errors.New("--batch, --batch-delay and --transaction must not be negative")
	case p.PerTransaction > 0 && p.Rate != 0:
		return errors.New("--transaction sends as fast as it commits: leave --rate out")
	}
	return errors.Join(
		within("producers", p.PerTopic, 1, perfClientsMax),
		within("size", p.Bytes, perf.StampBytes, perfPayloadBytesMax),
		within("in-flight", p.InFlightMax, 1, math.MaxInt32),
	)
}

func (f *perfFlags) checkConsumers() error {
	c := f.Consume
	if c == nil {
		return nil
	}
	var known bool
	c.Type, known = map[string]client.SubscriptionType{"exclusive": client.Exclusive, "failover": client.Failover, "shared": client.Shared}[f.subscriptionType]
	switch {
	case !known:
		return fmt.Errorf("--type %q: expected exclusive, failover or shared", f.subscriptionType)
	case c.Type == client.Exclusive && c.PerTopic > 1:
		return errors.New("an exclusive subscription takes one consumer: add --type shared")
	}
	return errors.Join(within("consumers", c.PerTopic, 1, perfClientsMax), within("receiver-queue", c.ReceiverQueue, 1, math.MaxInt32))
}
