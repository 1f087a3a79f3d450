package main

import (
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"geminga/cmd/geminga/access"
	"geminga/impl/client"
	"geminga/impl/host"
	"geminga/impl/pulsar"
	"geminga/impl/wire"
)

const defaultServiceURL = "pulsar://127.0.0.1:6650"

// connectFlags say where a client finds its brokers, and who it is.
type connectFlags struct {
	url    string
	access access.Flags
}

func (f *connectFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.url, "url", defaultServiceURL, "service `URL`: pulsar://HOST:PORT, or pulsar+ssl://HOST:PORT for TLS")
	f.access.Register(set)
}

// open returns a client that the caller must close.
func (f *connectFlags) open(log *slog.Logger) (pulsar.Client, error) {
	config, err := client.ConfigFor(f.url)
	if err != nil {
		return nil, usageError{err}
	}
	id, err := openAccess(f.access, config.Secure)
	if err != nil {
		return nil, err
	}
	return pulsar.NewClient(pulsar.ClientOptions{
		URL: f.url, Credentials: blockingCredentials(id.Credentials), Log: log,
		TLS: pulsar.TLSOptions{TrustFile: id.Files.TrustFile, CertificateFile: id.Files.CertificateFile, KeyFile: id.Files.KeyFile},
	})
}

// clientConfig checks the arguments that the client commands share.
func (f *connectFlags) clientConfig(topic string) (config client.Config, world host.Options, err error) {
	if config, err = client.ConfigFor(f.url); err != nil {
		return config, world, usageError{err}
	}
	if _, err := wire.ParseTopic(topic); err != nil {
		return config, world, usageError{err}
	}
	id, err := openAccess(f.access, config.Secure)
	config.FailFast, config.Credentials, world.SecureNet.Dial = true, id.Credentials, id.TLS
	return config, world, err
}

func openAccess(flags access.Flags, secure bool) (access.Identity, error) {
	if err := flags.Check(secure); err != nil {
		return access.Identity{}, usageError{err}
	}
	return flags.Open(secure)
}

func blockingCredentials(c client.Credentials) pulsar.Credentials {
	switch c.Method {
	case "token":
		return pulsar.TokenFrom(c.Supply)
	case "basic":
		both, _ := c.Supply() // It is a constant.
		user, password, _ := strings.Cut(both, ":")
		return pulsar.BasicAuth(user, password)
	case "tls":
		return pulsar.ClientCertificate()
	}
	return pulsar.Credentials{}
}
