package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"geminga/impl/host/certs/certstest"
	"geminga/impl/pulsar"
	"geminga/impl/server/servertest"
)

func TestAConnectorShowsEachKindOfCredentials(t *testing.T) {
	t.Chdir(t.TempDir())
	runTokens(t, exitSuccess, "create-secret-key -o secret")
	require.NoError(t, os.WriteFile("users", []byte("root:$apr1$saltsalt$Flu4kgMQW/ootJ9m7dXlV.\n"), 0o600))
	require.NoError(t, os.WriteFile("password", []byte("open:sesame"), 0o600))
	authority := certstest.NewAuthority(t)
	broker, root := authority.Issue("broker"), authority.Issue("root")
	s := servertest.Start(t, "authenticationEnabled=true", "authenticationProviders=token,basic,tls", "tokenSecretKey=secret", "basicAuthConf=users",
		"brokerServicePortTls=0", "tlsCertificateFilePath="+broker.CertificateFile, "tlsKeyFilePath="+broker.KeyFile, "tlsTrustCertsFilePath="+broker.TrustFile)
	for line, want := range map[string]error{
		"":                                     pulsar.ErrUnauthenticated,
		"--user root --password-file password": nil,
		"--token " + runTokens(t, exitSuccess, "create --secret-key secret -s root"):  nil,
		"--tls-cert-file " + root.CertificateFile + " --tls-key-file " + root.KeyFile: nil,
	} {
		var flags connectFlags
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.register(set)
		require.NoError(t, set.Parse(append(strings.Fields(line), "--url", s.SecureURL(), "--tls-trust-cert-path", root.TrustFile)))
		client, err := flags.open(nil)
		require.NoError(t, err)
		_, err = client.Partitions(t.Context(), "t")
		client.Close()
		require.ErrorIs(t, err, want, line)
	}
}
