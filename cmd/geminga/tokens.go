package main

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/spf13/cobra"

	"geminga/cmd/geminga/admin"
	"geminga/impl/auth"
)

const algorithmFlag = "signature-algorithm"

func newTokensCommand() *cobra.Command {
	command := admin.NewGroup("tokens", "Make JSON web tokens, and the keys that sign them")
	command.AddCommand(newCreateTokenCommand(), newCreateSecretKeyCommand(), newCreateKeyPairCommand())
	return command
}

type tokenFlags struct{ subject, secretKey, privateKey, algorithm, expiry, audience string }

func newCreateTokenCommand() *cobra.Command {
	var f tokenFlags
	command := &cobra.Command{
		Use:     "create --subject ROLE --secret-key KEY",
		Short:   "Print a token for a role",
		Long:    "Print a token for a role. A KEY is a path, file:///PATH or data:;base64,KEY.",
		Example: "  geminga tokens create --secret-key secret.key --subject billing --expiry-time 30d",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			token, err := f.sign(time.Now())
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), token)
			}
			return err
		},
	}
	set := command.Flags()
	set.StringVarP(&f.subject, "subject", "s", "", "the `ROLE` that the token proves")
	set.StringVar(&f.secretKey, "secret-key", "", "the secret `KEY` that brokers have as tokenSecretKey")
	set.StringVar(&f.privateKey, "private-key", "", "in its place, the private `KEY` of their tokenPublicKey, as PKCS #8 in DER or PEM")
	set.StringVarP(&f.algorithm, algorithmFlag, "a", "", "`ALGORITHM`, if not HS256, RS256 or that of the key's curve")
	set.StringVarP(&f.expiry, "expiry-time", "e", "", "how long the token is good, as a `TIME` such as 90s, 12h, 30d or 1y; without it, for ever")
	set.StringVar(&f.audience, "audience", "", "the `NAME` that brokers have as tokenAudience")
	return command
}

func (f *tokenFlags) sign(now time.Time) (string, error) {
	if err := auth.Role(f.subject).Validate(); err != nil {
		return "", usageErrorf("--subject: %w", err)
	}
	claims := jwt.RegisteredClaims{Subject: f.subject}
	if f.audience != "" {
		claims.Audience = []string{f.audience}
	}
	if f.expiry != "" {
		life, err := parseLifetime(f.expiry)
		if err != nil {
			return "", err
		}
		claims.ExpiresAt = jwt.NewNumericDate(now.Add(life))
	}
	key, algorithms, err := f.key()
	if err != nil {
		return "", err
	}
	algorithm := cmp.Or(f.algorithm, algorithms[0])
	if !slices.Contains(algorithms, algorithm) {
		return "", usageErrorf("--%s: this key is for %s", algorithmFlag, strings.Join(algorithms, ", "))
	}
	return jwt.NewWithClaims(jwt.GetSigningMethod(algorithm), claims).SignedString(key)
}

// key also returns the algorithms that it suits, the usual one first.
func (f *tokenFlags) key() (key crypto.PrivateKey, algorithms []string, err error) {
	if (f.secretKey == "") == (f.privateKey == "") {
		return nil, nil, usageErrorf("give one of --secret-key and --private-key")
	}
	content, err := auth.Source(f.secretKey + f.privateKey).Read(os.ReadFile)
	if err != nil {
		return nil, nil, fmt.Errorf("read the key: %w", err)
	}
	encoded := []byte(content)
	if f.secretKey != "" {
		if len(encoded) < auth.SecretKeyBytesMin {
			return nil, nil, fmt.Errorf("a secret key must have at least %d bytes", auth.SecretKeyBytesMin)
		}
		return encoded, auth.SecretAlgorithms(len(encoded)), nil
	}
	if block, _ := pem.Decode(encoded); block != nil {
		encoded = block.Bytes
	}
	key, _ = x509.ParsePKCS8PrivateKey(encoded) // What fails is of neither kind.
	for _, algorithm := range auth.PublicAlgorithms() {
		_, isRSA := key.(*rsa.PrivateKey)
		onCurve, isECDSA := key.(*ecdsa.PrivateKey)
		if curve := curveOf(algorithm); isRSA && curve == nil || isECDSA && curve == onCurve.Curve {
			algorithms = append(algorithms, algorithm)
		}
	}
	if len(algorithms) == 0 {
		return nil, nil, errors.New("the private key is not RSA or ECDSA in PKCS #8 form, with no password")
	}
	return key, algorithms, nil
}

