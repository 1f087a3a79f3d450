package broker

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"geminga/impl/env"
	"geminga/impl/idtable"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	// handshakeBytesMax keeps a peer that has not said who it is from claiming a large buffer.
	handshakeBytesMax = 64 << 10
	// versionRunesMax is what statistics show of a client's version, for each of its producers and consumers.
	versionRunesMax = 256
)

// connectionID counts the connections that a broker has accepted.
type connectionID uint64

// connection is one client's socket. Closing its scope detaches all that is on it.
type connection struct {
	broker *Broker
	scope  *env.Scope
	socket env.Conn
	framer wire.Framer
	hello  *pb.CommandConnect // Nil until the handshake.

	producers idtable.Table[wire.ProducerID, producer]
	consumers idtable.Table[wire.ConsumerID, consumer]
	watchers  map[watcherID]*watcher
	// coordinators are those that it has connected to.
	coordinators map[uint64]bool
	// spoiled has the producer ids that have lost a send on this connection.
	spoiled map[wire.ProducerID]struct{}
	// attachedBytes is what its producers and consumers keep, and watchedBytes what its watchers do.
	attachedBytes, watchedBytes int

	identity
	liveness
	throttle
	incompleteFrame
	outflow
	turn
	declarations
	unparking

	ack      wire.Ack // Reused, so that acks do not allocate.
	ackWords int      // Of the ack sets that it has held, for which it may still keep room.
}

func (b *Broker) accept(socket env.Conn) {
	c := &connection{
		broker:       b,
		scope:        b.scope.Child(),
		socket:       socket,
		framer:       wire.Framer{FrameBytesMax: handshakeBytesMax, Spares: &b.frameBuffers},
		watchers:     map[watcherID]*watcher{},
		coordinators: map[uint64]bool{},
		spoiled:      map[wire.ProducerID]struct{}{},
	}
	c.callNext = c.scope.NewTrigger(c.callStalled)
	b.accepted++
	id := b.accepted
	b.connections.Set(id, c)
	c.scope.OnClose(func() {
		b.connections.Delete(id)
		c.setCharge(0)
		c.setIncompleteBytes(0)
	})
	socket.Start(c.scope, c)
	if err := c.takePlace(); err != nil {
		c.refuse(uint64(wire.NoRequest), err)
		c.hangUp(err)
		return
	}
	c.scope.Every(b.config.KeepAliveInterval, c.keepAlive)
	c.scope.After(min(b.config.KeepAliveInterval, handshakeTimeout), c.requireHandshake)
}

// OnData handles every whole frame. Bad input ends this connection and touches nothing else.
func (c *connection) OnData(data []byte) {
	c.silentIntervals = 0
	c.reviewRoom()
	c.framer.Feed(data)
	c.handleFrames()
}

func (c *connection) handleFrames() {
	for isLaterFrame := false; !c.scope.Closed() && !c.turnIsOver(); isLaterFrame = true {
		frame, whole, err := c.framer.Next()
		if whole {
			c.spendTurn(frame.Type)
			err = c.handle(frame)
		}
		if err != nil {
			c.hangUp(err)
		} else if !whole {
			c.chargeIncomplete(isLaterFrame)
			c.reviewReading()
			return
		}
	}
}

func (c *connection) OnClosed(cause error) {
	c.finishInput()
	c.broker.env.Log.Debug("connection ended", "client", c.socket.RemoteAddress(), "cause", cause)
	c.scope.Close()
}

func (c *connection) hangUp(cause error) {
	c.broker.env.Log.Info("closing a connection", "client", c.socket.RemoteAddress(), "cause", cause)
	c.scope.Close()
}

func (c *connection) handle(frame wire.Frame) error {
	if c.hello == nil && frame.Type != pb.BaseCommand_CONNECT {
		return fmt.Errorf("%v before CONNECT", frame.Type)
	}
	switch frame.Type {
	case pb.BaseCommand_SEND:
		return c.onSend(frame)
	case pb.BaseCommand_ACK:
		return c.onAck(frame)
	case pb.BaseCommand_FLOW:
		return c.onFlow(frame)
	case pb.BaseCommand_REDELIVER_UNACKNOWLEDGED_MESSAGES:
		return c.onRedeliver(frame)
	}
	command, refusal, malformed := decode(frame)
	if malformed != nil {
		return malformed
	}
	if refusal == nil {
		refusal = c.admit(command)
	}
	if refusal != nil {
		return c.refuseCommand(command, refusal)
	}
	return c.handleIfAuthorized(command)
}

