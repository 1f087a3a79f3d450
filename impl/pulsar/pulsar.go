// Package pulsar is how a Go program talks to Geminga, or to any other Pulsar broker.
//
// Every method is safe for concurrent use. A context bounds the wait and not the work: a send or an
// ack whose wait was cancelled may still take effect, while a cancelled Receive takes no message.
// Producers, consumers and readers reconnect by themselves.
//
// They are interfaces so that a program can wrap or fake them. The interfaces will gain methods, so
// they can be implemented only by a type that embeds them.
package pulsar

import (
	"context"
	"time"
)

// sealed is in every implementation here. No other package can declare its method.
type sealed struct{}

func (sealed) seal() {}

// Client holds the connections that its producers, consumers and readers share.
type Client interface {
	NewProducer(ctx context.Context, options ProducerOptions) (Producer, error)
	Subscribe(ctx context.Context, options ConsumerOptions) (Consumer, error)
	NewReader(ctx context.Context, options ReaderOptions) (Reader, error)
	// NewTableView returns once it has read all that the topic held.
	NewTableView(ctx context.Context, options TableViewOptions) (TableView, error)
	// Partitions returns the full names of a topic's partitions, or else its own.
	Partitions(ctx context.Context, topic string) ([]string, error)
	// Schema returns one version of a topic's schema, which never changes, or fails with ErrNotFound.
	Schema(ctx context.Context, topic string, version SchemaVersion) (Schema, error)
	// LatestSchema is Schema for the newest version.
	LatestSchema(ctx context.Context, topic string) (Schema, SchemaVersion, error)
	// Begin opens a transaction, which is aborted unless it commits within the timeout. Zero means
	// a minute.
	Begin(ctx context.Context, timeout time.Duration) (Txn, error)
	// TxnStatus asks what has become of any client's transaction.
	TxnStatus(ctx context.Context, id TxnID) (TxnStatus, error)
	// Clock is the real one, unless the cluster is simulated.
	Clock() Clock
	// Close hangs up at once. All that is unfinished ends with ErrClosed.
	Close()

	seal()
}

// Txn is a transaction: sends and acks that take effect together or not at all. It works with the
// producers and consumers of the client that began it: see Outgoing.Txn and Consumer.AckIn.
type Txn interface {
	ID() TxnID
	// Commit waits for the transaction's sends and acks, and aborts instead if any failed. Nil means
	// committed, and any error is either ErrAborted or ErrOutcomeUnknown.
	Commit(ctx context.Context) error
	// Abort discards its sends, and has the messages that it acked delivered again. Nil means
	// aborted, and any error is either ErrCommitted or ErrOutcomeUnknown.
	Abort(ctx context.Context) error

	handle() *transaction
}

// Producer publishes to a topic. Messages to one partition keep the order in which they were taken.
type Producer interface {
	// Send returns once the message is durable.
	Send(ctx context.Context, message Outgoing) (MessageID, error)
	// SendAsync returns once it has copied the message, and waits only while the queue is full.
	// After an error the message was not taken.
	SendAsync(ctx context.Context, message Outgoing) (Confirmation, error)
	// LastSequence is the highest sequence id that was taken here, or that a topic with deduplication had
	// stored under the producer's name before. It is -1 if there is none. Each partition counts on its own,
	// and this is the highest of them.
	LastSequence(ctx context.Context) (int64, error)
	// Flush waits for all that was sent so far, and returns the first failure since the last Flush.
	Flush(ctx context.Context) error
	// Close waits a bounded time for what was sent. The producer has ended either way.
	Close(ctx context.Context) error

	seal()
}

// Confirmation is the outcome of one SendAsync.
type Confirmation interface {
	// Wait returns once the message is durable. It may be called again.
	Wait(ctx context.Context) (MessageID, error)

	seal()
}

// Consumer receives a subscription's messages, from one or more topics.
type Consumer interface {
	// Receive waits for a message. With ErrUnreadable it returns one that has no value, but can
	// be acked.
	Receive(ctx context.Context) (Message, error)
	// Ack returns once the broker has made the ack durable.
	Ack(ctx context.Context, message Message) error
	// AckAsync does not wait for the broker. If the ack is lost, the message comes again.
	AckAsync(message Message) error
	// AckCumulative is Ack for a message and all before it in its partition. It needs an Exclusive
	// or Failover subscription.
	AckCumulative(ctx context.Context, message Message) error
	// AckIn acks the message if the transaction commits. It returns once the broker holds the message
	// for that transaction alone: see ErrConflict.
	AckIn(ctx context.Context, txn Txn, message Message) error
	// AckCumulativeIn is to AckIn as AckCumulative is to Ack. See also ErrRewound.
	AckCumulativeIn(ctx context.Context, txn Txn, message Message) error
	// Nack asks for the message again, after the NackDelay.
	Nack(message Message) error
	// Seek makes this message the next. After an error or a cancellation, the subscription may or
	// may not have moved.
	Seek(ctx context.Context, id MessageID) error
	// SeekTime is Seek to the first message that was published at or after this time.
	SeekTime(ctx context.Context, at time.Time) error
	// Unsubscribe deletes the subscription, if it has no other consumer. This one has ended either way.
	Unsubscribe(ctx context.Context) error
	// Close waits a bounded time for queued acks. The consumer has ended either way.
	Close(ctx context.Context) error

	seal()
}

// Reader reads one partition in order, and leaves nothing on the broker.
type Reader interface {
	// Receive waits for a message. After ErrUnreadable it goes on with the next.
	Receive(ctx context.Context) (Message, error)
	// HasNext reports whether a message is stored that has not been received yet.
	HasNext(ctx context.Context) (bool, error)
	// Seek makes this message the next. After an error or a cancellation, the reader has ended.
	Seek(ctx context.Context, id MessageID) error
	// SeekTime is Seek to the first message that was published at or after this time.
	SeekTime(ctx context.Context, at time.Time) error
	Close()

	seal()
}
