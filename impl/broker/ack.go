package broker

import (
	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/prefetch"
	"geminga/impl/wire"
)

// receiptBytes is roughly what an ack costs while its receipt waits for the disk.
const receiptBytes = 64

// txnAckBytes is roughly the stacks of the tasks that serve a transaction's ack.
const txnAckBytes = 16 << 10

// keptAckItemsMax bounds the ids, and the words of ack sets, that a connection keeps room for.
const keptAckItemsMax = 16 << 10

func (c *connection) onAck(frame wire.Frame) error {
	ack := &c.ack
	if err := ack.Parse(frame); err != nil {
		return err
	}
	defer c.shrinkAck()
	sender := c.consumers.Get(ack.Consumer)
	if sender != nil {
		prefetch.Warm(c.broker.attachments, sender, &sender.acking)
	}
	co := c.attachedConsumer(ack.Consumer)
	if sender != nil && !ack.HasRequest {
		sender.lostAck = sender.lostAck || sender.attached == nil || ack.HasTxn || ack.Cumulative && len(ack.IDs) != 1
	}
	var err error
	switch {
	case co == nil:
		err = errNoConsumer(ack.Consumer)
	case ack.HasTxn:
		co.ackInTxn(frame)
		return nil
	default:
		err = co.attached.Ack(ack)
	}
	switch {
	case ack.HasRequest && err != nil:
		c.answerAck(ack.Consumer, ack.Request, err)
	case ack.HasRequest:
		c.hold(receiptBytes)
		co.attached.AwaitDurable((*ackReceipt)(co), uint64(ack.Request))
	}
	if co != nil && co.attached.Congested() && !c.congested {
		c.congested = true
		co.attached.AwaitDurable((*ackCongestion)(c), 0)
	}
	return nil
}

func (c *connection) shrinkAck() {
	for i := range c.ack.IDs {
		c.ackWords += len(c.ack.IDs[i].AckSet)
	}
	if c.ackWords > keptAckItemsMax || len(c.ack.IDs) > keptAckItemsMax {
		c.ack, c.ackWords = wire.Ack{}, 0
	}
}

// ackInTxn waits for a coordinator and the disk, and so takes a copy of the ack.
func (co *consumer) ackInTxn(frame wire.Frame) {
	c := co.connection
	var ack wire.Ack
	assert.That(ack.Parse(frame) == nil, "an ack parsed once and not twice")
	held := txnAckBytes + receiptBytes*len(ack.IDs)
	for _, id := range ack.IDs {
		held += 8 * len(id.AckSet)
	}
	c.hold(held)
	// The topic's part of the work outlasts the connection, and so must what it is charged.
	c.broker.scope.Go(func(t *env.Task) {
		response := wire.AckResponse{Consumer: ack.Consumer, Request: ack.Request, Txn: ack.Txn, HasTxn: true}
		if err := co.attached.AckInTxn(t, &ack); err != nil {
			response.Err = asRefusal(err)
		}
		if ack.HasRequest {
			c.writeScratch(response.Append(c.broker.scratch))
		}
		c.release(held)
	})
}

func (c *connection) answerAck(id wire.ConsumerID, request wire.RequestID, failure error) {
	response := wire.AckResponse{Consumer: id, Request: request}
	if failure != nil {
		response.Err = asRefusal(failure)
	}
	c.writeScratch(response.Append(c.broker.scratch))
}

// ackReceipt is a consumer waiting to confirm the ack whose request id is the token.
type ackReceipt consumer

func (r *ackReceipt) OnDurable(token uint64, err error) {
	const odds = 64 // Each refusal costs the client an attachment.
	if e := r.connection.broker.env; e.Buggify("broker: a receipt may say that the outcome is unknown") && e.Rand.IntN(odds) == 0 {
		err = env.ErrScopeClosed
	}
	r.connection.answerAck(r.message.Consumer, wire.RequestID(token), err)
	r.connection.release(receiptBytes)
}

// ackCongestion is a connection that is not read until the state log has caught up with its acks.
type ackCongestion connection

func (a *ackCongestion) OnDurable(uint64, error) {
	a.congested = false
	(*connection)(a).reviewReading()
}
