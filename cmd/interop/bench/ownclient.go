package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"geminga/cmd/geminga/perf"
	"geminga/impl/client"
)

const (
	subscription  = "bench"
	batchMessages = 1000
	batchDelay    = time.Millisecond
	// runID marks every message. Each load has a topic to itself, so one id will do.
	runID = 1
)

// ownClient drives Geminga and Pulsar with the code of geminga perf.
type ownClient struct{ address, httpURL string }

func call(ctx context.Context, method, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, request.URL.Path, response.Status, body)
	}
	return body, errors.Join(err, response.Body.Close())
}

func (d *ownClient) administer(ctx context.Context, method, topicPath string) ([]byte, error) {
	return call(ctx, method, d.httpURL+"/admin/v2/persistent/public/default/"+topicPath)
}

func (d *ownClient) create(ctx context.Context, topic string) error {
	_, err := d.administer(ctx, http.MethodPut, topic)
	if err == nil {
		_, err = d.administer(ctx, http.MethodPut, topic+"/subscription/"+subscription)
	}
	return err
}

func (d *ownClient) remove(ctx context.Context, topic string) error {
	_, err := d.administer(ctx, http.MethodDelete, topic+"?force=true")
	return err
}

func (d *ownClient) stored(ctx context.Context, topic string) (int64, error) {
	var stats struct{ MsgInCounter int64 }
	body, err := d.administer(ctx, http.MethodGet, topic+"/stats")
	if err == nil {
		err = json.Unmarshal(body, &stats)
	}
	return stats.MsgInCounter, err
}

// config retries at once, so that the time to a first receipt is the server's.
func (d *ownClient) config() client.Config {
	config := client.DefaultConfig(d.address)
	config.Backoff.First, config.DiscoveryInterval = time.Millisecond, 0
	return config
}

func (d *ownClient) options(l load, w *watch) perf.Options {
	return perf.Options{Client: d.config(), Topics: []string{l.topic}, ID: runID, Count: l.count, Duration: l.duration, Warmup: l.warmUp, Drain: time.Minute, OnBegin: w.begin}
}

func produceOptions(l load) *perf.ProduceOptions {
	o := &perf.ProduceOptions{PerTopic: 1, Bytes: l.bytes, Rate: l.rate, InFlightMax: int64(l.window), PerTransaction: l.perTransaction}
	if l.batched {
		o.Batch, o.BatchDelay = batchMessages, batchDelay
	}
	return o
}

func (d *ownClient) publish(ctx context.Context, l load, w *watch) (flow, error) {
	o := d.options(l, w)
	o.Produce, o.OnEnd = produceOptions(l), w.end
	report, err := perf.Run(ctx, o)
	if err != nil {
		return flow{}, err
	}
	return flow{report.Produced.Messages, report.Produced.Latency}, nil
}

// consume is timed through the close, which confirms the acks.
func (d *ownClient) consume(ctx context.Context, l load, w *watch) (flow, error) {
	o := d.options(l, w)
	o.Duration, o.Consume = 0, &perf.ConsumeOptions{PerTopic: 1, Subscription: subscription, ReceiverQueue: l.window}
	report, err := perf.Run(ctx, o)
	return received(report, err, l.count)
}

// spread gives each of some new topics a producer, and perhaps a consumer. The watch begins after the warm-up.
func (d *ownClient) spread(ctx context.Context, l load, topics int, consumed bool, w *watch) (flow, error) {
	o := d.options(l, w)
	o.Topics, o.Duration, o.OnBegin, o.OnEnd = nil, l.warmUp+l.duration, nil, w.end
	var warming int64
	o.OnWarm = func(messages int64) {
		warming = messages
		w.begin()
	}
	for i := range topics {
		o.Topics = append(o.Topics, fmt.Sprintf("%s-%d", l.topic, i))
	}
	if o.Produce = produceOptions(l); consumed {
		o.Consume = &perf.ConsumeOptions{PerTopic: 1, ReceiverQueue: l.window}
	}
	o.Produce.Prime = true
	report, err := perf.Run(ctx, o)
	if err == nil && consumed {
		_, err = received(report, nil, report.Produced.Messages)
	}
	if err != nil {
		return flow{}, err
	}
	if warming == 0 {
		return flow{}, errors.New("it ended before it was warm")
	}
	return flow{report.Produced.Messages - warming, report.Produced.Latency}, nil
}

func received(report *perf.Report, err error, sent int64) (flow, error) {
	switch {
	case err != nil:
		return flow{}, err
	case report.Consumed.Messages != sent || report.Duplicates > 0:
		return flow{}, fmt.Errorf("of %d messages %d arrived, and %d came again", sent, report.Consumed.Messages, report.Duplicates)
	}
	return flow{messages: sent}, nil
}
