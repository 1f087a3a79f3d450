package client

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"geminga/impl/env"
	"geminga/impl/prefetch"
	"geminga/impl/queue"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	defaultBatchBytesMax   = 128 << 10
	defaultPendingBytesMax = 8 << 20
)

// AccessMode says whether a producer has its topic to itself.
type AccessMode = pb.ProducerAccessMode

const (
	// SharedAccess admits any number of producers.
	SharedAccess = pb.ProducerAccessMode_Shared
	// ExclusiveAccess fails if the topic has another producer.
	ExclusiveAccess = pb.ProducerAccessMode_Exclusive
	// WaitForExclusive waits, without a time limit, until the topic has no other producer.
	WaitForExclusive = pb.ProducerAccessMode_WaitForExclusive
	// ExclusiveWithFencing ends the topic's other producers.
	ExclusiveWithFencing = pb.ProducerAccessMode_ExclusiveWithFencing
)

// ProducerInterceptor sees a producer's messages. Either member may be nil.
type ProducerInterceptor struct {
	// BeforeSend returns the message to send. A Router has chosen the partition by then.
	BeforeSend func(Outgoing) Outgoing
	OnOutcome  func(Receipt, error)
}

// ProducerOptions describe a producer. Only Topic is required.
type ProducerOptions struct {
	Topic string
	// Name is chosen by the broker if it is empty.
	Name string
	// WaitIfBusy makes NewProducer retry while another producer has the name.
	WaitIfBusy bool
	// BatchMessagesMax turns batching on. At zero each message is an entry of its own.
	BatchMessagesMax int
	// BatchBytesMax closes a batch early. Zero means 128 KiB.
	BatchBytesMax int
	// BatchDelay is how long a batch waits to fill. Zero means until the end of the turn.
	BatchDelay time.Duration
	// PendingBytesMax is where Send starts to refuse with ErrFull. Zero means 8 MiB.
	PendingBytesMax int
	// SendTimeout fails all unconfirmed sends with env.ErrTimeout, once the oldest has waited this
	// long. They may still be stored. Zero means that they are resent for ever.
	SendTimeout time.Duration
	// BatchByKey ends a batch where the key or ordering key changes. A KeyShared subscription
	// needs this, because it routes a whole batch by its first message.
	BatchByKey bool
	AccessMode AccessMode
	// Chunking splits a message that is too large for one entry, up to ChunkedBytesMax.
	Chunking bool
	// ChunkBytesMax makes chunks smaller than the broker's limit demands.
	ChunkBytesMax int
	Compression   pb.CompressionType
	// InitialSubscription, if set, is created at the earliest message unless it exists.
	InitialSubscription string
	// Schema, if set, is registered with the topic, and each message carries its version.
	Schema *wire.Schema
	// JavaKeyHash makes a Router place keys as Pulsar's Java client does, not as its Go client does.
	JavaKeyHash  bool
	Interceptors []ProducerInterceptor
	// OvertakeOldSends lets Buggify give the producer a habit of Pulsar's Go client: when the broker
	// has closed it, its request to attach again may overtake SENDs of the old attachment.
	OvertakeOldSends bool
}

// Outgoing is a message to send. A nil key is no key.
type Outgoing struct {
	Value      []byte
	Key        []byte
	Properties []wire.Property
	// OrderingKey takes the place of Key for routing and for KeyShared subscriptions.
	OrderingKey []byte
	// Sequence counts only with HasSequence. Otherwise it is one more than the highest so far.
	Sequence    wire.SequenceID
	HasSequence bool
	EventTime   env.WallTime
	// DeliverAt, or else DeliverAfter, holds the message back from Shared and KeyShared consumers.
	DeliverAt    env.WallTime
	DeliverAfter time.Duration
	// ReplicateTo, if set, names the only other clusters that are to have it, or is wire.LocalOnly. Such a
	// message is not batched.
	ReplicateTo []string
	// Txn, if set, is the transaction that the message belongs to. Any failure but ErrFull keeps it
	// from committing. Like any other, a send that is resent is stored twice unless the topic
	// deduplicates.
	Txn *Txn
}

