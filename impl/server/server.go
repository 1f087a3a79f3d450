// Package server runs a standalone, a broker or a bookie inside a Go program. It is the same server
// that the geminga command runs: it opens the data directory, puts nodes on the real host, and serves
// HTTP beside them. For a test, package servertest is shorter.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/host/etcd"
	"geminga/impl/node"
	"geminga/impl/server/rest"
)

// Server is a running standalone, broker or bookie. Its methods are safe for concurrent use.
type Server struct {
	bound listeners
	tls   credentials

	// These are set before any node is ready. What a role lacks stays nil.
	broker, bookie *member
	etcd           *etcd.Store
	metadata       host.SharedMetadata // A cluster's.

	unready  atomic.Int32 // Nodes that have yet to serve.
	ready    chan struct{}
	stopping atomic.Bool
	health   context.Context // Ends with the first failure as its cause.
	fail     context.CancelCauseFunc

	undo []func() error // Run last to first.
	stop func() error
}

// Start returns once the listeners are bound and, in a cluster, etcd has answered. The context bounds
// only that. Recovery goes on afterwards: see WaitReady. Stop the server after use.
func Start(ctx context.Context, config Config) (*Server, error) {
	switch {
	case config.role == noRole:
		return nil, errNoRole
	case config.role != brokerRole && config.DataDir == "":
		return nil, errors.New("DataDir must name a directory")
	case config.role == standaloneRole && config.Metadata != "":
		return nil, errors.New("a standalone keeps its own metadata, so Metadata must be empty")
	case config.role == standaloneRole:
		return launchStandalone(config)
	}
	var err error
	if config.etcd.Location, err = etcd.ParseURL(config.Metadata); err != nil {
		return nil, fmt.Errorf("the Metadata URL: %w", err)
	}
	if config.isBookie() {
		return launchBookie(config, connectToEtcd(ctx))
	}
	return launchBroker(config, connectToEtcd(ctx))
}

// launch runs the steps that start a server of so many nodes, and undoes them all if one fails.
func launch(config Config, nodes int32, steps ...func(*Server, Config) error) (*Server, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config.advertiseHostName()
	config.Log, config.settings.Version = config.log(), cmp.Or(config.Version, config.settings.Version)
	s := &Server{ready: make(chan struct{})}
	s.unready.Store(nodes)
	s.health, s.fail = context.WithCancelCause(context.Background())
	s.stop = sync.OnceValue(s.undoAll)
	for _, step := range steps {
		if err := step(s, config); err != nil {
			s.fail(err)
			return nil, errors.Join(err, s.stop())
		}
	}
	return s, nil
}

func (s *Server) takeDataDir(config Config) error {
	if err := s.takeDirectory(config.DataDir); err != nil {
		return fmt.Errorf("data directory %s: %w", config.DataDir, err)
	}
	for _, path := range config.ledgerDirs {
		if err := s.takeDirectory(path); err != nil {
			return fmt.Errorf("ledger directory %s: %w", path, err)
		}
	}
	return nil
}

func (s *Server) takeDirectory(path string) error {
	if err := host.MakeDirectory(path); err != nil {
		return fmt.Errorf("cannot create it: %w", err)
	}
	lock, err := host.LockDirectory(path)
	if errors.Is(err, host.ErrLocked) {
		return err
	} else if err != nil {
		return fmt.Errorf("cannot write to it: %w", err)
	}
	s.undo = append(s.undo, lock.Release)
	return host.MakeDirectory(filepath.Join(path, host.BookieDirName))
}

// addBookie gives a bookie its runner, with the disk and the cache. Members stop newest first.
func (s *Server) addBookie(config Config, options host.Options) (err error) {
	if options.Cache, err = host.NewCache(config.cacheBytes); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { options.Cache.Close(); return nil })
	options.Log, options.Disk = config.Log.With("node", "bookie"), filepath.Join(config.DataDir, host.BookieDirName)
	for _, path := range config.ledgerDirs {
		options.LedgerDisks = append(options.LedgerDisks, filepath.Join(path, host.BookieDirName))
	}
	options.OnPanic = config.OnPanic
	s.bookie = s.addMember("bookie", node.StartBookie, options)
	return nil
}

func (s *Server) addBroker(config Config, options host.Options) {
	options.Log, options.OnPanic = config.Log.With("node", "broker"), config.OnPanic
	options.Net, options.SecureNet = host.TLS{Dial: s.tls.toBookies}, host.TLS{Accept: s.tls.serving, Dial: s.tls.toBrokers}
	options.Abroad = s.tls.toClusters
	s.broker = s.addMember("broker", node.StartBroker, options)
}

