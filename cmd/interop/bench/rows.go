package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"geminga/cmd/geminga/perf"
)

// The rows.
const (
	startup         = "startup"
	pipelined       = "pipelined"
	batched         = "batched"
	transactions    = "transactions"
	paced           = "paced"
	pacedBatched    = "paced-batched"
	single          = "single"
	sustained       = "sustained"
	pipelinedSmall  = "pipelined-100"
	replicated      = "replicated"
	replicatedSmall = "replicated-100"
	backlog         = "backlog"
	topics          = "topics"
	memory          = "memory"
	scale           = "scale"
	million         = "million"
)

// The work within them.
const (
	publish      = "publish"
	consume      = "consume"
	coldStart    = "start"
	alone        = "publish alone"
	besideDrain  = "publish beside the drain"
	drain        = "drain"
	fewTopics    = "10 topics, end to end"
	manyTopics   = "many topics, end to end"
	toFewTopics  = "10 topics, publish"
	toManyTopics = "many topics, publish"
	createTopics = "create"
	restart      = "restart"
)

// A run with less than these meets no target.
const (
	sustainWanted = 30 * time.Second
	activeWanted  = 10_000
	millionWanted = 1_000_000
)

const (
	smallBytes                       = 100
	perTransaction, openTransactions = 10, 64
	backlogPerCache                  = 10
	// aloneTime is about as long as the drain takes, and firstLedgerTime covers the start of a new topic.
	aloneTime, firstLedgerTime = 10 * time.Second, 100 * time.Millisecond
	idleTime                   = time.Second
)

// row is one kind of work, and the systems that do it.
type row struct {
	name, title string
	systems     []string
	run         func(*trial) error
	// probe measures the bare machine, once in each round.
	probe func(*trial) error
	// peakOf names the row in which Pulsar shows the rate that this one halves.
	peakOf     string
	once, cold bool // One round; no warm-up.
	timesStart bool
}

func (r row) key() string { return r.name }

// rows has those of the JVMs first, so that these need not idle beside the rest.
func rows() []row {
	large, small, inBatches := load{bytes: kibibyte}, load{bytes: smallBytes}, load{bytes: kibibyte, batched: true}
	inTransactions := load{bytes: kibibyte, perTransaction: perTransaction, window: perTransaction * openTransactions}
	ours, both := []string{geminga}, []string{geminga, pulsar}
	return []row{
		{name: startup, title: "Start and idle", systems: []string{geminga, jetStream, kafka, pulsar}, run: timeStart, timesStart: true},
		{name: pipelined, title: "Unbatched, 1 KiB", systems: []string{geminga, jetStream, jetStreamSync, pulsar}, run: thereAndBack(large)},
		{name: batched, title: "Batched, 1 KiB", systems: []string{geminga, kafka, pulsar}, run: thereAndBack(inBatches)},
		{name: transactions, title: "Transactions of 10 messages", systems: both, run: thereAndBack(inTransactions)},
		{name: paced, title: "Unbatched, at half of Pulsar's peak", systems: both, run: atHalfOfPulsar(large), peakOf: pipelined},
		{name: pacedBatched, title: "Batched, at half of Pulsar's peak", systems: both, run: atHalfOfPulsar(inBatches), peakOf: batched},
		{name: single, title: "One send in flight", systems: []string{geminga, jetStream, jetStreamSync, kafka, pulsar}, run: oneInFlight, probe: probeLatency},
		{name: sustained, title: "Batched and sustained", systems: []string{geminga, kafka}, run: sustain, probe: probeBandwidth},
		{name: pipelinedSmall, title: "Unbatched, 100 B", systems: []string{geminga, jetStream}, run: thereAndBack(small)},
		{name: replicated, title: "Three copies, 1 KiB", systems: []string{geminga3, jetStream3, jetStream3Sync}, run: thereAndBack(large)},
		{name: replicatedSmall, title: "Three copies, 100 B", systems: []string{geminga3, jetStream3Sync}, run: thereAndBack(small)},
		{name: backlog, title: "Beside a backlog's drain", systems: ours, run: drainBacklog, cold: true},
		{name: topics, title: "Active topics", systems: ours, run: spreadOverTopics, cold: true},
		{name: memory, title: "Memory under pressure", systems: ours, run: pressMemory, cold: true},
		{name: scale, title: "At ten times the size", systems: ours, run: growTenfold, cold: true},
		{name: million, title: "Idle topics", systems: ours, run: fillWithTopics, cold: true, once: true},
	}
}

func thereAndBack(l load) func(*trial) error {
	return func(t *trial) error {
		sent, err := t.publish(publish, l)
		if err != nil {
			return err
		}
		return t.consume(sent)
	}
}