// curveOf is nil for RSA.
func curveOf(algorithm string) elliptic.Curve {
	return map[string]elliptic.Curve{"ES256": elliptic.P256(), "ES384": elliptic.P384(), "ES512": elliptic.P521()}[algorithm]
}

func parseLifetime(text string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 100 * 365 * 24 * time.Hour
	life, _ := time.ParseDuration(text) // Zero is refused below.
	for suffix, unit := range map[string]time.Duration{"": time.Second, "d": day, "w": 7 * day, "y": 365 * day} {
		if digits, has := strings.CutSuffix(text, suffix); has {
			if count, err := strconv.ParseInt(digits, 10, 64); err == nil && count > 0 && count <= int64(longest/unit) {
				life = time.Duration(count) * unit
			}
		}
	}
	if life < time.Second || life > longest {
		return 0, usageErrorf("--expiry-time %q is not a time from 1s to 100y", text)
	}
	return life, nil
}

func newCreateSecretKeyCommand() *cobra.Command {
	var output, algorithm string
	var encode bool
	command := &cobra.Command{
		Use:     "create-secret-key --output FILE",
		Short:   "Make a key that both signs and checks tokens",
		Example: "  geminga tokens create-secret-key --output secret.key",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			key := make([]byte, map[string]int{"HS256": 32, "HS384": 48, "HS512": 64}[algorithm])
			if len(key) == 0 {
				return usageErrorf("--%s %q is not HS256, HS384 or HS512", algorithmFlag, algorithm)
			}
			_, _ = rand.Read(key) // It never fails.
			if encode {
				key = base64.StdEncoding.AppendEncode(nil, key)
			}
			switch {
			case output != "":
				return createKeyFile(output, key)
			case encode:
				key = append(key, '\n')
			case isTerminal(command.OutOrStdout()):
				return usageErrorf("a key is not text: give --output or --base64")
			}
			_, err := command.OutOrStdout().Write(key)
			return err
		},
	}
	set := command.Flags()
	set.StringVarP(&output, "output", "o", "", "write it to the new `FILE`, and not to standard output")
	set.BoolVarP(&encode, "base64", "b", false, "write it in base64, to follow data:;base64,")
	set.StringVarP(&algorithm, algorithmFlag, "a", "HS256", "`ALGORITHM` that it must be long enough for: HS256, HS384 or HS512")
	return command
}

func newCreateKeyPairCommand() *cobra.Command {
	var privatePath, publicPath, algorithm string
	command := &cobra.Command{
		Use:   "create-key-pair --output-private-key FILE --output-public-key FILE",
		Short: "Make a private key that signs tokens, and a public one for brokers to check them",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return createKeyPair(algorithm, privatePath, publicPath) },
	}
	set := command.Flags()
	set.StringVar(&privatePath, "output-private-key", "", "new `FILE` for the private key")
	set.StringVar(&publicPath, "output-public-key", "", "new `FILE` for the public key")
	set.StringVarP(&algorithm, algorithmFlag, "a", "RS256", "`ALGORITHM`, which brokers need as tokenPublicAlg: "+strings.Join(auth.PublicAlgorithms(), ", "))
	return command
}

func createKeyPair(algorithm, privatePath, publicPath string) (err error) {
	var key crypto.Signer
	switch curve := curveOf(algorithm); {
	case privatePath == "" || publicPath == "":
		return usageErrorf("--output-private-key and --output-public-key are required")
	case !slices.Contains(auth.PublicAlgorithms(), algorithm):
		return usageErrorf("--%s %q is not one of %s", algorithmFlag, algorithm, strings.Join(auth.PublicAlgorithms(), ", "))
	case curve != nil:
		key, err = ecdsa.GenerateKey(curve, rand.Reader)
	default:
		key, err = rsa.GenerateKey(rand.Reader, map[string]int{"256": 2048, "384": 3072, "512": 4096}[algorithm[2:]])
	}
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err == nil {
		err = createKeyFile(privatePath, private)
	}
	if err != nil {
		return err
	}
	if err := createKeyFile(publicPath, public); err != nil {
		return errors.Join(err, os.Remove(privatePath))
	}
	return nil
}

// createKeyFile never replaces a file: every token that its key has signed would be lost with it.
func createKeyFile(path string, key []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(key)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
