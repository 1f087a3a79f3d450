package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/host/certs/certstest"
	"geminga/impl/server"
)

func TestClientCommandsOverTLS(t *testing.T) {
	authority := certstest.NewAuthority(t)
	broker, alice, config := authority.Issue("broker"), authority.Issue("alice"), server.StandaloneConfig()
	config.DataDir, config.Listen, config.HTTPListen = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	for key, value := range map[string]string{
		"brokerServicePortTls": "0", "tlsRequireTrustedClientCertOnConnect": "true",
		"tlsCertificateFilePath": broker.CertificateFile, "tlsKeyFilePath": broker.KeyFile, "tlsTrustCertsFilePath": broker.TrustFile,
	} {
		require.NoError(t, config.Set(key, value))
	}
	s, err := server.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	require.NoError(t, s.WaitReady(t.Context()))
	secure, plain := terminal{T: t, url: s.SecureURL(), server: s}, terminal{T: t, url: s.URL(), server: s}
	flags := " --tls-trust-cert-path " + alice.TrustFile + " --tls-cert-file " + alice.CertificateFile + " --tls-key-file " + alice.KeyFile

	secure.succeeds("", "produce t -m hello"+flags)
	require.Equal(t, "hello\n", secure.succeeds("", "consume t -s s --position earliest -n 1"+flags))
	secure.succeeds("", "perf e2e p -n 10"+flags)

	code, stderr := secure.runWith(strings.NewReader(""), io.Discard, "produce t -m hello")
	require.Equal(t, exitFailure, code)
	require.Contains(t, stderr, "certificate")
	code, stderr = plain.runWith(strings.NewReader(""), io.Discard, "produce t -m hello"+flags)
	require.Equal(t, 2, code)
	require.Contains(t, stderr, "pulsar+ssl://")
}
