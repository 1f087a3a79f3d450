package client

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"geminga/impl/env"
	"geminga/impl/prefetch"
	"geminga/impl/queue"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Consumer receives from one partition. After it attaches again, or asks for redelivery, it gets
// every message that the broker holds as unacked, even one whose ack is on its way. Only a
// non-durable Exclusive consumer attaches again just where it was.
type Consumer struct {
	link    *link
	env     *env.Env
	options ConsumerOptions
	id      wire.ConsumerID
	epoch   uint64 // Rises with each request for redelivery.
	closing bool
	active  bool
	seeks   uint32 // How many have begun.
	rewinds uint32 // How often it has dropped what it had, to get that again.
	paused  bool   // No message is taken or asked for: the position is changing.
	seeking env.Gate
	place   place

	attachments int

	received      queue.Queue[Message]
	receivedBytes int
	slab          slab
	lender        lender
	owedPermits   int // Used up, and not yet granted again.
	acks          acks
	decompressor  wire.Decompressor
	chunks        chunks
	redelivery    redelivery
	deadLetters   deadLetters

	grantSoon env.Trigger
	available *env.Trigger
	footprint prefetch.Footprint
}

// Subscribe returns a consumer once it is attached. It lives until it or the client is closed.
func (c *Client) Subscribe(t *env.Task, options ConsumerOptions) (*Consumer, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	consumer := &Consumer{env: c.env, options: options, id: wire.ConsumerID(c.nextID())}
	var err error
	if consumer.link, err = c.newLink(options.Topic, consumer, options.WaitIfBusy); err != nil {
		return nil, err
	}
	consumer.grantSoon.InitBatch(consumer.link.scope, (*grantJob)(consumer))
	consumer.acks.start(consumer)
	consumer.footprint.Init((*ackJob)(&consumer.acks))
	consumer.chunks.start(consumer)
	consumer.redelivery.start(consumer)
	consumer.deadLetters.start(consumer)
	if err := consumer.open(t); err != nil {
		return nil, fmt.Errorf("subscribe to %s as %q: %w", consumer.link.topic, options.Subscription, err)
	}
	if options.OnAvailable != nil { // Not sooner: the callback needs the consumer that we return.
		consumer.available = c.outer.NewTrigger(options.OnAvailable)
	}
	return consumer, nil
}

type grantJob Consumer

func (j *grantJob) Run() { (*Consumer)(j).grant() }

func (c *Consumer) open(t *env.Task) error {
	c.place = placeOf(&c.options)
	if start := c.place.start; start.Partition != wire.NoPartition && start.Partition != c.link.topic.Partition() {
		c.link.end(errOtherPartition(start))
		return c.link.ended
	}
	c.paused = c.options.NonDurable && c.place.start.Entry == wire.Latest()
	if err := c.link.open(t); err != nil || !c.paused {
		return err
	}
	return c.reposition(t, func() error { return c.anchor(t, 0) })
}

// Err is why the consumer has ended, or nil while it lives.
func (c *Consumer) Err() error { return c.link.ended }

// Attached reports whether the consumer is with a broker at this moment, as far as it knows.
func (c *Consumer) Attached() bool { return c.link.attached }

// Active reports whether a Failover consumer is the one that receives, as far as it knows.
func (c *Consumer) Active() bool { return c.active }

func (c *Consumer) setActive(active bool) {
	if c.active == active {
		return
	}
	if c.active = active; !active && !c.resumes() {
		c.chunks.clear()
	}
	if c.options.OnActive != nil {
		c.link.client.outer.Post(func() { c.options.OnActive(active) })
	}
}

// LastMessage describes the end of a partition.
type LastMessage struct {
	ID         wire.MessageID // Its Entry is -1 if there is no message.
	BatchIndex int32          // Or NotBatched.
	// AckedThrough is the position up to which the subscription has acked everything.
	AckedThrough wire.MessageID
}

