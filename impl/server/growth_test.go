package server_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/server"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	coordinators = 4
	roundTxns    = 500
	// crashImages are taken a round apart, since what a load replays rises and falls between snapshots.
	crashImages = 6

	// These are the ids of each topic's producer and consumer.
	requests, results = 0, 1
)

// shortIntervals makes a few thousand transactions span several snapshots, ledgers and segments.
func shortIntervals() []string {
	return []string{
		"snapshotAfterStateBytes=32KiB", "snapshotAfterMessageBytes=128KiB", "stateLedgerMaxBytes=32KiB", "segmentBytes=1MiB",
		"segmentGroupBytes=32KiB",
		"managedLedgerMaxEntriesPerLedger=2000", "managedLedgerCacheSizeMB=128KiB", "trimDelayMillis=20", "segmentReclaimDelayMillis=20",
	}
}

func TestFinishedTransactionsLeaveOnlyTheirOutcomes(t *testing.T) {
	early, late := measureGrowth(t, 4_000, 24_000)
	requireNoGrowth(t, early, late)
}

func BenchmarkAMillionTransactions(b *testing.B) {
	early, late := measureGrowth(b, 10_000, 1_000_000)
	requireNoGrowth(b, early, late)
}

// footprint is what a server holds, and the worst of several recoveries from a crash.
type footprint struct {
	txns, heapBytes, replayedBytes, replayedEntries int64
	recovery                                        time.Duration
}

func requireNoGrowth(t testing.TB, early, late footprint) {
	outcomeBytes := late.txns / 8
	require.Positive(t, early.replayedEntries)
	require.Less(t, late.heapBytes, early.heapBytes+outcomeBytes+512<<10)
	// A journal holds up to two snapshots, and four times the size of one in records.
	require.Less(t, late.replayedBytes, 2*early.replayedBytes+6*outcomeBytes)
	require.Less(t, late.replayedEntries, 2*early.replayedEntries)
}

func measureGrowth(t testing.TB, few, many int64) (early, late footprint) {
	config := growthConfig(t)
	s := startReady(t, config)
	defer func() { require.NoError(t, s.Stop()) }()
	fillMetadataHistory(t, s)
	w := &transfers{pipeline: dial(t, s), random: rand.New(rand.NewPCG(1, 1))}
	w.attach()
	measure := func(txns int64) footprint {
		w.runUntil(txns)
		f := footprint{txns: txns, heapBytes: heapAfterGC()}
		for range crashImages {
			f.recoverFrom(t, config.DataDir)
			w.runUntil(w.finished + roundTxns)
		}
		return f
	}
	early, late = measure(few), measure(many)
	row := func(what string, before, after int64) {
		t.Logf("%-18s %10d %10d  x%.2f", what, before, after, float64(after)/float64(before))
	}
	row("transactions", few, many)
	row("heap bytes", early.heapBytes, late.heapBytes)
	row("replayed bytes", early.replayedBytes, late.replayedBytes)
	row("replayed entries", early.replayedEntries, late.replayedEntries)
	row("recovery ms", early.recovery.Milliseconds(), late.recovery.Milliseconds())
	return early, late
}

func growthConfig(t testing.TB) server.Config {
	config := testConfig(t)
	for _, setting := range shortIntervals() {
		key, value, _ := strings.Cut(setting, "=")
		require.NoError(t, config.Set(key, value))
	}
	return config
}

func startReady(t testing.TB, config server.Config) *server.Server {
	s, err := server.Start(t.Context(), config)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, s.WaitReady(ctx))
	return s
}

// fillMetadataHistory brings the store's 4 MiB of recent changes to its bound before anything is measured.
func fillMetadataHistory(t testing.TB, s *server.Server) {
	for range 80 {
		for _, request := range []string{`PUT T/default/filler {"k":"` + strings.Repeat("v", 60<<10) + `"}`, "DELETE T/default/filler"} {
			response, body := ask(t, s, request)
			require.Equal(t, http.StatusNoContent, response.StatusCode, body)
		}
	}
}

func heapAfterGC() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // Pools are emptied by the second.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// recoverFrom starts a server on what a crash would leave now, and loads every topic and coordinator.
func (f *footprint) recoverFrom(t testing.TB, dataDir string) {
	config, loads := growthConfig(t), &loadCounter{Handler: slog.DiscardHandler}
	config.Log = slog.New(loads)
	copyAtRest(t, dataDir, config.DataDir)
	began := time.Now()
	s := startReady(t, config)
	p := dial(t, s)
	for index := range uint64(coordinators) {
		p.add(&pb.CommandTcClientConnectRequest{RequestId: p.nextRequest(), TcId: &index})
	}
	p.await(coordinators)
	(&transfers{pipeline: p}).attach()
	f.recovery = max(f.recovery, time.Since(began))
	f.replayedBytes, f.replayedEntries = max(f.replayedBytes, loads.bytes.Load()), max(f.replayedEntries, loads.entries.Load())
	require.NoError(t, s.Stop())
	require.NoError(t, os.RemoveAll(config.DataDir))
}

