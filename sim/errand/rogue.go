package errand

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"geminga/impl/client"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/model"
	"geminga/sim/draw"
)

// The rogue's producer and consumer have this id, and nothing has the other.
const attachedID, strangeID = 1, 2

// rogue is a peer that breaks the protocol. A bad request must be refused, and bad bytes must end the
// connection. Either way the broker lives, and the workload beside it keeps its guarantees.
type rogue struct {
	*line
	name string // Of its topic.
}

func (r *runner) misbehave() {
	name := r.topic("target")
	address := r.ownerOf(name)
	g := &rogue{line: r.dial(address), name: name.String()}
	defer g.scope.Close()
	if r.chance(10) {
		g.expectHangUp("a command before CONNECT", wire.AppendCommand(nil, g.producer(attachedID)))
		return
	}
	g.send(hello())
	for range 2 { // A repeat is allowed.
		g.Doing = "attaching"
		if !g.granted(g.producer(attachedID)) || !g.granted(g.subscription(attachedID)) {
			return
		}
	}
	g.write((&wire.Flow{Consumer: attachedID, Permits: 100}).Append(nil))
	for range 6 {
		draw.Pick(r.env.Rand, g.askAmiss, g.askAmiss, g.askAmiss, g.askAside, g.ackAmiss, g.sendOddly)()
	}
	draw.Pick(r.env.Rand, g.breakFraming, g.sendAmiss, g.garble, g.garble)()
	if r.chance(50) {
		g.readLeavings()
	}
}

func (g *rogue) granted(command proto.Message) bool {
	answer := g.ask(command)
	return answer != nil && !refused(answer)
}

func (g *rogue) producer(id uint64) *pb.CommandProducer {
	return &pb.CommandProducer{Topic: &g.name, ProducerId: &id, RequestId: g.nextRequest(), InitialSubscriptionName: new("reader")}
}

func (g *rogue) subscription(id uint64) *pb.CommandSubscribe {
	return &pb.CommandSubscribe{
		Topic: &g.name, Subscription: new("rogue"), SubType: client.Shared.Enum(), ConsumerId: &id, RequestId: g.nextRequest(),
		SubscriptionProperties: []*pb.KeyValue{{Key: new("errand"), Value: &g.runner.name}}, StartMessageRollbackDurationSec: new(uint64(1)),
	}
}

// badRequest returns one that no broker may grant.
func (g *rogue) badRequest() proto.Message {
	badName := draw.Pick(g.env.Rand, "a/b", "ftp://a/b/c", "a b/c/d", "public/default/ ", "public/default/\x00", strings.Repeat("n", 2000))
	p, s, request := g.producer(strangeID), g.subscription(strangeID), g.nextRequest()
	p.RequestId, s.RequestId = request, request
	attached, strange, never := new(uint64(attachedID)), new(uint64(strangeID)), new(uint64(1<<60))
	edited := func(command proto.Message, edit func()) func() proto.Message {
		return func() proto.Message { edit(); return command }
	}
	as := func(command proto.Message) func() proto.Message { return edited(command, func() {}) }
	sticky := &pb.KeySharedMeta{KeySharedMode: pb.KeySharedMode_STICKY.Enum(), HashRanges: []*pb.IntRange{{Start: new(int32(9)), End: new(int32(1))}}}
	return draw.Pick(g.env.Rand,
		edited(p, func() { p.Topic = &badName }),
		edited(p, func() { p.Topic = new("nobody/home/topic") }),
		edited(p, func() { p.ProducerName = new(strings.Repeat("n", 3000)) }),
		edited(s, func() { s.Topic = &badName }),
		edited(s, func() { s.Subscription = new("") }),
		edited(s, func() { s.Topic, s.ForceTopicCreation = new(g.name+"-missing"), new(false) }),
		edited(s, func() { s.ReadCompacted = new(true) }),
		edited(s, func() { s.Durable = new(false) }),
		edited(s, func() { s.Subscription, s.SubType, s.KeySharedMeta = new("keys"), client.KeyShared.Enum(), sticky }),
		edited(s, func() { s.ConsumerId, s.Topic = attached, &badName }),
		edited(p, func() { p.ProducerId, p.Topic = attached, &badName }),
		as(&pb.CommandLookupTopic{Topic: &badName, RequestId: request}),
		as(&pb.CommandPartitionedTopicMetadata{Topic: &badName, RequestId: request}),
		as(&pb.CommandGetTopicsOfNamespace{Namespace: new("a b"), RequestId: request}),
		as(&pb.CommandWatchTopicList{Namespace: new(string(g.namespace)), TopicsPattern: new("("), WatcherId: strange, RequestId: request}),
		as(&pb.CommandGetSchema{Topic: &badName, RequestId: request}),
		as(&pb.CommandSeek{ConsumerId: attached, RequestId: request}),
		as(&pb.CommandUnsubscribe{ConsumerId: strange, RequestId: request}),
		as(&pb.CommandConsumerStats{ConsumerId: strange, RequestId: request}),
		as(&pb.CommandTcClientConnectRequest{TcId: never, RequestId: request}),
		as(&pb.CommandEndTxn{RequestId: request}),
		as(&pb.CommandEndTxn{TxnidLeastBits: never, TxnAction: pb.TxnAction_COMMIT.Enum(), RequestId: request}),
		as(&pb.CommandAddPartitionToTxn{TxnidLeastBits: never, Partitions: []string{g.name}, RequestId: request}),
		as(&pb.CommandEndTxnOnPartition{Topic: &g.name, TxnAction: pb.TxnAction_COMMIT.Enum(), RequestId: request}),
		as(&pb.CommandTxnStatus{EnlistTopic: &g.name, TxnidMostBits: new(uint64(0)), TxnidLeastBits: never, RequestId: request}),
	)()
}

