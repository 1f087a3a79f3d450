package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/text"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/host"
)

// A group of messages is printed with one write, and then acked.
const (
	groupMessagesMax = 1000
	groupBytesMax    = 64 << 10
)

// errReaderGone is how a pipe into head ends, and no failure.
var errReaderGone = errors.New("nothing reads standard output")

type consumeFlags struct {
	connectFlags
	subscription string
	kind         string
	count        int
	position     string
	compacted    bool
	timeout      time.Duration
	framing      framing
}

func newConsumeCommand() *cobra.Command {
	var flags consumeFlags
	command := &cobra.Command{
		Use:   "consume TOPIC -s SUBSCRIPTION",
		Short: "Print a topic's messages, and acknowledge them",
		Long: "Print messages, one to a line, from all the partitions of a durable subscription. A message is\n" +
			"acknowledged only after it has been printed. Runs until --count, --timeout or an interrupt.",
		Example: "  geminga consume orders -s billing --position earliest -n 2",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return consume(command, args[0], flags) },
	}
	set := command.Flags()
	flags.register(set)
	set.StringVarP(&flags.subscription, "subscription", "s", "", "`NAME` of the subscription, which is created if need be")
	set.StringVarP(&flags.kind, "type", "t", "exclusive", "`TYPE` of the subscription: exclusive, failover, shared or key-shared")
	set.IntVarP(&flags.count, "count", "n", 0, "stop after `COUNT` messages")
	set.StringVar(&flags.position, "position", "latest", "where a new subscription starts: earliest or latest")
	set.BoolVar(&flags.compacted, "read-compacted", false, "read each key's latest message, as of the last compaction, and then all that came later")
	set.DurationVar(&flags.timeout, "timeout", 0, "stop when no message comes for this long; a failure if --count is not reached")
	flags.framing.register(command, "print the values with nothing between them", "print each message as a JSON object, with its id, key and properties")
	return command
}

func (f *consumeFlags) options(topic string) (client.ConsumerOptions, error) {
	options := client.ConsumerOptions{Topic: topic, Subscription: f.subscription, ReceiverQueue: min(f.count, groupMessagesMax)}
	kind, known := map[string]client.SubscriptionType{
		"exclusive": client.Exclusive, "failover": client.Failover, "shared": client.Shared, "key-shared": client.KeyShared,
	}[f.kind]
	options.Type, options.BatchIndexAcks, options.ReadCompacted = kind, true, f.compacted
	switch {
	case !known:
		return options, usageErrorf("--type %q is not exclusive, failover, shared or key-shared", f.kind)
	case f.subscription == "":
		return options, usageErrorf("name a subscription with -s")
	case f.compacted && kind != client.Exclusive && kind != client.Failover:
		return options, usageErrorf("--read-compacted needs --type exclusive or failover")
	case f.count < 0 || f.timeout < 0:
		return options, usageErrorf("--count and --timeout must not be negative")
	case f.position == "earliest":
		options.InitialPosition = client.Earliest
	case f.position != "latest":
		return options, usageErrorf("--position %q is neither earliest nor latest", f.position)
	}
	return options, nil
}

func consume(command *cobra.Command, topic string, flags consumeFlags) error {
	config, world, err := flags.clientConfig(topic)
	if err != nil {
		return err
	}
	options, err := flags.options(topic)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(command.Context())
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // A closed pipe is then an error, and earlier acks still get through.

	p := printer{runner: host.Start(world), flags: flags, out: command.OutOrStdout()}
	defer p.runner.Stop()
	if err = p.open(ctx, config, options); err == nil {
		err = p.printAll(ctx)
	}
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) || errors.Is(err, errReaderGone) {
		err = nil
	}
	if p.consumer == nil {
		return err
	}
	return cmp.Or(err, p.finish())
}

// printer lets the main goroutine drive a consumer, so that slow output never holds up the loop.
type printer struct {
	runner   *host.Runner
	consumer *client.MultiConsumer
	flags    consumeFlags
	out      io.Writer
	printed  int

	// These belong to the loop.
	confirmed int
	refusal   error
}

func (p *printer) open(ctx context.Context, config client.Config, options client.ConsumerOptions) error {
	return p.runner.RunTask(ctx, func(t *env.Task, e *env.Env) error {
		c, err := client.New(e, e.Root(), config)
		if err == nil {
			p.consumer, err = c.SubscribeAll(t, client.Sources{}, options)
		}
		return err
	})
}

