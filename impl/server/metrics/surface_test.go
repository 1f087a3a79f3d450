package metrics_test

import (
	"regexp"
	"strings"
	"testing"

	"geminga/cmd/architecture/surface"
	"geminga/impl/broker"
	"geminga/impl/host/etcd"
	"geminga/impl/server/metrics"
	"geminga/impl/topic"
)

var labelValue = regexp.MustCompile(`="[^"]*"`)

func TestTheSurfaceIsKept(t *testing.T) {
	withOneOfEach := metrics.Snapshot{Bookie: &metrics.Bookie{}, Etcd: &etcd.Stats{}, Broker: &broker.Observation{Topics: []broker.ObservedTopic{{
		Stats: topic.Stats{Subscriptions: make([]topic.SubscriptionStats, 1), Replicators: make([]topic.ReplicatorStats, 1)},
	}}}}
	var lines []string
	var kind string
	for line := range strings.Lines(scrape(t, withOneOfEach, nil)) {
		switch words := strings.Fields(labelValue.ReplaceAllString(line, "")); {
		case strings.HasPrefix(line, "# TYPE "):
			kind = words[3]
		case !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "go_") && !strings.HasPrefix(line, "process_"): // Those are the library's.
			lines = append(lines, words[0]+" "+kind)
		}
	}
	surface.Pin(t, "metrics", lines)
}
