package server_test

import (
	"regexp"
	"testing"

	"geminga/cmd/architecture/surface"
	"geminga/impl/server"
)

// A default is pinned unless it is a size, a count or a time, which may be tuned. Ports and quorums may not.
var (
	tunableValue = regexp.MustCompile(`^[1-9][0-9]*([a-zA-Z][0-9a-zA-Z.]*)?$`)
	fixedKey     = regexp.MustCompile(`Port$|Quorum$|^defaultNumPartitions$`)
)

func TestTheSurfaceIsKept(t *testing.T) {
	var lines []string
	for role, config := range map[string]server.Config{"standalone": server.StandaloneConfig(), "broker": server.BrokerConfig(), "bookie": server.BookieConfig()} {
		for _, setting := range config.Describe() {
			line := role + " " + setting.Key
			if !tunableValue.MatchString(setting.Value) || fixedKey.MatchString(setting.Key) {
				line += "=" + setting.Value
			}
			lines = append(lines, line)
		}
	}
	surface.Pin(t, "settings", lines)
}
