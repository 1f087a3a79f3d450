package server

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/host/certs"
	"geminga/impl/host/certs/certstest"
	"geminga/impl/pulsar"
	"geminga/impl/wire"
)

// onFreePorts applies KEY=VALUE settings to a configuration that listens on loopback.
func onFreePorts(t *testing.T, config Config, settings ...string) Config {
	config.DataDir, config.Listen, config.HTTPListen = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		require.NoError(t, config.Set(key, value))
	}
	return config
}

func servingWith(files certs.Config, more ...string) []string {
	return append([]string{
		"brokerServicePortTls=0", "webServicePortTls=0", "tlsCertRefreshCheckDurationSec=0",
		"tlsCertificateFilePath=" + files.CertificateFile, "tlsKeyFilePath=" + files.KeyFile, "tlsTrustCertsFilePath=" + files.TrustFile,
	}, more...)
}

func inTime(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func mustServe(t *testing.T, start func() (*Server, error)) *Server {
	s, err := start()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	require.NoError(t, s.WaitReady(inTime(t)))
	return s
}

func standaloneWith(t *testing.T, settings ...string) *Server {
	return mustServe(t, func() (*Server, error) { return Start(t.Context(), onFreePorts(t, StandaloneConfig(), settings...)) })
}

func clientWith(t *testing.T, url string, files certs.Config) pulsar.Client {
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL: url, TLS: pulsar.TLSOptions{TrustFile: files.TrustFile, CertificateFile: files.CertificateFile, KeyFile: files.KeyFile},
	})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// getWith returns the body of a 200, and the name on the server's certificate.
func getWith(t *testing.T, url string, files certs.Config) (body, name string, err error) {
	source, err := certs.Open(files, nil)
	require.NoError(t, err)
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: source.Client(""), DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", "", err
	}
	content, err := io.ReadAll(response.Body)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode, string(content))
	if response.TLS != nil {
		name = response.TLS.PeerCertificates[0].Subject.CommonName
	}
	return string(content), name, err
}

func lookUp(t *testing.T, base, topic string, files certs.Config) (urls map[string]string) {
	body, _, err := getWith(t, base+"/lookup/v2/topic/persistent/public/default/"+topic, files)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(body), &urls))
	return urls
}

func requireCarries(t *testing.T, from, to pulsar.Client, topic string) {
	ctx, value := inTime(t), []byte(strings.Repeat("many records ", 20_000))
	reader, err := to.NewReader(ctx, pulsar.ReaderOptions{Topic: topic})
	require.NoError(t, err)
	producer, err := from.NewProducer(ctx, pulsar.ProducerOptions{Topic: topic})
	require.NoError(t, err)
	_, err = producer.Send(ctx, pulsar.Outgoing{Value: value})
	require.NoError(t, err)
	message, err := reader.Receive(ctx)
	require.NoError(t, err)
	require.Equal(t, value, message.Value)
}

func TestTLSBesideThePlainListeners(t *testing.T) {
	ours := certstest.NewAuthority(t)
	files, trusting := ours.Issue("first"), certs.Config{TrustFile: ours.TrustFile}
	s := standaloneWith(t, servingWith(files)...)
	secure := clientWith(t, s.SecureURL(), trusting)
	requireCarries(t, secure, clientWith(t, s.URL(), certs.Config{}), "a")
	for _, base := range []string{s.HTTPURL(), s.HTTPSURL()} {
		require.Subset(t, lookUp(t, base, "a", trusting),
			map[string]string{"brokerUrl": s.URL(), "brokerUrlTls": s.SecureURL(), "httpUrl": s.HTTPURL(), "httpUrlTls": s.HTTPSURL()})
	}

	renewed := ours.Issue("renewed")
	certstest.Replace(t, files.CertificateFile, renewed.CertificateFile)
	certstest.Replace(t, files.KeyFile, renewed.KeyFile)
	_, name, err := getWith(t, s.HTTPSURL()+"/ready", trusting)
	require.NoError(t, err)
	require.Equal(t, "renewed", name)
	requireCarries(t, secure, clientWith(t, s.SecureURL(), trusting), "b")
}

