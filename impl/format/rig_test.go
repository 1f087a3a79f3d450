package format_test

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/pulsar"
	"geminga/impl/server"
)

const (
	patience = time.Minute
	// firstRelease is never written again: it stands for the disks of that release's users.
	firstRelease = "testdata/release-1"
	dataName     = "data"
)

// rig is a standalone with a client.
type rig struct {
	*testing.T
	ctx    context.Context
	server *server.Server
	client pulsar.Client
}

func copyOfData(t *testing.T, release string) string {
	dir := filepath.Join(t.TempDir(), dataName)
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(release, dataName))))
	return dir
}

// launch returns a server that is ready, or else one that has stopped, and why.
func launch(t *testing.T, dir string, settings ...string) (*server.Server, error) {
	config := server.StandaloneConfig()
	config.DataDir, config.Listen, config.HTTPListen = dir, "127.0.0.1:0", "127.0.0.1:0"
	// Nothing may be forgotten for its age, whichever year the test runs in.
	const century = "=52560000"
	for _, setting := range append(settings, "diskReserveBytes=1MiB",
		"transactionOutcomeRetentionMinutes"+century, "brokerDeduplicationProducerInactivityTimeoutMinutes"+century) {
		key, value, _ := strings.Cut(setting, "=")
		require.NoError(t, config.Set(key, value))
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s, err := server.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := s.WaitReady(ctx); err != nil {
		require.NoError(t, s.Stop())
		return nil, err
	}
	return s, nil
}

func start(t *testing.T, dir string, settings ...string) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx}
	var err error
	r.server, err = launch(t, dir, settings...)
	require.NoError(t, err)
	r.client, err = pulsar.NewClient(pulsar.ClientOptions{URL: r.server.URL()})
	require.NoError(t, err)
	t.Cleanup(r.stop)
	return r
}

func (r *rig) stop() {
	r.client.Close()
	require.NoError(r, r.server.Stop())
}

// ask takes "METHOD PATH [BODY]". N stands for the namespace, T for its topics, and X for transactions.
func (r *rig) ask(line string) (status int, answer string) {
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	short := map[byte]string{'N': "v2/namespaces/shop/eu", 'T': "v2/persistent/shop/eu", 'X': "v3/transactions"}
	path = cmp.Or(short[path[0]], "v2/"+path[:1]) + path[1:]
	request, err := http.NewRequestWithContext(r.ctx, method, r.server.HTTPURL()+"/admin/"+path, strings.NewReader(body))
	require.NoError(r, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(r, err)
	content, err := io.ReadAll(response.Body)
	require.NoError(r, err)
	require.NoError(r, response.Body.Close())
	return response.StatusCode, string(content)
}

func (r *rig) admin(line string) string {
	status, answer := r.ask(line)
	require.Less(r, status, 300, "%s: %s", line, answer)
	return answer
}

func (r *rig) await(what string, holds func() bool) {
	for ; !holds(); time.Sleep(10 * time.Millisecond) {
		require.NoError(r, r.ctx.Err(), what)
	}
}

func (r *rig) producer(topic string, options pulsar.ProducerOptions) pulsar.Producer {
	options.Topic = "shop/eu/" + topic
	producer, err := r.client.NewProducer(r.ctx, options)
	require.NoError(r, err)
	return producer
}

func (r *rig) consumer(topic, subscription string) pulsar.Consumer {
	consumer, err := r.client.Subscribe(r.ctx, pulsar.ConsumerOptions{
		Topics: []string{"shop/eu/" + topic}, Subscription: subscription, Type: pulsar.Shared, FromEarliest: true,
	})
	require.NoError(r, err)
	return consumer
}

func (r *rig) receive(consumer pulsar.Consumer) pulsar.Message {
	message, err := consumer.Receive(r.ctx)
	require.NoError(r, err)
	return message
}

// filesIn is every name below a directory, with its content.
func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(filepath.Join(dir, name))
		}
		files[name] = string(content)
		return err
	}))
	return files
}

func editFile(t *testing.T, path string, edit func(content []byte) []byte) {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, edit(content), 0o600))
}

// segmentsOf returns the sealed segment of the first life, and the open one of the second.
func segmentsOf(t *testing.T, dir string) (sealed, open string) {
	paths, err := filepath.Glob(filepath.Join(dir, host.BookieDirName, "*.seg"))
	require.NoError(t, err)
	require.Len(t, paths, 2)
	return paths[0], paths[1]
}

func storedKeys(t *testing.T, dir string) map[string]string {
	keys, flaws, err := host.AuditMetadataFile(filepath.Join(dir, host.MetadataFileName))
	require.NoError(t, err)
	require.Empty(t, flaws)
	values := map[string]string{}
	for _, stored := range keys {
		values[stored.Key] = string(stored.Value)
	}
	return values
}

func changeMetadata(t *testing.T, dir string, changes ...env.Change) {
	store, err := host.OpenMetadataStore(filepath.Join(dir, host.MetadataFileName), nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	runner := host.Start(host.Options{Metadata: store})
	defer runner.Stop()
	require.NoError(t, runner.RunTask(t.Context(), func(task *env.Task, e *env.Env) error {
		_, err := env.Await(task, func(done func(env.Revision, error)) { e.Meta.Commit(task.Scope(), env.Txn{Then: changes}, done) })
		return err
	}))
}
