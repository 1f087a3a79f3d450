package server_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"geminga/impl/server"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Each has the word odd in it, by which it is found wherever it gets to.
var (
	oddTopics = []string{
		"odd%2F..%2F", "odd%41", "oddA", "odd%", "..odd", `..\odd`, "odd+a b", "odd?force=true#", `odd"} 1 {a="`, "odd\\n", "oddé\u202e日本",
	}
	oddNames = append([]string{
		"odd/../..", "../odd", "/odd/", "odd\r\nX-Forged: 1", "odd\nlevel=ERROR", "odd\x00", "odd\x1b[2J\u009b",
	}, oddTopics...)
)

func answerOf[Body any](t *testing.T, s *server.Server, request string) (body Body) {
	response, text := ask(t, s, request)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s: %s", request, text)
	require.NoError(t, json.Unmarshal([]byte(text), &body))
	return body
}

func TestOddNamesStayNamesEverywhere(t *testing.T) {
	root, config := t.TempDir(), testConfig(t)
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer func() { require.NoError(t, logFile.Close()) }()
	config.DataDir, config.Log = filepath.Join(root, "a", "data"), slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s := mustStart(t, config)
	expectAll(t, s, []expectation{{"PUT N/n", 204, ""}, {"PUT T/n/kept", 204, ""}})

	client := dial(t, s)
	for i, name := range oddNames {
		topic, id := oddTopics[i%len(oddTopics)], client.nextRequest()
		client.add(&pb.CommandSubscribe{Topic: &topic, Subscription: &name, ConsumerName: &name, SubType: pb.CommandSubscribe_Exclusive.Enum(), ConsumerId: id, RequestId: id})
		client.add(&pb.CommandProducer{Topic: &topic, ProducerName: &name, ProducerId: id, RequestId: id})
		client.await(2)
		metadata := wire.Metadata{ProducerName: []byte(name), PublishTime: 1, Key: []byte(name)}
		payload := wire.AppendPayload(nil, &metadata, []wire.Property{{Key: name, Value: name}}, []byte("value"))
		client.frames = append((&wire.Send{Producer: wire.ProducerID(*id)}).AppendHeader(client.frames, len(payload)), payload...)
		client.await(1)
		requireReachedByName(t, s, "persistent/public/default/"+url.PathEscape(topic), name)
	}

	var want []string
	for _, topic := range oddTopics {
		want = append(want, "persistent://public/default/"+topic)
	}
	require.ElementsMatch(t, want, answerOf[[]string](t, s, "GET N/default/topics"))
	requireLabels(t, s)
	expectAll(t, s, []expectation{{"DELETE N/default?force=true", 204, ""}, {"GET N/n/topics", 200, `["persistent://public/n/kept"]`}})
	require.NoError(t, s.Stop())

	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		require.NotContains(t, strings.TrimPrefix(path, root), "odd")
		return err
	}))
	logged, err := os.ReadFile(logFile.Name())
	require.NoError(t, err)
	require.Contains(t, string(logged), "odd")
	for line := range strings.Lines(string(logged)) {
		require.True(t, strings.HasPrefix(line, "time=") && !strings.ContainsFunc(line[:len(line)-1], func(r rune) bool { return !unicode.IsPrint(r) }), "%q", line)
	}
}

// requireReachedByName takes a name that a subscription, its consumer and the producer of its one message all have.
func requireReachedByName(t *testing.T, s *server.Server, topic, name string) {
	type named struct{ ProducerName, ConsumerName string }
	stats := answerOf[struct {
		Publishers    []named
		Subscriptions map[string]struct{ Consumers []named }
	}](t, s, "GET "+topic+"/stats")
	require.Contains(t, stats.Publishers, named{ProducerName: name})
	require.Equal(t, []named{{ConsumerName: name}}, stats.Subscriptions[name].Consumers)

	subscription := topic + "/subscription/" + url.PathEscape(url.QueryEscape(name)) // As Java's client writes it.
	if strings.Contains(name, " ") {
		subscription = strings.ReplaceAll(subscription, "+", "%2B")
	}
	response, body := ask(t, s, "GET "+subscription+"/position/1")
	require.Equal(t, "value", body)
	var properties map[string]string
	require.NoError(t, json.Unmarshal([]byte(response.Header.Get("X-Pulsar-Property")), &properties))
	require.Equal(t, map[string]string{name: name}, properties)
	require.Empty(t, response.Header.Get("X-Forged"))
	require.NotContains(t, fmt.Sprint(response.Header), "\u009b")
	require.Contains(t, []string{name, ""}, response.Header.Get("X-Pulsar-Producer-Name"))
	expectAll(t, s, []expectation{{"GET " + subscription + "/properties", 200, "{}"}})

	grant := "POST " + topic + "/permissions/" + url.PathEscape(name) + ` ["produce"]`
	if strings.ContainsFunc(name, unicode.IsControl) {
		expectAll(t, s, []expectation{{grant, 412, "control character"}})
		return
	}
	expectAll(t, s, []expectation{{grant, 204, ""}})
	require.Contains(t, answerOf[map[string][]string](t, s, "GET "+topic+"/permissions"), name)
}

func requireLabels(t *testing.T, s *server.Server) {
	_, page := ask(t, s, "GET /metrics")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	require.NoError(t, err)
	var names []string
	for _, series := range families["pulsar_subscription_back_log"].GetMetric() {
		require.Len(t, series.Label, 4)
		names = append(names, series.Label[2].GetValue())
	}
	require.ElementsMatch(t, oddNames, names)
}

func TestNamesThatWouldLeaveTheirPlaceAreRefused(t *testing.T) {
	s := mustStart(t, testConfig(t))
	steps := []expectation{{"PUT T/default/t", 204, ""}}
	for _, name := range []string{"public%2Fdefault", "%2E", "%2E%2E", "a%2F..", "a%25", "a%0Ab", "a%00", "%C3%A9", "a,b"} {
		steps = append(steps,
			expectation{"PUT tenants/" + name, 412, "tenant name"}, expectation{"DELETE tenants/" + name + "?force=true", 404, "does not exist"},
			expectation{"PUT clusters/" + name + " {}", 412, "cluster name"}, expectation{"POST clusters/" + name + " {}", 404, "does not exist"},
			expectation{"PUT N/" + name, 412, "namespace name"}, expectation{"GET namespaces/" + name, 404, "does not exist"})
	}
	for _, name := range []string{"t%2Fnon-persistent", "%2E%2E", "..-partition-0", "a%0Ab", "%FF"} {
		steps = append(steps, expectation{"PUT T/default/" + name, 412, "topic name"})
	}
	expectAll(t, s, append(steps,
		expectation{"PUT T/default/t/subscription/%2E%2E", 412, "cannot be named"},
		expectation{"DELETE T/default/t/subscription/..", 400, ". or .."},
		expectation{"POST N/default//clearBacklog", 400, "empty"},
		expectation{"DELETE T/default//t", 400, "empty"},
		expectation{"GET N/default/topics", 200, `["persistent://public/default/t"]`},
		expectation{"GET tenants", 200, `["public","pulsar"]`}))
}
