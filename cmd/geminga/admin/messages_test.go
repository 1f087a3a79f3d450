package admin

import (
	"net/http"
	"testing"

	"geminga/impl/pulsar"
	"geminga/impl/server/servertest"
	"geminga/impl/wire"
)

func TestAKeyIsShownAsItWasSent(t *testing.T) {
	standalone := servertest.Start(t)
	client := must(pulsar.NewClient(pulsar.ClientOptions{URL: standalone.URL()}))
	defer client.Close()
	s := newShell(t, standalone.HTTPURL())
	s.play("topics create-subscription t -s s")
	producer := must(client.NewProducer(t.Context(), pulsar.ProducerOptions{Topic: "t", BatchMessagesMax: 1}))
	for key, shown := range map[string]string{"YWJj": `"key":"YWJj"`, "é": `"key":"é"`, "\xff": `"key_base64":"/w=="`} {
		must(producer.Send(t.Context(), pulsar.Outgoing{Key: key, Value: []byte("v")}))
		s.play("topics examine-messages t ~ " + shown)
	}
}

func TestABatchShowsTheMembersThatCompactionKept(t *testing.T) {
	var batch []byte
	for _, member := range []wire.BatchMember{
		{CompactedOut: true},
		{Key: []byte("\xff"), Value: []byte("a")},
		{Key: []byte("YWJj"), KeyIsBase64: true, Value: []byte("b")},
	} {
		batch = member.Append(batch, nil)
	}
	url, _ := recorder(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Pulsar-Message-ID", "1:2")
		w.Header().Set("X-Pulsar-publish-time", "T")
		w.Header().Set("X-Pulsar-num-batch-message", "3")
		_, _ = w.Write(batch)
	})
	newShell(t, url).play(`topics examine-messages t = [` +
		`{"id":"1:2:1","publish_time":"T","key_base64":"/w==","value":"a"},{"id":"1:2:2","publish_time":"T","key":"abc","value":"b"}]`)
}