func (c *connection) handleCommand(command *pb.BaseCommand) error {
	switch command.GetType() {
	case pb.BaseCommand_CONNECT:
		return c.onConnect(command.Connect)
	case pb.BaseCommand_AUTH_RESPONSE:
		return c.onAuthResponse(command.AuthResponse)
	case pb.BaseCommand_PING:
		c.send(&pb.CommandPong{})
	case pb.BaseCommand_PONG:
		c.ponged.Broadcast()
	case pb.BaseCommand_PARTITIONED_METADATA:
		c.onPartitionedMetadata(command.PartitionMetadata)
	case pb.BaseCommand_LOOKUP:
		c.onLookup(command.LookupTopic)
	case pb.BaseCommand_GET_TOPICS_OF_NAMESPACE:
		c.onGetTopics(command.GetTopicsOfNamespace)
	case pb.BaseCommand_WATCH_TOPIC_LIST:
		c.onWatchTopics(command.WatchTopicList)
	case pb.BaseCommand_WATCH_TOPIC_LIST_CLOSE:
		c.onCloseWatcher(command.WatchTopicListClose)
	case pb.BaseCommand_PRODUCER:
		return c.onProducer(command.Producer)
	case pb.BaseCommand_GET_OR_CREATE_SCHEMA:
		c.onGetOrCreateSchema(command.GetOrCreateSchema)
	case pb.BaseCommand_GET_SCHEMA:
		c.onGetSchema(command.GetSchema)
	case pb.BaseCommand_CLOSE_PRODUCER:
		c.onCloseProducer(command.CloseProducer)
	case pb.BaseCommand_SUBSCRIBE:
		c.onSubscribe(command.Subscribe)
	case pb.BaseCommand_CLOSE_CONSUMER:
		c.onCloseConsumer(command.CloseConsumer)
	case pb.BaseCommand_GET_LAST_MESSAGE_ID:
		c.onGetLastMessageID(command.GetLastMessageId)
	case pb.BaseCommand_SEEK:
		c.onSeek(command.Seek)
	case pb.BaseCommand_UNSUBSCRIBE:
		c.onUnsubscribe(command.Unsubscribe)
	case pb.BaseCommand_CONSUMER_STATS:
		c.onConsumerStats(command.ConsumerStats)
	case pb.BaseCommand_REPLICATED_ACKS:
		c.onReplicatedAcks(command.ReplicatedAcks)
	case pb.BaseCommand_LIST_SUBSCRIPTIONS:
		c.onListSubscriptions(command.ListSubscriptions)
	default:
		return c.handleTxnCommand(command)
	}
	return nil
}

func (c *connection) onConnect(hello *pb.CommandConnect) error {
	if c.hello != nil {
		return errors.New("a second CONNECT")
	}
	return c.authenticate(hello, hello.GetAuthData(), func() { c.welcome(hello) })
}

func (c *connection) welcome(hello *pb.CommandConnect) {
	c.hello, hello.ClientVersion = hello, new(fmt.Sprintf("%.*s", versionRunesMax, hello.GetClientVersion()))
	config := &c.broker.config
	c.framer.FrameBytesMax = config.MessageBytesMax + wire.FramePaddingBytes
	c.send(&pb.CommandConnected{
		ServerVersion:   new("Geminga " + config.Version),
		ProtocolVersion: new(min(hello.GetProtocolVersion(), wire.ProtocolVersion)),
		MaxMessageSize:  new(int32(config.MessageBytesMax)),
		FeatureFlags: &pb.FeatureFlags{
			SupportsGetPartitionedMetadataWithoutAutoCreation: new(true),
			SupportsTopicWatchers:                             new(true),
		},
	})
}

func (c *connection) client() topic.Client {
	return topic.Client{Address: c.socket.RemoteAddress(), Version: c.hello.GetClientVersion(), Role: string(c.caller.Role)}
}

// request runs a command's work that must wait, as a task of the given scope.
func (c *connection) request(scope *env.Scope, command proto.Message, work func(*env.Task)) {
	bytes := heldBytes(command)
	c.requests, c.requestBytes = c.requests+1, c.requestBytes+bytes
	finish := func() {
		c.requests, c.requestBytes = c.requests-1, c.requestBytes-bytes
		c.reviewReading()
	}
	cancelled := scope.OnClose(finish)
	scope.Go(func(t *env.Task) {
		work(t)
		if !scope.Closed() {
			cancelled.Cancel()
			finish()
		}
	})
}

func (c *connection) send(command proto.Message) {
	c.socket.Write(wire.AppendCommand(nil, command))
}

// writeScratch sends a frame that was appended to the broker's scratch space.
func (c *connection) writeScratch(frame []byte) {
	c.socket.Write(frame)
	c.broker.scratch = frame[:0]
}

func (c *connection) succeed(request uint64) {
	c.send(&pb.CommandSuccess{RequestId: &request})
}

func (c *connection) refuse(request uint64, cause error) {
	refusal := asRefusal(cause)
	c.send(&pb.CommandError{RequestId: &request, Error: &refusal.Code, Message: &refusal.Message})
}
