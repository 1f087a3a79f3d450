// Package access holds the flags by which every client command proves who it is, and says whom it
// trusts. They include those of pulsar-admin.
package access

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"geminga/impl/client"
	"geminga/impl/host/certs"
)

// TokenVariable names the environment variable that gives a token where no flag gives credentials.
const TokenVariable = "GEMINGA_TOKEN"

// Flags are a command's credentials and trust, as they were typed.
type Flags struct {
	token, tokenFile, plugin, parameters string
	user, password, passwordFile         string
	trustFile, certificateFile, keyFile  string
}

// Identity is what the flags lead to.
type Identity struct {
	Credentials client.Credentials
	TLS         *certs.Source // Nil unless a URL is secure.
	Files       certs.Config  // What that was read from.
}

// Register adds the flags to a command's.
func (f *Flags) Register(set *pflag.FlagSet) {
	set.StringVar(&f.token, "token", "", "JSON web `TOKEN`; other users can see a flag, so prefer --token-file or $"+TokenVariable)
	set.StringVar(&f.tokenFile, "token-file", "", "`FILE` that holds a token, and is read again when that expires")
	set.StringVar(&f.user, "user", "", "`NAME` for basic authentication")
	set.StringVar(&f.passwordFile, "password-file", "", "`FILE` that holds that user's password")
	set.StringVar(&f.plugin, "auth-plugin", "", "Pulsar's `CLASS` for --auth-params: AuthenticationToken (the default), AuthenticationTls or AuthenticationBasic")
	set.StringVar(&f.parameters, "auth-params", "", "`PARAMETERS` of that class, such as token:TOKEN or file:///PATH")
	set.StringVar(&f.trustFile, "tls-trust-cert-path", "", "PEM `FILE` of the authorities to trust, in place of the system's")
	set.StringVar(&f.certificateFile, "tls-cert-file", "", "PEM `FILE` of a client certificate")
	set.StringVar(&f.keyFile, "tls-key-file", "", "PEM `FILE` of that certificate's key")
	set.Bool("tls-enable-hostname-verification", true, "")
	set.Lookup("tls-enable-hostname-verification").Hidden = true // Names are always verified.
}

// Check finds the mistakes that need no file to be read. Secure says whether the URL asks for TLS:
// someone who names TLS files does not mean to send everything in the clear.
func (f *Flags) Check(secure bool) error {
	plain, err := f.expand()
	if err == nil && !secure && plain.trustFile+plain.certificateFile != "" {
		return errors.New("the --tls flags need a URL that begins with pulsar+ssl:// or https://")
	}
	return err
}

// expand turns --auth-params into the plain flags that mean the same.
func (f Flags) expand() (Flags, error) {
	if given := slices.DeleteFunc([]string{f.token, f.tokenFile, f.user, f.parameters}, func(text string) bool { return text == "" }); len(given) > 1 {
		return f, errors.New("give only one of --token, --token-file, --user and --auth-params")
	}
	if (f.user == "") != (f.passwordFile == "") {
		return f, errors.New("--user and --password-file must be given together")
	}
	class := f.plugin[strings.LastIndexByte(f.plugin, '.')+1:]
	switch named := parseParameters(f.parameters); {
	case f.parameters == "" && class != "":
		return f, errors.New("--auth-plugin needs --auth-params")
	case f.parameters == "":
	case class == "" || class == "AuthenticationToken":
		if f.tokenFile = strings.TrimPrefix(named["file"], "//"); f.tokenFile == "" {
			f.token = cmp.Or(named["token"], f.parameters)
		}
	case class == "AuthenticationTls":
		if f.certificateFile, f.keyFile = named["tlsCertFile"], named["tlsKeyFile"]; f.certificateFile == "" {
			return f, errors.New("--auth-params must be tlsCertFile:FILE,tlsKeyFile:FILE")
		}
	case class == "AuthenticationBasic":
		if f.user, f.password = named["userId"], named["password"]; f.user == "" {
			return f, errors.New(`--auth-params must be {"userId":"NAME","password":"PASSWORD"}`)
		}
	default:
		return f, fmt.Errorf("--auth-plugin %q is not AuthenticationToken, AuthenticationTls or AuthenticationBasic", f.plugin)
	}
	if (f.certificateFile == "") != (f.keyFile == "") {
		return f, errors.New("a client certificate needs both its file and its key's")
	}
	return f, nil
}

// parseParameters takes a JSON object, or NAME:VALUE pairs with commas between.
func parseParameters(text string) map[string]string {
	named := map[string]string{}
	if json.Unmarshal([]byte(text), &named) == nil {
		return named
	}
	for pair := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(pair, ":")
		named[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return named
}

// Open reads the files that the flags name. It follows Check.
func (f *Flags) Open(secure bool) (id Identity, err error) {
	plain, err := f.expand()
	if err == nil && secure {
		id.Files = certs.Config{TrustFile: plain.trustFile, CertificateFile: plain.certificateFile, KeyFile: plain.keyFile}
		if id.TLS, err = certs.Open(id.Files, nil); err != nil {
			err = fmt.Errorf("read the TLS files: %w", err)
		}
	}
	if err == nil {
		id.Credentials, err = plain.credentials()
	}
	return id, err
}

// credentials fall back on the client certificate, and then on the environment.
func (f Flags) credentials() (client.Credentials, error) {
	switch {
	case f.token != "":
		return client.Token(strings.TrimSpace(f.token)), nil
	case f.tokenFile != "":
		supply, err := Renewable(f.tokenFile, f.readToken)
		return client.TokenFrom(supply), err
	case f.passwordFile != "":
		password, err := readSecret("the password's file", f.passwordFile)
		return client.Basic(f.user, password), err
	case f.user != "":
		return client.Basic(f.user, f.password), nil
	case f.certificateFile != "":
		return client.Certificate(), nil
	case os.Getenv(TokenVariable) != "":
		return client.Token(strings.TrimSpace(os.Getenv(TokenVariable))), nil
	}
	return client.Credentials{}, nil
}

func (f Flags) readToken() (string, error) {
	content, err := readSecret("the token's file", f.tokenFile)
	if err != nil {
		return "", err
	}
	words := strings.Fields(content)
	if len(words) != 1 {
		return "", errors.New("the token's file must hold one token")
	}
	return words[0], nil
}