// Receipt says where a confirmed message is stored.
type Receipt struct {
	ID         wire.MessageID // wire.Earliest for a duplicate, or if its transaction had aborted.
	BatchIndex int32          // Or NotBatched.
	BatchSize  int32
	Partition  int32 // Or wire.NoPartition.
	Sequence   wire.SequenceID

	firstChunk wire.MessageID
	chunked    bool
}

// MessageID is the id to seek to, or to start a reader from.
func (r Receipt) MessageID() MessageID {
	return MessageID{Entry: r.ID, BatchIndex: r.BatchIndex, BatchSize: r.BatchSize, Partition: r.Partition, from: r.firstChunk, hasFrom: r.chunked}
}

// NotBatched is the batch index of a message that is an entry of its own.
const NotBatched = -1

// Producer publishes to one partition, in order, and resends what is unconfirmed when it attaches
// again.
type Producer struct {
	client     *Client
	link       *link
	env        *env.Env
	options    ProducerOptions
	id         wire.ProducerID
	name       []byte
	epoch      uint64  // Of the next request to attach.
	topicEpoch *uint64 // Of its exclusive access.
	started    bool
	closing    bool

	schemaVersion   []byte // Nil if it has none.
	messageBytesMax int
	nextSequence    wire.SequenceID
	batch           openBatch
	overheadBytes   int // What the latest payload had besides its body.
	awaitsDrain     *connection
	compressor      wire.Compressor
	lag             lag

	entries      queue.Queue[pendingEntry]
	written      int                          // How many of entries this attachment has sent.
	callbacks    queue.Queue[pendingMessage]  // In entries and then in batch.
	abandoned    queue.Queue[wire.SequenceID] // Written on this attachment, and given up without an answer.
	settled      int                          // Messages, since the start.
	chunks       chunkOutcome
	pendingBytes int
	firstFailure error // Since the last Flush.

	writeSoon  env.Trigger
	sealSoon   *env.Trigger
	batchTimer *env.Timer
	sendTimer  *env.Timer
	footprint  prefetch.Footprint
}

// NewProducer returns a producer once it is attached. It lives until it or the client is closed.
func (c *Client) NewProducer(t *env.Task, options ProducerOptions) (*Producer, error) {
	if min(options.BatchMessagesMax, options.BatchBytesMax, options.PendingBytesMax, options.ChunkBytesMax) < 0 || min(options.BatchDelay, options.SendTimeout) < 0 {
		return nil, errors.New("a producer's limits must not be negative")
	}
	if options.AccessMode < SharedAccess || options.AccessMode > ExclusiveWithFencing ||
		options.Compression < pb.CompressionType_NONE || options.Compression > pb.CompressionType_SNAPPY {
		return nil, errors.New("a producer's access mode or compression is not known")
	}
	options.BatchMessagesMax = min(options.BatchMessagesMax, wire.BatchMessagesMax)
	options.BatchBytesMax = cmp.Or(options.BatchBytesMax, defaultBatchBytesMax)
	options.PendingBytesMax = cmp.Or(options.PendingBytesMax, defaultPendingBytesMax)
	p := &Producer{client: c, env: c.env, options: options, id: wire.ProducerID(c.nextID()), name: []byte(options.Name)}
	var err error
	if p.link, err = c.newLink(options.Topic, p, options.WaitIfBusy); err != nil {
		return nil, err
	}
	p.writeSoon.Init(p.link.scope, (*writeJob)(p))
	p.footprint.Init((*writeJob)(p))
	p.sealSoon = p.link.scope.NewBatchTrigger(p.sealBatch)
	p.batchTimer = p.link.scope.NewTimer(p.sealBatch)
	p.sendTimer = p.link.scope.NewTimer(p.checkSendTimeout)
	p.lag.timer = p.link.scope.NewTimer(p.lag.flush)
	if err := p.link.open(t); err != nil {
		return nil, fmt.Errorf("produce to %s: %w", p.link.topic, err)
	}
	return p, nil
}

type writeJob Producer

func (j *writeJob) Run() { (*Producer)(j).write() }

// Name is the name given in the options, or else the one that the broker chose.
func (p *Producer) Name() string { return string(p.name) }

// MessageBytesMax is the broker's limit for a message together with its metadata.
func (p *Producer) MessageBytesMax() int { return p.messageBytesMax }