func TestTLSInsteadOfThePlainListeners(t *testing.T) {
	ours := certstest.NewAuthority(t)
	s := standaloneWith(t, servingWith(ours.Issue("server"), "brokerServicePort=", "webServicePort=", "tlsRequireTrustedClientCertOnConnect=true")...)
	require.Equal(t, listeners{secureService: s.bound.secureService, https: s.bound.https}, s.bound)
	alice := ours.Issue("alice")
	client := clientWith(t, s.URL(), alice)
	requireCarries(t, client, client, "a")
	require.Subset(t, lookUp(t, s.HTTPURL(), "a", alice),
		map[string]string{"brokerUrl": "", "brokerUrlTls": s.SecureURL(), "httpUrl": "", "httpUrlTls": s.HTTPSURL()})

	_, _, err := getWith(t, s.HTTPURL()+"/ready", certs.Config{TrustFile: ours.TrustFile})
	require.Error(t, err)
	requireRefuses(t, s.bound.secureService, certs.Config{TrustFile: ours.TrustFile})
	_, err = pulsar.NewClient(pulsar.ClientOptions{URL: "pulsar://" + s.bound.secureService, TLS: pulsar.TLSOptions{TrustFile: ours.TrustFile}})
	require.ErrorContains(t, err, "not a pulsar+ssl:// URL")
}

// requireRefuses reads, because in TLS 1.3 a client's side of the handshake ends before the verdict.
func requireRefuses(t *testing.T, address string, files certs.Config) {
	source, err := certs.Open(files, nil)
	require.NoError(t, err)
	c, err := host.Dial(inTime(t), address, source)
	require.NoError(t, err)
	defer func() { _ = c.Close() }() // It is broken already.
	require.NoError(t, c.SetDeadline(time.Now().Add(time.Minute)))
	_, err = c.Read(make([]byte, 1))
	require.ErrorContains(t, err, "remote error: tls:")
}

// sharedStore stands in for etcd, so that a cluster's other connections can be tested in one process.
func sharedStore(t *testing.T) func(*Server, Config) error {
	store, err := host.OpenMetadataStore(filepath.Join(t.TempDir(), host.MetadataFileName), func(err error) { t.Error(err) })
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return func(s *Server, _ Config) error { s.metadata = store; return nil }
}

func bookieWith(files certs.Config) []string {
	return []string{
		"tlsClientAuthentication=true", "httpServerTlsEnable=true",
		"tlsCertificatePath=" + files.CertificateFile, "tlsKeyStore=" + files.KeyFile, "tlsTrustStore=" + files.TrustFile,
	}
}

