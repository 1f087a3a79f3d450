package errand

import (
	"bytes"
	"slices"
	"time"

	"geminga/impl/client"
	"geminga/impl/wire"
	"geminga/model"
	"geminga/sim/draw"
)

// deleter makes a topic, uses it and deletes it, under the same name each time. A late request from a
// client may make the topic again at any moment, so it checks what the topic holds, not whether it exists.
type deleter struct {
	*runner
	deleted []letter // Each was confirmed before a deletion that was confirmed too.
}

func (d *deleter) round() {
	const subscription = "kept"
	name, c := d.topic("phoenix"), d.connect()
	d.createTopic(name, draw.Pick(d.env.Rand, 0, 0, 1, 2))
	producer := d.router(c, client.ProducerOptions{Topic: name.String(), InitialSubscription: subscription})
	var confirmed []letter
	for range 1 + d.env.Rand.IntN(5) {
		if l, receipt, ok := d.post(producer, nil); ok {
			confirmed = append(confirmed, l)
			d.peek(name, l, receipt)
		}
	}
	options := client.ConsumerOptions{Topic: name.String(), Subscription: subscription, WaitIfBusy: true, InitialPosition: client.Earliest}
	d.collect(c, options, confirmed, func(l letter, message client.Message) {
		d.require(!slices.Contains(d.deleted, l), model.Durable, "letter %d came at %v, after the deletion of its topic", l, message.MessageID())
	})
	txn := d.leaveOpen(c, producer)
	if d.chance(50) {
		c.Close()
	}
	if d.chance(25) {
		c.Close()
		d.recreateNamespace()
	} else {
		d.deleteTopic(name)
	}
	c.Close()
	d.deleted = append(d.deleted, confirmed...)
	if txn != nil { // It must end, though its participant is gone.
		d.conclude(txn.ID())
	}
}

func (d *deleter) leaveOpen(c *client.Client, producer *client.Router) *client.Txn {
	if d.Doing = "beginning a transaction"; d.chance(70) {
		return nil
	}
	txn, err := c.Begin(d.Task, 3*time.Second)
	if d.Failed(err) {
		return nil
	}
	d.post(producer, txn)
	return txn
}

func (d *deleter) peek(name wire.Topic, l letter, receipt client.Receipt) {
	if receipt.Partition != wire.NoPartition {
		name = name.WithPartition(receipt.Partition)
	}
	if payload, found := d.entry(name, receipt.ID); found {
		d.require(bytes.Equal(payload.Body, l.value()), model.Durable, "%v of %s is not letter %d, but %q", receipt.ID, name, l, payload.Body)
	}
}
