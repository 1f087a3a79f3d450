package sim

import (
	"bytes"
	"net"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Raw is a connection to a broker on which a test sends any bytes that it likes. It answers pings.
type Raw struct {
	cluster *Cluster
	conn    env.Conn
	framer  wire.Framer
	replies []Reply
	closed  bool
	// skipping is how many more frames are dropped unread.
	skipping int
}

// Reply is a frame from the broker.
type Reply struct {
	*pb.BaseCommand
	Payload []byte // Of a MESSAGE: see wire.SplitPayload.
}

// Dial connects to a broker, and sends nothing.
func (c *Cluster) Dial(broker string) *Raw {
	c.t.Helper()
	r := &Raw{cluster: c}
	c.Do("dial "+broker, func(t *env.Task, e *env.Env) (err error) {
		r.conn, err = env.Await(t, func(done func(env.Conn, error)) { e.Net.Dial(t.Scope(), broker+brokerPort, done) })
		if err == nil {
			r.conn.Start(t.Scope(), rawHandler{r})
		}
		return err
	})
	return r
}

// Connect is Dial and the handshake.
func (c *Cluster) Connect(broker string) *Raw {
	c.t.Helper()
	return c.ConnectAs(broker, "raw")
}

// ConnectAs is Connect for a client that gives its version.
func (c *Cluster) ConnectAs(broker, version string) *Raw {
	c.t.Helper()
	r := c.Dial(broker)
	r.Send(&pb.CommandConnect{ClientVersion: &version, ProtocolVersion: new(int32(wire.ProtocolVersion))})
	r.Expect(pb.BaseCommand_CONNECTED)
	return r
}

// Send writes one command, such as a *pb.CommandSubscribe.
func (r *Raw) Send(command proto.Message) { r.Write(wire.AppendCommand(nil, command)) }

// Write writes any bytes.
func (r *Raw) Write(data []byte) { r.cluster.node.Do(func() { r.conn.Write(data) }) }

// SetReading stops or resumes reading, which pushes back on the broker.
func (r *Raw) SetReading(on bool) { r.cluster.node.Do(func() { r.conn.SetReading(on) }) }

// Close hangs up.
func (r *Raw) Close() { r.cluster.node.Do(r.conn.Close) }

// Next waits for the next frame.
func (r *Raw) Next() Reply {
	r.cluster.t.Helper()
	r.cluster.Await("a frame arrives", func() bool { return len(r.replies) > 0 || r.closed })
	if len(r.replies) == 0 {
		r.cluster.t.Fatalf("the broker hung up, and a frame was expected")
	}
	reply := r.replies[0]
	r.replies = r.replies[1:]
	return reply
}

// Expect is Next for a frame that must have the given type.
func (r *Raw) Expect(want pb.BaseCommand_Type) Reply {
	r.cluster.t.Helper()
	reply := r.Next()
	if reply.GetType() != want {
		r.cluster.t.Fatalf("expected %v, and got %v", want, reply.BaseCommand)
	}
	return reply
}

// Drain lets five seconds pass, and returns the frames that Next has not.
func (r *Raw) Drain() []Reply {
	r.cluster.t.Helper()
	r.cluster.Advance(quietTime)
	return r.Arrived()
}

// Arrived is Drain with no time passing.
func (r *Raw) Arrived() []Reply {
	replies := r.replies
	r.replies = nil
	return replies
}

// Skip drops so many of the frames to come, without the cost of decoding them.
func (r *Raw) Skip(frames int) { r.skipping += frames }

// Skipped reports whether those frames have all come.
func (r *Raw) Skipped() bool { return r.skipping == 0 }

// Closed reports whether the broker has hung up by now.
func (r *Raw) Closed() bool { return r.closed }

type rawHandler struct{ *Raw }

func (h rawHandler) OnData(data []byte) {
	h.framer.Feed(data)
	for {
		frame, ok, err := h.framer.Next()
		if err == nil && !ok {
			return
		}
		if err == nil && h.skipping > 0 && frame.Type != pb.BaseCommand_PING {
			h.skipping--
			continue
		}
		var command *pb.BaseCommand
		if err == nil {
			command, err = frame.Decode()
		}
		switch {
		case err != nil:
			panic("the broker sent a bad frame: " + err.Error())
		case command.GetType() == pb.BaseCommand_PING:
			h.conn.Write(wire.AppendCommand(nil, &pb.CommandPong{}))
		default:
			h.replies = append(h.replies, Reply{command, bytes.Clone(frame.Payload)})
		}
	}
}

func (h rawHandler) OnDrained() {}

func (h rawHandler) OnClosed(error) { h.closed = true }

// Owner returns the broker that a lookup names for the topic, which gives the topic an owner if it
// has none. It asks a broker that is ready and not paused, and waits out a lease of one that is not.
func (c *Cluster) Owner(topic string) string {
	c.t.Helper()
	name, err := wire.ParseTopic(topic)
	c.check("look up "+topic, err)
	awake := func(p *process) bool { return p.ready() && !p.machine.Paused() }
	for deadline := c.World().Now() + progressBound; c.World().Now() < deadline; c.Advance(100 * time.Millisecond) {
		asked := slices.IndexFunc(c.fleet.brokers, awake)
		if asked < 0 {
			continue
		}
		owner, final := c.lookUp(c.fleet.brokers[asked], name, false)
		if owner != nil && !final && awake(owner) {
			owner, final = c.lookUp(owner, name, true)
		}
		if final && awake(owner) {
			return owner.machine.Name()
		}
	}
	c.t.Fatalf("no live broker owns %s", topic)
	return ""
}

func (c *Cluster) lookUp(at *process, topic wire.Topic, authoritative bool) (owner *process, final bool) {
	c.t.Helper()
	r := c.Connect(at.machine.Name())
	defer r.Close()
	r.Send(&pb.CommandLookupTopic{Topic: new(topic.String()), RequestId: new(uint64(1)), Authoritative: &authoritative})
	answer := r.Expect(pb.BaseCommand_LOOKUP_RESPONSE).LookupTopicResponse
	if answer.GetResponse() == pb.CommandLookupTopicResponse_Failed {
		return nil, false
	}
	addresses, err := client.ParseURL(answer.GetBrokerServiceUrl())
	c.check("read a lookup's answer", err)
	host, _, err := net.SplitHostPort(addresses[0])
	c.check("read a lookup's answer", err)
	return c.server(host), answer.GetResponse() == pb.CommandLookupTopicResponse_Connect
}