func TestAClusterWithNoPlainConnection(t *testing.T) {
	front, storage, connect := certstest.NewAuthority(t), certstest.NewAuthority(t), sharedStore(t)
	bookie := mustServe(t, func() (*Server, error) {
		return launchBookie(onFreePorts(t, BookieConfig(), bookieWith(storage.Issue("bookie"))...), connect)
	})
	var brokers [2]*Server
	for i := range brokers {
		toBookies := storage.Issue("broker")
		config := onFreePorts(t, BrokerConfig(), servingWith(front.Issue("broker"),
			"brokerServicePort=", "webServicePort=", "tlsRequireTrustedClientCertOnConnect=true",
			"managedLedgerDefaultAckQuorum=1", "managedLedgerDefaultWriteQuorum=1", "bookkeeperTLSClientAuthentication=true",
			"bookkeeperTLSCertificateFilePath="+toBookies.CertificateFile, "bookkeeperTLSKeyFilePath="+toBookies.KeyFile,
			"bookkeeperTLSTrustCertsFilePath="+storage.TrustFile)...)
		brokers[i] = mustServe(t, func() (*Server, error) { return launchBroker(config, connect) })
	}
	ctx, alice := inTime(t), front.Issue("alice")
	client := clientWith(t, brokers[0].URL(), alice)

	// A topic on each broker, so that one is away from the transaction's coordinator.
	var topics []string
	for i := 0; len(topics) < len(brokers) && i < 200; i++ {
		namespace := fmt.Sprint("public/n", i)
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, brokers[0].HTTPURL()+"/admin/v2/namespaces/"+namespace, nil)
		require.NoError(t, err)
		response, err := (&http.Transport{TLSClientConfig: brokers[0].tls.toBrokersHTTPS.Client(""), DisableKeepAlives: true}).RoundTrip(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		owner := brokers[len(topics)]
		body, _, err := getWith(t, owner.HTTPURL()+"/lookup/v2/topic/persistent/"+namespace+"/t", alice)
		require.NoError(t, err)
		if strings.Contains(body, `"`+owner.URL()+`"`) {
			topics = append(topics, namespace+"/t")
		}
	}
	require.Len(t, topics, len(brokers))
	txn, err := client.Begin(ctx, 0)
	require.NoError(t, err)
	for _, topic := range topics {
		producer, err := client.NewProducer(ctx, pulsar.ProducerOptions{Topic: topic})
		require.NoError(t, err)
		_, err = producer.Send(ctx, pulsar.Outgoing{Value: []byte("both or neither"), Txn: txn})
		require.NoError(t, err)
	}
	require.NoError(t, txn.Commit(ctx))
	for _, topic := range topics {
		reader, err := client.NewReader(ctx, pulsar.ReaderOptions{Topic: topic})
		require.NoError(t, err)
		_, err = reader.Receive(ctx)
		require.NoError(t, err)
		_, _, err = getWith(t, brokers[0].HTTPURL()+"/admin/v2/persistent/"+topic+"/stats", alice) // One is forwarded.
		require.NoError(t, err)
	}

	alice.TrustFile = storage.TrustFile
	requireRefuses(t, bookie.bound.service, alice)
	requireRefuses(t, bookie.bound.service, certs.Config{TrustFile: storage.TrustFile})
	_, name, err := getWith(t, bookie.HTTPURL()+"/ready", certs.Config{TrustFile: storage.TrustFile})
	require.NoError(t, err)
	require.Equal(t, "bookie", name)
}

func TestCopiesAreMovedBetweenBookiesOverTLS(t *testing.T) {
	storage, connect := certstest.NewAuthority(t), sharedStore(t)
	startBookie := func() *Server {
		config := onFreePorts(t, BookieConfig(), bookieWith(storage.Issue("bookie"))...)
		return mustServe(t, func() (*Server, error) { return launchBookie(config, connect) })
	}
	first, files := startBookie(), storage.Issue("broker")
	config := onFreePorts(t, BrokerConfig(), "managedLedgerDefaultAckQuorum=1", "managedLedgerDefaultWriteQuorum=1",
		"defaultRetentionTimeInMinutes=-1", "defaultRetentionSizeInMB=-1",
		"bookkeeperTLSClientAuthentication=true", "bookkeeperTLSTrustCertsFilePath="+files.TrustFile,
		"bookkeeperTLSCertificateFilePath="+files.CertificateFile, "bookkeeperTLSKeyFilePath="+files.KeyFile)
	s := mustServe(t, func() (*Server, error) { return launchBroker(config, connect) })
	ctx, client := inTime(t), clientWith(t, s.URL(), certs.Config{})
	producer, err := client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "t"})
	require.NoError(t, err)
	_, err = producer.Send(ctx, pulsar.Outgoing{Value: []byte("the only copy")})
	require.NoError(t, err)
	client.Close()

	startBookie()
	name, err := wire.ParseTopic("t")
	require.NoError(t, err)
	require.NoError(t, s.administer(ctx, func(task *env.Task, admin *broker.Admin) error {
		if err := admin.Unload(task, name); err != nil {
			return err
		}
		id, err := admin.Decommission(task, first.bound.service)
		return cmp.Or(err, admin.AwaitDecommission(task, id))
	}))
	require.NoError(t, first.Stop())
	reader, err := clientWith(t, s.URL(), certs.Config{}).NewReader(ctx, pulsar.ReaderOptions{Topic: "t"})
	require.NoError(t, err)
	message, err := reader.Receive(ctx)
	require.NoError(t, err)
	require.Equal(t, "the only copy", string(message.Value))
}

