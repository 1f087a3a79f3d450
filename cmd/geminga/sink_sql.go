package main

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"geminga/impl/connector/sqlsink"
)

type sinkSQLFlags struct {
	connect  connectFlags
	database databaseFlags
	zone     string
	options  sqlsink.Options
}

func newSinkSQLCommand() *cobra.Command {
	var flags sinkSQLFlags
	command := &cobra.Command{
		Use:   "sql TOPIC",
		Short: "Apply row changes to a MySQL-protocol database",
		Long: "Apply what 'geminga source cdc' publishes, or TiCDC's Canal-JSON, or GoldenGate's JSON, to the tables\n" +
			"of the same names in one database. It adds new columns, and stops at a change that it cannot apply\n" +
			"safely. A second sink on one subscription stands by.",
		Example: "  geminga sink sql shop --database mysql://sink@127.0.0.1:4000/shop_copy",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return flags.run(command, args[0]) },
	}
	set := command.Flags()
	flags.connect.register(set)
	flags.database.register(set)
	set.StringVarP(&flags.options.Subscription, "subscription", "s", defaultSinkSubscription, "`NAME` of the Failover subscription")
	set.IntVar(&flags.options.Workers, "workers", 4, "`COUNT` of connections that write at once")
	set.StringVar(&flags.zone, "time-zone", "", "`ZONE`, such as UTC, +08:00 or Asia/Shanghai, of the JSON records' values for TIMESTAMP columns")
	set.StringArrayVar(&flags.options.Skip, "skip", nil, "pass over the message of this `ID`, at which the sink has stopped (repeatable)")
	return command
}

func (f *sinkSQLFlags) check() (err error) {
	options := &f.options
	if err := checkChangeTopic(options.Topic); err != nil {
		return err
	}
	switch {
	case f.database.url == "" || options.Subscription == "":
		return usageErrorf("--database and --subscription must not be empty")
	case options.Workers < 1 || options.Workers > sqlsink.WorkersMax:
		return usageErrorf("--workers must be from 1 to %d", sqlsink.WorkersMax)
	}
	if options.Zone, err = parseZone(f.zone); err != nil {
		return err
	}
	if options.Tables, err = f.database.tables(""); err != nil {
		return err
	}
	if options.Server, err = f.database.server(); err == nil && options.Server.Database == "" {
		return usageErrorf("name the target database at the end of --database")
	}
	return err
}

func parseZone(text string) (*time.Location, error) {
	if text == "" {
		return nil, nil
	}
	if at, err := time.Parse("-07:00", text); err == nil {
		_, offset := at.Zone()
		return time.FixedZone(text, offset), nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, usageErrorf("--time-zone %q is neither an offset such as +08:00 nor a zone that this machine knows", text)
	}
	return zone, nil
}

func (f *sinkSQLFlags) run(command *cobra.Command, topic string) (err error) {
	options := &f.options
	options.Topic, options.Log = topic, slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
	if err := f.check(); err != nil {
		return err
	}
	if options.Client, err = f.connect.open(options.Log); err != nil {
		return err
	}
	defer options.Client.Close()
	ctx, stop := untilSignal(command.Context())
	defer stop()
	err = sqlsink.Run(ctx, *options)
	if stopped, is := errors.AsType[*sqlsink.StopError](err); is {
		return fmt.Errorf("%w. To pass over the message, start with --skip %v", err, stopped.Message)
	}
	return err
}
