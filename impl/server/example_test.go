package server_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"geminga/impl/pulsar"
	"geminga/impl/server"
)

// A program with a standalone inside it.
func Example() {
	ctx := context.Background()
	directory, err := os.MkdirTemp("", "geminga")
	if err != nil {
		log.Fatal(err)
	}
	config := server.StandaloneConfig()
	config.DataDir, config.Listen, config.HTTPListen = directory, "127.0.0.1:0", "127.0.0.1:0"
	if err := config.Set("brokerDeduplicationEnabled", "true"); err != nil {
		log.Fatal(err)
	}
	standalone, err := server.Start(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	if err := standalone.WaitReady(ctx); err != nil {
		log.Fatal(err)
	}

	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: standalone.URL()})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.Partitions(ctx, "orders"))
	client.Close()

	if err := errors.Join(standalone.Stop(), os.RemoveAll(directory)); err != nil {
		log.Fatal(err)
	}
	// Output: [persistent://public/default/orders] <nil>
}

func ExampleConfig_Set() {
	config := server.BrokerConfig()
	fmt.Println(config.Set("brokerServicePort", "6655"), config.Listen)
	fmt.Println(errors.Is(config.Set("numIOThreads", "8"), server.ErrUnknownSetting))
	// Output:
	// <nil> 127.0.0.1:6655
	// true
}
