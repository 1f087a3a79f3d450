package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/wire"
)

type produceFlags struct {
	connectFlags
	messages   []string
	key        string
	properties []string
	batch      int
	timeout    time.Duration
	delay      time.Duration
	framing    framing
}

func newProduceCommand() *cobra.Command {
	var flags produceFlags
	command := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Publish messages to a topic",
		Long: "Publish each --message, or else each line of standard input, in order.\n" +
			"On a partitioned topic they go to the partition of --key, or else to each in turn.\n" +
			"The exit code is 0 only once the server has confirmed them all.",
		Example: "  geminga produce orders -m hello -m world\n  geminga produce orders --batch 1000 < orders.txt",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return produce(command, args[0], flags) },
	}
	set := command.Flags()
	flags.register(set)
	set.StringArrayVarP(&flags.messages, "message", "m", nil, "`TEXT` of a message (repeatable)")
	set.StringVarP(&flags.key, "key", "k", "", "`KEY` of every message")
	set.StringArrayVarP(&flags.properties, "property", "p", nil, "`NAME=VALUE` to attach to every message (repeatable)")
	set.IntVar(&flags.batch, "batch", 0, "pack up to `COUNT` messages into one entry")
	set.DurationVar(&flags.delay, "delay", 0, "hold each message back from shared and key-shared subscriptions for this long")
	set.DurationVar(&flags.timeout, "timeout", 30*time.Second, "fail if a message is unconfirmed for this long; 0 waits for ever")
	flags.framing.register(command, "all of standard input is one message, byte for byte", "each line or --message is an object as consume --json prints it")
	return command
}

func (f *produceFlags) template(keyGiven bool) (message client.Outgoing, err error) {
	if f.batch < 0 || f.timeout < 0 || f.delay < 0 {
		return message, usageErrorf("--batch, --delay and --timeout must not be negative")
	}
	message.DeliverAfter = f.delay
	if keyGiven {
		message.Key = []byte(f.key)
	}
	for _, property := range f.properties {
		name, value, ok := strings.Cut(property, "=")
		if !ok || name == "" {
			return message, usageErrorf("--property %q is not NAME=VALUE", property)
		}
		message.Properties = append(message.Properties, wire.Property{Key: name, Value: value})
	}
	return message, nil
}

func produce(command *cobra.Command, topic string, flags produceFlags) error {
	config, world, err := flags.clientConfig(topic)
	if err != nil {
		return err
	}
	p := publisher{framing: flags.framing, failed: make(chan error, 1)}
	if p.template, err = flags.template(command.Flags().Changed("key")); err != nil {
		return err
	}
	p.runner = host.Start(world)
	defer p.runner.Stop()
	ctx := command.Context()
	if err := p.open(ctx, config, client.ProducerOptions{Topic: topic, BatchMessagesMax: flags.batch, SendTimeout: flags.timeout}); err != nil {
		return err
	}
	if len(flags.messages) > 0 {
		err = p.send(ctx, flags.messages)
	} else {
		err = p.sendInput(ctx, command.InOrStdin())
	}
	if err = cmp.Or(err, p.finish(ctx)); err != nil {
		return fmt.Errorf("%w (%s confirmed)", err, countMessages(p.confirmed))
	}
	_, err = fmt.Fprintln(command.OutOrStdout(), countMessages(p.confirmed), "confirmed")
	return err
}

func countMessages(count int) string {
	if count == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", count)
}

// publisher lets the main goroutine drive a producer, which lives on the runner's loop.
type publisher struct {
	runner          *host.Runner
	producer        *client.Router
	template        client.Outgoing
	framing         framing
	messageBytesMax int
	failed          chan error // Wakes a wait for input.

	// These belong to the loop until finish has returned.
	sent, confirmed int
	failure         error
}

func (p *publisher) open(ctx context.Context, config client.Config, options client.ProducerOptions) error {
	return p.runner.RunTask(ctx, func(t *env.Task, e *env.Env) error {
		c, err := client.New(e, e.Root(), config)
		if err != nil {
			return err
		}
		if p.producer, err = c.NewRouter(t, options); err == nil {
			p.messageBytesMax = p.producer.Partitions()[0].MessageBytesMax()
		}
		return err
	})
}

func (p *publisher) send(ctx context.Context, records []string) error {
	return p.runner.RunTask(ctx, func(t *env.Task, _ *env.Env) error {
		var value []byte
		done := p.onOutcome
		for _, record := range records {
			if p.failure != nil {
				return p.failure
			}
			message := p.template
			message.Value = value[:0]
			err := p.framing.decode(record, &message)
			if value = message.Value; err == nil {
				err = p.producer.SendWhenRoom(t, message, done)
			}
			if err != nil {
				return fmt.Errorf("message %d: %w", p.sent+1, err)
			}
			p.sent++
		}
		return nil
	})
}

func (p *publisher) onOutcome(_ client.Receipt, err error) {
	if err == nil {
		p.confirmed++
	} else if p.failure == nil {
		p.failure = err
		p.failed <- err
	}
}

func (p *publisher) sendInput(ctx context.Context, input io.Reader) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	groups, ended := make(chan []string), make(chan error, 1)
	go func() {
		ended <- p.framing.read(input, p.messageBytesMax, func(lines []string) bool {
			select {
			case groups <- lines:
				return true
			case <-ctx.Done():
				return false
			}
		})
	}()
	for {
		select {
		case lines := <-groups:
			if err := p.send(ctx, lines); err != nil {
				return err
			}
		case err := <-ended:
			return err
		case err := <-p.failed:
			return err
		}
	}
}

func (p *publisher) finish(ctx context.Context) error {
	return p.runner.RunTask(ctx, func(t *env.Task, _ *env.Env) error {
		if err := p.producer.Flush(t); err != nil {
			return err
		}
		_ = p.producer.Close(t) // Every message has its receipt, so nothing rests on the close.
		return nil
	})
}
