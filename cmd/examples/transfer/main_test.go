package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/pulsar"
	"geminga/impl/server/servertest"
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

// forgetfulClient makes consumers whose first ack in a transaction fails, as it does after a timeout.
type forgetfulClient struct{ pulsar.Client }

type forgetfulConsumer struct {
	pulsar.Consumer
	acks int
}

func (c forgetfulClient) Subscribe(ctx context.Context, options pulsar.ConsumerOptions) (pulsar.Consumer, error) {
	consumer, err := c.Client.Subscribe(ctx, options)
	return &forgetfulConsumer{Consumer: consumer}, err
}

func (c *forgetfulConsumer) AckIn(ctx context.Context, txn pulsar.Txn, message pulsar.Message) error {
	if c.acks++; c.acks == 1 {
		return errors.New("the ack was lost")
	}
	return c.Consumer.AckIn(ctx, txn, message)
}

func losingACredit(client pulsar.Client) pulsar.Client { return flakyClient{client} }
func losingAnAck(client pulsar.Client) pulsar.Client   { return forgetfulClient{client} }

func connect(t *testing.T, url string) pulsar.Client {
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: url})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// firstChanges runs a processor that fails once, and another if it exits.
func firstChanges(t *testing.T, faulty func(pulsar.Client) pulsar.Client, plain bool, count int) (changes []string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	standalone := servertest.Start(t)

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
		err := run(ctx, faulty(first), plain)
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
	require.Equal(t, []string{"ada -5", "bob +5"}, firstChanges(t, losingACredit, false, 2))
}

func TestARequestWhoseAckFailedComesAgain(t *testing.T) {
	require.Equal(t, []string{"ada -5", "bob +5"}, firstChanges(t, losingAnAck, false, 2))
}

func TestWithoutATransactionTheDebitIsTakenTwice(t *testing.T) {
	require.Equal(t, []string{"ada -5", "ada -5", "bob +5"}, firstChanges(t, losingACredit, true, 3))
}
