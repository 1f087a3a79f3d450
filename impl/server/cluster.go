package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"geminga/impl/host"
	"geminga/impl/host/etcd"
)

func launchBroker(config Config, connect func(*Server, Config) error) (*Server, error) {
	if err := config.secureBroker(); err != nil {
		return nil, err
	}
	return launch(config, 1, checkAdvertised, (*Server).openListenerTLS, (*Server).openPeerTLS, (*Server).openRemoteTLS, (*Server).serveBrokerHTTP, connect, (*Server).startClusterBroker)
}

func launchBookie(config Config, connect func(*Server, Config) error) (*Server, error) {
	return launch(config, 1, checkAdvertised, (*Server).openBookieTLS, (*Server).takeDataDir, (*Server).serveBookieHTTP, connect, (*Server).startClusterBookie)
}

// checkAdvertised refuses a wildcard on a machine that has no name. Other nodes could neither reach
// this one nor tell it from its peers.
func checkAdvertised(_ *Server, config Config) error {
	listenHost, _, err := net.SplitHostPort(config.Listen)
	if err == nil && config.settings.AdvertisedHost() == "" && (listenHost == "" || net.ParseIP(listenHost).IsUnspecified()) {
		return fmt.Errorf("%s is no address for others to dial: set advertisedAddress, or listen on one address", config.Listen)
	}
	return err
}

func connectToEtcd(ctx context.Context) func(*Server, Config) error {
	return func(s *Server, config Config) (err error) {
		if s.etcd, err = etcd.Open(ctx, config.etcd, config.Log); err == nil {
			s.metadata, s.undo = s.etcd, append(s.undo, s.etcd.Close)
		}
		return err
	}
}

func (s *Server) startClusterBroker(config Config) error {
	s.addBroker(config, host.Options{Metadata: s.metadata})
	return s.startBroker(config)
}

func (s *Server) startClusterBookie(config Config) (err error) {
	if advertised := config.settings.AdvertisedHost(); advertised != "" {
		_, port, err := net.SplitHostPort(config.Listen)
		if err != nil || port == "0" {
			return errors.New("a bookie with an advertisedAddress needs a fixed port")
		}
		config.settings.AdvertiseBookie(net.JoinHostPort(strings.Trim(advertised, "[]"), port))
	}
	if err := s.addBookie(config, host.Options{Metadata: s.metadata, Net: host.TLS{Accept: s.tls.serving, Dial: s.tls.toBookies}}); err != nil {
		return err
	}
	s.bound.service, err = s.startMember(s.bookie, config.settings, config.Listen)
	return err
}
