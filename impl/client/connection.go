package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"geminga/impl/env"
	"geminga/impl/idtable"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// bufferedBytesMax is where producers stop writing until the connection has drained.
const bufferedBytesMax = 1 << 20

var errSilent = errors.New("no answer to a ping")

// connection is one life of the stream to one broker.
type connection struct {
	client  *Client
	address string
	scope   *env.Scope
	stream  env.Conn
	framer  wire.Framer
	out     []byte // Scratch space for one frame.

	ready           bool
	failure         error
	settled         env.Signal // Ready or failed.
	deadline        *env.Timer // Of the handshake.
	pinged          bool       // And nothing heard since.
	messageBytesMax int

	requests   map[wire.RequestID]pendingRequest
	producers  idtable.Table[wire.ProducerID, Producer]
	consumers  idtable.Table[wire.ConsumerID, Consumer]
	forwarders map[wire.ProducerID]*Forwarder
	blocked    []*Producer  // They wait for the stream to drain.
	message    wire.Message // Reused, for its ack set.
}

type pendingRequest struct {
	done     func(*pb.BaseCommand, error)
	deadline *env.Timer
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// connect returns the pooled connection to a broker, once it has shaken hands.
func (c *Client) connect(t *env.Task, address string) (*connection, error) {
	if c.scope.Closed() {
		return nil, ErrClosed
	}
	conn := c.connections[address]
	if conn == nil {
		conn = c.dial(address)
		c.connections[address] = conn
	}
	for !conn.ready && conn.failure == nil {
		conn.settled.Wait(t)
	}
	return conn, conn.failure
}

func (c *Client) dial(address string) *connection {
	conn := &connection{
		client:     c,
		address:    address,
		scope:      c.scope.Child(),
		requests:   map[wire.RequestID]pendingRequest{},
		forwarders: map[wire.ProducerID]*Forwarder{},
	}
	conn.deadline = conn.scope.After(c.config.ConnectTimeout, func() {
		conn.fail(fmt.Errorf("handshake %w", env.ErrTimeout))
	})
	c.network.Dial(conn.scope, address, conn.onDialed)
	return conn
}

func (c *connection) onDialed(stream env.Conn, err error) {
	if err != nil {
		c.fail(err)
		return
	}
	c.stream = stream
	stream.Start(c.scope, c)
	if err := c.sayHello(); err != nil {
		c.fail(err)
	}
}

func (c *connection) onConnected(connected *pb.CommandConnected) {
	c.messageBytesMax = wire.DefaultMessageBytesMax
	if announced := int(connected.GetMaxMessageSize()); announced > 0 {
		c.messageBytesMax = announced
	}
	// Stored messages may date from a time when the broker's limit was higher.
	c.framer.FrameBytesMax = max(c.messageBytesMax, wire.DefaultMessageBytesMax) + wire.FramePaddingBytes
	c.ready, c.client.everConnected = true, true
	c.deadline.Stop()
	c.scope.Every(c.client.config.KeepAlive, c.keepAlive)
	c.settled.Broadcast()
}

func (c *connection) keepAlive() {
	if c.pinged {
		c.client.env.Mark("client: dead connection detected")
		c.fail(errSilent)
		return
	}
	c.pinged = true
	c.send(&pb.CommandPing{})
}

func (c *connection) send(body proto.Message) { c.write(wire.AppendCommand(c.out[:0], body)) }

// write takes a frame that was appended to out.
func (c *connection) write(frame []byte) {
	c.out = frame
	c.stream.Write(frame)
}

// request sends a command and waits for a reply of the given type. If onReply is not nil, it sees
// the reply before any later frame is handled.
func (c *connection) request(t *env.Task, id wire.RequestID, body proto.Message, want pb.BaseCommand_Type,
	onReply func(*pb.BaseCommand),
) (*pb.BaseCommand, error) {
	if c.failure != nil {
		return nil, c.failure
	}
	defer delete(c.requests, id)
	deadline := t.Scope().After(c.client.config.RequestTimeout, func() { c.answer(id, nil, env.ErrTimeout) })
	defer deadline.Stop()
	reply, err := env.Await(t, func(done func(*pb.BaseCommand, error)) {
		c.requests[id] = pendingRequest{deadline: deadline, done: func(reply *pb.BaseCommand, err error) {
			if err == nil && reply.GetType() != want {
				err = fmt.Errorf("%w reply: got %v, want %v", wire.ErrMalformed, reply.GetType(), want)
			}
			if err == nil && onReply != nil {
				onReply(reply)
			}
			done(reply, err)
		}}
		c.send(body)
	})
	if errors.Is(err, env.ErrTimeout) && c.failure == nil {
		c.client.env.Mark("client: request timed out")
		err = fmt.Errorf("wait for %v from %s: %w", want, c.address, err)
	}
	return reply, err
}

// fail ends the connection, and tells all who used it.
func (c *connection) fail(cause error) {
	if c.failure != nil {
		return
	}
	c.failure = fmt.Errorf("connection to %s: %w", c.address, cause)
	c.client.env.Log.Debug("connection ended", "broker", c.address, "cause", cause)
	delete(c.client.connections, c.address)
	c.scope.Close()
	c.settled.Broadcast()
	for _, id := range sortedKeys(c.requests) {
		c.answer(id, nil, c.failure)
	}
	for _, producer := range c.producers.Values() {
		producer.link.detach()
	}
	for _, consumer := range c.consumers.Values() {
		consumer.link.detach()
	}
	for _, id := range sortedKeys(c.forwarders) {
		c.forwarders[id].fail(c.failure)
	}
}

// OnClosed implements env.ConnHandler.
func (c *connection) OnClosed(cause error) { c.fail(cause) }

func (c *connection) resumeWhenDrained(p *Producer) {
	if p.awaitsDrain != c {
		p.awaitsDrain, c.blocked = c, append(c.blocked, p)
	}
	c.stream.NotifyDrained()
}

// OnDrained implements env.ConnHandler.
func (c *connection) OnDrained() {
	for _, p := range c.blocked {
		p.awaitsDrain = nil
		p.writeSoon.Fire()
	}
	clear(c.blocked)
	c.blocked = c.blocked[:0]
	if len(c.forwarders) > 0 {
		for _, id := range sortedKeys(c.forwarders) {
			c.forwarders[id].changed()
		}
	}
}
