package fuzz

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/auth"
	"geminga/impl/client"
	"geminga/impl/connector/database"
	"geminga/impl/function"
	"geminga/impl/function/builtin"
	"geminga/impl/meta"
	"geminga/impl/wasm/abi"
	"geminga/impl/wire"
)

// shortFormats are the parsers that are too small for a target each.
var shortFormats = []struct {
	check func(*testing.T, string)
	seeds []string
}{
	{checkTopicName, []string{"a", "t/n/é%2F..-partition-3", "non-persistent://t/n/a-partition-0-partition-1"}},
	{checkURLs, []string{"pulsar+ssl://a:1,[::1]/", "mysql+ssl://u@h:1/d"}},
	{checkToken, []string{auth.IssueToken(tokenKey, "r", 0), `{"alg":"HS256"}|{"sub":["r"],"exp":2e9,"nbf":1}`}},
	{checkSecrets, []string{"data:;base64,a2V5", "# Users\r\nu:$apr1$salt$0123456789012345678901\r\n"}},
	{checkMessageID, []string{string(must(client.EntryID(wire.Latest()).MarshalBinary()))}},
	{checkModuleMessage, []string{string((&abi.Message{Topic: []byte("t"), Properties: [][]byte{[]byte("k"), nil}}).Append(nil))}},
	{checkPaths, []string{`a.*.c|{"a":[{"b":{"c":1}},"x"],"a.b":{}}`, `**.n>=1.5e3|[{"n":"2000"},{"n":[null,true]}]`}},
}

// Names, URLs, tokens, secrets, message ids, the messages of modules, and the paths of mask and filter.
func FuzzShortFormats(f *testing.F) {
	for i, format := range shortFormats {
		for _, seed := range format.seeds {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, format uint8, text string) {
		shortFormats[int(format)%len(shortFormats)].check(t, text)
	})
}

// A topic has one name, and its metadata key stays one part below its namespace.
func checkTopicName(t *testing.T, text string) {
	name, err := wire.ParseTopic(text)
	if err != nil {
		require.NotContains(t, err.Error(), "\n")
		return
	}
	require.Equal(t, name, must(wire.ParseTopic(name.String())))
	if name.Partition() != wire.NoPartition {
		require.Equal(t, name, name.Base().WithPartition(name.Partition()))
	}
	key := meta.NewTopicKey(meta.NamespaceName(name.Namespace()), name.Local())
	require.Equal(t, 2, strings.Count(string(key), "/"))
	if !name.Persistent() {
		key = key.NonPersistent()
	}
	require.Equal(t, name.String(), must(key.FullName()))
}

func checkURLs(t *testing.T, text string) {
	if config, err := client.ConfigFor(text); err == nil {
		require.Equal(t, config.ServiceAddresses, must(client.ConfigFor("pulsar://"+strings.Join(config.ServiceAddresses, ",")+"/")).ServiceAddresses)
	}
	if _, err := database.Parse("mysql://u:hunter2@" + text); err != nil {
		require.NotContains(t, err.Error(), "hunter2")
	}
	if server, err := database.Parse(text); err == nil {
		require.Equal(t, strings.HasPrefix(strings.ToLower(text), "mysql+ssl"), server.TLS != nil)
	}
}

const tokenKey = "0123456789abcdef0123456789abcdef"

// The text is tried as a token, and then signed, as a header and claims with a bar between.
func checkToken(t *testing.T, text string) {
	const now = 1_800_000_000_000
	authenticate := func(key auth.Secret, token string) (auth.Caller, error) {
		guard := must(auth.NewGuard(auth.Config{Authenticate: true, Methods: []auth.Method{auth.ByToken}, Tokens: auth.TokenConfig{SecretKey: key}}))
		return guard.Authenticate(auth.Credentials{Method: auth.ByToken, Data: auth.Secret(token)}, now)
	}
	header, claims, _ := strings.Cut(text, "|")
	encode, mac := base64.RawURLEncoding.EncodeToString, hmac.New(sha256.New, []byte(tokenKey))
	signed := encode([]byte(header)) + "." + encode([]byte(claims))
	mac.Write([]byte(signed))
	signed += "." + encode(mac.Sum(nil))
	for _, token := range []string{text, signed} {
		_, err := authenticate("another "+tokenKey, token)
		require.ErrorIs(t, err, auth.ErrUnauthenticated)
	}
	if caller, err := authenticate(tokenKey, signed); err == nil {
		require.NoError(t, caller.Role.Validate())
		require.True(t, caller.Expires == 0 || caller.Expires > now, "an expired token was taken")
	}
}

func checkSecrets(t *testing.T, text string) {
	require.Equal(t, text, string(must(auth.Inline([]byte(text)).Read(nil))))
	if _, err := auth.Source(text + "hunter2").Read(nil); err != nil {
		require.NotContains(t, err.Error(), "hunter2")
	}
	read := func(file string) error {
		_, err := auth.NewGuard(auth.Config{Authenticate: true, Methods: []auth.Method{auth.ByPassword}, Passwords: auth.Secret(file)})
		return err
	}
	require.Equal(t, read(text), read(strings.ReplaceAll(text, "\n", "\r\n")))
}

func checkMessageID(t *testing.T, text string) {
	var id, again client.MessageID
	if id.UnmarshalBinary([]byte(text)) == nil {
		require.NoError(t, again.UnmarshalBinary(must(id.MarshalBinary())))
		require.Equal(t, id, again)
	}
}

func checkModuleMessage(t *testing.T, text string) {
	if message, err := abi.Parse([]byte(text)); err == nil {
		require.Equal(t, text, string(message.Append(nil)))
	}
}

// The text is a path or a condition, a bar, and a document. Both functions read just the JSON objects and arrays.
func checkPaths(t *testing.T, text string) {
	path, document, _ := strings.Cut(text, "|")
	body := []byte(strings.TrimPrefix(document, "\ufeff"))
	readable := document == "" || json.Valid(body) && bytes.Equal(body, bytes.ToValidUTF8(body, nil)) && bytes.ContainsAny(bytes.TrimSpace(body)[:1], "{[")
	check := func(handle function.Handler) {
		err := handle(nil, &function.Call{Message: &client.Message{Value: []byte(document)}})
		require.Equal(t, readable, err == nil, "%v", err)
	}
	if mask, err := builtin.NewMask([]string{path}); err == nil {
		check(mask.Handle)
	}
	if filter, err := builtin.NewFilter([]string{path}); err == nil {
		check(filter.Handle)
	}
}
