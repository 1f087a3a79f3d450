package server

import (
	"cmp"
	"fmt"
	"net"

	"geminga/impl/host/certs"
)

// credentials are a process's open TLS files. Each is nil where connections are plain.
type credentials struct {
	serving, servingHTTPS *certs.Source
	// These are for dialling brokers' binary listeners, their HTTP listeners, and bookies.
	toBrokers, toBrokersHTTPS, toBookies *certs.Source
	toClusters                           *certs.Source // Never nil on a broker: each cluster's record says whether to use it.
}

func (s *Server) openListenerTLS(config Config) (err error) {
	t := config.tls
	if err := t.validateListeners(); err != nil || t.servicePort == "" && t.webPort == "" {
		return err
	}
	if s.tls.serving, err = certs.Open(t.serving, config.Log); err != nil {
		return fmt.Errorf("tlsCertificateFilePath, tlsKeyFilePath or tlsTrustCertsFilePath: %w", err)
	}
	if s.tls.servingHTTPS = s.tls.serving; t.web.Protocols != certs.BothProtocols || t.web.Ciphers.String() != "" {
		s.tls.servingHTTPS, err = certs.Open(t.withChoices(t.serving, t.web), config.Log)
	}
	return err
}

// openPeerTLS is not for a standalone, which has no peers.
func (s *Server) openPeerTLS(config Config) (err error) {
	t := config.tls
	t.toBrokers.AnyServerName, t.toBookies.AnyServerName = !t.verifiesNames, !t.verifiesBookieNames
	if err := t.validateClusterBroker(); err != nil {
		return err
	}
	if t.bookiesOn {
		if s.tls.toBookies, err = config.openForDialling(t.toBookies, false); err != nil {
			return fmt.Errorf("bookkeeperTLSCertificateFilePath, bookkeeperTLSKeyFilePath or bookkeeperTLSTrustCertsFilePath: %w", err)
		}
	}
	if !t.brokersOn && t.servesPlain() && t.servesPlainHTTP() {
		return nil
	}
	source, err := config.openForDialling(t.toBrokers, t.serving.RequireClientCertificate)
	if err != nil {
		return fmt.Errorf("brokerClientCertificateFilePath, brokerClientKeyFilePath or brokerClientTrustCertsFilePath: %w", err)
	}
	if t.brokersOn || !t.servesPlain() {
		s.tls.toBrokers = source
	}
	if t.brokersOn || !t.servesPlainHTTP() {
		s.tls.toBrokersHTTPS = source
	}
	return nil
}

func (s *Server) openBookieTLS(config Config) (err error) {
	t := config.tls
	t.toBookies.AnyServerName = !t.verifiesNames
	if !t.serving.RequireClientCertificate && !isLoopback(config.Listen) {
		config.log().Warn("anyone who can reach this bookie can read and change what it stores: set up mutual TLS, with tlsClientAuthentication=true", "listen", config.Listen)
	}
	if err := t.validateBookie(); err != nil || t.serving.CertificateFile == "" {
		return err
	}
	if s.tls.serving, err = certs.Open(t.serving, config.Log); err != nil {
		return fmt.Errorf("tlsCertificatePath, tlsKeyStore or tlsTrustStore: %w", err)
	}
	if s.tls.toBookies, err = config.openForDialling(t.toBookies, t.serving.RequireClientCertificate); err != nil {
		return fmt.Errorf("clientCertificatePath, clientKeyStore or clientTrustStore, for reaching other bookies: %w", err)
	}
	if t.bookieHTTPS {
		t.serving.RequireClientCertificate = false // A probe or a scraper must not need what opens the data.
		s.tls.servingHTTPS, err = certs.Open(t.serving, config.Log)
	}
	return err
}

// forDialling fills in what is not given from the listeners' settings.
func (t *tlsSettings) forDialling(files certs.Config, needsCertificate bool) certs.Config {
	if needsCertificate && files.CertificateFile == "" && files.KeyFile == "" {
		files.CertificateFile, files.KeyFile = t.serving.CertificateFile, t.serving.KeyFile
	}
	files.TrustFile, files.RefreshInterval = cmp.Or(files.TrustFile, t.serving.TrustFile), t.serving.RefreshInterval
	return t.withChoices(files, files)
}

// openForDialling is for the cluster's own nodes, which are sure to be dialled.
func (c *Config) openForDialling(files certs.Config, needsCertificate bool) (*certs.Source, error) {
	source, err := certs.Open(c.tls.forDialling(files, needsCertificate), c.Log)
	if err != nil {
		return nil, err
	}
	return source, source.CheckClientUse() // Or the first failure would come with the first repair or commit.
}

// listeners are the addresses to bind. Each is empty if there is no such listener.
type listeners struct{ service, secureService, http, https string }

func (c *Config) listeners() listeners {
	t := &c.tls
	if t.bookieHTTPS {
		return listeners{service: c.Listen, https: c.HTTPListen}
	}
	l := listeners{secureService: atPort(c.Listen, t.servicePort), https: atPort(c.HTTPListen, t.webPort)}
	if t.servesPlain() {
		l.service = c.Listen
	}
	if t.servesPlainHTTP() {
		l.http = c.HTTPListen
	}
	return l
}

// atPort is empty if the port is. A malformed address stays so, and is refused when it is bound.
func atPort(address, port string) string {
	host, _, err := net.SplitHostPort(address)
	switch {
	case port == "":
		return ""
	case err != nil:
		return address
	}
	return net.JoinHostPort(host, port)
}