// LastSequence is the highest sequence id that was taken here, or that the broker had stored under
// the producer's name at the start. It is -1 if there is none.
func (p *Producer) LastSequence() wire.SequenceID { return p.nextSequence - 1 }

// Err is why the producer has ended, or nil while it lives.
func (p *Producer) Err() error { return p.link.ended }

// Pending is the number of messages whose outcome is not known yet.
func (p *Producer) Pending() int { return p.callbacks.Len() }

// WaitForRoom waits until Send would not refuse with ErrFull.
func (p *Producer) WaitForRoom(t *env.Task) error {
	for p.full() && p.link.ended == nil && !p.closing {
		p.link.changed.Wait(t)
	}
	return p.link.ended
}

// Flush waits for the outcome of every message sent so far. It returns the first failure since the
// last Flush, so nil means that all are confirmed.
func (p *Producer) Flush(t *env.Task) error {
	p.sealBatch()
	for end := p.settled + p.Pending(); p.settled < end; {
		p.link.changed.Wait(t)
	}
	err := p.firstFailure
	p.firstFailure = nil
	return err
}

// Close waits a bounded time for pending sends, fails those that are left with ErrClosed, and
// detaches. Nil means that nothing failed since the last Flush, and the broker confirmed the close.
func (p *Producer) Close(t *env.Task) error {
	p.closing = true
	p.sealBatch()
	waitUntil(t, &p.link.changed, p.link.client.config.RequestTimeout, func() bool { return p.entries.Len() == 0 })
	err := p.link.close(t)
	return cmp.Or(p.firstFailure, err)
}

func (p *Producer) attachCommand(request wire.RequestID) (proto.Message, pb.BaseCommand_Type) {
	command := &pb.CommandProducer{
		Topic:                    new(p.link.topic.String()),
		ProducerId:               new(uint64(p.id)),
		RequestId:                new(uint64(request)),
		Epoch:                    new(p.epoch),
		UserProvidedProducerName: new(p.options.Name != ""),
		Schema:                   p.options.Schema.Data(""),
	}
	if len(p.name) > 0 {
		command.ProducerName = new(string(p.name))
	}
	if p.options.AccessMode != SharedAccess {
		command.ProducerAccessMode, command.TopicEpoch = &p.options.AccessMode, p.topicEpoch
	}
	if p.options.InitialSubscription != "" {
		command.InitialSubscriptionName = &p.options.InitialSubscription
	}
	p.epoch++
	p.lag.onAttaching(p.env)
	return command, pb.BaseCommand_PRODUCER_SUCCESS
}

func (p *Producer) closeCommand(request wire.RequestID) proto.Message {
	return &pb.CommandCloseProducer{ProducerId: new(uint64(p.id)), RequestId: new(uint64(request))}
}

func (p *Producer) bind(conn *connection)   { conn.producers.Set(p.id, p) }
func (p *Producer) unbind(conn *connection) { conn.producers.Delete(p.id) }

func (p *Producer) onAttached(reply *pb.BaseCommand) {
	if !p.started {
		p.started = true
		p.name = []byte(reply.ProducerSuccess.GetProducerName())
		p.nextSequence = wire.SequenceID(reply.ProducerSuccess.GetLastSequenceId() + 1)
	}
	if version := reply.ProducerSuccess.SchemaVersion; len(version) > 0 {
		p.schemaVersion = version
	}
	p.topicEpoch = reply.ProducerSuccess.TopicEpoch
	p.lag.flush()
	p.messageBytesMax = p.link.conn.messageBytesMax
	p.writeSoon.Fire()
}

func (p *Producer) onClosedByBroker() {
	p.lag.outlasts = p.link.attached
	if p.options.AccessMode == WaitForExclusive {
		p.link.onClosedByBroker()
	} else {
		p.link.detach()
	}
}

func (p *Producer) onDetached() {
	if p.written > 0 {
		p.env.Mark("client: detached with sends in flight")
	}
	p.written, p.abandoned = 0, queue.Queue[wire.SequenceID]{}
	p.lag.onDetached()
}

// onEnded puts the callbacks off, because one of them may be what ended the producer.
func (p *Producer) onEnded(cause error) {
	if p.Pending() > 0 && p.firstFailure == nil {
		p.firstFailure = cause
	}
	p.link.client.outer.Post(func() { p.failAll(cause) })
}