func (g *rogue) askAmiss() {
	command := g.badRequest()
	g.Doing = fmt.Sprintf("waiting for the refusal of a %T", command)
	g.require(!g.granted(command), wrongAnswer, "%.300v was granted", command)
}

// askAside asks for what our client never does. Any answer will do, but there must be one.
func (g *rogue) askAside() {
	request := g.nextRequest()
	command := draw.Pick[proto.Message](g.env.Rand,
		&pb.CommandConsumerStats{ConsumerId: new(uint64(attachedID)), RequestId: request},
		&pb.CommandTcClientConnectRequest{TcId: new(uint64(0)), RequestId: request},
		&pb.CommandCloseProducer{ProducerId: new(uint64(strangeID)), RequestId: request},
		&pb.CommandCloseConsumer{ConsumerId: new(uint64(strangeID)), RequestId: request},
	)
	g.Doing = fmt.Sprintf("waiting for the answer to a %T", command)
	g.ask(command)
}

func (g *rogue) ackAmiss() {
	unwritten := []wire.AckID{{ID: wire.MessageID{Ledger: 1 << 60, Entry: 1}}}
	ack := draw.Pick(g.env.Rand,
		wire.Ack{Consumer: strangeID, IDs: unwritten},
		wire.Ack{Consumer: attachedID, IDs: unwritten},
		wire.Ack{Consumer: attachedID, IDs: unwritten, Cumulative: true},
		wire.Ack{Consumer: attachedID, Cumulative: true},
		wire.Ack{Consumer: attachedID, IDs: unwritten, Txn: wire.TxnID{Least: 1 << 60}, HasTxn: true},
	)
	ack.Request, ack.HasRequest = wire.RequestID(*g.nextRequest()), true
	g.Doing = "waiting for the refusal of an ack"
	g.write(ack.Append(nil))
	answer := g.answer()
	g.require(answer == nil || refused(answer), model.Ack, "%+v was confirmed", ack)
}

// sendFrame is a SEND of the next letter, whose metadata and payload may be edited.
func (g *rogue) sendFrame(editMetadata func(*wire.Metadata), editPayload func([]byte) []byte) []byte {
	l := g.nextLetter()
	metadata := wire.Metadata{ProducerName: []byte("rogue"), Sequence: wire.SequenceID(l), PublishTime: int64(g.env.Wall()), Messages: 1}
	editMetadata(&metadata)
	payload := editPayload(wire.AppendPayload(nil, &metadata, l.outgoing().Properties, l.value()))
	send := wire.Send{Producer: attachedID, Sequence: wire.SequenceID(l), Messages: 1}
	return append(send.AppendHeader(nil, len(payload)), payload...)
}

// sendOddly sends what a broker, which does not open bodies, may store. It is the consumer's trouble.
func (g *rogue) sendOddly() {
	g.write(g.sendFrame(draw.Pick(g.env.Rand,
		func(m *wire.Metadata) {
			m.Key, m.KeyIsBase64 = draw.Pick(g.env.Rand, []byte("a2V5"), []byte("?")), true
		},
		func(m *wire.Metadata) { m.IsBatch = true },
		func(m *wire.Metadata) {
			m.Compression, m.UncompressedBytes = pb.CompressionType(1+g.env.Rand.IntN(4)), 100
		},
		func(m *wire.Metadata) {
			m.ChunkUUID, m.Chunks, m.ChunkID, m.ChunkedBytes = []byte("u"), 2, g.env.Rand.Int32N(2), 5
		},
	), slices.Clone))
}