func atHalfOfPulsar(l load) func(*trial) error {
	return func(t *trial) error {
		l.rate, l.warmUp = t.Rate, firstLedgerTime
		if peak, measured := t.results.spreadOf(quantity{t.row.peakOf, publish, pulsar, rate}); measured {
			l.rate = peak.median / 2
		}
		_, err := t.publish(publish, l)
		return err
	}
}

func oneInFlight(t *trial) error {
	_, err := t.publish(publish, load{bytes: kibibyte, window: 1, duration: t.duration / 2})
	return err
}

func sustain(t *trial) error {
	l := load{bytes: kibibyte, batched: true, duration: t.Sustain}
	if t.warming {
		l.duration = t.duration / 2
	}
	_, err := t.publish(publish, l)
	return err
}

func timeStart(t *trial) error {
	l, s := load{topic: t.newName(), bytes: kibibyte, count: 1, window: 1}, t.server
	if _, automatic := s.driver.(*ownClient); !automatic {
		if err := s.driver.create(t.ctx, l.topic); err != nil {
			return err
		}
	}
	w := &watch{server: s}
	sent, err := s.driver.publish(t.ctx, l, w)
	if err := errors.Join(err, s.checkListeners(), sleep(t.ctx, idleTime)); err != nil {
		return err
	}
	t.record(coldStart, figures{firstReceipt: millis(w.began.time.Sub(s.launched)) + sent.latency.Max, idleMemory: s.memory("VmRSS")})
	return t.checkStored(l)
}

// drainBacklog gives the drain a process of its own, or else the publisher would wait for its
// goroutines and its garbage.
func drainBacklog(t *trial) error {
	driver := t.server.driver.(*ownClient)
	filled, err := t.publish("", load{bytes: kibibyte, count: int64(backlogPerCache * 2 * t.CacheMiB * mebibyte / kibibyte)})
	if err != nil {
		return err
	}
	steady := load{bytes: kibibyte, rate: t.Rate, duration: aloneTime, warmUp: firstLedgerTime}
	if _, err := t.publish(alone, steady); err != nil {
		return err
	}
	if steady, err = t.prepare(steady); err != nil {
		return err
	}
	steady.duration = 0
	var drained *perf.Flow
	sent, err := t.measure(besideDrain, steady, func(w *watch) (flow, error) {
		draining, finish := context.WithCancel(t.ctx)
		var drainFailure error
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer finish()
			drained, drainFailure = t.drainApart(draining, driver, filled)
		}()
		sent, err := driver.publish(draining, steady, w)
		finish()
		<-done
		return sent, errors.Join(err, drainFailure)
	})
	if steady.count = sent.messages; err != nil {
		return err
	}
	t.record(drain, figures{messageCount: float64(drained.Messages), rate: drained.MessagesPerSecond, bandwidth: drained.BytesPerSecond / 1e6})
	return t.checkStored(steady)
}

func (t *trial) drainApart(ctx context.Context, driver *ownClient, l load) (*perf.Flow, error) {
	output, err := exec.CommandContext(ctx, t.server.path, "perf", "consume", l.topic, "--url", "pulsar://"+driver.address, "--subscription", subscription,
		"--count", strconv.FormatInt(l.count, 10), "--duration", runPatience.String(), "--receiver-queue", strconv.Itoa(l.window), "--json").Output()
	var report perf.Report
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if err != nil {
		return nil, fmt.Errorf("drain: %w", err)
	}
	if report.Consumed.Messages != l.count {
		return nil, fmt.Errorf("the drain got %d of %d messages", report.Consumed.Messages, l.count)
	}
	return report.Consumed, nil
}

// spreadOverTopics starts afresh for each step, so that none has the last one's topics to look after.
func spreadOverTopics(t *trial) error {
	for _, step := range []struct {
		work     string
		topics   int
		consumed bool
	}{{toFewTopics, 10, false}, {fewTopics, 10, true}, {toManyTopics, t.Active, false}, {manyTopics, t.Active, true}} {
		l := load{topic: t.newName(), bytes: kibibyte, window: t.Window, warmUp: 2 * t.duration, duration: 2 * t.duration, count: t.room() / (kibibyte + entryOverheadBytes)}
		if l.count < 1 {
			return errors.New("-disk leaves no room for it")
		}
		_, err := t.measure(step.work, l, func(w *watch) (flow, error) {
			return t.server.driver.(*ownClient).spread(t.ctx, l, step.topics, step.consumed, w)
		})
		if err := cmp.Or(err, t.startAfresh()); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) startAfresh() error {
	t.server.processes[0].Kill()
	if err := os.RemoveAll(t.server.dir); err != nil {
		return err
	}
	_, err := t.restart()
	return err
}
