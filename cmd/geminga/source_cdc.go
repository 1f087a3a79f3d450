package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"geminga/impl/connector/cdc"
	"geminga/impl/connector/database"
	"geminga/impl/wire"
)

type sourceCDCFlags struct {
	connect      connectFlags
	database     databaseFlags
	input        string
	subscription string
}

func newSourceCDCCommand() *cobra.Command {
	var flags sourceCDCFlags
	command := &cobra.Command{
		Use:   "cdc TOPIC",
		Short: "Publish a database's row changes",
		Long: "With --database, copy the rows of a MariaDB or MySQL database, and then follow its binlog.\n" +
			"With --input, publish GoldenGate JSON or TiCDC Canal-JSON records until they end.\n" +
			"Either way it goes on where it left off. A second source for one topic stands by.",
		Example: "  geminga source cdc shop --database mysql://cdc@127.0.0.1:3306/shop\n  geminga source cdc shop --input changes.json",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return flags.run(command, args[0]) },
	}
	set := command.Flags()
	flags.connect.register(set)
	flags.database.register(set)
	set.StringVar(&flags.input, "input", "", "`FILE` of JSON records, or - for standard input")
	set.StringVarP(&flags.subscription, "subscription", "s", defaultSinkSubscription, "`NAME` of a subscription to create at the first start, which keeps the changes until they are read; '' for none")
	return command
}

func (f *sourceCDCFlags) check(topic string) (server database.Server, err error) {
	if err := checkChangeTopic(topic); err != nil {
		return server, err
	}
	switch name, _ := wire.ParseTopic(topic); {
	case name != name.Base():
		return server, usageErrorf("name the whole topic, not one of its partitions")
	case (f.input == "") == (f.database.url == ""):
		return server, usageErrorf("give either --database or --input")
	case f.input != "" && f.database.passwordFile+f.database.trustFile != "":
		return server, usageErrorf("--database-password-file and --database-trust-file need --database")
	case f.input != "":
		return server, nil
	}
	if server, err = f.database.server(); err == nil && server.Database == "" && len(f.database.include) == 0 {
		err = usageErrorf("name a database at the end of --database, or give --table")
	}
	return server, err
}

func (f *sourceCDCFlags) run(command *cobra.Command, topic string) error {
	server, err := f.check(topic)
	if err != nil {
		return err
	}
	options := cdc.Options{Topic: topic, Subscription: f.subscription, Log: slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))}
	if options.Tables, err = f.database.tables(server.Database); err != nil {
		return err
	}
	if options.Client, err = f.connect.open(options.Log); err != nil {
		return err
	}
	defer options.Client.Close()
	ctx, stop := untilSignal(command.Context())
	defer stop()
	if f.input == "" {
		return cdc.PublishDatabase(ctx, options, server)
	}
	return f.publishInput(ctx, command, options)
}

func (f *sourceCDCFlags) publishInput(ctx context.Context, command *cobra.Command, options cdc.Options) error {
	input := command.InOrStdin()
	if f.input != "-" {
		file, err := os.Open(f.input)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // It was only read.
		input = file
	}
	summary, err := cdc.PublishRecords(ctx, options, input)
	switch {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("stopped before the end of the input: %w", context.Cause(ctx))
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "changes published: %d, and by earlier runs: %d\n", summary.Published, summary.Earlier)
	return err
}
