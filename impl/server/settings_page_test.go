package server_test

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/server"
)

var update = flag.Bool("update", false, "write docs/settings.md")

const settingsPreamble = "# Settings\n\n" +
	"<!-- Written by `go generate ./impl/server`. -->\n\n" +
	"Give a setting with `--set KEY=VALUE`, or in a file with `--config`, which reads Pulsar's `standalone.conf` and names\n" +
	"the keys that have no meaning here in one warning, with a suggestion for a near miss. A security setting that cannot be\n" +
	"honoured [stops the start](tls.md#pulsars-files). A key is Pulsar's or BookKeeper's wherever they have one.\n\n" +
	"A file is in UTF-8, or in UTF-16 with a byte order mark, with any line ends. A value with quotes around it or a comment\n" +
	"after it is refused, since Pulsar would take those as part of it.\n\n" +
	"An empty value in a file leaves the default. Pulsar's stock files have `bindAddress=0.0.0.0`, which opens the server to the network.\n\n" +
	"A bare number is in the unit that its key or its meaning names. A size may name its own (`64KiB`), and so may a time (`250ms`).\n" +
	"Namespaces and topics can override the defaults of [policies](policies.md).\n\n" +
	"| key | default | meaning |\n|---|---|---|\n"

func settingsPage() string {
	standalone, cluster := server.StandaloneConfig(), server.BrokerConfig()
	page, inCluster := []byte(settingsPreamble), cluster.Describe()
	for i, described := range standalone.Describe() {
		value := described.Value
		if other := inCluster[i].Value; other != value {
			value += " (" + other + " in a cluster)"
		}
		page = fmt.Appendf(page, "| `%s` | %s | %s |\n", described.Key, value, described.Meaning)
	}
	return string(page)
}

func TestTheSettingsPageIsFresh(t *testing.T) {
	const path = "../../docs/settings.md"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(settingsPage()), 0o600))
	}
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, settingsPage(), string(written), "run: go generate ./impl/server")
}