func TestTLSSettingsThatCannotWorkStopTheStart(t *testing.T) {
	ours := certstest.NewAuthority(t)
	files := ours.Issue("server")
	serverOnly := ours.Issue("server", func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} })
	unreached := func(*Server, Config) error { return io.EOF }
	for want, settings := range map[string][]string{
		"tlsEnabled=true needs":                  {"tlsEnabled=true"},
		"OnConnect=true needs brokerServicePort": {"tlsRequireTrustedClientCertOnConnect=true"},
		"needs tlsCertificateFilePath":           {"brokerServicePortTls=0"},
		"needs tlsTrustCertsFilePath":            servingWith(files, "tlsTrustCertsFilePath=", "tlsRequireTrustedClientCertOnConnect=true"),
		"no such file":                           servingWith(files, "tlsKeyFilePath="+files.KeyFile+".missing"),
		"only TLSv1.2":                           servingWith(files, "tlsProtocols=TLSv1.2", "tlsCiphers=TLS_AES_128_GCM_SHA256"),
		"only TLSv1.3":                           servingWith(files, "webServiceTlsProtocols=TLSv1.2", "tlsCiphers=TLS_AES_128_GCM_SHA256"),
		"brokerClientTlsEnabled=true needs":      {"brokerClientTlsEnabled=true"},
		"needs bookkeeperTLSCertificateFilePath": {"bookkeeperTLSClientAuthentication=true"},
		"lacks clientAuth":                       servingWith(serverOnly, "brokerClientTlsEnabled=true", "tlsRequireTrustedClientCertOnConnect=true"),
	} {
		_, err := launchBroker(onFreePorts(t, BrokerConfig(), settings...), unreached)
		require.ErrorContains(t, err, want)
	}
	for want, settings := range map[string][]string{
		"needs tlsCertificatePath":   {"tlsClientAuthentication=true"},
		"TLS on a bookie needs":      {"tlsProviderFactoryClass=" + bookKeeperTLSFactory},
		"for reaching other bookies": bookieWith(serverOnly),
	} {
		_, err := launchBookie(onFreePorts(t, BookieConfig(), settings...), unreached)
		require.ErrorContains(t, err, want)
	}
}

func TestAnOpenListenerIsWarnedOf(t *testing.T) {
	files := certstest.NewAuthority(t).Issue("server")
	const everywhere, certified = "bindAddress=0.0.0.0", "tlsRequireTrustedClientCertOnConnect=true"
	for i, c := range []struct {
		role     Config
		settings []string
		warned   bool
	}{
		{BrokerConfig(), nil, false},
		{BrokerConfig(), []string{everywhere}, true},
		{BrokerConfig(), []string{everywhere, "authenticationEnabled=true", "authenticationProviders=tls"}, false},
		{BrokerConfig(), servingWith(files, everywhere, "brokerServicePort=", "webServicePort="), true},
		{BrokerConfig(), servingWith(files, everywhere, certified, "brokerServicePort="), true},
		{BrokerConfig(), servingWith(files, everywhere, certified, "brokerServicePort=", "webServicePort="), false},
		{BookieConfig(), nil, false},
		{BookieConfig(), append(bookieWith(files), everywhere, "tlsClientAuthentication=false"), true},
		{BookieConfig(), append(bookieWith(files), everywhere), false},
	} {
		var logged strings.Builder
		config := onFreePorts(t, c.role, c.settings...)
		config.Log = slog.New(slog.NewTextHandler(&logged, nil))
		if config.isBookie() { // Neither step binds anything.
			require.NoError(t, new(Server).openBookieTLS(config))
		} else {
			require.NoError(t, config.secureBroker())
		}
		require.Equal(t, c.warned, strings.Contains(logged.String(), "anyone who can reach"), "case %d", i)
	}
}
