// Package servertest gives a test a real standalone inside its own process, on free loopback ports
// and a directory of its own. Any Pulsar client can connect to it.
package servertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"geminga/impl/server"
)

const startPatience = time.Minute

// Standalone is a running server. Its methods are not for concurrent use.
type Standalone struct {
	*server.Server
	config server.Config
}

// Start returns a server that is ready, and that goes with its data when the test ends. Each setting
// is KEY=VALUE, as for --set. The server's warnings go to the test's log.
func Start(t testing.TB, settings ...string) *Standalone {
	t.Helper()
	s, err := open(slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})), settings)
	if err != nil {
		t.Fatalf("start a standalone: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("stop the standalone: %v", err)
		}
	})
	return s
}

// New is Start for where there is no test, such as TestMain. It logs nothing, and the caller must Close it.
func New(settings ...string) (*Standalone, error) {
	return open(nil, settings)
}

func open(log *slog.Logger, settings []string) (_ *Standalone, err error) {
	s := &Standalone{config: server.StandaloneConfig()}
	s.config.Listen, s.config.HTTPListen, s.config.Log = "127.0.0.1:0", "127.0.0.1:0", log
	for _, setting := range settings {
		key, value, found := strings.Cut(setting, "=")
		if !found {
			return nil, fmt.Errorf("the setting %q is not KEY=VALUE", setting)
		}
		if err := s.config.Set(key, value); err != nil {
			return nil, err
		}
	}
	if s.config.DataDir, err = os.MkdirTemp("", "geminga-"); err != nil {
		return nil, err
	}
	if err := s.launch(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.config.DataDir))
	}
	if err := s.keepPorts(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Standalone) launch() error {
	ctx, cancel := context.WithTimeout(context.Background(), startPatience)
	defer cancel()
	started, err := server.Start(ctx, s.config)
	if err != nil {
		return err
	}
	if err := started.WaitReady(ctx); err != nil {
		return errors.Join(err, started.Stop())
	}
	s.Server = started
	return nil
}

// keepPorts turns each port 0 into the one that it got, for a restart.
func (s *Standalone) keepPorts() (err error) {
	keys := map[string]string{"pulsar": "brokerServicePort", "pulsar+ssl": "brokerServicePortTls", "http": "webServicePort", "https": "webServicePortTls"}
	for _, bound := range []string{s.URL(), s.SecureURL(), s.HTTPURL(), s.HTTPSURL()} {
		if scheme, address, listens := strings.Cut(bound, "://"); listens {
			err = errors.Join(err, s.config.Set(keys[scheme], address[strings.LastIndexByte(address, ':')+1:]))
		}
	}
	return err
}

// Restart stops the server, unless Stop already has, and starts it on the same ports and data.
func (s *Standalone) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.launch()
}

// Close stops the server and deletes its data.
func (s *Standalone) Close() error { return errors.Join(s.Stop(), os.RemoveAll(s.config.DataDir)) }
