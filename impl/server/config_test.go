package server_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"geminga/impl/node"
	"geminga/impl/server"
)

func readConfig(t *testing.T, content string) (server.Config, []string, error) {
	path := filepath.Join(t.TempDir(), "standalone.conf")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	config := server.StandaloneConfig()
	ignored, err := config.ReadFile(path)
	return config, ignored, err
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestConfigFilesAsPeopleSaveThem(t *testing.T) {
	want := server.StandaloneConfig()
	require.NoError(t, want.Set("clusterName", "é=a:b"))
	for name, content := range map[string]string{
		"no final newline":     "clusterName=é=a:b",
		"byte order mark":      "\ufeffclusterName=é=a:b\n",
		"CRLF":                 "# one\r\n\r\nclusterName=é=a:b\r\n",
		"CR":                   "# one\rclusterName=é=a:b\r",
		"UTF-16 little-endian": inUTF16("clusterName=é=a:b\r\n", binary.LittleEndian),
		"UTF-16 big-endian":    inUTF16("clusterName=é=a:b\r\n", binary.BigEndian),
		"spaces":               " \tclusterName \t=  é=a:b \t\n   \n",
		"comments":             "  # clusterName=x \\\nclusterName=é=a:b\n! maxMessageSize=1\n",
		"colon and escapes":    `clusterName: é\=a\:b`,
		"saved by Java":        `clusterName=\u00E9\=a\:b`,
		"two files joined":     "\ufeffclusterName=a\n\ufeffclusterName=é=a:b\n",
		"continued line":       "clusterName=é=\\\n    a:b\n",
		"last mention counts":  "clusterName=not valid\nclusterName=é=a:b\n",
		"empty is the default": "maxMessageSize=9\nmaxMessageSize=\nbindAddress= \nclusterName=é=a:b\n",
	} {
		got, ignored, err := readConfig(t, content)
		require.NoError(t, err, name)
		require.Empty(t, ignored, name)
		require.Equal(t, want, got, name)
	}
}

func TestKeysWithNoMeaningAreNamedOnce(t *testing.T) {
	got, ignored, err := readConfig(t, "zookeeperServers=\nnumIOThreads=4\nnumIOThreads=8 # a comment\n")
	require.NoError(t, err)
	require.Equal(t, []string{"zookeeperServers", "numIOThreads"}, ignored)
	require.Equal(t, server.StandaloneConfig(), got)
	require.ErrorIs(t, got.Set("numIOThreads", "4"), node.ErrUnknownSetting)
}

func TestAMistakeIsReportedWithItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"# one\r\n\r\nmaxMessageSize=big":         `line 3: maxMessageSize="big"`,
		`superUserRoles="root,ada"`:               "line 1: superUserRoles: a value takes no quotes",
		"superUserRoles=root # all":               "line 1: superUserRoles: a comment needs a line of its own",
		"clusterName=caf\xe9":                     "line 1: clusterName: its value is not UTF-8",
		"a=\\\nb\nwebServicePort=70000":           `line 3: webServicePort: "70000"`,
		"dbStorage_readAheadCacheMaxSizeMb=0":     `line 1: dbStorage_readAheadCacheMaxSizeMb: "0"`,
		"bindAddress=[::1]":                       `line 1: bindAddress: "[::1]"`,
		"clusterName=a\nthis line assigns no key": "line 2: expected KEY=VALUE",
		"a\x00=\x00b\x00":                         "line 1: this is not text",
		"=value":                                  "line 1: expected KEY=VALUE",
	} {
		_, _, err := readConfig(t, content)
		require.ErrorContains(t, err, "standalone.conf, "+want)
	}
}

func TestSettingsOfTheProcess(t *testing.T) {
	got, _, err := readConfig(t, "brokerServicePort=1\nbindAddress=::1\nwebServicePort=2\ndbStorage_readAheadCacheMaxSizeMb=3")
	require.NoError(t, err)
	require.Equal(t, "[::1]:1", got.Listen)
	require.Equal(t, "[::1]:2", got.HTTPListen)
	require.Equal(t, "3", valueOf(got, "dbStorage_readAheadCacheMaxSizeMb"))
}

func TestSecurityThatCannotBeHonouredStopsTheStart(t *testing.T) {
	const tokens = "authenticationEnabled=true\nauthenticationProviders=token\n"
	for content, want := range map[string]string{
		"authorizationEnabled=true":                     "needs authenticationEnabled",
		"authenticationEnabled=true":                    "needs authenticationProviders",
		tokens:                                          "exactly one of",
		tokens + "tokenSecretKey=data:,hunter2":         "at least 32 bytes",
		tokens + "tokenSecretKey=hunter2!":              "cannot be read as a file",
		tokens + "tokenPublicKey=data:;base64,hunter2!": "not base64",
		"tokenSecretKey=file:///dev/null/unused":        "data directory",
	} {
		config, _, err := readConfig(t, content)
		require.NoError(t, err)
		config.DataDir = filepath.Join(os.DevNull, "data") // Ends the start before anything listens.
		_, err = server.Start(t.Context(), config)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func valueOf(config server.Config, key string) string {
	all := config.Describe()
	return all[slices.IndexFunc(all, func(s server.Setting) bool { return s.Key == key })].Value
}

func TestAConfigThatLacksSomethingSaysWhat(t *testing.T) {
	joined, bookie := testConfig(t), server.BookieConfig()
	joined.Metadata, bookie.Metadata = "etcd://127.0.0.1:1", "etcd://127.0.0.1:1"
	for want, config := range map[string]server.Config{
		"must come from StandaloneConfig": {DataDir: t.TempDir()},
		"Metadata must be empty":          joined,
		"the Metadata URL":                server.BrokerConfig(),
		"DataDir must name":               bookie,
	} {
		_, err := server.Start(t.Context(), config)
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, new(server.Config).Set("clusterName", "a"), "must come from StandaloneConfig")
}
