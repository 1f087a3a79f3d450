package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/server"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

type httpConn struct {
	*testing.T
	net.Conn
}

func dialHTTP(t *testing.T, s *server.Server) httpConn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.HTTPURL(), "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	return httpConn{t, conn}
}

// statusOf is zero if the server hangs up. Each header ends with CRLF.
func (c httpConn) statusOf(request, headers string) int {
	_, _ = fmt.Fprintf(c, "%s HTTP/1.1\r\nHost: test\r\n%s\r\n", request, headers) // The read then fails too.
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return 0
	}
	_, _ = io.Copy(io.Discard, response.Body) // A refusal may be cut short.
	require.NoError(c, response.Body.Close())
	return response.StatusCode
}

func TestTheEdgesOfAnHTTPRequest(t *testing.T) {
	s := mustStart(t, testConfig(t))
	header := func(bytes int) string { return "X-Padding: " + strings.Repeat("x", bytes) + "\r\n" }
	require.Equal(t, http.StatusOK, dialHTTP(t, s).statusOf("GET /ready", header(64<<10)))
	require.Equal(t, http.StatusRequestHeaderFieldsTooLarge, dialHTTP(t, s).statusOf("GET /ready", header(68<<10)))

	padded := func(body string, bytes int) string { return body + strings.Repeat(" ", bytes-len(body)) }
	property := func(key, character string, count int) string {
		return fmt.Sprintf(`{"%s":"%s"}`, key, strings.Repeat(character, count))
	}
	schema := func(bytes int) string {
		return `{"type":"AVRO","schema":"\"int\"` + strings.Repeat(" ", bytes-5) + `"}`
	}
	const schemas, fill = "POST schemas/public/default/t/schema ", 128<<10 - 2*60_000 - len(`v1 {"a":"","b":"","c":""}`)
	const escapes = (128<<10 - len(`{"a":""}`)) / len(`\u003c`)
	expectAll(t, s, []expectation{
		{"PUT T/default/t " + padded("{}", 64<<10+1), 413, "65536"},
		{"PUT T/default/t " + padded("{}", 64<<10), 204, ""},
		{schemas + padded(schema(5), 1<<20+1), 413, "1048576"},
		{schemas + schema(256<<10+1), 422, "262144"},
		{schemas + padded(schema(256<<10), 1<<20), 200, "version"},

		{"PUT T/default/t/properties " + property("a", "x", 60_000), 204, ""},
		{"PUT T/default/t/properties " + property("b", "x", 60_000), 204, ""},
		{"PUT T/default/t/properties " + property("c", "x", fill+1), 412, "131072"},
		{"PUT T/default/t/properties " + property("c", "x", fill), 204, ""},
		{"PUT T/default/escaped " + property("a", "<", 60_000), 412, "131072"},

		{`PUT T/default/t/subscription/s {"properties":` + property("a", "<", escapes+1) + "}", 412, "131072"},
		{"GET T/default/t/subscriptions", 200, "[]"},
		{`PUT T/default/t/subscription/s {"properties":` + property("a", "<", escapes) + "}", 204, ""},
		{"PUT T/default/t/subscription/s/properties " + property("b", "<", escapes+1), 412, "131072"},
		{"GET T/default/t/subscription/s/properties", 200, `{"a":"\u003c`},

		{`PUT tenants/r {"adminRoles":["a\nb"]}`, 412, "control character"},
		{`PUT tenants/r {"adminRoles":["` + strings.Repeat("r", 513) + `"]}`, 412, "512"},
		{`PUT tenants/r {"adminRoles":["` + strings.Repeat("r", 512) + `"]}`, 204, ""},
		{"PUT T/default/" + strings.Repeat("t", 1025), 412, "1024"},
		{"PUT tenants/" + strings.Repeat("t", 256), 412, "255"},
		{"PUT T/default/p/partitions 65537", 412, "65536"},
		{"PUT T/default/p/partitions 65536", 204, ""},
		{`PUT N/n {"bundles":{"numBundles":121}}`, 412, "120"},
		{"POST N/default/permissions/" + strings.Repeat("r", 513) + ` ["produce"]`, 412, "512"},
		{"POST N/default/permissions/" + strings.Repeat("r", 512) + ` ["produce"]`, 204, ""},
	})
}

