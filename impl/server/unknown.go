package server

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// unsupported is a security setting of Pulsar's or BookKeeper's that we cannot honour. To ignore
// it would give a server that protects less than its file says.
type unsupported struct {
	keys     []string
	harmless []string // Besides the empty value.
	advice   string
}

func unsupportedSettings() []unsupported {
	off := []string{"false"}
	return []unsupported{
		{[]string{"tlsEnabledWithKeyStore", "brokerClientTlsEnabledWithKeyStore"}, off, "convert the key stores to PEM files"},
		{[]string{"bookkeeperTLSKeyFileType", "bookkeeperTLSTrustCertTypes"}, []string{"PEM"}, "convert the key stores to PEM files"},
		{[]string{"httpServerKeyStorePath", "httpServerTrustStorePath"}, nil, "a bookie's HTTPS uses tlsCertificatePath and tlsKeyStore"},
		{[]string{"bookkeeperTLSKeyStorePasswordPath", "bookkeeperTLSTrustStorePasswordPath"}, nil, "use PEM files with no password"},
		{[]string{"tlsAllowInsecureConnection"}, off, "certificates are always verified, so add their authority to the trusted ones"},
		{[]string{"replicationTlsEnabled"}, off, "set brokerClientTlsEnabled in the record of each other cluster"},
		{[]string{"tlsProvider", "webServiceTlsProvider", "brokerClientSslProvider"}, []string{"OpenSSL", "JDK", "SunJSSE", "Conscrypt"}, "TLS is always Go's"},
		{[]string{"sslFactoryPlugin", "brokerClientSslFactoryPlugin"}, []string{"org.apache.pulsar.common.util.DefaultPulsarSslFactory"}, "certificates come only from PEM files"},
		{[]string{"bookkeeperTLSProviderFactoryClass"}, []string{bookKeeperTLSFactory}, "certificates come only from PEM files"},
		{[]string{"bookkeeperClientAuthenticationPlugin", "bookieAuthProviderFactoryClass", "authorizedRoles"}, []string{"null"}, "a bookie admits by mutual TLS alone, so give bookies an authority of their own"},
		{[]string{"proxyRoles"}, nil, "a proxy's clients would all have the proxy's rights"},
		{[]string{"authenticateOriginalAuthData"}, off, "a proxy's clients would all have the proxy's rights"},
		{[]string{"tokenSettingPrefix"}, nil, "give the token settings with no prefix"},
		{[]string{"encryptionRequireOnProducer"}, off, "the broker does not check that messages are encrypted"},
		{[]string{"brokerInterceptors", "entryFilterNames"}, nil, "Java plugins cannot run here, so what they refuse or hide would get through"},
	}
}

var securityKey = regexp.MustCompile(`(?i)tls|authenticat|authoriz|token|role|authconf`)

// explainUnknown returns what to say of a key that has no meaning here. Only the error that it
// was given, which wraps node.ErrUnknownSetting, may be ignored. The value may be a secret.
func (c *Config) explainUnknown(key, value string, unknown error) error {
	for _, u := range unsupportedSettings() {
		if !slices.Contains(u.keys, key) {
			continue
		}
		if value == "" || slices.ContainsFunc(u.harmless, func(harmless string) bool { return strings.EqualFold(harmless, value) }) {
			return unknown
		}
		return fmt.Errorf("%s asks for security that is not supported: %s", key, u.advice)
	}
	switch meant := c.suggest(key); {
	case meant == "":
		return unknown
	case securityKey.MatchString(meant) && value != "" && !strings.EqualFold(value, "false"):
		return fmt.Errorf("%q is no setting, and too like a security setting to ignore: did you mean %s?", key, meant)
	default:
		return fmt.Errorf("%w: did you mean %s?", unknown, meant)
	}
}

func (c *Config) warnOfIgnored(keys []string) {
	if len(keys) == 0 {
		return
	}
	var attributes []any
	var suggestions []string
	for _, key := range keys {
		if meant := c.suggest(key); meant != "" {
			suggestions = append(suggestions, fmt.Sprintf("%s: did you mean %s?", key, meant))
		}
	}
	if len(suggestions) > 0 { // First, because a real file has hundreds of keys.
		attributes = append(attributes, "near_misses", strings.Join(suggestions, " "))
	}
	c.log().Warn("ignoring settings that have no meaning here", append(attributes, "keys", strings.Join(keys, ","))...)
}

// suggest returns the setting that an unknown key is most likely a misspelling of, or nothing.
func (c *Config) suggest(key string) (meant string) {
	other := BookieConfig()
	if c.isBookie() {
		other = BrokerConfig()
	}
	if key == other.portKeys.protocol || key == other.portKeys.http || slices.ContainsFunc(other.tlsTable(), func(s processSetting) bool { return s.Key == key }) {
		return "" // The roles may share a file.
	}
	given := spelling(key)
	least := min((len(given)+1)/6, 2) + 1 // The shorter the key, the fewer the slips that leave it recognisable.
	for _, known := range c.Describe() {
		if key == "bindAddresses" || strings.Replace(key, "Min", "Max", 1) == known.Key {
			continue // Pulsar has these too, so they are no slips.
		}
		if wanted := spelling(known.Key); max(len(wanted)-len(given), len(given)-len(wanted)) < least {
			if slips := editDistance(given, wanted); slips < least {
				meant, least = known.Key, slips
			}
		}
	}
	return meant
}

// spelling drops what varies between styles, such as max_message_size and PULSAR_PREFIX_maxMessageSize.
func spelling(key string) []rune {
	letters := []rune(strings.ToLower(strings.TrimPrefix(strings.TrimPrefix(key, "export "), "PULSAR_PREFIX_")))
	return slices.DeleteFunc(letters, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// editDistance counts insertions, deletions and replacements.
func editDistance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
