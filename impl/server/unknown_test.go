package server_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/server"
)

func TestANearMissGetsASuggestion(t *testing.T) {
	config := server.StandaloneConfig()
	for key, want := range map[string]string{
		"maxMesageSize": "maxMessageSize", "MAX_MESSAGE_SIZE": "maxMessageSize", "clusterNmae": "clusterName",
		"PULSAR_PREFIX_clusterName": "clusterName", "brokerDeduplicationEnable": "brokerDeduplicationEnabled",
		"numIOThreads": "", "bindAddresses": "", "dispatcherMinReadBatchSize": "", "back": "", "bookiePort": "", "tlsCertificatePath": "",
	} {
		_, suggested, _ := strings.Cut(config.Set(key, "").Error(), "did you mean ")
		require.Equal(t, want, strings.TrimSuffix(suggested, "?"), key)
	}
	err := config.Set("maxMesageSize", "1")
	require.ErrorIs(t, err, server.ErrUnknownSetting)
	require.ErrorContains(t, err, "did you mean maxMessageSize?")
}

func TestUnsupportedSecurityIsNamedWithItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"tlsEnabledWithKeyStore=true":               "tlsEnabledWithKeyStore asks for security",
		"tlsAllowInsecureConnection=TRUE":           "always verified",
		"bookkeeperTLSKeyFileType=JKS":              "PEM",
		"tlsProvider=BCFIPS":                        "always Go's",
		"proxyRoles=hunter2":                        "proxy's rights",
		"authenticationEnable=true":                 "did you mean authenticationEnabled?",
		"tokenSecretkey=hunter2":                    "did you mean tokenSecretKey?",
		"tlsRequireTrustedClientCertsOnConnect=yes": "did you mean tlsRequireTrustedClientCertOnConnect?",
		"tlsProtocols=TLSv1.1":                      "before TLSv1.2",
	} {
		_, _, err := readConfig(t, "# One\n"+content)
		require.ErrorContains(t, err, "line 2: ")
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestHarmlessSecurityDefaultsAreIgnored(t *testing.T) {
	got, ignored, err := readConfig(t, "tlsEnabledWithKeyStore=false\ntlsKeyStoreType=JKS\nwebServiceTlsProvider=Conscrypt\n"+
		"bookkeeperTLSKeyFileType=PEM\nproxyRoles=\ntlsAllowInsecureConnection=false\nbrokerServicePortTls=\ntlsCiphers=\n")
	require.NoError(t, err)
	require.Len(t, ignored, 6)
	require.Equal(t, server.StandaloneConfig(), got)
}
