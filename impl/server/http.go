package server

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"strings"
	"time"

	"geminga/impl/auth"
	"geminga/impl/host"
	"geminga/impl/host/certs"
	"geminga/impl/server/metrics"
	"geminga/impl/server/rest"
)

const (
	httpHeaderTimeout   = 10 * time.Second
	httpExchangeTimeout = 2 * time.Minute
	httpHeaderBytesMax  = 64 << 10
	httpIdleTimeout     = 2 * time.Minute
	httpStopTimeout     = 2 * time.Second
)

// shell is a process's HTTP side. It holds no state: its routes only ask the nodes.
type shell struct {
	server   *http.Server
	listener net.Listener
	ended    chan struct{}
}

func (s *Server) serveBrokerHTTP(config Config) error {
	routes := http.NewServeMux()
	return s.serveHTTP(config, routes, rest.Register(routes, s.administer, s.tls.toBrokersHTTPS))
}

// serveBookieHTTP reads keys only if it has a route to guard, so that a bookie can share a broker's
// file without them.
func (s *Server) serveBookieHTTP(config Config) error {
	var guard rest.Guard
	if config.settings.GuardMetrics || config.Profiling {
		rules, err := config.settings.Guard(os.ReadFile)
		if err != nil {
			return err
		}
		guard = rest.GuardWithoutBroker(rules)
	}
	return s.serveHTTP(config, http.NewServeMux(), guard)
}

// serveHTTP adds the routes that every role has.
func (s *Server) serveHTTP(config Config, routes *http.ServeMux, guard rest.Guard) error {
	routes.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if !s.serving() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready") // A client that has gone needs no answer.
	})
	scrape := metrics.Handler(config.settings.ClusterName(), config.Log, func(ctx context.Context) (metrics.Snapshot, error) {
		return s.snapshot(ctx, config)
	})
	if config.settings.GuardMetrics {
		scrape = guard(auth.ToConnect, scrape)
	}
	routes.Handle("GET /metrics", scrape)
	routes.Handle("GET /metrics/{$}", scrape) // Pulsar's spelling.
	if config.Profiling {
		routes.Handle("GET /debug/pprof/", guard(auth.ToOperate, http.HandlerFunc(pprof.Index)))
		routes.Handle("GET /debug/pprof/profile", guard(auth.ToOperate, http.HandlerFunc(pprof.Profile)))
		routes.Handle("GET /debug/pprof/trace", guard(auth.ToOperate, http.HandlerFunc(pprof.Trace)))
	}
	start := func(address string, source *certs.Source, bound *string) error {
		if address == "" {
			return nil
		}
		web, err := startShell(address, source, config, routes, s.fail)
		if err == nil {
			*bound, s.undo = web.listener.Addr().String(), append(s.undo, web.stop)
		}
		return err
	}
	listen := config.listeners()
	return errors.Join(start(listen.http, nil, &s.bound.http), start(listen.https, s.tls.servingHTTPS, &s.bound.https))
}

// dialable is how others reach a listener. Only a wildcard needs the advertised host.
func dialable(bound, advertised string) string {
	host, port, err := net.SplitHostPort(bound)
	if err != nil || !net.ParseIP(host).IsUnspecified() {
		return bound
	}
	return net.JoinHostPort(cmp.Or(strings.Trim(advertised, "[]"), "localhost"), port)
}

// certified is dialable for a TLS listener, whose certificate is for the advertised host.
func certified(bound, advertised string) string {
	_, port, err := net.SplitHostPort(bound)
	if err != nil || advertised == "" {
		return dialable(bound, advertised)
	}
	return net.JoinHostPort(strings.Trim(advertised, "[]"), port)
}

func startShell(address string, source *certs.Source, config Config, routes http.Handler, failed func(error)) (*shell, error) {
	listener, err := host.ListenTLS(address, source, config.Log)
	if err != nil {
		return nil, fmt.Errorf("start the HTTP listener: %w", err)
	}
	connections := &httpConnections{most: config.httpConnectionsMax, open: map[net.Conn]*list.Element{}}
	s := &shell{listener: listener, ended: make(chan struct{}), server: &http.Server{
		Handler:           withCleanPaths(routes),
		ConnState:         connections.onState,
		ReadHeaderTimeout: httpHeaderTimeout,
		ReadTimeout:       httpExchangeTimeout,
		WriteTimeout:      httpExchangeTimeout,
		MaxHeaderBytes:    httpHeaderBytesMax,
		IdleTimeout:       httpIdleTimeout,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
	}}
	go func() {
		defer close(s.ended)
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed(fmt.Errorf("serve HTTP: %w", err))
		}
	}()
	return s, nil
}

// stop gives requests in progress a little time to end.
func (s *shell) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), httpStopTimeout)
	defer cancel()
	err := s.server.Shutdown(ctx)
	if err != nil {
		err = s.server.Close()
	}
	<-s.ended
	return err
}