// copyAtRest copies a directory that is in use, until nothing has changed during the copy.
func copyAtRest(t testing.TB, from, to string) {
	for deadline := time.Now().Add(patience); ; {
		before, err := listFiles(from)
		time.Sleep(50 * time.Millisecond)
		err = errors.Join(err, os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)))
		after, failure := listFiles(from)
		if err = errors.Join(err, failure); err == nil && before == after {
			return
		}
		require.True(t, time.Now().Before(deadline), "the directory did not come to rest: %v", err)
	}
}

func listFiles(directory string) (string, error) {
	var listing strings.Builder
	err := filepath.WalkDir(directory, func(path string, file fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := file.Info()
		if err == nil {
			fmt.Fprintln(&listing, path, info.Size(), info.ModTime())
		}
		return err
	})
	return listing.String(), err
}

// loadCounter sums what loads say that they replayed.
type loadCounter struct {
	slog.Handler
	bytes, entries atomic.Int64
}

func (c *loadCounter) Enabled(context.Context, slog.Level) bool { return true }

func (c *loadCounter) WithAttrs([]slog.Attr) slog.Handler { return c }

func (c *loadCounter) Handle(_ context.Context, record slog.Record) error {
	for attr := range record.Attrs {
		switch attr.Key {
		case "replayed_bytes":
			c.bytes.Add(attr.Value.Int64())
		case "replayed_entries":
			c.entries.Add(attr.Value.Int64())
		}
	}
	return nil
}

// transfers runs transactions that each ack a request and send a result. A quarter of them abort.
type transfers struct {
	*pipeline
	random    *rand.Rand
	sequence  wire.SequenceID
	finished  int64
	committed int
}

func (w *transfers) attach() {
	for id, topic := range []string{requests: "requests", results: "results"} {
		w.add(&pb.CommandProducer{Topic: &topic, ProducerId: new(uint64(id)), RequestId: w.nextRequest()})
		w.add(&pb.CommandSubscribe{
			Topic: &topic, Subscription: new("s"), SubType: pb.CommandSubscribe_Exclusive.Enum(), ConsumerId: new(uint64(id)), RequestId: w.nextRequest(),
		})
		w.await(2)
		w.add(&pb.CommandFlow{ConsumerId: new(uint64(id)), MessagePermits: new(uint32(1 << 30))})
	}
}

func (w *transfers) send(send wire.Send) {
	w.sequence++
	send.Sequence, send.Messages = w.sequence, 1
	payload := wire.AppendPayload(nil, &wire.Metadata{ProducerName: []byte("p"), Sequence: w.sequence, PublishTime: 1, Messages: 1}, nil, make([]byte, 32))
	w.frames = append(send.AppendHeader(w.frames, len(payload)), payload...)
}

func (w *transfers) ack(consumer uint64, kind pb.CommandAck_AckType, id *pb.MessageIdData, txn *pb.CommandNewTxnResponse) {
	ack := &pb.CommandAck{ConsumerId: &consumer, AckType: &kind, MessageId: []*pb.MessageIdData{id}, RequestId: w.nextRequest()}
	if txn != nil {
		ack.TxnidMostBits, ack.TxnidLeastBits = txn.TxnidMostBits, txn.TxnidLeastBits
	}
	w.add(ack)
}

func (w *transfers) runUntil(finished int64) {
	for ; w.finished < finished; w.finished += roundTxns {
		w.round()
	}
}

func (w *transfers) round() {
	for range roundTxns {
		w.send(wire.Send{Producer: requests})
	}
	stored := w.await(roundTxns)
	for i := range uint64(roundTxns) {
		w.begin(i % coordinators)
	}
	begun := w.await(roundTxns)
	for i, reply := range begun {
		txn := reply.NewTxnResponse
		w.ack(requests, pb.CommandAck_Individual, stored[i].SendReceipt.MessageId, txn)
		w.send(wire.Send{Producer: results, HasTxn: true, Txn: wire.TxnID{Most: txn.GetTxnidMostBits(), Least: txn.GetTxnidLeastBits()}})
	}
	var lastResult *pb.MessageIdData
	for _, reply := range w.await(2 * roundTxns) {
		if reply.SendReceipt != nil {
			lastResult = reply.SendReceipt.MessageId
		}
	}
	w.endAll(begun)
	w.ack(requests, pb.CommandAck_Cumulative, stored[roundTxns-1].SendReceipt.MessageId, nil) // For those that were given back.
	w.ack(results, pb.CommandAck_Cumulative, lastResult, nil)
	w.await(2)
	require.Equal(w.t, w.committed, w.delivered[results])
}

// endAll returns once the committed results have been delivered.
func (w *transfers) endAll(begun []*pb.BaseCommand) {
	for _, reply := range begun {
		txn, action := reply.NewTxnResponse, pb.TxnAction_ABORT
		if w.random.IntN(4) > 0 {
			action = pb.TxnAction_COMMIT
			w.committed++
		}
		w.add(&pb.CommandEndTxn{RequestId: w.nextRequest(), TxnidMostBits: txn.TxnidMostBits, TxnidLeastBits: txn.TxnidLeastBits, TxnAction: &action})
	}
	w.await(len(begun))
	for w.delivered[results] < w.committed {
		require.Nil(w.t, w.next())
	}
}
