package cdc_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/connector/cdc"
	"geminga/impl/connector/change"
	"geminga/impl/pulsar"
	"geminga/impl/server/servertest"
)

type fixture struct {
	*testing.T
	server *servertest.Standalone
}

func start(t *testing.T) fixture {
	t.Parallel()
	return fixture{t, servertest.Start(t)}
}

func (f fixture) options() cdc.Options {
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: f.server.URL()})
	require.NoError(f, err)
	f.Cleanup(client.Close)
	return cdc.Options{Client: client, Topic: "shop", Tables: change.Selection{Include: []string{"*.*"}}, Subscription: "sql", Log: slog.New(slog.DiscardHandler)}
}

func (f fixture) publish(text string) (cdc.Summary, error) {
	return cdc.PublishRecords(f.Context(), f.options(), strings.NewReader(text))
}

func (f fixture) read(topic string) (messages []pulsar.Message) {
	require.NoError(f, change.ReadAll(f.Context(), f.options().Client, topic, pulsar.Earliest(), func(m pulsar.Message) { messages = append(messages, m) }))
	return messages
}

func (f fixture) requireIDs(last int) {
	catalog, messages := change.NewCatalog(f.options().Client, "shop"), f.read("shop")
	require.Len(f, messages, last)
	for i, message := range messages {
		c, err := change.Decode(message.Value, func(fingerprint change.Fingerprint) (*change.Schema, error) {
			return catalog.Schema(f.Context(), fingerprint)
		})
		require.NoError(f, err)
		require.Equal(f, strconv.Itoa(i+1), c.Row[0].Text)
		require.Equal(f, c.Key(), message.Key)
	}
}

func inserts(first, last int) string {
	var text strings.Builder
	for id := first; id <= last; id++ {
		fmt.Fprintf(&text, `{"table":"S.T","op_type":"I","primary_keys":["ID"],"after":{"ID":%d}}`+"\n", id)
	}
	return text.String()
}

func TestEachInputIsPublishedOnce(t *testing.T) {
	f := start(t)
	for _, step := range []struct {
		input string
		want  cdc.Summary
	}{
		{inserts(1, 3), cdc.Summary{Published: 3}},
		{strings.ReplaceAll(inserts(1, 5), ",", ",\r\n "), cdc.Summary{Published: 2, Earlier: 3}},
		{inserts(6, 7), cdc.Summary{Published: 2}},
		{inserts(1, 5) + inserts(8, 8), cdc.Summary{Published: 1, Earlier: 5}},
		{"", cdc.Summary{}},
	} {
		summary, err := f.publish(step.input)
		require.NoError(t, err)
		require.Equal(t, step.want, summary)
	}
	for _, edited := range []string{inserts(1, 2), inserts(1, 1) + inserts(20, 30)} {
		_, err := f.publish(edited)
		require.ErrorContains(t, err, "does not go on like it")
	}
	f.requireIDs(8)
	require.Len(t, f.read("shop-schemas"), 1)
}

func TestBadRecordStopsTheSourceUntilItIsMended(t *testing.T) {
	f := start(t)
	_, err := f.publish(inserts(1, 2) + `{"table":"S.T","op_type":"?"}` + inserts(4, 4))
	require.ErrorContains(t, err, "line 3")
	f.requireIDs(2)
	_, err = f.publish(inserts(1, 4))
	require.NoError(t, err)
	f.requireIDs(4)
}

// The first source dies with changes stored that its checkpoint does not count as confirmed.
func TestRestartRepeatsNothing(t *testing.T) {
	f := start(t)
	input, feed := io.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	dying, ended := f.options(), make(chan error)
	go func() {
		_, err := cdc.PublishRecords(ctx, dying, input)
		ended <- err
	}()
	_, err := io.WriteString(feed, inserts(1, 300))
	require.NoError(t, err)
	reader, err := f.options().Client.NewReader(ctx, pulsar.ReaderOptions{Topic: "shop"})
	require.NoError(t, err)
	_, err = reader.Receive(ctx)
	require.NoError(t, err)
	dying.Client.Close()
	cancel()
	if err := <-ended; err != nil { // It may notice either first.
		require.ErrorIs(t, err, pulsar.ErrClosed)
	}
	require.NoError(t, feed.Close())

	summary, err := f.publish(inserts(1, 400))
	require.NoError(t, err)
	require.Equal(t, 400, summary.Published+summary.Earlier)
	f.requireIDs(400)
}

