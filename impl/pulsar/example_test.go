package pulsar_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"geminga/impl/pulsar"
	"geminga/impl/server"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// connect starts a server inside this process, and a client of it.
func connect() (ctx context.Context, client pulsar.Client, stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	config := server.StandaloneConfig()
	config.DataDir, config.Listen, config.HTTPListen = must(os.MkdirTemp("", "geminga")), "127.0.0.1:0", "127.0.0.1:0"
	standalone := must(server.Start(ctx, config))
	check(standalone.WaitReady(ctx))
	client = must(pulsar.NewClient(pulsar.ClientOptions{URL: standalone.URL()}))
	return ctx, client, func() {
		cancel()
		client.Close()
		check(standalone.Stop())
		check(os.RemoveAll(config.DataDir))
	}
}

func Example() {
	ctx, client, stop := connect()
	defer stop()
	consumer := must(client.Subscribe(ctx, pulsar.ConsumerOptions{Topics: []string{"orders"}, Subscription: "billing", Type: pulsar.Shared}))
	producer := must(client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "orders"}))
	must(producer.Send(ctx, pulsar.Outgoing{Key: "ada", Value: []byte("one loom")}))

	message := must(consumer.Receive(ctx))
	fmt.Printf("%s: %s\n", message.Key, message.Value)
	check(consumer.Ack(ctx, message))
	// Output: ada: one loom
}

func ExampleTxn() {
	ctx, client, stop := connect()
	defer stop()
	orders := must(client.Subscribe(ctx, pulsar.ConsumerOptions{Topics: []string{"orders"}, Subscription: "billing"}))
	must(must(client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "orders"})).Send(ctx, pulsar.Outgoing{Value: []byte("one loom")}))
	invoices := must(client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "invoices"}))
	mail := must(client.NewReader(ctx, pulsar.ReaderOptions{Topic: "invoices"}))

	bill := func(price string) pulsar.Txn {
		order, txn := must(orders.Receive(ctx)), must(client.Begin(ctx, time.Minute))
		must(invoices.SendAsync(ctx, pulsar.Outgoing{Txn: txn, Value: fmt.Appendf(nil, "%s: %s", order.Value, price)}))
		check(orders.AckIn(ctx, txn, order))
		return txn
	}
	check(bill("900").Abort(ctx)) // Nobody sees this invoice, and the order comes again.
	txn := bill("90")
	check(txn.Commit(ctx))
	fmt.Printf("%s, %s\n", must(mail.Receive(ctx)).Value, must(client.TxnStatus(ctx, txn.ID())))
	// Output: one loom: 90, committed
}

func ExampleReader() {
	ctx, client, stop := connect()
	defer stop()
	producer := must(client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "events"}))
	for _, value := range []string{"a", "b", "c"} {
		must(producer.SendAsync(ctx, pulsar.Outgoing{Value: []byte(value)}))
	}
	check(producer.Flush(ctx))

	reader := must(client.NewReader(ctx, pulsar.ReaderOptions{Topic: "events"}))
	saved := must(must(reader.Receive(ctx)).ID.MarshalBinary())
	reader.Close()

	var start pulsar.MessageID
	check(start.UnmarshalBinary(saved))
	reader = must(client.NewReader(ctx, pulsar.ReaderOptions{Topic: "events", Start: start}))
	for must(reader.HasNext(ctx)) {
		fmt.Println(string(must(reader.Receive(ctx)).Value))
	}
	// Output:
	// b
	// c
}

func ExampleTableView() {
	ctx, client, stop := connect()
	defer stop()
	producer := must(client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "prices"}))
	prices := must(client.NewTableView(ctx, pulsar.TableViewOptions{Topic: "prices"}))
	for _, price := range []string{"900", "90"} {
		must(producer.Send(ctx, pulsar.Outgoing{Key: "loom", Value: []byte(price)}))
	}
	check(prices.Refresh(ctx))
	fmt.Printf("%s\n", must(prices.Get("loom")))
	// Output: 90
}

func ExampleDeadLetter() {
	ctx, client, stop := connect()
	defer stop()
	consumer := must(client.Subscribe(ctx, pulsar.ConsumerOptions{
		Topics: []string{"jobs"}, Subscription: "workers", Type: pulsar.Shared,
		NackDelay: time.Millisecond, DeadLetter: pulsar.DeadLetter{DeliveriesMax: 2, Topic: "failed"},
	}))
	producer := must(client.NewProducer(ctx, pulsar.ProducerOptions{Topic: "jobs"}))
	must(producer.Send(ctx, pulsar.Outgoing{Value: []byte("poison")}))
	for range 2 {
		check(consumer.Nack(must(consumer.Receive(ctx))))
	}

	letter := must(must(client.NewReader(ctx, pulsar.ReaderOptions{Topic: "failed"})).Receive(ctx))
	fmt.Println(string(letter.Value), "from", letter.Properties["REAL_TOPIC"])
	// Output: poison from persistent://public/default/jobs
}
