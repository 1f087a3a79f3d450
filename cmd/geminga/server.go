package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"geminga/impl/host"
	"geminga/impl/host/etcd"
	"geminga/impl/server"
)

func newStandaloneCommand() *cobra.Command {
	config := server.StandaloneConfig()
	command := newServerCommand("standalone", "Run a whole server, broker and bookie, in one process", &config)
	command.Flags().StringVar(&config.DataDir, "data-dir", config.DataDir, "`DIR` that holds all data; created if missing")
	return command
}

func newBrokerCommand() *cobra.Command {
	config := server.BrokerConfig()
	return newMemberCommand("broker", "Run a cluster's broker, which serves clients and keeps nothing on disk", &config)
}

func newBookieCommand() *cobra.Command {
	config := server.BookieConfig()
	command := newMemberCommand("bookie", "Run a cluster's bookie, which stores messages", &config)
	command.Flags().StringVar(&config.DataDir, "data-dir", "", "`DIR` that holds the bookie's data; created if missing (required)")
	return command
}

func newMemberCommand(name, purpose string, config *server.Config) *cobra.Command {
	command := newServerCommand(name, purpose, config)
	command.Flags().StringVar(&config.Metadata, "metadata", "", "`URL` of the cluster's etcd: etcd://HOST:PORT[,HOST:PORT][/PREFIX] (required)")
	command.PreRunE = func(*cobra.Command, []string) error {
		if config.Metadata == "" {
			return usageErrorf("--metadata is required, such as etcd://127.0.0.1:2379")
		}
		if _, err := etcd.ParseURL(config.Metadata); err != nil {
			return usageErrorf("--metadata: %w", err)
		}
		return nil
	}
	return command
}

func newServerCommand(name, purpose string, config *server.Config) *cobra.Command {
	config.Version, _ = buildIdentity()
	var flags serverFlags
	command := &cobra.Command{
		Use:   name,
		Short: purpose,
		Long: purpose + ".\n\n" +
			"Settings have Pulsar's names. --set overrides --config, and the address flags override both.\n" +
			"SIGTERM or SIGINT stops the server cleanly; a second signal ends it at once.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Lookup("data-dir") != nil && config.DataDir == "" {
				return usageErrorf("--data-dir must name a directory")
			}
			if err := flags.apply(command, config); err != nil {
				return err
			}
			return serve(command.Context(), *config)
		},
	}
	flags.register(command, *config)
	command.Flags().BoolVar(&config.Profiling, "pprof", false, "serve Go's profiles over HTTP, under /debug/pprof/")
	return command
}

func serve(ctx context.Context, config server.Config) error {
	ctx, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer restoreSignals()
	config.OnPanic = func(cause string, stack []byte) { // The runtime would exit 2, which means bad usage.
		_, _ = fmt.Fprintf(os.Stderr, "geminga: panic: %s\n\n%s", cause, stack)
		os.Exit(exitFailure)
	}
	tendHeap()
	s, err := server.Start(ctx, config)
	if errors.Is(err, context.Canceled) { // A signal came during the wait for etcd.
		return nil
	} else if err != nil {
		return err
	}
	log := config.Log
	listening := []any{"url", s.URL(), "http_url", s.HTTPURL(), "data_dir", config.DataDir}
	if s.SecureURL() != "" || s.HTTPSURL() != "" {
		listening = append(listening, "tls_url", s.SecureURL(), "https_url", s.HTTPSURL())
	}
	log.Info("listening", listening...)
	if s.WaitReady(ctx) == nil {
		log.Info("ready")
		host.ReleaseStartupPages()
	}
	failure := s.Wait(ctx)
	restoreSignals()
	if failure == nil {
		log.Info("stopping")
	}
	return errors.Join(failure, s.Stop())
}

// serverFlags are the flags that every kind of server has.
type serverFlags struct {
	listen, httpListen, configFile, logLevel, logFormat string
	assignments                                         []string
}

func (f *serverFlags) register(command *cobra.Command, defaults server.Config) {
	flags := command.Flags()
	flags.StringVar(&f.listen, "listen", defaults.Listen, "`HOST:PORT` for clients, or on a bookie for brokers; port 0 takes a free one")
	flags.StringVar(&f.httpListen, "http-listen", defaults.HTTPListen, "`HOST:PORT` for HTTP; port 0 takes a free one")
	flags.StringVar(&f.configFile, "config", "", "`FILE` of settings, such as Pulsar's standalone.conf or broker.conf")
	flags.StringArrayVar(&f.assignments, "set", nil, "one setting, as `KEY=VALUE` (repeatable)")
	flags.StringVar(&f.logLevel, "log-level", "info", "lowest `LEVEL` to log: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "`FORMAT` of the log: text or json")
}

func (f *serverFlags) newLog(output io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return nil, usageErrorf("--log-level %q: expected debug, info, warn or error", f.logLevel)
	}
	switch options := (&slog.HandlerOptions{Level: level}); f.logFormat {
	case "text":
		return slog.New(slog.NewTextHandler(output, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(output, options)), nil
	}
	return nil, usageErrorf("--log-format %q: expected text or json", f.logFormat)
}

func (f *serverFlags) apply(command *cobra.Command, config *server.Config) (err error) {
	if config.Log, err = f.newLog(command.ErrOrStderr()); err != nil {
		return err
	}
	if command.Flags().Changed("config") {
		if _, err = config.ReadFile(f.configFile); err != nil {
			return err
		}
	}
	for _, assignment := range f.assignments {
		key, value, found := strings.Cut(assignment, "=")
		if !found {
			return usageErrorf("--set %q: expected KEY=VALUE", assignment)
		}
		if err := config.Set(strings.TrimSpace(key), strings.TrimSpace(value)); err != nil {
			return usageErrorf("--set: %w", err)
		}
	}
	if err := config.Validate(); err != nil && f.configFile == "" {
		return usageError{err}
	}
	return errors.Join(
		overrideAddress(command, "listen", f.listen, &config.Listen),
		overrideAddress(command, "http-listen", f.httpListen, &config.HTTPListen),
	)
}

func overrideAddress(command *cobra.Command, flag, value string, address *string) error {
	if !command.Flags().Changed(flag) {
		return nil
	}
	if err := host.CheckAddress(value); err != nil {
		return usageErrorf("--%s: %w", flag, err)
	}
	*address = value
	return nil
}
