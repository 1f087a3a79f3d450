package server

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"geminga/impl/host"
	"geminga/impl/host/certs"
)

const bookKeeperTLSFactory = "org.apache.bookkeeper.tls.TLSContextFactory"

// tlsSettings are a process's TLS settings, as they were given.
type tlsSettings struct {
	// A broker's TLS listeners are on these ports, if any.
	servicePort, webPort string
	// An empty plain port turns that listener off, once a TLS one can take its place.
	noPlainService, noPlainWeb bool
	expected                   bool // Pulsar's old switch, which only the ports can satisfy.
	bookieHTTPS, hasFactory    bool

	serving              certs.Config
	toBrokers, toBookies certs.Config
	brokersOn, bookiesOn bool
	verifiesNames        bool
	// These are a broker's. Of web, only the protocols and ciphers count.
	verifiesBookieNames bool
	web                 certs.Config
	remote              remoteSettings
}

func defaultTLSSettings() tlsSettings {
	return tlsSettings{serving: certs.Config{RefreshInterval: time.Second}, verifiesNames: true, verifiesBookieNames: true}
}

// processSetting is one key of the process, bound to its place in a Config.
type processSetting struct {
	Setting
	set func(string) error
}

func described(key, value, meaning string, set func(string) error) processSetting {
	return processSetting{Setting{Key: key, Value: value, Meaning: meaning}, set}
}

func pathSetting(key string, path *string, meaning string) processSetting {
	return described(key, *path, meaning, func(value string) error { *path = value; return nil })
}

func switchSetting(key string, on *bool, meaning string) processSetting {
	return described(key, strconv.FormatBool(*on), meaning, func(value string) error { return setSwitch(on, value) })
}

func secondsSetting(key string, duration *time.Duration, meaning string) processSetting {
	return described(key, fmt.Sprint(duration.Seconds()), meaning, func(value string) error { return setSeconds(duration, value, 0) })
}

func portSetting(key string, port *string, meaning string) processSetting {
	return described(key, *port, meaning, func(value string) error {
		if err := host.CheckPort(value); value != "" && err != nil {
			return err
		}
		*port = value
		return nil
	})
}

func parsedSetting[T fmt.Stringer](key string, place *T, parse func(string) (T, error), meaning string) processSetting {
	return described(key, (*place).String(), meaning, func(value string) error {
		parsed, err := parse(value)
		if err == nil {
			*place = parsed
		}
		return err
	})
}

// tlsTable has Pulsar's keys for a broker and BookKeeper's for a bookie, so that they can share a file.
func (c *Config) tlsTable() []processSetting {
	if c.isBookie() {
		return c.tls.bookieTable()
	}
	return c.tls.brokerTable()
}

func (t *tlsSettings) brokerTable() []processSetting {
	return append([]processSetting{
		portSetting("brokerServicePortTls", &t.servicePort, "The port of the binary protocol over [TLS](tls.md), usually 6651. With it, an empty brokerServicePort turns the plain listener off."),
		portSetting("webServicePortTls", &t.webPort, "The port of HTTPS, usually 8443. With it, an empty webServicePort turns plain HTTP off."),
		switchSetting("tlsEnabled", &t.expected, "Whether to refuse to start without one of those two ports."),
		pathSetting("tlsCertificateFilePath", &t.serving.CertificateFile, "A PEM file of the broker's certificate and then any intermediates. A cluster's bookie has [other keys](tls.md#bookies)."),
		pathSetting("tlsKeyFilePath", &t.serving.KeyFile, "A PEM file of that certificate's key, with no password."),
		pathSetting("tlsTrustCertsFilePath", &t.serving.TrustFile, "A PEM file of the authorities that issue clients' certificates. Without it none is asked for."),
		switchSetting("tlsRequireTrustedClientCertOnConnect", &t.serving.RequireClientCertificate, "Whether the TLS listeners refuse a client that has no certificate."),
		parsedSetting("tlsProtocols", &t.serving.Protocols, certs.ParseProtocols, "The versions of TLS to speak."),
		parsedSetting("tlsCiphers", &t.serving.Ciphers, certs.ParseCiphers, "The cipher suites allowed in TLS 1.2. Empty: Go's choice."),
		parsedSetting("webServiceTlsProtocols", &t.web.Protocols, certs.ParseProtocols, "One version for HTTPS, in place of tlsProtocols."),
		parsedSetting("webServiceTlsCiphers", &t.web.Ciphers, certs.ParseCiphers, "The suites for HTTPS, in place of tlsCiphers."),
		parsedSetting("brokerClientTlsProtocols", &t.toBrokers.Protocols, certs.ParseProtocols, "One version for reaching other brokers, in place of tlsProtocols."),
		parsedSetting("brokerClientTlsCiphers", &t.toBrokers.Ciphers, certs.ParseCiphers, "The suites for reaching other brokers, in place of tlsCiphers."),
		secondsSetting("tlsCertRefreshCheckDurationSec", &t.serving.RefreshInterval, "Whole seconds between two readings of the certificate, key and trust files. 0: for each connection."),
		switchSetting("brokerClientTlsEnabled", &t.brokersOn, "Whether to reach other brokers over TLS, even while there are plain listeners."),
		pathSetting("brokerClientTrustCertsFilePath", &t.toBrokers.TrustFile, "The authorities of other brokers' certificates. Empty: tlsTrustCertsFilePath, or else the system's."),
		pathSetting("brokerClientCertificateFilePath", &t.toBrokers.CertificateFile, "The certificate to show other brokers. Empty: the broker's own, if client certificates are required."),
		pathSetting("brokerClientKeyFilePath", &t.toBrokers.KeyFile, "That certificate's key."),
		switchSetting("tlsHostnameVerificationEnabled", &t.verifiesNames, "Whether another broker's certificate must be for the host that was dialled."),
		switchSetting("bookkeeper_tlsHostnameVerificationEnabled", &t.verifiesBookieNames, "The same for a bookie's."),
		switchSetting("bookkeeperTLSClientAuthentication", &t.bookiesOn, "Whether a cluster's broker reaches bookies over mutual TLS."),
		pathSetting("bookkeeperTLSTrustCertsFilePath", &t.toBookies.TrustFile, "The authorities of bookies' certificates."),
		pathSetting("bookkeeperTLSCertificateFilePath", &t.toBookies.CertificateFile, "The certificate to show bookies."),
		pathSetting("bookkeeperTLSKeyFilePath", &t.toBookies.KeyFile, "That certificate's key."),
	}, t.remote.table()...)
}

