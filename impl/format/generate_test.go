package format_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/host"
	"geminga/impl/pulsar"
)

var keep = flag.String("keep", "", "write this build's data to a `directory` that does not exist yet, such as testdata/release-2")

const (
	orderSchema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"string"}]}`
	// lastingTimeout is the longest that a transaction can have.
	lastingTimeout = 365 * 24 * time.Hour
	briefTimeout   = 2 * time.Second
	receiptsName   = "receipts.json"
)

// receipts are what the clients were told.
type receipts struct {
	Written      time.Time               `json:"written"`
	Orders       map[string]string       `json:"orders"` // Message ids, by value.
	Transactions map[string]pulsar.TxnID `json:"transactions"`
}

type writer struct {
	*rig
	receipts
}

// TestKeep is the generator. A release that changes a format runs it into a new directory.
func TestKeep(t *testing.T) {
	if *keep == "" {
		t.Skip("it runs only with -keep")
	}
	require.NoError(t, os.Mkdir(*keep, 0o755))
	dir := t.TempDir()
	tiny := []string{"managedLedgerMaxEntriesPerLedger=5", "segmentIndexPageEntries=16", "snapshotAfterStateBytes=128", "trimDelayMillis=10"}
	w := &writer{receipts: receipts{Written: time.Now().UTC(), Orders: map[string]string{}, Transactions: map[string]pulsar.TxnID{}}}

	// The first life ends cleanly, and leaves snapshots, closed ledgers and a sealed segment.
	w.rig = start(t, dir, tiny...)
	w.writeAdministration()
	w.writeOrders()
	w.writeTransactions()
	w.writePrices()
	w.writeOthers()
	w.stop()

	// The second is copied as kill -9 would leave it, with records to replay and ledgers to recover.
	w.rig = start(t, dir)
	w.writeLaterChanges()
	data := filepath.Join(*keep, dataName)
	require.NoError(t, os.CopyFS(data, os.DirFS(dir)))
	require.NoError(t, os.Remove(filepath.Join(data, host.BookieDirName, "reserve"))) // It is only zeros.

	text, err := json.MarshalIndent(w.receipts, "", "  ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(*keep, receiptsName), append(text, '\n'), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(*keep, recordsName), filledRecords(), 0o644))
}

func (w *writer) writeAdministration() {
	for _, line := range []string{
		`PUT tenants/shop {"adminRoles":["owner"],"allowedClusters":["standalone"]}`,
		"PUT N",
		"POST N/deduplication true",
		"POST N/maxProducersPerTopic 7",
		`POST N/permissions/clerk ["consume"]`,
		`PUT N/properties {"team":"payments"}`,
		"PUT T/orders",
		`POST T/orders/retention {"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}`,
		"PUT T/events/partitions 2",
	} {
		w.admin(line)
	}
}

func (w *writer) send(producer pulsar.Producer, message pulsar.Outgoing) pulsar.MessageID {
	id, err := producer.Send(w.ctx, message)
	require.NoError(w, err)
	return id
}

func (w *writer) till(batchDelay time.Duration) pulsar.Producer {
	return w.producer("orders", pulsar.ProducerOptions{
		Name: "till", BatchDelay: batchDelay, Schema: &pulsar.Schema{Type: pulsar.JSONSchema, Definition: orderSchema},
	})
}

func order(number int64) pulsar.Outgoing {
	return pulsar.Outgoing{Value: fmt.Appendf(nil, "order-%d", number), Sequence: &number, Properties: map[string]string{"city": "Zürich"}}
}

func (w *writer) sendOrders(till pulsar.Producer, first, last int64) {
	for number := first; number <= last; number++ {
		w.Orders[string(order(number).Value)] = w.send(till, order(number)).String()
	}
}

// ackOrders receives up to the last of them.
func (w *writer) ackOrders(values ...string) {
	billing := w.consumer("orders", "billing")
	for value := ""; value != values[len(values)-1]; {
		message := w.receive(billing)
		if value = string(message.Value); slices.Contains(values, value) {
			require.NoError(w, billing.Ack(w.ctx, message))
		}
	}
}

