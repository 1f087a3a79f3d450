package format_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/inspect"
	"geminga/impl/pulsar"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

func releases(t *testing.T) []string {
	paths, err := filepath.Glob("testdata/release-*")
	require.NoError(t, err)
	require.Contains(t, paths, firstRelease)
	return paths
}

func toldOf(t *testing.T, release string) (told receipts) {
	text, err := os.ReadFile(filepath.Join(release, receiptsName))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &told))
	return told
}

func TestEveryReleasesDataOpensWhole(t *testing.T) {
	for _, release := range releases(t) {
		t.Run(filepath.Base(release), func(t *testing.T) {
			t.Parallel()
			requireWhole(t, release, copyOfData(t, release))
		})
	}
}

// requireWhole goes by what clients see, and leaves the directory changed.
func requireWhole(t *testing.T, release, dir string) {
	told, r := toldOf(t, release), start(t, dir)
	r.requireAdministration()
	r.requireOrders(told)
	require.Equal(t, []string{"b=2", "a=4", "d=5", "d=6"}, r.read("prices", true))
	uncompacted := r.read("prices", false) // The server may have trimmed what the view stands for.
	require.Contains(t, [][]string{{"d=5", "d=6"}, {"d=6"}}, uncompacted)
	r.requireBacklog("reminders", "alarm", "at once")
	require.Equal(t, []string{"in 2200", "at once", "end"}, r.read("reminders", false))
	r.requireBacklog("events-partition-0", "archive", "events-partition-0")
	r.requireBacklog("events-partition-1", "archive", "events-partition-1")
	require.Equal(t, "last", string(r.receive(r.consumer("größe 100%", "tailor")).Value))
	_, err := r.client.NewProducer(r.ctx, pulsar.ProducerOptions{Topic: "shop/eu/größe 100%"})
	require.ErrorIs(t, err, pulsar.ErrTerminated)
	r.requireTransactions(told)
	r.stop()

	report, err := inspect.Directory(t.Context(), dir)
	require.NoError(t, err)
	require.Empty(t, report.Problems)
}

func (r *rig) requireAdministration() {
	for line, part := range map[string]string{
		"GET tenants/shop":           `"adminRoles":["owner"]`,
		"GET N/deduplication":        "true",
		"GET N/maxProducersPerTopic": "7",
		"GET N/permissions":          `"clerk":["consume"]`,
		"GET N/properties":           `"team":"payments"`,
		"GET T/orders/retention":     `"retentionTimeInMinutes":-1`,
		"GET T/events/partitions":    `"partitions":2`,
	} {
		require.Contains(r, r.admin(line), part, line)
	}
}

func (r *rig) readMessages(topic string, compacted bool) (messages []pulsar.Message) {
	reader, err := r.client.NewReader(r.ctx, pulsar.ReaderOptions{Topic: "shop/eu/" + topic, ReadCompacted: compacted})
	require.NoError(r, err)
	defer reader.Close()
	for {
		more, err := reader.HasNext(r.ctx)
		if require.NoError(r, err); !more {
			return messages
		}
		message, err := reader.Receive(r.ctx)
		require.NoError(r, err)
		messages = append(messages, message)
	}
}

// read returns each value, behind its key if it has one.
func (r *rig) read(topic string, compacted bool) (rows []string) {
	for _, message := range r.readMessages(topic, compacted) {
		rows = append(rows, strings.TrimPrefix(message.Key+"="+string(message.Value), "="))
	}
	return rows
}

// requireBacklog sends one more message, which shows that nothing else was to come.
func (r *rig) requireBacklog(topic, subscription string, want ...string) {
	require.Contains(r, r.admin("GET T/"+topic+"/subscriptions"), `"`+subscription+`"`)
	_, err := r.producer(topic, pulsar.ProducerOptions{}).Send(r.ctx, pulsar.Outgoing{Value: []byte("end")})
	require.NoError(r, err)
	consumer := r.consumer(topic, subscription)
	var got []string
	for message := r.receive(consumer); string(message.Value) != "end"; message = r.receive(consumer) {
		got = append(got, string(message.Value))
	}
	require.Equal(r, want, got, topic)
}

func (r *rig) requireOrders(told receipts) {
	till := r.producer("orders", pulsar.ProducerOptions{Name: "till"})
	last, err := till.LastSequence(r.ctx)
	require.NoError(r, err)
	require.EqualValues(r, 14, last)
	id, err := till.Send(r.ctx, order(14))
	require.NoError(r, err)
	require.Equal(r, pulsar.Earliest(), id, "a repeat is known")

	messages := r.readMessages("orders", false)
	require.Len(r, messages, 15)
	for number, message := range messages {
		value := fmt.Sprintf("order-%d", number)
		require.Equal(r, value, string(message.Value))
		require.Equal(r, told.Orders[value], message.ID.String())
		require.Equal(r, "Zürich", message.Properties["city"])
	}
	schema, err := r.client.Schema(r.ctx, "shop/eu/orders", messages[0].SchemaVersion)
	require.NoError(r, err)
	require.JSONEq(r, orderSchema, schema.Definition)
	r.requireBacklog("orders", "billing", "order-2", "order-5", "order-8", "order-9", "order-10", "order-12", "order-14")
}

// Both open transactions outlive their timeouts one day. The brief one takes that path from the start.
func (r *rig) requireTransactions(told receipts) {
	if r.status(told.Transactions["lasting"]) == pulsar.TxnOpen {
		r.commit(told.Transactions["lasting"])
	}
	for name, id := range told.Transactions {
		r.await(name, func() bool { return r.status(id) != pulsar.TxnOpen })
		committed := name == "committed" || name == "lasting" && time.Since(told.Written) < lastingTimeout-time.Hour
		if name == "lasting" && !committed && time.Since(told.Written) < lastingTimeout+time.Hour {
			committed = r.status(id) == pulsar.TxnCommitted // It is a race.
		}
		if committed {
			require.Equal(r, pulsar.TxnCommitted, r.status(id), name)
			r.requireBacklog(name+"-results", "audit", name, "plain")
			r.await(name, func() bool { return strings.Contains(r.admin("GET T/"+name+"-requests/stats"), `"msgBacklog":0`) })
		} else {
			require.Equal(r, pulsar.TxnAborted, r.status(id), name)
			r.requireBacklog(name+"-results", "audit", "plain")
			require.Equal(r, "request", string(r.receive(r.consumer(name+"-requests", "worker")).Value))
		}
	}
}

func (r *rig) status(id pulsar.TxnID) pulsar.TxnStatus {
	status, err := r.client.TxnStatus(r.ctx, id)
	require.NoError(r, err)
	return status
}

// commit speaks the protocol itself, because a client ends only the transactions that it began.
func (r *rig) commit(id pulsar.TxnID) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.server.URL(), "pulsar://"))
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, conn.Close()) })
	frames := wire.AppendCommand(nil, &pb.CommandConnect{ClientVersion: new("test")})
	_, err = conn.Write(wire.AppendCommand(frames, &pb.CommandEndTxn{
		RequestId: new(uint64(1)), TxnidMostBits: &id.Most, TxnidLeastBits: &id.Least, TxnAction: new(pb.TxnAction_COMMIT),
	}))
	require.NoError(r, err)
}