// bookieTable is described in docs/tls.md.
func (t *tlsSettings) bookieTable() []processSetting {
	return []processSetting{
		pathSetting("tlsCertificatePath", &t.serving.CertificateFile, ""),
		pathSetting("tlsKeyStore", &t.serving.KeyFile, ""),
		pathSetting("tlsTrustStore", &t.serving.TrustFile, ""),
		switchSetting("tlsClientAuthentication", &t.serving.RequireClientCertificate, ""),
		switchSetting("onlySecureClientsAllowed", &t.expected, ""),
		parsedSetting("tlsEnabledProtocols", &t.serving.Protocols, certs.ParseProtocols, ""),
		parsedSetting("tlsEnabledCipherSuites", &t.serving.Ciphers, certs.ParseCiphers, ""),
		secondsSetting("tlsCertFilesRefreshDurationSeconds", &t.serving.RefreshInterval, ""),
		switchSetting("tlsHostnameVerificationEnabled", &t.verifiesNames, ""),
		described("tlsProviderFactoryClass", "", "", func(class string) error { // It is what turns BookKeeper's TLS on.
			if t.hasFactory = class != ""; t.hasFactory && class != bookKeeperTLSFactory {
				return errors.New("certificates come only from PEM files")
			}
			return nil
		}),
		switchSetting("httpServerTlsEnable", &t.bookieHTTPS, ""),
		pathSetting("clientCertificatePath", &t.toBookies.CertificateFile, ""),
		pathSetting("clientKeyStore", &t.toBookies.KeyFile, ""),
		pathSetting("clientTrustStore", &t.toBookies.TrustFile, ""),
	}
}

func (t *tlsSettings) servesPlain() bool     { return !t.noPlainService || t.servicePort == "" }
func (t *tlsSettings) servesPlainHTTP() bool { return !t.noPlainWeb || t.webPort == "" }

// withChoices gives files the protocols and ciphers of one use, or else the listeners'.
func (t *tlsSettings) withChoices(files, use certs.Config) certs.Config {
	files.Protocols, files.Ciphers = cmp.Or(use.Protocols, t.serving.Protocols), use.Ciphers
	if use.Ciphers.String() == "" {
		files.Ciphers = t.serving.Ciphers
	}
	return files
}

// validateListeners refuses settings that promise a protection which the listeners would not give.
func (t *tlsSettings) validateListeners() error {
	listens := t.servicePort != "" || t.webPort != ""
	switch {
	case !listens && t.expected:
		return errors.New("tlsEnabled=true needs brokerServicePortTls or webServicePortTls, such as 6651 and 8443")
	case !listens && t.serving.RequireClientCertificate:
		return errors.New("tlsRequireTrustedClientCertOnConnect=true needs brokerServicePortTls or webServicePortTls")
	case listens && (t.serving.CertificateFile == "" || t.serving.KeyFile == ""):
		return errors.New("a TLS port needs tlsCertificateFilePath and tlsKeyFilePath")
	case t.serving.RequireClientCertificate && t.serving.TrustFile == "":
		return errors.New("tlsRequireTrustedClientCertOnConnect=true needs tlsTrustCertsFilePath")
	}
	return cmp.Or(t.serving.CheckChoices(), t.withChoices(t.serving, t.web).CheckChoices(), t.withChoices(t.serving, t.toBrokers).CheckChoices())
}

func (t *tlsSettings) validateClusterBroker() error {
	switch bookies := t.toBookies; {
	case t.brokersOn && (t.servicePort == "" || t.webPort == ""):
		return errors.New("brokerClientTlsEnabled=true needs brokerServicePortTls and webServicePortTls, for other brokers to reach this one")
	case t.bookiesOn && (bookies.CertificateFile == "" || bookies.KeyFile == "" || bookies.TrustFile == ""):
		return errors.New("bookkeeperTLSClientAuthentication=true needs bookkeeperTLSCertificateFilePath, bookkeeperTLSKeyFilePath and bookkeeperTLSTrustCertsFilePath")
	}
	return nil
}

func (t *tlsSettings) validateBookie() error {
	files := t.serving
	wanted := t.expected || t.hasFactory || t.bookieHTTPS || files.RequireClientCertificate || files.CertificateFile+files.KeyFile != ""
	if wanted && (files.CertificateFile == "" || files.KeyFile == "" || files.TrustFile == "") {
		return errors.New("TLS on a bookie needs tlsCertificatePath, tlsKeyStore and tlsTrustStore, each a PEM file")
	}
	return files.CheckChoices()
}