func (p *printer) printAll(ctx context.Context) error {
	for p.flags.count == 0 || p.printed < p.flags.count {
		var group []client.Message
		ended := p.runner.RunTask(ctx, func(t *env.Task, _ *env.Env) (err error) {
			group, err = p.receiveGroup(t)
			return err
		})
		if err := p.printAndAck(group); err != nil {
			return err
		}
		if ended != nil || len(group) == 0 {
			return ended
		}
	}
	return nil
}

// receiveGroup waits for one message and adds those that are at hand. An empty group is the end.
func (p *printer) receiveGroup(t *env.Task) (group []client.Message, err error) {
	message, err := p.receiveFirst(t)
	if errors.Is(err, env.ErrTimeout) {
		return nil, p.timeoutOutcome()
	}
	wanted, size := groupMessagesMax, 0
	if p.flags.count > 0 {
		wanted = min(wanted, p.flags.count-p.printed)
	}
	for more := true; more && err == nil; err = message.Err {
		group, size = append(group, message), size+len(message.Value)
		if len(group) == wanted || size >= groupBytesMax {
			break
		}
		message, more = p.consumer.TryReceive()
	}
	return group, err
}

func (p *printer) receiveFirst(t *env.Task) (client.Message, error) {
	if p.flags.timeout > 0 {
		return p.consumer.ReceiveWithin(t, p.flags.timeout)
	}
	return p.consumer.Receive(t)
}

func (p *printer) timeoutOutcome() error {
	switch {
	case !p.consumer.Attached():
		return fmt.Errorf("lost the server at %s after %s", p.flags.url, countMessages(p.printed))
	case p.flags.count > 0:
		return fmt.Errorf("got %d of %s, and then nothing for %v", p.printed, countMessages(p.flags.count), p.flags.timeout)
	}
	return nil
}

func (p *printer) printAndAck(group []client.Message) error {
	if len(group) == 0 {
		return nil
	}
	var text bytes.Buffer
	for _, message := range group {
		if err := p.flags.framing.write(&text, message); err != nil {
			return err
		}
	}
	if _, err := text.WriteTo(p.out); errors.Is(err, syscall.EPIPE) {
		return errReaderGone
	} else if err != nil {
		return fmt.Errorf("write standard output: %w", err)
	}
	p.printed += len(group)
	return p.runner.Call(func(*env.Env) error {
		done := p.onAcked
		for _, message := range group {
			p.consumer.Ack(message, done)
		}
		return p.refusal
	})
}

func (p *printer) onAcked(err error) {
	if err == nil {
		p.confirmed++
	} else if p.refusal == nil && !errors.Is(err, client.ErrClosed) {
		p.refusal = fmt.Errorf("acknowledge: %w", err)
	}
}

// finish waits for the acks of what was printed, also after an interrupt.
func (p *printer) finish() error {
	return p.runner.RunTask(context.Background(), func(t *env.Task, _ *env.Env) error {
		err := p.consumer.Close(t)
		unconfirmed := p.printed - p.confirmed
		if p.refusal != nil || unconfirmed == 0 {
			return p.refusal
		}
		return fmt.Errorf("%s may be delivered again: %w", countMessages(unconfirmed), cmp.Or(err, client.ErrUnconfirmed))
	})
}

type messageJSON struct {
	ID          string `json:"id"`
	Topic       string `json:"topic"`
	PublishTime string `json:"publish_time"`
	Producer    string `json:"producer"`
	text.Content
}

func messageJSONOf(message client.Message) messageJSON {
	object := messageJSON{
		ID:          message.ID.String(),
		Topic:       message.Topic,
		PublishTime: time.UnixMilli(int64(message.PublishTime)).UTC().Format(time.RFC3339Nano),
		Producer:    string(message.ProducerName),
		Content:     text.Content{Properties: map[string]string{}},
	}
	if message.BatchIndex != client.NotBatched {
		object.ID += fmt.Sprintf(":%d", message.BatchIndex)
	}
	if message.Key != nil {
		object.SetKey(message.Key)
	}
	object.SetValue(message.Value)
	for _, property := range message.Properties {
		object.Properties[property.Key] = property.Value
	}
	return object
}
