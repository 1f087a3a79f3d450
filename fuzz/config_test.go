package fuzz

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/host/etcd"
	"geminga/impl/server"
)

// A configuration file is read alike however an editor saves it, and what a server says of its settings can be set again.
// The text is also tried as the URL of the metadata store.
func FuzzConfig(f *testing.F) {
	defaults := server.StandaloneConfig()
	for _, setting := range defaults.Describe() {
		f.Add(fmt.Appendf(nil, "%s=%s\n", setting.Key, setting.Value))
	}
	f.Add([]byte("# A comment\n! Another\nclusterName : a\\\n  b\\u00e9\\:\nmaxMesageSize=1\nsuperUserRoles=a, b\ntokenSecretKey=data:;base64,a2V5\n"))
	f.Add([]byte("etcd://a:1,b:2/p/q"))
	path := filepath.Join(f.TempDir(), "standalone.conf")
	read := func(t *testing.T, content []byte) (server.Config, error) {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		config := server.StandaloneConfig()
		_, err := config.ReadFile(path)
		if err == nil {
			err = config.Validate()
		}
		return config, err
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if location, err := etcd.ParseURL(string(content)); err == nil {
			require.Equal(t, location, must(etcd.ParseURL(location.String())))
		}
		config, err := read(t, content)
		for _, saved := range savedOtherwise(content) {
			other, otherErr := read(t, saved)
			require.Equal(t, fmt.Sprint(err), fmt.Sprint(otherErr))
			require.Equal(t, config.Describe(), other.Describe())
		}
		if err != nil {
			return
		}
		again, usual := server.StandaloneConfig(), defaults.Describe()
		for i, setting := range config.Describe() {
			if setting != usual[i] {
				require.NoError(t, again.Set(setting.Key, setting.Value))
				require.Equal(t, setting, again.Describe()[i])
			}
		}
	})
}
