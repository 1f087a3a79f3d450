package pulsar

import (
	"context"
	"sync/atomic"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/pulsar/driver"
)

type producer struct {
	sealed
	session *session
	inner   *client.Router
}

func (p *producer) Send(ctx context.Context, message Outgoing) (MessageID, error) {
	pending, err := p.SendAsync(ctx, message)
	if err != nil {
		return MessageID{}, err
	}
	return pending.Wait(ctx)
}

func (p *producer) SendAsync(ctx context.Context, message Outgoing) (Confirmation, error) {
	pending, outgoing := &confirmation{driver: p.session.runner, known: make(chan struct{})}, message.inner()
	if message.Txn != nil {
		var err error
		if outgoing.Txn, err = p.session.own(message.Txn); err != nil {
			return nil, err
		}
	}
	if err := p.session.run(ctx, func(t *env.Task) error { return p.inner.SendWhenRoom(t, outgoing, pending.settle) }); err != nil {
		return nil, err
	}
	return pending, nil
}

func (p *producer) LastSequence(ctx context.Context) (int64, error) {
	var last atomic.Int64 // The task may outlive a cancelled call.
	last.Store(-1)
	err := p.session.run(ctx, func(*env.Task) error {
		for _, partition := range p.inner.Partitions() {
			last.Store(max(last.Load(), int64(partition.LastSequence())))
		}
		return nil
	})
	return last.Load(), err
}

func (p *producer) Flush(ctx context.Context) error { return p.session.run(ctx, p.inner.Flush) }

func (p *producer) Close(ctx context.Context) error { return p.session.closeWith(ctx, p.inner.Close) }

type confirmation struct {
	sealed
	driver  driver.Driver
	known   chan struct{}
	settled env.Signal
	id      MessageID
	err     error
}

func (c *confirmation) settle(receipt client.Receipt, err error) {
	c.id, c.err = idOf(receipt.MessageID()), classify(err)
	close(c.known)
	c.settled.Broadcast()
}

func (c *confirmation) Wait(ctx context.Context) (MessageID, error) {
	if err := c.driver.Await(ctx, c.known, &c.settled); err != nil {
		return MessageID{}, err
	}
	return c.id, c.err
}
