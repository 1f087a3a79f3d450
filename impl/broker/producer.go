package broker

import (
	"errors"
	"fmt"

	"geminga/impl/auth"
	"geminga/impl/env"
	"geminga/impl/prefetch"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// producer is one producer id on a connection, from its PRODUCER until its scope closes.
type producer struct {
	connection *connection
	scope      *env.Scope
	id         wire.ProducerID
	asked      *pb.CommandProducer
	attached   *topic.Producer // Nil until it is admitted.
	closing    bool
	shed       bool // Its sends are dropped, for want of space.
	parking

	schemaVersion wire.SchemaVersion
	sending       prefetch.Footprint
}

// errSpoiled ends a connection on which a producer that lost a send comes back. Otherwise: (1) we
// drop send 1, (2) the client's new PRODUCER overtakes its old send 2, which we store, (3) it
// resends both, and 1 lands behind 2, or is taken for a duplicate.
var errSpoiled = errors.New("a producer that lost a send must attach on a new connection")

func (c *connection) onProducer(command *pb.CommandProducer) error {
	id := wire.ProducerID(command.GetProducerId())
	if _, spoiled := c.spoiled[id]; spoiled {
		c.broker.env.Mark("broker: spoiled producer turned away")
		return errSpoiled
	}
	if known := c.producers.Get(id); known != nil {
		known.answerRepeat(command)
		return nil
	}
	p := &producer{connection: c, scope: c.scope.Child(), id: id, asked: command}
	c.producers.Set(id, p)
	c.broker.attachments++
	c.keepWhileAttached(p.scope, command, command.Schema)
	p.scope.OnClose(func() {
		c.producers.Delete(id)
		c.broker.attachments--
		p.dropParked()
	})
	c.request(p.scope, command, func(t *env.Task) {
		if err := p.attach(t, command); err != nil {
			c.refuse(command.GetRequestId(), err)
			p.scope.Close()
			return
		}
		p.confirm(command.GetRequestId())
	})
	return nil
}

func (p *producer) attach(t *env.Task, command *pb.CommandProducer) error {
	name, err := wire.ParseTopic(command.GetTopic())
	if err != nil {
		return err
	}
	if given := command.GetProducerName(); given != "" {
		err = checkProducerName(given)
	}
	if given := command.GetInitialSubscriptionName(); given != "" && err == nil {
		if err = checkSubscriptionName(given); err == nil {
			err = p.connection.broker.Admin().Authorize(t, p.connection.caller, auth.OnSubscription(name, given))
		}
	}
	if err == nil && wire.IsReplicator(command.GetProducerName()) {
		return p.attachReplicator(t, name)
	}
	if err == nil {
		err = p.connection.permit(t, auth.ToProduce.OnTopic(name))
	}
	if err != nil {
		return err
	}
	return p.withProducersTopic(t, name, func(loaded *topic.Topic) (err error) {
		if err = p.connection.broker.inheritSubscriptions(t, name, loaded); err == nil {
			p.attached, err = loaded.AttachProducer(t, command, p)
		}
		if err == nil {
			p.sending.Init(p.attached)
		}
		return err
	})
}

func (p *producer) confirm(request uint64) {
	success := producerSuccess(request, p.attached.Name(), true)
	success.LastSequenceId = new(int64(p.attached.LastSequence()))
	success.SchemaVersion = p.schemaVersion.Bytes()
	if epoch, exclusive := p.attached.Epoch(); exclusive {
		success.TopicEpoch = &epoch
	}
	p.connection.send(success)
}

func producerSuccess(request uint64, name string, ready bool) *pb.CommandProducerSuccess {
	return &pb.CommandProducerSuccess{
		RequestId:      &request,
		ProducerName:   &name,
		LastSequenceId: new(int64(-1)),
		SchemaVersion:  []byte{}, // Java reads it without looking whether it is there.
		ProducerReady:  &ready,
	}
}

// OnWaiting answers the request a first time, which stops the client's timeout.
func (p *producer) OnWaiting(name string) {
	p.connection.send(producerSuccess(p.asked.GetRequestId(), name, false))
}

func (p *producer) Client() topic.Client { return p.connection.client() }

// answerRepeat serves a client that timed out and asked again.
func (p *producer) answerRepeat(command *pb.CommandProducer) {
	c, request := p.connection, command.GetRequestId()
	switch {
	case command.GetTopic() != p.asked.GetTopic():
		c.refuse(request, wire.Errorf(pb.ServerError_NotAllowedError, "producer id %d is in use for another topic", p.id))
	case p.attached == nil || p.closing:
		c.refuse(request, fmt.Errorf("producer id %d is still being created or closed", p.id))
	default:
		c.request(c.scope, command, func(t *env.Task) {
			if err := p.attached.Confirm(t); err != nil {
				c.refuse(request, err)
				return
			}
			p.confirm(request)
		})
	}
}

// onCloseProducer answers after the producer's last receipt. It cancels a creation that is under way.
func (c *connection) onCloseProducer(command *pb.CommandCloseProducer) {
	p := c.producers.Get(wire.ProducerID(command.GetProducerId()))
	if p == nil || p.attached == nil {
		if p != nil {
			p.scope.Close()
		}
		c.succeed(command.GetRequestId())
		return
	}
	p.closing = true
	c.request(c.scope, command, func(t *env.Task) {
		p.settle(t)
		p.scope.Close()
		c.succeed(command.GetRequestId())
	})
}

// settle waits until every send that was taken has had its outcome.
func (p *producer) settle(t *env.Task) {
	for p.parked.Len() > 0 {
		p.unparked.Wait(t)
	}
	p.attached.Settle(t)
}

func (p *producer) Probe(t *env.Task) { p.connection.probe(t) }

func (p *producer) OnDetached() {
	p.connection.send(&pb.CommandCloseProducer{ProducerId: new(uint64(p.id)), RequestId: new(uint64(wire.NoRequest))})
	p.scope.Close()
}