func TestTheLongestNamesFitEveryKey(t *testing.T) {
	s := mustStart(t, testConfig(t))
	part := strings.Repeat("n", 255)
	topic := "persistent/" + part + "/" + part + "/" + strings.Repeat("%25", 1024)
	expectAll(t, s, []expectation{
		{"PUT tenants/" + part, 204, ""},
		{"PUT namespaces/" + part + "/" + part + ` {"bundles":{"numBundles":120}}`, 204, ""},
		{"PUT " + topic + "/partitions 2000", 204, ""},
		{"PUT " + topic + "-partition-1999/subscription/" + strings.Repeat("s", 2048), 204, ""},
		{"POST " + topic + "/messageTTL 5", 204, ""}, // One write then names the topic in every bundle.
		{"DELETE tenants/" + part + "?force=true", 204, ""},
	})
}

func TestIdleHTTPConnectionsMakeRoomAndBusyOnesDoNot(t *testing.T) {
	config := testConfig(t)
	require.NoError(t, config.Set("maxHttpServerConnections", "2"))
	s := mustStart(t, config)
	silent, second := dialHTTP(t, s), dialHTTP(t, s)
	require.Equal(t, http.StatusOK, second.statusOf("GET /ready", ""))
	third := dialHTTP(t, s)
	_, err := silent.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)

	for _, busy := range []httpConn{second, third} {
		require.Equal(t, http.StatusContinue, busy.statusOf("PUT /admin/v2/tenants/t", "Content-Length: 2\r\nExpect: 100-continue\r\n"))
	}
	_, err = dialHTTP(t, s).Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

// Only a real socket reports a client's end while its input waits for a turn.
func TestHangingUpDoesNotGetManyBatchesExpandedInOneTurn(t *testing.T) {
	const batches = 60
	body := (&wire.BatchMember{}).Append((&wire.BatchMember{Value: make([]byte, 8<<20)}).Append(nil, nil), nil)
	packed, err := new(wire.Compressor).Compress(pb.CompressionType_ZSTD, body)
	require.NoError(t, err)
	metadata := wire.Metadata{ProducerName: []byte("p"), PublishTime: 1, IsBatch: true, Messages: 2, Compression: pb.CompressionType_ZSTD, UncompressedBytes: uint32(len(body))}
	payload := wire.AppendPayload(nil, &metadata, nil, packed)

	config := testConfig(t)
	require.NoError(t, config.Set("brokerDeduplicationEnabled", "true"))
	s := mustStart(t, config)
	producer := &pb.CommandProducer{Topic: new("t"), ProducerName: new("p"), ProducerId: new(uint64(0)), RequestId: new(uint64(0))}
	hasty := dial(t, s)
	hasty.add(producer)
	hasty.await(1)
	var frames []byte
	for i := range wire.SequenceID(batches) {
		frames = append((&wire.Send{Sequence: i}).AppendHeader(frames, len(payload)), payload...)
	}
	_, err = hasty.conn.Write(frames)
	require.NoError(t, err)
	require.NoError(t, hasty.conn.(*net.TCPConn).CloseWrite())
	_, err = io.Copy(io.Discard, hasty.conn)
	require.NoError(t, err)

	again := dial(t, s)
	again.add(producer)
	last := again.await(1)[0].ProducerSuccess.GetLastSequenceId()
	require.GreaterOrEqual(t, last, int64(0))
	require.Less(t, last, int64(batches-1))
}

func TestThePropertiesOfAPartitionedSubscriptionAreThoseOfAllItsPartitions(t *testing.T) {
	expectAll(t, mustStart(t, testConfig(t)), []expectation{
		{"PUT T/default/p/partitions 3", 204, ""},
		{"PUT T/default/p/subscription/s", 204, ""},
		{"GET T/default/p/subscription/s/properties", 200, `{}`},
		{"GET T/default/p/partitioned-stats", 200, `"subscriptionProperties":{}`},
		{`PUT T/default/p-partition-0/subscription/s/properties {"a":"0","b":"0"}`, 204, ""},
		{`PUT T/default/p-partition-2/subscription/s/properties {"b":"2"}`, 204, ""},
		{"GET T/default/p/subscription/s/properties", 200, `{"a":"0","b":"2"}`},
		{"GET T/default/p/partitioned-stats?perPartition=false", 200, `"subscriptionProperties":{"a":"0","b":"2"}`},
	})
}
