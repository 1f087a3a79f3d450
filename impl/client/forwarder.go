package client

import (
	"fmt"

	"geminga/impl/env"
	"geminga/impl/queue"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// forwardedMax bounds a forwarder's unconfirmed entries. Their bytes are not kept.
const forwardedMax = 1 << 14

// Forwarder is one attachment of a replicator to a partition of another cluster. Unlike a Producer it
// never resends: its first failure is final, and fails all that is unconfirmed.
type Forwarder struct {
	conn        *connection
	topic       wire.Topic
	id          wire.ProducerID
	unconfirmed queue.Queue[wire.SequenceID]
	changed     func()
	err         error
}

// NewForwarder makes one attempt to attach, and the forwarder then lives as long as the task's scope. It
// calls changed after a receipt or its failure, and when it has room again.
func (c *Client) NewForwarder(t *env.Task, topic wire.Topic, name string, passport wire.Passport, changed func()) (*Forwarder, error) {
	conn, err := c.connectToOwner(t, topic)
	if err != nil {
		return nil, err
	}
	f := &Forwarder{conn: conn, topic: topic, id: wire.ProducerID(c.nextID()), changed: changed}
	conn.forwarders[f.id] = f
	t.Scope().OnClose(f.leave)
	request := c.nextRequest()
	_, err = conn.request(t, request, &pb.CommandProducer{
		Topic: new(topic.String()), ProducerId: new(uint64(f.id)), RequestId: new(uint64(request)),
		ProducerName: &name, Metadata: passport.Pairs(),
	}, pb.BaseCommand_PRODUCER_SUCCESS, nil)
	return f, err
}

func (f *Forwarder) leave() {
	conn := f.conn
	delete(conn.forwarders, f.id)
	conn.scope.Post(func() {
		conn.send(&pb.CommandCloseProducer{ProducerId: new(uint64(f.id)), RequestId: new(uint64(conn.client.nextRequest()))})
	})
}

func (f *Forwarder) fail(cause error) {
	if f.err == nil {
		f.err = cause
		f.changed()
	}
}

// Err is why the forwarder has failed, or nil.
func (f *Forwarder) Err() error { return f.err }

// Address is that of its broker.
func (f *Forwarder) Address() string { return f.conn.address }

// HasRoom reports whether to Send now.
func (f *Forwarder) HasRoom() bool {
	if f.err != nil || f.unconfirmed.Len() >= forwardedMax {
		return false
	}
	if f.conn.stream.Buffered() < bufferedBytesMax {
		return true
	}
	f.conn.stream.NotifyDrained()
	return false
}

// Send writes one entry. Positions must rise.
func (f *Forwarder) Send(position wire.SequenceID, messages int32, payload []byte) {
	if most := f.conn.messageBytesMax; len(payload) > most+wire.FramePaddingBytes-wire.DeliveryHeaderBytes { // It would end the connection of all.
		f.fail(fmt.Errorf("%w: an entry of %d bytes, and that cluster's maxMessageSize is %d", ErrTooLarge, len(payload), most))
		return
	}
	send := wire.Send{Producer: f.id, Sequence: position, Messages: messages}
	f.conn.write(send.AppendHeader(f.conn.out[:0], len(payload)))
	f.conn.stream.Write(payload)
	f.unconfirmed.Push(position)
}

// FirstUnconfirmed is the position of the oldest entry that was sent and has no receipt.
func (f *Forwarder) FirstUnconfirmed() (position wire.SequenceID, exists bool) {
	if f.unconfirmed.Len() == 0 {
		return 0, false
	}
	return *f.unconfirmed.At(0), true
}

func (f *Forwarder) onReceipt(receipt wire.SendReceipt) error {
	if f.err != nil {
		return nil
	}
	if first, exists := f.FirstUnconfirmed(); !exists || first != receipt.Sequence {
		return fmt.Errorf("%w receipt: position %d is not the next", wire.ErrMalformed, receipt.Sequence)
	}
	f.unconfirmed.Pop()
	f.changed()
	return nil
}

// RegisterSchema returns the version that a schema has on the forwarder's topic.
func (f *Forwarder) RegisterSchema(t *env.Task, s *wire.Schema) (wire.SchemaVersion, error) {
	request := f.conn.client.nextRequest()
	question := &pb.CommandGetOrCreateSchema{RequestId: new(uint64(request)), Topic: new(f.topic.String()), Schema: s.Data("")}
	reply, err := f.conn.request(t, request, question, pb.BaseCommand_GET_OR_CREATE_SCHEMA_RESPONSE, nil)
	if err != nil {
		return wire.NoSchemaVersion, err
	}
	answer := reply.GetOrCreateSchemaResponse
	return wire.SchemaVersionOf(answer.SchemaVersion), refusalIn(answer.ErrorCode, answer.GetErrorMessage())
}

// Tell returns once the acks of a replicated subscription are durable on the forwarder's topic.
func (f *Forwarder) Tell(t *env.Task, subscription string, origins []*pb.OriginAcks) error {
	request := f.conn.client.nextRequest()
	_, err := f.conn.request(t, request, &pb.CommandReplicatedAcks{
		RequestId: new(uint64(request)), ProducerId: new(uint64(f.id)), Subscription: &subscription, Origins: origins,
	}, pb.BaseCommand_SUCCESS, nil)
	return err
}