func (s *Server) addMember(role string, assemble assembler, options host.Options) *member {
	m := &member{role: role, assemble: assemble, runner: host.Start(options)}
	s.undo = append(s.undo, func() error { return m.stop(s.health) })
	return m
}

// startMember returns the address that the node listens on.
func (s *Server) startMember(m *member, settings node.Settings, listen string) (address string, err error) {
	err = m.runner.Call(func(e *env.Env) (err error) {
		if m.node, err = m.assemble(e, settings, listen, node.Events{Ready: s.onNodeReady, Failed: s.fail}); err != nil {
			return fmt.Errorf("start the %s: %w", m.role, err)
		}
		address = m.node.Address()
		return nil
	})
	return address, err
}

func (s *Server) startBroker(config Config) (err error) {
	settings, listen, advertised := config.settings, config.listeners(), config.settings.AdvertisedHost()
	settings.HTTPAddress, settings.HTTPSAddress = dialable(s.bound.http, advertised), certified(s.bound.https, advertised)
	settings.SecureListen, settings.SecurePeers = listen.secureService, s.tls.toBrokers != nil
	settings.Aside, settings.RemoteCredentials = s.broker.aside, config.tls.remote.credentials()
	if s.bound.service, err = s.startMember(s.broker, settings, listen.service); err == nil {
		s.bound.secureService = s.broker.node.SecureAddress()
	}
	return err
}

func (s *Server) onNodeReady() {
	if s.unready.Add(-1) == 0 {
		close(s.ready)
	}
}

func (s *Server) serving() bool {
	return s.unready.Load() <= 0 && !s.stopping.Load() && s.health.Err() == nil
}

// administer holds a request that comes during recovery, as the broker holds its clients.
func (s *Server) administer(ctx context.Context, work func(*env.Task, *broker.Admin) error) error {
	if s.WaitReady(ctx) != nil || !s.serving() {
		return rest.ErrUnavailable
	}
	err := s.broker.runner.RunTask(ctx, func(t *env.Task, _ *env.Env) error { return work(t, s.broker.node.Admin()) })
	if errors.Is(err, host.ErrStopped) {
		return rest.ErrUnavailable
	}
	return err
}

// URL is the service URL to give a Pulsar client: the plain one, if there is one. A bookie's is
// bookie://HOST:PORT.
func (s *Server) URL() string {
	if s.broker == nil {
		return "bookie://" + s.bound.service
	}
	return cmp.Or(urlOf("pulsar", s.bound.service), s.SecureURL())
}

// SecureURL is the pulsar+ssl:// URL, or empty.
func (s *Server) SecureURL() string { return urlOf("pulsar+ssl", s.bound.secureService) }

// HTTPURL is the base of the HTTP routes: the plain one, if there is one.
func (s *Server) HTTPURL() string { return cmp.Or(urlOf("http", s.bound.http), s.HTTPSURL()) }

// HTTPSURL is the base of the same routes over TLS, or empty.
func (s *Server) HTTPSURL() string { return urlOf("https", s.bound.https) }

func urlOf(scheme, address string) string {
	if address == "" {
		return ""
	}
	return scheme + "://" + address
}

// WaitReady waits until the server serves. It returns early with the server's failure, or with the
// context's error.
func (s *Server) WaitReady(ctx context.Context) error {
	select {
	case <-s.ready:
	case <-s.health.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return context.Cause(s.health)
}

// Wait returns when the context ends, or earlier with the server's failure. Either way, call Stop.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-s.health.Done():
	case <-ctx.Done():
	}
	return context.Cause(s.health)
}

// Stop ends the server cleanly, in a bounded time, and frees its ports and its directory. After a
// failure it writes nothing more: the next start recovers as from a crash.
func (s *Server) Stop() error { return s.stop() }

func (s *Server) undoAll() error {
	s.stopping.Store(true)
	var err error
	for _, undo := range slices.Backward(s.undo) {
		err = errors.Join(err, undo())
	}
	s.fail(host.ErrStopped)
	return err
}

type assembler func(e *env.Env, settings node.Settings, listen string, events node.Events) (*node.Node, error)

// member is one node of the process, and the runner that it is on.
type member struct {
	role     string
	assemble assembler
	runner   *host.Runner
	node     *node.Node
}

// aside is a broker.Aside.
func (m *member) aside(work, done func()) {
	go func() {
		work()
		m.runner.Post(func(*env.Env) { done() })
	}()
}

func (m *member) stop(health context.Context) error {
	defer m.runner.Stop()
	if m.node == nil || health.Err() != nil {
		return nil
	}
	stopped := make(chan struct{})
	m.runner.Post(func(*env.Env) { m.node.Stop(func() { close(stopped) }) })
	select {
	case <-stopped:
		return nil
	case <-health.Done():
		return context.Cause(health)
	}
}
