package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/pulsar"
	"geminga/impl/server"
)

// flakyClient makes producers whose second send, the first credit, fails.
type flakyClient struct{ pulsar.Client }

type flakyProducer struct {
	pulsar.Producer
	sends int
}

func (c flakyClient) NewProducer(ctx context.Context, options pulsar.ProducerOptions) (pulsar.Producer, error) {
	producer, err := c.Client.NewProducer(ctx, options)
	return &flakyProducer{Producer: producer}, err
}

func (p *flakyProducer) Send(ctx context.Context, message pulsar.Outgoing) (pulsar.MessageID, error) {
	if p.sends++; p.sends == 2 {
		return pulsar.MessageID{}, errors.New("the credit was lost")
	}
	return p.Producer.Send(ctx, message)
}

func connect(t *testing.T, url string) pulsar.Client {
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: url})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// firstChanges runs a processor that fails once between debit and credit, and another if it exits.
func firstChanges(t *testing.T, plain bool, count int) (changes []string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	config := server.StandaloneConfig()
	config.DataDir, config.Listen, config.HTTPListen = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	standalone, err := server.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, standalone.Stop()) })
	require.NoError(t, standalone.WaitReady(ctx))

	user, first, second := connect(t, standalone.URL()), connect(t, standalone.URL()), connect(t, standalone.URL())
	balances, err := user.Subscribe(ctx, pulsar.ConsumerOptions{Topics: []string{"balances"}, Subscription: "audit"})
	require.NoError(t, err)
	requests, err := user.NewProducer(ctx, pulsar.ProducerOptions{Topic: "transfers"})
	require.NoError(t, err)
	for _, request := range []string{`nonsense`, `{"from": "ada", "to": "bob", "amount": 5}`} {
		_, err = requests.Send(ctx, pulsar.Outgoing{Value: []byte(request)})
		require.NoError(t, err)
	}

	ended := make(chan error, 1)
	go func() {
		err := run(ctx, flakyClient{first}, plain)
		first.Close()
		ended <- errors.Join(err, run(ctx, second, plain))
	}()
	for range count {
		message, err := balances.Receive(ctx)
		require.NoError(t, err)
		changes = append(changes, string(message.Value))
	}
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)
	return changes
}

func TestATransactionHidesAHalfDoneTransfer(t *testing.T) {
	require.Equal(t, []string{"ada -5", "bob +5"}, firstChanges(t, false, 2))
}

func TestWithoutATransactionTheDebitIsTakenTwice(t *testing.T) {
	require.Equal(t, []string{"ada -5", "ada -5", "bob +5"}, firstChanges(t, true, 3))
}
