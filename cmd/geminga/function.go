package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/admin"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/function"
	"geminga/impl/function/builtin"
	"geminga/impl/host"
)

// functionFlags are those of every kind of function.
type functionFlags struct {
	connectFlags
	config function.Config
}

func newFunctionCommand() *cobra.Command {
	run := admin.NewGroup("run", "Run one instance of a function; to scale it, start more under the same name")
	run.AddCommand(newMaskCommand(), newFilterCommand(), newWasmCommand())
	command := admin.NewGroup("function", "Process messages from topics to topics")
	command.AddCommand(run)
	return command
}

func (f *functionFlags) register(command *cobra.Command) {
	set := command.Flags()
	f.connectFlags.register(set)
	set.StringVar(&f.config.Name, "name", "", "`NAME` of the function, and of its subscription")
	set.StringArrayVar(&f.config.Inputs, "input", nil, "`TOPIC` to consume (repeatable)")
	set.StringArrayVar(&f.config.Outputs, "output", nil, "`TOPIC` to publish to (repeatable)")
	set.StringVar((*string)(&f.config.Guarantee), "guarantee", string(function.ExactlyOnce), "`GUARANTEE`: exactly-once, at-least-once or at-most-once")
	set.BoolVar(&f.config.Unbatched, "unbatched", false, "make each result an entry of its own, as Flink's connector needs")
	set.StringVar(&f.config.DeadLetterTopic, "dead-letter-topic", "", "`TOPIC` for messages that keep failing (default INPUT-NAME-DLQ)")
}

func newMaskCommand() *cobra.Command {
	var flags functionFlags
	var fields []string
	command := &cobra.Command{
		Use:   "mask --name NAME --input TOPIC --output TOPIC --field PATH...",
		Short: "Hide fields of JSON messages",
		Long: "Replace fields of JSON messages with \"****\". Keys, properties and event times are passed on as they\n" +
			"are. A message that is not a JSON object or array goes to the dead-letter topic, never to the output.",
		Example: "  geminga function run mask --name hide --input raw --output safe --field payer.phone --field '**.id_number'",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			mask, err := builtin.NewMask(fields)
			if err != nil {
				return usageErrorf("--field: %w", err)
			}
			return flags.runBuiltin(command, mask.Handle)
		},
	}
	flags.register(command)
	command.Flags().StringArrayVar(&fields, "field", nil, "`PATH` of a field: names with dots between, * for any name, ** for any depth (repeatable)")
	return command
}

func newFilterCommand() *cobra.Command {
	var flags functionFlags
	var conditions []string
	command := &cobra.Command{
		Use:     "filter --name NAME --input TOPIC --output TOPIC --where CONDITION...",
		Short:   "Pass on the JSON messages that meet every condition",
		Example: "  geminga function run filter --name large --input payments --output review --where 'amount>=1000' --where currency=EUR",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			filter, err := builtin.NewFilter(conditions)
			if err != nil {
				return usageErrorf("--where: %w", err)
			}
			return flags.runBuiltin(command, filter.Handle)
		},
	}
	flags.register(command)
	command.Flags().StringArrayVar(&conditions, "where", nil, "`CONDITION`: a path alone, or with one of = != < <= > >= and a value (repeatable)")
	return command
}

func (f *functionFlags) runBuiltin(command *cobra.Command, handle function.Handler) error {
	f.config.KeepsKeys, f.config.Attempts = true, 1 // Another attempt would fail in the same way.
	process, err := f.start(command)
	if err != nil {
		return err
	}
	defer process.runner.Stop()
	return process.run(command.Context(), f.config, handle)
}

// functionProcess is the event loop of one instance, and its way to the brokers.
type functionProcess struct {
	runner     *host.Runner
	connection client.Config
	world      host.Options
}

// start returns a process whose runner the caller must stop.
func (f *functionFlags) start(command *cobra.Command) (*functionProcess, error) {
	if err := f.config.Validate(); err != nil {
		return nil, usageError{err}
	}
	connection, world, err := f.clientConfig(f.config.Inputs[0])
	if err != nil {
		return nil, err
	}
	connection.FailFast = false // It may start before its brokers.
	world.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
	return &functionProcess{runner: host.Start(world), connection: connection, world: world}, nil
}

// run returns nil after an interrupt.
func (p *functionProcess) run(ctx context.Context, config function.Config, handle function.Handler) error {
	interrupted, stop := untilSignal(ctx)
	defer stop()
	p.world.Log.Info("function started", "name", config.Name, "guarantee", config.Guarantee, "brokers", p.connection.ServiceAddresses)
	return p.runner.RunTask(context.WithoutCancel(ctx), func(t *env.Task, e *env.Env) error {
		instance, err := function.New(e, p.connection, config, handle)
		if err != nil {
			return err
		}
		context.AfterFunc(interrupted, func() {
			p.runner.Post(func(*env.Env) { instance.Stop() })
		})
		return instance.Run(t)
	})
}