func (w *writer) writeOrders() {
	till := w.till(0)
	w.sendOrders(till, 0, 9)
	require.NoError(w, till.Close(w.ctx))
	till = w.till(time.Second)
	for number := int64(10); number <= 12; number++ { // One batch.
		confirmation, err := till.SendAsync(w.ctx, order(number))
		require.NoError(w, err)
		defer func() {
			id, err := confirmation.Wait(w.ctx)
			require.NoError(w, err)
			w.Orders[string(order(number).Value)] = id.String()
		}()
	}
	require.NoError(w, till.Flush(w.ctx))
	w.ackOrders("order-0", "order-1", "order-3", "order-4", "order-7", "order-11")
}

// transact sends its own name to a topic, and acks the one message of another.
func (w *writer) transact(name string, timeout time.Duration) pulsar.Txn {
	requests := w.consumer(name+"-requests", "worker")
	w.send(w.producer(name+"-requests", pulsar.ProducerOptions{Name: "asker"}), pulsar.Outgoing{Value: []byte("request")})
	w.consumer(name+"-results", "audit")
	results := w.producer(name+"-results", pulsar.ProducerOptions{Name: "worker"})
	txn, err := w.client.Begin(w.ctx, timeout)
	require.NoError(w, err)
	require.NoError(w, requests.AckIn(w.ctx, txn, w.receive(requests)))
	w.send(results, pulsar.Outgoing{Value: []byte(name), Txn: txn})
	w.send(results, pulsar.Outgoing{Value: []byte("plain")})
	w.Transactions[name] = txn.ID()
	return txn
}

func (w *writer) writeTransactions() {
	require.NoError(w, w.transact("committed", time.Minute).Commit(w.ctx))
	require.NoError(w, w.transact("aborted", time.Minute).Abort(w.ctx))
	w.transact("lasting", lastingTimeout)
}

func (w *writer) sendPrices(rows ...string) {
	producer := w.producer("prices", pulsar.ProducerOptions{Name: "pricer"})
	for _, row := range rows {
		key, value, _ := strings.Cut(row, "=")
		w.send(producer, pulsar.Outgoing{Key: key, Value: []byte(value)})
	}
}

// writePrices leaves values that only the view has.
func (w *writer) writePrices() {
	w.admin("PUT T/prices")
	w.admin("PUT T/prices/subscription/keeper")
	w.sendPrices("a=1", "b=2", "c=3", "a=4", "c=", "d=5")
	w.admin("PUT T/prices/compaction")
	w.await("compaction", func() bool { return strings.Contains(w.admin("GET T/prices/compaction"), "SUCCESS") })
	w.admin("DELETE T/prices/subscription/keeper")
	w.await("trimming", func() bool { return !slices.Contains(w.read("prices", false), "a=1") })
}

func (w *writer) writeOthers() {
	w.consumer("reminders", "alarm")
	reminders := w.producer("reminders", pulsar.ProducerOptions{Name: "calendar"})
	w.send(reminders, pulsar.Outgoing{Value: []byte("in 2200"), DeliverAt: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)})
	w.send(reminders, pulsar.Outgoing{Value: []byte("at once")})

	w.consumer("events", "archive")
	for _, partition := range []string{"events-partition-0", "events-partition-1"} {
		w.send(w.producer(partition, pulsar.ProducerOptions{Name: "sensor", Compression: pulsar.Zstd}), pulsar.Outgoing{Value: []byte(partition)})
	}

	w.consumer("größe 100%", "tailor")
	w.send(w.producer("größe 100%", pulsar.ProducerOptions{Name: "tape"}), pulsar.Outgoing{Value: []byte("last")})
	w.admin("POST T/gr%C3%B6%C3%9Fe%20100%25/terminate")
}

func (w *writer) writeLaterChanges() {
	w.sendOrders(w.till(0), 13, 14)
	w.ackOrders("order-6", "order-13")
	w.sendPrices("d=6")
	w.transact("brief", briefTimeout)
	time.Sleep(briefTimeout / 4) // For the writes that nobody waits for.
}
