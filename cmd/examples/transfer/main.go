// Transfer moves money between accounts. Each request on the topic "transfers" becomes a debit and
// a credit on the topic "balances", and is acked, all in one transaction. With -no-transaction, a
// crash between those steps creates or destroys money.
//
// Run it against a standalone, with deduplication on so that a resent change is stored once:
//
//	curl -X POST localhost:8080/admin/v2/namespaces/public/default/deduplication -d true
//	geminga admin topics create-subscription transfers -s processor
//	geminga consume balances -s audit --position earliest &
//	go run ./cmd/examples/transfer &
//	geminga produce transfers -m '{"from": "ada", "to": "bob", "amount": 5}'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"geminga/impl/pulsar"
)

// txnTimeout is also how long a crashed processor can hold up the readers of the balances.
const txnTimeout = 10 * time.Second

type transfer struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
}

type processor struct {
	client   pulsar.Client
	requests pulsar.Consumer
	balances pulsar.Producer
}

func main() {
	url := flag.String("url", "pulsar://localhost:6650", "the broker to connect to")
	plain := flag.Bool("no-transaction", false, "send and ack without a transaction")
	flag.Parse()
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: *url})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	if err := run(ctx, client, *plain); ctx.Err() == nil {
		log.Fatal(err)
	}
	stop()
	client.Close()
}

// run returns only with an error.
func run(ctx context.Context, client pulsar.Client, plain bool) (err error) {
	p := processor{client: client}
	p.requests, err = client.Subscribe(ctx, pulsar.ConsumerOptions{
		Topics: []string{"transfers"}, Subscription: "processor", Type: pulsar.Shared, FromEarliest: true, NackDelay: time.Second,
	})
	if err != nil {
		return err
	}
	if p.balances, err = client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "balances"}); err != nil {
		return err
	}
	apply := p.applyAtomically
	if plain {
		apply = p.applyInSteps
	}
	for {
		request, err := p.requests.Receive(ctx)
		if err != nil {
			return err
		}
		var t transfer
		if json.Unmarshal(request.Value, &t) != nil || t.From == "" || t.To == "" || t.Amount <= 0 {
			log.Printf("skipping %q: a transfer needs from, to and a positive amount", request.Value)
			err = p.requests.Ack(ctx, request)
		} else {
			err = apply(ctx, request, t)
		}
		if err != nil {
			return err
		}
	}
}

func (p *processor) applyAtomically(ctx context.Context, request pulsar.Message, t transfer) error {
	txn, err := p.client.Begin(ctx, txnTimeout)
	if err != nil {
		return err
	}
	if err = errors.Join(p.post(ctx, txn, t), p.requests.AckIn(ctx, txn, request)); err != nil {
		err = errors.Join(err, txn.Abort(ctx))
	} else {
		err = txn.Commit(ctx)
	}
	if err == nil {
		return nil
	}
	log.Printf("request %v: %v", request.ID, err)
	// An abort brings the request back only if its ack got through. Once applied, it does not come again.
	return p.requests.Nack(request)
}

func (p *processor) applyInSteps(ctx context.Context, request pulsar.Message, t transfer) error {
	if err := p.post(ctx, nil, t); err != nil {
		return err
	}
	return p.requests.Ack(ctx, request)
}

// post sends the debit and then the credit.
func (p *processor) post(ctx context.Context, txn pulsar.Txn, t transfer) error {
	if _, err := p.balances.Send(ctx, change(txn, t.From, -t.Amount)); err != nil {
		return err
	}
	_, err := p.balances.Send(ctx, change(txn, t.To, t.Amount))
	return err
}

func change(txn pulsar.Txn, account string, amount int64) pulsar.Outgoing {
	return pulsar.Outgoing{Txn: txn, Key: account, Value: fmt.Appendf(nil, "%s %+d", account, amount)}
}
