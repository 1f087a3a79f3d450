package topic

import (
	"math"
	"slices"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/cursor"
	"geminga/impl/topic/dispatch"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// ConsumerPeer is the way to a consumer.
type ConsumerPeer interface {
	Peer
	// Writable reports whether there is room. If there is not, the peer calls Wake when there is.
	Writable() bool
	Deliver(id wire.MessageID, delivery dispatch.Delivery)
	// OnActive tells a Failover consumer whether it is the one that receives.
	OnActive(active bool)
	// OnEnd says that the topic is terminated, and the subscription has acked all of it.
	OnEnd()
}

// Consumer is one attachment of a consumer. Once it is detached, its methods do nothing or fail.
type Consumer struct {
	subscription *subscription
	asked        *pb.CommandSubscribe
	peer         ConsumerPeer
	attached     bool
	ended        bool
	flow         dispatch.Consumer
	members      cursor.Members // Scratch space for an ack set.

	since, lastFlow, lastAck, lastDelivery env.WallTime
	acked, delivered                       meter
}

func newConsumer(s *subscription, asked *pb.CommandSubscribe, peer ConsumerPeer) *Consumer {
	c := &Consumer{subscription: s, asked: asked, peer: peer, attached: true, since: s.topic.Env.Wall()}
	c.flow = dispatch.Consumer{
		Receiver: (*receiver)(c), Name: asked.GetConsumerName(), Priority: asked.GetPriorityLevel(), Ranges: rangesOf(asked),
		Compacted: asked.GetReadCompacted(),
	}
	return c
}

// Flow grants permits.
func (c *Consumer) Flow(permits uint32) {
	c.flow.Permits = min(c.flow.Permits+int64(permits), math.MaxInt64/2)
	c.lastFlow = c.subscription.topic.Env.Wall()
	c.Wake()
}

// Wake says that the peer has room again.
func (c *Consumer) Wake() {
	if c.attached {
		c.subscription.soon.Fire()
	}
}

// Redeliver gives back the listed entries, or all that the consumer holds if none is listed.
func (c *Consumer) Redeliver(ids []wire.MessageID) {
	s := c.subscription
	if !c.attached {
		return
	}
	var offsets []log.Offset
	if len(ids) > 0 {
		offsets = make([]log.Offset, 0, len(ids))
	}
	for _, id := range ids {
		if offset, exact := s.topic.messages.Find(positionOf(id)); exact {
			offsets = append(offsets, offset)
		}
	}
	s.dispatcher.Redeliver(&c.flow, offsets)
	c.Wake()
}

// LastMessage returns the topic's last message, and the position up to which the subscription has
// acked everything.
func (c *Consumer) LastMessage(t *env.Task) (last LastMessage, markDelete wire.MessageID, err error) {
	s, tp := c.subscription, c.subscription.topic
	if err := tp.proveOwnership(t); err != nil {
		return last, markDelete, err
	}
	err = tp.do(t, func(t *env.Task) (err error) {
		last, err = c.lastMessage(t)
		return err
	})
	return last, s.markDelete(), err
}

// Close detaches the consumer, and returns once all its acks are durable.
func (c *Consumer) Close(t *env.Task) error {
	s := c.subscription
	if !c.attached {
		return s.topic.errClosed()
	}
	if c.leave(); !s.durable {
		return nil
	}
	return s.topic.sync(t)
}

// Unsubscribe deletes the subscription. Other consumers prevent that, unless they are forced off.
func (c *Consumer) Unsubscribe(t *env.Task, force bool) error {
	s := c.subscription
	switch {
	case !c.attached:
		return s.topic.errClosed()
	case len(s.consumers) > 1 && !force:
		return wire.Errorf(pb.ServerError_NotAllowedError, "subscription %q has other consumers", s.Name)
	}
	c.detach()
	s.evictConsumers()
	if s.remove(); !s.durable {
		return nil
	}
	return s.topic.sync(t)
}

// Confirm proves that the consumer is attached to the topic's present owner.
func (c *Consumer) Confirm(t *env.Task) error {
	tp := c.subscription.topic
	if err := tp.proveOwnership(t); err != nil || c.attached {
		return err
	}
	return tp.errClosed()
}

// Attached reports whether the consumer still is.
func (c *Consumer) Attached() bool { return c.attached }

// leave is the consumer going of its own accord, which a non-durable subscription does not outlive.
func (c *Consumer) leave() {
	if s := c.subscription; c.attached {
		if c.detach(); !s.durable && len(s.consumers) == 0 {
			s.remove()
		}
	}
}

func (c *Consumer) detach() {
	s := c.subscription
	c.attached = false
	i := slices.Index(s.consumers, c)
	s.consumers = slices.Delete(s.consumers, i, i+1)
	s.dispatcher.Remove(&c.flow)
	s.stopIfEmpty()
	s.chooseSource()
	s.soon.Fire()
}

func (c *Consumer) announceEnd() {
	if !c.ended {
		c.ended = true
		c.peer.OnEnd()
	}
}

// evictConsumers tells them all to attach again.
func (s *subscription) evictConsumers() {
	consumers := s.consumers
	s.consumers = nil
	s.stopIfEmpty()
	s.chooseSource()
	for _, c := range consumers {
		c.attached = false
		c.peer.OnDetached()
	}
}

func (tp *Topic) detachConsumers() {
	for _, s := range tp.subscriptions.Values() {
		s.evictConsumers()
	}
}

// receiver is the consumer as its dispatcher sees it.
type receiver Consumer

func (r *receiver) Writable() bool { return r.peer.Writable() }

func (r *receiver) OnActive(active bool) { r.peer.OnActive(active) }

func (r *receiver) Receive(d dispatch.Delivery) {
	s := r.subscription
	r.lastDelivery = s.topic.Env.Wall()
	r.delivered.add(int64(d.Messages), len(d.Entry.Payload))
	s.delivered.add(int64(d.Messages), len(d.Entry.Payload))
	s.payFor(d.Messages, len(d.Entry.Payload))
	d.Unacked = d.Unacked[:min(len(d.Unacked), int(d.Entry.Messages+7)/8)]
	r.peer.Deliver(s.messageID(d.Offset), d)
}
