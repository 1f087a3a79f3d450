package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/access"
	"geminga/impl/connector/kafka"
	"geminga/impl/host/certs"
)

const kafkaPasswordVariable = "GEMINGA_KAFKA_PASSWORD"

type sourceKafkaFlags struct {
	connect      connectFlags
	config       kafka.Config
	secure       bool
	files        certs.Config
	passwordFile string
}

func newSourceKafkaCommand() *cobra.Command {
	var f sourceKafkaFlags
	command := &cobra.Command{
		Use:   "kafka --kafka-brokers HOST:PORT --input TOPIC --output TOPIC",
		Short: "Publish the records of a Kafka topic",
		Long: "Publish the records of a Kafka topic, each once and each partition in order, with their keys, headers and times.\n" +
			"It may be killed at any moment. Instances with the same name, input and output share the partitions.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	set, cluster := command.Flags(), &f.config.Cluster
	set.StringVar(&f.config.Input, "input", "", "Kafka `TOPIC` to read")
	set.StringVar(&f.config.Output, "output", "", "`TOPIC` to publish to: not partitioned, or with at least as many partitions as the input")
	set.StringVar(&f.config.Name, "name", "default", "`NAME` under which the output remembers what it has; a new one copies everything again")
	set.BoolVar(&f.config.SkipLost, "skip-lost", false, "log records that Kafka deleted unread, or that are too large, and go on instead of stopping")
	set.StringSliceVar(&cluster.Brokers, "kafka-brokers", nil, "`HOST:PORT` of one or more Kafka brokers, with commas between")
	set.StringVar(&cluster.Version, "kafka-version", "", "speak the protocol of this `VERSION`, such as 0.8; needed before 0.10")
	set.BoolVar(&f.secure, "kafka-tls", false, "reach Kafka over TLS, which any of the three files implies")
	set.StringVar(&f.files.TrustFile, "kafka-trust-file", "", "PEM `FILE` of the authorities to trust for Kafka, in place of the system's")
	set.StringVar(&f.files.CertificateFile, "kafka-cert-file", "", "PEM `FILE` of a client certificate for Kafka")
	set.StringVar(&f.files.KeyFile, "kafka-key-file", "", "PEM `FILE` of that certificate's key")
	set.StringVar(&cluster.Mechanism, "kafka-sasl", "", "SASL `MECHANISM`: plain, scram-sha-256 or scram-sha-512")
	set.StringVar(&cluster.User, "kafka-user", "", "`NAME` for SASL")
	set.StringVar(&f.passwordFile, "kafka-password-file", "", "`FILE` that holds that user's password, in place of $"+kafkaPasswordVariable)
	f.connect.register(set)
	return command
}

func (f *sourceKafkaFlags) run(command *cobra.Command) (err error) {
	if err := f.check(); err != nil {
		return usageError{err}
	}
	f.config.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
	cluster := &f.config.Cluster
	if f.secure || f.files.TrustFile+f.files.CertificateFile != "" {
		if cluster.TLS, err = certs.Open(f.files, f.config.Log); err != nil {
			return fmt.Errorf("read the TLS files for Kafka: %w", err)
		}
	}
	if cluster.Password, err = f.password(); err != nil {
		return err
	}
	if cluster.TLS == nil && strings.EqualFold(cluster.Mechanism, "plain") {
		f.config.Log.Warn("without --kafka-tls, the mechanism plain shows the password to the network")
	}
	client, err := f.connect.open(f.config.Log)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, stop := untilSignal(command.Context())
	defer stop()
	return kafka.Run(ctx, client, f.config)
}

func (f *sourceKafkaFlags) check() error {
	switch cluster := &f.config.Cluster; {
	case len(cluster.Brokers) == 0 || f.config.Input == "" || f.config.Output == "":
		return errors.New("--kafka-brokers, --input and --output must be given")
	case (f.files.CertificateFile == "") != (f.files.KeyFile == ""):
		return errors.New("--kafka-cert-file and --kafka-key-file must be given together")
	case (cluster.Mechanism == "") != (cluster.User == ""):
		return errors.New("--kafka-sasl and --kafka-user must be given together")
	case cluster.User == "" && f.passwordFile != "":
		return errors.New("--kafka-password-file needs --kafka-sasl and --kafka-user")
	case cluster.User != "" && f.passwordFile == "" && os.Getenv(kafkaPasswordVariable) == "":
		return errors.New("--kafka-user needs --kafka-password-file or $" + kafkaPasswordVariable)
	}
	return f.config.Check()
}

// password follows a file as it changes.
func (f *sourceKafkaFlags) password() (func() (string, error), error) {
	return access.Renewable(f.passwordFile, func() (string, error) {
		return access.ReadPassword("--kafka-password-file", f.passwordFile, kafkaPasswordVariable)
	})
}
