package broker

import (
	"fmt"
	"strings"

	"geminga/impl/auth"
	"geminga/impl/env"
	"geminga/impl/prefetch"
	"geminga/impl/topic"
	"geminga/impl/topic/dispatch"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// consumer is one consumer id on a connection, from its SUBSCRIBE until its scope closes.
type consumer struct {
	connection *connection
	scope      *env.Scope
	asked      *pb.CommandSubscribe
	attached   *topic.Consumer // Nil until it is admitted.
	closing    *closing
	stalled    bool
	lostAck    bool         // An ack was dropped with no word to the client, so its close must not confirm it.
	message    wire.Message // The header of its next delivery.
	acking     prefetch.Footprint
}

// closing is the outcome of a client's CLOSE_CONSUMER, which a repeated request must share.
type closing struct {
	known   bool
	failure error
	done    env.Signal
}

func (c *connection) onSubscribe(command *pb.CommandSubscribe) {
	id := wire.ConsumerID(command.GetConsumerId())
	if known := c.consumers.Get(id); known != nil {
		known.answerRepeat(command)
		return
	}
	co := &consumer{connection: c, scope: c.scope.Child(), asked: command}
	co.message = wire.Message{Consumer: id, Epoch: command.GetConsumerEpoch(), HasEpoch: command.ConsumerEpoch != nil}
	c.consumers.Set(id, co)
	c.broker.attachments++
	c.keepWhileAttached(co.scope, command, command.Schema)
	co.scope.OnClose(func() {
		c.consumers.Delete(id)
		c.broker.attachments--
		c.forgetStalled(co)
	})
	c.request(co.scope, command, func(t *env.Task) {
		if err := co.attach(t, command); err != nil {
			c.refuse(command.GetRequestId(), err)
			co.scope.Close()
			return
		}
		c.succeed(command.GetRequestId())
	})
}

func (co *consumer) attach(t *env.Task, command *pb.CommandSubscribe) error {
	name, err := wire.ParseTopic(command.GetTopic())
	if err != nil {
		return err
	}
	if err := checkSubscriptionName(command.GetSubscription()); err != nil {
		return err
	}
	if given := command.GetConsumerName(); given != "" {
		if err := checkName("consumer", given); err != nil {
			return err
		}
	}
	if err := co.connection.permit(t, auth.OnSubscription(name, command.GetSubscription())); err != nil {
		return err
	}
	co.message.Partition = name.Partition()
	why := toAttach
	if command.GetForceTopicCreation() {
		why = toAttachOrCreate
	}
	return co.withConsumersTopic(t, name, why, func(loaded *topic.Topic) (err error) {
		if co.attached, err = loaded.AttachConsumer(t, command, co); err == nil {
			co.acking.Init(co.attached)
		}
		return err
	})
}

// answerRepeat serves a client that timed out and asked again.
func (co *consumer) answerRepeat(command *pb.CommandSubscribe) {
	c, request := co.connection, command.GetRequestId()
	switch {
	case command.GetTopic() != co.asked.GetTopic() || command.GetSubscription() != co.asked.GetSubscription():
		c.refuse(request, wire.Errorf(pb.ServerError_NotAllowedError, "consumer id %d is in use for another subscription", co.message.Consumer))
	case co.attached == nil || co.closing != nil:
		c.refuse(request, fmt.Errorf("consumer id %d is still being created or closed", co.message.Consumer))
	default:
		c.request(c.scope, command, func(t *env.Task) {
			if err := co.attached.Confirm(t); err != nil {
				c.refuse(request, err)
				return
			}
			c.succeed(request)
		})
	}
}

// attachedConsumer returns nil for an id that is unknown, not yet admitted, or closing.
func (c *connection) attachedConsumer(id wire.ConsumerID) *consumer {
	if co := c.consumers.Get(id); co != nil && co.attached != nil && co.closing == nil {
		return co
	}
	return nil
}

func errNoConsumer(id wire.ConsumerID) *wire.Error {
	return wire.Errorf(pb.ServerError_ConsumerNotFound, "consumer %d is not attached", id)
}

func errLostAck() error {
	return wire.Errorf(pb.ServerError_NotAllowedError,
		"the consumer is closed, but an ack was dropped: it came before the subscribe was answered, named a transaction, or was cumulative without exactly one id")
}

// onCloseConsumer succeeds only once the consumer's acks are durable. It cancels a creation that is
// under way.
func (c *connection) onCloseConsumer(command *pb.CommandCloseConsumer) {
	co := c.consumers.Get(wire.ConsumerID(command.GetConsumerId()))
	if co == nil || co.attached == nil {
		if co != nil {
			co.scope.Close()
		}
		if co != nil && co.lostAck {
			c.refuse(command.GetRequestId(), errLostAck())
		} else {
			c.succeed(command.GetRequestId())
		}
		return
	}
	first := co.closing == nil
	if first {
		co.closing = &closing{}
	}
	c.request(c.scope, command, func(t *env.Task) {
		if first {
			co.close(t)
		}
		for !co.closing.known {
			co.closing.done.Wait(t)
		}
		if err := co.closing.failure; err != nil {
			c.refuse(command.GetRequestId(), err)
		} else {
			c.succeed(command.GetRequestId())
		}
	})
}

func (co *consumer) close(t *env.Task) {
	co.closing.failure = co.attached.Close(t)
	if co.closing.failure == nil && co.lostAck {
		co.closing.failure = errLostAck()
	}
	co.closing.known = true
	co.closing.done.Broadcast()
	if co.closing.failure != nil && !co.scope.Closed() {
		co.OnDetached() // A later close of this id will succeed, and must not seem to confirm anything.
	}
	co.scope.Close()
}

func (co *consumer) Writable() bool { return co.connection.writable(co) }

func (co *consumer) Deliver(id wire.MessageID, delivery dispatch.Delivery) {
	c, message, payload := co.connection, &co.message, delivery.Entry.Payload
	message.ID, message.RedeliveryCount = id, delivery.Redeliveries
	message.AckSet = delivery.Unacked.Words(message.AckSet[:0])
	c.writeScratch(message.AppendHeader(c.broker.scratch, len(payload)))
	c.socket.Write(payload)
	c.chargeUnsent()
}

func (co *consumer) OnActive(active bool) {
	co.connection.send(&pb.CommandActiveConsumerChange{ConsumerId: new(uint64(co.message.Consumer)), IsActive: &active})
}

// OnEnd is passed on to Java alone: the other official clients hang up on it.
func (co *consumer) OnEnd() {
	if c := co.connection; strings.HasPrefix(c.hello.GetClientVersion(), "Pulsar-Java") {
		c.send(&pb.CommandReachedEndOfTopic{ConsumerId: new(uint64(co.message.Consumer))})
	}
}

func (co *consumer) Client() topic.Client { return co.connection.client() }

func (co *consumer) Probe(t *env.Task) { co.connection.probe(t) }

func (co *consumer) OnDetached() {
	co.connection.send(&pb.CommandCloseConsumer{ConsumerId: new(uint64(co.message.Consumer)), RequestId: new(uint64(wire.NoRequest))})
	co.scope.Close()
}