func TestKnownInputIsRefusedForOtherTables(t *testing.T) {
	f := start(t)
	other := strings.ReplaceAll(inserts(1, 2), "S.T", "S.U")
	publish := func(text, include string, exclude ...string) (summary cdc.Summary, err error) {
		options := f.options()
		options.Tables, err = change.Select("", []string{include}, exclude)
		require.NoError(t, err)
		return cdc.PublishRecords(t.Context(), options, strings.NewReader(text))
	}
	_, err := publish(inserts(1, 2)+other, "T")
	require.NoError(t, err)
	for _, include := range []string{"U", "*"} {
		summary, err := publish(inserts(1, 2)+other, include)
		require.ErrorContains(t, err, "was published with --table '*.T'")
		require.Zero(t, summary)
	}
	longer := inserts(1, 2) + other + inserts(3, 3)
	summary, err := publish(longer, "T", "V")
	require.NoError(t, err)
	require.Equal(t, cdc.Summary{Published: 1, Earlier: 2}, summary)
	_, err = publish(longer, "T")
	require.ErrorContains(t, err, "--exclude '*.V'")
	f.requireIDs(3)
}

func (f fixture) setMessageSizePolicy(method, body string) {
	request, err := http.NewRequestWithContext(f.Context(), method, f.server.HTTPURL()+"/admin/v2/persistent/public/default/shop/maxMessageSize", strings.NewReader(body))
	require.NoError(f, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(f, err)
	require.NoError(f, response.Body.Close())
	require.Equal(f, http.StatusNoContent, response.StatusCode)
}

func largeInsert(id, bytes int) string {
	return fmt.Sprintf(`{"table":"S.T","op_type":"I","primary_keys":["ID"],"after":{"ID":%d,"V":"%s"}}`+"\n", id, strings.Repeat("x", bytes))
}

func TestNoChangeIsLostToARefusalByPolicy(t *testing.T) {
	f := start(t)
	_, err := f.publish(inserts(1, 2))
	require.NoError(t, err)
	f.setMessageSizePolicy(http.MethodPost, "10000")
	text := inserts(1, 2) + largeInsert(3, 500_000) + inserts(4, 20) // Too large to share a batch with those that fit.

	silent, feed := io.Pipe()
	_, err = cdc.PublishRecords(t.Context(), f.options(), io.MultiReader(strings.NewReader(text), silent))
	require.ErrorIs(t, err, pulsar.ErrRefused, "it stops without waiting for more input")
	require.NoError(t, feed.Close())
	_, err = f.publish(text)
	require.ErrorIs(t, err, pulsar.ErrRefused, "a restart alone does not pass it")
	require.ErrorContains(t, err, "Change the policy")
	f.requireIDs(2)

	f.setMessageSizePolicy(http.MethodDelete, "")
	_, err = f.publish(text)
	require.NoError(t, err)
	f.requireIDs(20)
}

func TestANewerPositionIsRefusedByNameAndStaysTheLast(t *testing.T) {
	f := start(t)
	const newer = `{"partitions":"of another shape","version":2}`
	producer, err := f.options().Client.NewProducer(f.Context(), pulsar.ProducerOptions{Topic: "shop-position", InitialSubscription: change.KeepingSubscription})
	require.NoError(t, err)
	_, err = producer.Send(f.Context(), pulsar.Outgoing{Value: []byte(newer)})
	require.NoError(t, err)
	require.NoError(t, producer.Close(f.Context()))

	_, err = f.publish(inserts(1, 1))
	require.ErrorContains(t, err, "shop-position has version 2, and this build reads version 1")
	require.Len(t, f.read("shop-position"), 1)
	require.Empty(t, f.read("shop"))
}