// LastMessageID asks the broker for the last message that a consumer can get.
func (c *Consumer) LastMessageID(t *env.Task) (last LastMessage, err error) {
	client := c.link.client
	final := func(err error) bool { return c.link.ended != nil || permanent(err) }
	err = client.retry(t, client.config.OperationTimeout, final, func() error {
		if !c.link.attached {
			return cmp.Or(c.link.ended, errDetached)
		}
		id := client.nextRequest()
		question := &pb.CommandGetLastMessageId{ConsumerId: new(uint64(c.id)), RequestId: new(uint64(id))}
		reply, err := c.link.conn.request(t, id, question, pb.BaseCommand_GET_LAST_MESSAGE_ID_RESPONSE, nil)
		if err != nil {
			return err
		}
		answer := reply.GetLastMessageIdResponse
		last = LastMessage{ID: wire.MessageIDOf(answer.LastMessageId), BatchIndex: answer.LastMessageId.GetBatchIndex(), AckedThrough: wire.Earliest()}
		if answer.ConsumerMarkDeletePosition != nil {
			last.AckedThrough = wire.MessageIDOf(answer.ConsumerMarkDeletePosition)
		}
		return nil
	})
	return last, err
}

// Close waits a bounded time for queued acks, and detaches. Nil means that the broker confirmed
// the close, and with it every ack sent since the consumer last attached. The consumer has ended
// either way.
func (c *Consumer) Close(t *env.Task) error {
	c.closing = true
	c.flushAcks(t)
	return c.link.close(t)
}

func (c *Consumer) flushAcks(t *env.Task) {
	c.acks.write()
	waitUntil(t, &c.link.changed, c.link.client.config.RequestTimeout, func() bool {
		return c.acks.pending.Len() == 0 || c.link.ended != nil
	})
	c.acks.write()
}

// Unsubscribe deletes the subscription. Other consumers prevent that, unless they are forced off.
// The consumer has ended either way, and after an error the subscription may or may not exist.
func (c *Consumer) Unsubscribe(t *env.Task, force bool) error {
	defer c.link.end(ErrClosed)
	c.closing = true
	c.flushAcks(t)
	if err := c.link.awaitAttached(t); err != nil {
		return err
	}
	c.link.keeper.Close() // To attach again would create the subscription anew.
	id := c.link.client.nextRequest()
	command := &pb.CommandUnsubscribe{ConsumerId: new(uint64(c.id)), RequestId: new(uint64(id)), Force: &force}
	if _, err := c.link.conn.request(t, id, command, pb.BaseCommand_SUCCESS, nil); err != nil {
		return fmt.Errorf("unsubscribe %q from %s: %w", c.options.Subscription, c.link.topic, err)
	}
	c.link.detach()
	return nil
}

func (c *Consumer) attachCommand(request wire.RequestID) (proto.Message, pb.BaseCommand_Type) {
	command := c.options.subscribeCommand()
	command.Topic, command.ConsumerId = new(c.link.topic.String()), new(uint64(c.id))
	command.RequestId, command.ConsumerEpoch = new(uint64(request)), new(c.epoch)
	if c.options.NonDurable {
		command.StartMessageId = c.place.resumeAt().Data()
	}
	return command, pb.BaseCommand_SUCCESS
}

func (c *Consumer) closeCommand(request wire.RequestID) proto.Message {
	return &pb.CommandCloseConsumer{ConsumerId: new(uint64(c.id)), RequestId: new(uint64(request))}
}

func (c *Consumer) bind(conn *connection)   { conn.consumers.Set(c.id, c) }
func (c *Consumer) unbind(conn *connection) { conn.consumers.Delete(c.id) }

func (c *Consumer) onAttached(*pb.BaseCommand) {
	c.attachments++
	c.acks.write() // Ahead of the permits, so that the broker need not send those messages again.
	c.owedPermits = c.options.ReceiverQueue - c.received.Len()
	c.grantSoon.Fire()
}

func (c *Consumer) onDetached() {
	if !c.resumes() {
		c.dropReceived()
		c.redelivery.clear()
	}
	c.setActive(false)
	c.acks.onDetached()
}

func (c *Consumer) onEnded(cause error) {
	c.dropReceived()
	c.deadLetters.stop()
	c.link.client.outer.Post(func() { c.acks.failAll(cause) })
	c.notify()
}
