package main

import (
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"geminga/cmd/geminga/access"
	"geminga/impl/client"
	"geminga/impl/pulsar"
)

// connectFlags say where a long-running client finds its brokers, and who it is.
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
