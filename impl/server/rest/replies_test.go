package rest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/broker"
	"geminga/impl/topic"
	"geminga/impl/wire/pb"
)

func TestLargeRepliesThatWaitHoldUpOnlyOtherLargeOnes(t *testing.T) {
	statusFor := func(bytes int) int {
		recorder := httptest.NewRecorder()
		writeBody(recorder, http.StatusOK, "text/plain", make([]byte, bytes))
		return recorder.Code
	}
	const large = smallReplyBytes + 1
	require.NoError(t, withRoomFor(largeRepliesBytesMax-large, func() {
		require.Equal(t, http.StatusOK, statusFor(large))
		require.Equal(t, http.StatusServiceUnavailable, statusFor(large+1))
	}))
	require.NoError(t, withRoomFor(2*largeRepliesBytesMax, func() {
		require.Equal(t, http.StatusOK, statusFor(smallReplyBytes))
	}))
	require.Zero(t, largeRepliesBytes.Load())
}

// costly counts how often it is encoded.
type costly struct {
	Text    string
	encoded *int
}

func (c costly) MarshalJSON() ([]byte, error) {
	*c.encoded++
	return json.Marshal(c.Text)
}

func TestAReplyWithNoRoomIsRefusedBeforeItIsEncoded(t *testing.T) {
	body, recorder := costly{strings.Repeat("<", smallReplyBytes/2), new(0)}, httptest.NewRecorder()
	require.NoError(t, withRoomFor(largeRepliesBytesMax, func() { writeJSON(recorder, http.StatusOK, body) }))
	require.Equal(t, http.StatusServiceUnavailable, recorder.Code)
	require.Zero(t, *body.encoded)
}

func TestGatheringEndsAtTheLimitOrWhenOthersHaveTheRoom(t *testing.T) {
	part := make([]byte, 1<<20)
	gatherParts := func(keeps bool) (parts int, err error) {
		var kept [][]byte
		gathered := gather(&kept)
		defer gathered.release()
		for ; parts < 1000 && err == nil; parts++ {
			if keeps {
				kept = append(kept, part)
			}
			err = gathered.grew(weigh(part))
		}
		return parts, err
	}
	parts, err := gatherParts(true)
	require.ErrorIs(t, err, broker.ErrInvalid)
	require.InDelta(t, 288, parts, 33)
	require.NoError(t, withRoomFor(largeRepliesBytesMax-10<<20, func() {
		parts, err = gatherParts(true)
		require.ErrorIs(t, err, errRepliesWaiting)
		require.Less(t, parts, 15)
		_, err = gatherParts(false)
		require.NoError(t, err)
	}))
	require.Zero(t, largeRepliesBytes.Load())
}

func TestStatisticsWeighAboutWhatTheirJSONTakes(t *testing.T) {
	for _, text := range []string{"", strings.Repeat("é", 5000), strings.Repeat("<\x00\xff", 5000)} {
		properties, err := json.Marshal(map[string]string{"k": text})
		require.NoError(t, err)
		consumer := topic.ConsumerStats{Name: text, Metadata: topic.Pairs{&pb.KeyValue{Key: &text, Value: &text}}}
		body := new(call).newTopicBody(0)
		body.add(topic.Stats{Subscriptions: []topic.SubscriptionStats{{Name: "s", Properties: properties, Consumers: []topic.ConsumerStats{consumer}}}})
		encoded, err := json.Marshal(body)
		require.NoError(t, err)
		require.InEpsilon(t, len(encoded), weigh(body), 0.5)
	}
}

func TestStatisticsReachAnotherBrokerWhole(t *testing.T) {
	sent := topic.Stats{
		Producers:     []topic.ProducerStats{{Metadata: topic.Pairs{{Key: new("a"), Value: new("1")}, {Key: new("b"), Value: new("2")}}}},
		Subscriptions: []topic.SubscriptionStats{{Properties: topic.Properties(`{"k":"v"}`)}, {}},
	}
	encoded, err := json.Marshal(sent)
	require.NoError(t, err)
	var received topic.Stats
	require.NoError(t, json.Unmarshal(encoded, &received))
	require.Equal(t, map[string]string{"a": "1", "b": "2"}, received.Producers[0].Metadata.Map())
	require.Equal(t, map[string]string{"k": "v"}, received.Subscriptions[0].Properties.Map())
	require.Empty(t, received.Subscriptions[1].Properties.Map())
}
