package simtest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"strings"
	"testing"
	"time"

	"geminga/impl/pulsar"
	"geminga/sim/simtest"
)

const orderCount = 100

// billing turns each order into an invoice. The same code runs on a client from pulsar.NewClient.
type billing struct {
	client   pulsar.Client
	orders   pulsar.Consumer
	invoices pulsar.Producer
}

func serve(bill func(billing, context.Context, pulsar.Message) error) simtest.Program {
	return func(ctx context.Context, client pulsar.Client) (err error) {
		b := billing{client: client}
		if b.orders, err = subscribe(ctx, client, "orders"); err != nil {
			return err
		}
		if b.invoices, err = client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "invoices"}); err != nil {
			return err
		}
		for {
			order, err := b.orders.Receive(ctx)
			if err != nil {
				return err
			}
			if err := bill(b, ctx, order); err != nil {
				return err
			}
		}
	}
}

// sendThenAck has the bug: if the ack is lost, the order comes again and is billed again.
func (b billing) sendThenAck(ctx context.Context, order pulsar.Message) error {
	if _, err := b.invoices.Send(ctx, pulsar.Outgoing{Value: order.Value}); err != nil {
		return err
	}
	return b.orders.Ack(ctx, order)
}

// inTransaction is the fix: the invoice and the ack take effect together or not at all.
func (b billing) inTransaction(ctx context.Context, order pulsar.Message) error {
	txn, err := b.client.Begin(ctx, 10*time.Second)
	if err != nil {
		return err
	}
	if _, err := b.invoices.SendAsync(ctx, pulsar.Outgoing{Value: order.Value, Txn: txn}); err != nil {
		return err
	}
	if err := b.orders.AckIn(ctx, txn, order); err != nil {
		return errors.Join(err, txn.Abort(ctx))
	}
	return txn.Commit(ctx)
}

func subscribe(ctx context.Context, client pulsar.Client, topic string) (pulsar.Consumer, error) {
	return client.Subscribe(ctx, pulsar.ConsumerOptions{Topics: []string{topic}, Subscription: "main", Type: pulsar.Shared})
}

func makeSubscriptions(ctx context.Context, client pulsar.Client) error {
	_, ordersErr := subscribe(ctx, client, "orders")
	_, invoicesErr := subscribe(ctx, client, "invoices")
	return errors.Join(ordersErr, invoicesErr)
}

func placeOrders(ctx context.Context, client pulsar.Client) error {
	producer, err := client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "orders"})
	for errors.Is(err, pulsar.ErrTimeout) {
		producer, err = client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "orders"})
	}
	if err != nil {
		return err
	}
	for order := range orderCount {
		if _, err := producer.SendAsync(ctx, pulsar.Outgoing{Value: []byte(strconv.Itoa(order))}); err != nil {
			return err
		}
		if err := client.Clock().Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return producer.Flush(ctx)
}

func eachOrderIsBilledOnce(ctx context.Context, client pulsar.Client) error {
	invoices, err := subscribe(ctx, client, "invoices")
	if err != nil {
		return err
	}
	ctx, cancel := client.Clock().WithTimeout(ctx, 10*time.Second)
	defer cancel()
	billed := map[string]int{}
	invoice, err := invoices.Receive(ctx)
	for ; err == nil; invoice, err = invoices.Receive(ctx) {
		billed[string(invoice.Value)]++
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	for order := range orderCount {
		if times := billed[strconv.Itoa(order)]; times != 1 {
			return fmt.Errorf("order %d was billed %d times", order, times)
		}
	}
	return nil
}

func billingTest(process simtest.Program) simtest.Test {
	return simtest.Test{
		// Without it, a client that sends a message again has it stored twice, also within a transaction.
		Settings: []string{"brokerDeduplicationEnabled=true"},
		System: func() simtest.System {
			return simtest.System{
				Setup: makeSubscriptions, Feed: placeOrders, Processes: []simtest.Program{process}, Check: eachOrderIsBilledOnce,
			}
		},
	}
}

// Find shows the bug, and Replay that the same faults do the fix no harm.
func Example() {
	failure, err := billingTest(serve(billing.sendThenAck)).Find()
	if failure == nil {
		log.Fatal("nothing was found: ", err)
	}
	fmt.Println("billed twice:", strings.Contains(failure.Reason, "was billed 2 times"))
	fmt.Println(billingTest(serve(billing.inTransaction)).Replay(failure.Plan, nil))
	// Output:
	// billed twice: true
	// <nil> <nil>
}

func TestTransactionBillsOnce(t *testing.T) {
	simtest.Run(t, billingTest(serve(billing.inTransaction)))
}