func (g *rogue) sendAmiss() {
	editMetadata, editPayload := func(*wire.Metadata) {}, slices.Clone[[]byte]
	switch g.env.Rand.IntN(3) {
	case 0:
		editMetadata = func(m *wire.Metadata) { m.IsBatch, m.Messages = true, 1000 }
	case 1:
		editPayload = func(payload []byte) []byte { return append(payload, 0) }
	default:
		editPayload = func(payload []byte) []byte { return payload[:g.env.Rand.IntN(len(payload))] }
	}
	g.write(g.sendFrame(editMetadata, editPayload))
	g.Doing = "closing its producer after a damaged send"
	g.ask(&pb.CommandCloseProducer{ProducerId: new(uint64(attachedID)), RequestId: g.nextRequest()})
	confirmed := slices.ContainsFunc(g.heard, func(c *pb.BaseCommand) bool { return c.GetSendReceipt().GetSequenceId() == uint64(g.written) })
	g.require(!confirmed, model.Durable, "the send was confirmed")
}

func (g *rogue) breakFraming() {
	frame := draw.Pick(g.env.Rand,
		wire.AppendCommand(nil, hello()),
		wire.AppendCommand(nil, &pb.CommandReachedEndOfTopic{ConsumerId: new(uint64(attachedID))}),
		[]byte("GET / HTTP/1.1\r\n\r\n"),
		[]byte{0, 0, 0, 0, 0, 0, 0, 0},
		[]byte{0, 0, 0, 4, 0, 0, 0, 9},
		[]byte{0, 0, 0, 6, 0, 0, 0, 2, 8, byte(draw.Pick(g.env.Rand, pb.BaseCommand_SEND, pb.BaseCommand_ACK, pb.BaseCommand_FLOW, pb.BaseCommand_SEEK))},
	)
	g.expectHangUp(fmt.Sprintf("%q", frame), frame)
}

func (g *rogue) expectHangUp(what string, frame []byte) {
	g.Doing = "waiting to be hung up on, for " + what
	before := g.pings
	g.write(frame)
	g.ping()
	g.require(!g.await(func() bool { return g.pongs > before }), wrongAnswer, "a later ping was answered")
}

// garble changes a byte of a frame's command. The result may mean anything, or nothing.
func (g *rogue) garble() {
	const sizesBytes = 8
	ack := wire.Ack{Consumer: attachedID, IDs: []wire.AckID{{ID: wire.MessageID{Ledger: 1}, AckSet: wire.AckSet{5}, BatchSize: 3}}}
	unchecked := func(payload []byte) []byte { return payload[wire.ChecksumBytes:] }
	for range 5 {
		frame := draw.Pick(g.env.Rand, ack.Append(nil), g.sendFrame(func(*wire.Metadata) {}, unchecked), (&wire.Flow{Consumer: attachedID, Permits: 1}).Append(nil))
		frame[sizesBytes+g.env.Rand.IntN(min(len(frame)-sizesBytes, 60))] ^= 1 << g.env.Rand.IntN(8)
		g.write(frame)
	}
	g.Doing = "waiting for a pong after garbled frames"
	g.ping()
	g.await(func() bool { return g.pongs >= g.pings })
}

// readLeavings requires that nothing which the rogue has stored keeps a consumer from a later letter.
func (g *rogue) readLeavings() {
	c := g.connect()
	defer c.Close()
	l, _, confirmed := g.post(g.router(c, client.ProducerOptions{Topic: g.name}), nil)
	options := client.ConsumerOptions{Topic: g.name, Subscription: "reader", Type: draw.Pick(g.env.Rand, client.Failover, client.KeyShared), WaitIfBusy: true}
	for confirmed {
		consumer := g.subscribe(c, client.Sources{}, options)
		for g.Doing = fmt.Sprintf("waiting for letter %d behind its own", l); consumer.Err() == nil; {
			message, err := consumer.Receive(g.Task)
			if err == nil && slices.Equal(message.Value, l.value()) {
				return
			}
			consumer.Ack(message, nil)
		}
		g.Task.Sleep(tick)
	}
}
