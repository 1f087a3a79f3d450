package pulsar

import (
	"cmp"
	"context"
	"errors"
	"time"

	"geminga/impl/client"
	"geminga/impl/env"
)

var errNotReceived = errors.New("only a message that was received can be acked")

type consumer struct {
	sealed
	session *session
	inner   *client.MultiConsumer
}

func (s *session) receive(ctx context.Context, next func(*env.Task) (client.Message, error)) (Message, error) {
	var message client.Message
	err := s.run(ctx, func(t *env.Task) (err error) {
		if message, err = next(t); message.Err != nil {
			return nil
		}
		return err
	})
	if err != nil {
		return Message{}, err
	}
	return messageOf(message)
}

func (c *consumer) Receive(ctx context.Context) (Message, error) {
	return c.session.receive(ctx, c.inner.Receive)
}

func (c *consumer) Ack(ctx context.Context, message Message) error {
	return c.ackDurably(ctx, message, c.inner.Ack)
}

func (c *consumer) AckCumulative(ctx context.Context, message Message) error {
	return c.ackDurably(ctx, message, c.inner.AckCumulative)
}

func (c *consumer) ackDurably(ctx context.Context, message Message, ack func(client.Message, func(error))) error {
	return c.session.run(ctx, func(t *env.Task) error {
		return env.AwaitDone(t, func(done func(error)) { ack(message.received, done) })
	})
}

func (c *consumer) AckAsync(message Message) error {
	return c.tell(message, func(m client.Message) { c.inner.Ack(m, nil) })
}

func (c *consumer) Nack(message Message) error { return c.tell(message, c.inner.Nack) }

func (c *consumer) tell(message Message, verdict func(client.Message)) error {
	if message.received.Topic == "" {
		return errNotReceived
	}
	var ended error
	err := c.session.call(func() {
		if ended = c.inner.Err(); ended == nil {
			verdict(message.received)
		}
	})
	return cmp.Or(err, classify(ended))
}

func (c *consumer) Seek(ctx context.Context, id MessageID) error {
	return c.session.run(ctx, func(t *env.Task) error { return c.inner.Seek(t, id.inner()) })
}

func (c *consumer) SeekTime(ctx context.Context, at time.Time) error {
	return c.session.run(ctx, func(t *env.Task) error { return c.inner.SeekTime(t, wallOf(at)) })
}

func (c *consumer) Unsubscribe(ctx context.Context) error {
	return c.session.closeWith(ctx, func(t *env.Task) error { return c.inner.Unsubscribe(t, false) })
}

func (c *consumer) Close(ctx context.Context) error { return c.session.closeWith(ctx, c.inner.Close) }

type reader struct {
	sealed
	session *session
	inner   *client.Reader
}

func (r *reader) Receive(ctx context.Context) (Message, error) {
	return r.session.receive(ctx, r.inner.Receive)
}

func (r *reader) HasNext(ctx context.Context) (has bool, err error) {
	err = r.session.run(ctx, func(t *env.Task) (err error) {
		has, err = r.inner.HasNext(t)
		return err
	})
	return has, err
}

func (r *reader) Seek(ctx context.Context, id MessageID) error {
	return r.session.run(ctx, func(t *env.Task) error { return r.inner.Seek(t, id.inner()) })
}

func (r *reader) SeekTime(ctx context.Context, at time.Time) error {
	return r.session.run(ctx, func(t *env.Task) error { return r.inner.SeekTime(t, wallOf(at)) })
}

func (r *reader) Close() { r.session.runner.Post(func(*env.Env) { r.inner.Close() }) }
