package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	// A standalone's default buffers, its runtime, and a connection, as docs/operations.md lists them.
	buffersMiB, runtimeMiB, connectionKiB = 612, 256, 32

	floodConnections, stalledConsumers, crowdConnections = 64, 1000, 10_000
	pressureTime                                         = 3 * time.Second
	// socketBytes keeps the kernel from taking what the server is meant to hold back.
	socketBytes     = 16 << 10
	protocolVersion = 21
)

// pressure is connections that take no notice of push-back.
type pressure struct {
	work                 string
	producers, consumers int // In addition to those of the pressures before it.
}

func pressures() []pressure {
	return []pressure{
		{"64 producers flood", floodConnections, 0},
		{"and 1,000 consumers stall", 0, stalledConsumers},
		{"and 10,000 connections in all", crowdConnections - floodConnections - stalledConsumers, 0},
	}
}

func memoryTargets() (all []target) {
	connections := 0
	for _, p := range pressures() {
		connections += p.producers + p.consumers
		bound := buffersMiB + runtimeMiB + connections*connectionKiB/kibibyte
		all = append(all, target{work: p.work, ours: quantity{memory, p.work, geminga, peakMemory}, bound: float64(bound), atMost: true})
	}
	return all
}

func pressMemory(t *trial) error {
	l, err := t.prepare(load{bytes: kibibyte})
	if err != nil {
		return err
	}
	c := &crowd{address: t.server.driver.(*ownClient).address, topic: "persistent://public/default/" + l.topic}
	defer c.disperse()
	for _, step := range pressures() {
		t.server.forgetPeakMemory()
		before, err := t.server.driver.stored(t.ctx, l.topic)
		if err := cmp.Or(err, c.grow(step.producers, step.consumers)); err != nil {
			return fmt.Errorf("%s: %w", step.work, err)
		}
		failure := c.flood(pressureTime)
		after, err := t.server.driver.stored(t.ctx, l.topic)
		if err := cmp.Or(failure, err); err != nil || after == before {
			return fmt.Errorf("%s: %w", step.work, cmp.Or(err, errors.New("no message passed")))
		}
		t.record(step.work, figures{peakMemory: t.server.memory("VmHWM")})
	}
	return nil
}

// crowd is connections to one topic, each with a producer or a consumer.
type crowd struct {
	address, topic string
	producers      []*flooder
	all            []net.Conn
}

// flooder sends one frame again and again, and throws its receipts away.
type flooder struct {
	conn net.Conn
	sent int // Bytes, so that it can go on in the middle of a frame.
}

func (c *crowd) grow(producers, consumers int) error {
	for range producers {
		conn, err := c.attach(&pb.CommandProducer{Topic: &c.topic, ProducerId: new(uint64(1)), RequestId: new(uint64(1))}, pb.BaseCommand_PRODUCER_SUCCESS)
		if err != nil {
			return err
		}
		go io.Copy(struct{ io.Writer }{io.Discard}, conn) //nolint:errcheck // A write meets the same error.
		c.producers = append(c.producers, &flooder{conn: conn})
	}
	for i := range consumers {
		conn, err := c.attach(&pb.CommandSubscribe{
			Topic: &c.topic, Subscription: new(fmt.Sprint("stalled-", i)), SubType: pb.CommandSubscribe_Exclusive.Enum(),
			InitialPosition: pb.CommandSubscribe_Earliest.Enum(), ConsumerId: new(uint64(1)), RequestId: new(uint64(1)),
		}, pb.BaseCommand_SUCCESS)
		if err == nil { // It never reads again.
			_, err = conn.Write(wire.AppendCommand(nil, &pb.CommandFlow{ConsumerId: new(uint64(1)), MessagePermits: new(uint32(math.MaxInt32))}))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) attach(request proto.Message, want pb.BaseCommand_Type) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", c.address, time.Minute)
	if err != nil {
		return nil, err
	}
	c.all = append(c.all, conn)
	tcp, hello := conn.(*net.TCPConn), &pb.CommandConnect{ClientVersion: new("bench"), ProtocolVersion: new(int32(protocolVersion))}
	return conn, cmp.Or(tcp.SetReadBuffer(socketBytes), tcp.SetWriteBuffer(socketBytes), conn.SetDeadline(time.Now().Add(time.Minute)),
		ask(conn, hello, pb.BaseCommand_CONNECTED), ask(conn, request, want), conn.SetDeadline(time.Time{}))
}

func ask(conn net.Conn, request proto.Message, want pb.BaseCommand_Type) error {
	if _, err := conn.Write(wire.AppendCommand(nil, request)); err != nil {
		return err
	}
	framer, chunk := wire.Framer{FrameBytesMax: kibibyte}, make([]byte, kibibyte)
	for {
		n, err := conn.Read(chunk)
		if err != nil {
			return err
		}
		framer.Feed(chunk[:n])
		if frame, whole, err := framer.Next(); err != nil || whole && frame.Type == want {
			return err
		} else if whole {
			return fmt.Errorf("%v came in place of %v", frame.Type, want)
		}
	}
}

func (c *crowd) flood(duration time.Duration) error {
	const framesPerWrite = 64
	payload := wire.AppendPayload(nil, &wire.Metadata{ProducerName: []byte("flood"), Messages: 1}, nil, make([]byte, kibibyte))
	var frames []byte
	for range framesPerWrite {
		frames = append((&wire.Send{Producer: 1}).AppendHeader(frames, len(payload)), payload...)
	}
	until, failures := time.Now().Add(duration), make([]error, len(c.producers))
	var running sync.WaitGroup
	for i, p := range c.producers {
		running.Go(func() { failures[i] = p.send(frames, until) })
	}
	running.Wait()
	return cmp.Or(failures...)
}

func (p *flooder) send(frames []byte, until time.Time) error {
	err := p.conn.SetWriteDeadline(until)
	for err == nil {
		var n int
		n, err = p.conn.Write(frames[p.sent%len(frames):])
		p.sent += n
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return nil
	}
	return err
}

func (c *crowd) disperse() {
	for _, conn := range c.all {
		_ = conn.Close() // What is unsent does not matter.
	}
}
