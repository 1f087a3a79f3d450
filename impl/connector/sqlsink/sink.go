// Package sqlsink applies a topic's row changes to a database that speaks MySQL's protocol.
package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"geminga/impl/connector/change"
	"geminga/impl/connector/database"
	"geminga/impl/connector/jsonchange"
	"geminga/impl/pulsar"
)

const (
	// WorkersMax is the number of slots that keys are hashed into. Stored positions depend on it.
	WorkersMax       = 32
	batchMessagesMax = 2000
	batchBytesMax    = 16 << 20
	// batchDelay is how long a batch may take to fill, since each batch costs a commit and an ack.
	batchDelay = 50 * time.Millisecond
)

// Options describe a sink.
type Options struct {
	Client       pulsar.Client
	Topic        string
	Subscription string
	Server       database.Server
	Tables       change.Selection
	Workers      int
	// Zone is that of the times that name none, where they go to a TIMESTAMP. Without it they are refused.
	Zone *time.Location
	// Skip holds the ids of messages to pass over, as a StopError prints them.
	Skip []string
	Log  *slog.Logger
}

// StopError is a message that cannot be applied safely. All before it has been, and it stays unacked.
type StopError struct {
	Topic   string
	Message pulsar.MessageID
	Cause   error
}

func (e *StopError) Error() string {
	return fmt.Sprintf("stopped at message %v of %s: %v", e.Message, e.Topic, e.Cause)
}

func (e *StopError) Unwrap() error { return e.Cause }

type sink struct {
	Options
	db       *sql.DB
	consumer pulsar.Consumer
	catalog  *change.Catalog
	decoder  jsonchange.Decoder
	tables   map[change.TableName]*table
}

// Run applies changes until the context ends, or one cannot be applied.
func Run(ctx context.Context, options Options) error {
	db, err := options.Server.Open(ctx, map[string]string{
		// Every value that the source could hold is taken, and none is cut to fit.
		"sql_mode": "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'",
		// The source has checked them, and tables are not applied in step with each other.
		"foreign_key_checks": "0",
		// A sink that freezes inside a transaction loses its locks after so many seconds.
		"wait_timeout": "60",
	})
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // What is not committed is not acked.
	db.SetMaxIdleConns(options.Workers + 1)
	db.SetConnMaxIdleTime(30 * time.Second)
	s := &sink{Options: options, db: db, catalog: change.NewCatalog(options.Client, options.Topic), tables: map[change.TableName]*table{}}
	if err := s.run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *sink) run(ctx context.Context) (err error) {
	if err := s.checkPositionsVersion(ctx); err != nil {
		return err
	}
	if err := s.createPositions(ctx); err != nil {
		return fmt.Errorf("create the table %s: %w", database.PositionsTable, err)
	}
	s.consumer, err = s.Client.Subscribe(ctx, pulsar.ConsumerOptions{
		Topics: []string{s.Topic}, Subscription: s.Subscription, Type: pulsar.Failover, FromEarliest: true, ReceiverQueue: 2 * batchMessagesMax,
	})
	if err != nil {
		return err
	}
	s.Log.Info("subscribed", "topic", s.Topic, "subscription", s.Subscription)
	for {
		entries, stop := s.receiveBatch(ctx)
		if err := s.applyAll(ctx, entries); err != nil {
			return err
		}
		if stop != nil {
			return stop
		}
	}
}

// applyAll applies each statement alone, and the rows between two statements together.
func (s *sink) applyAll(ctx context.Context, entries []entry) error {
	for len(entries) > 0 {
		count := slices.IndexFunc(entries, entry.isStatement)
		if count < 0 {
			count = len(entries)
		}
		count = max(count, 1)
		if err := s.applyAndAck(ctx, entries[:count]); err != nil {
			return err
		}
		entries = entries[count:]
	}
	return nil
}

// applyAndAck halves what fails, to find the change at fault and to apply all before it.
func (s *sink) applyAndAck(ctx context.Context, entries []entry) error {
	try := func() error { return database.Retry(ctx, s.Log, func() error { return s.apply(ctx, entries) }) }
	err := try()
	if err != nil && ctx.Err() == nil {
		clear(s.tables) // Someone else may have altered one.
		if half := len(entries) / 2; half > 0 {
			if err := s.applyAndAck(ctx, entries[:half]); err != nil {
				return err
			}
			return s.applyAndAck(ctx, entries[half:])
		}
		err = try()
	}
	if err != nil {
		return stopAt(entries[0].message, fmt.Errorf("%v: %w", entries[0].Name, err))
	}
	return s.ack(ctx, entries)
}

func stopAt(message *pulsar.Message, cause error) error {
	return &StopError{Topic: message.Topic, Message: message.ID, Cause: cause}
}

func (s *sink) apply(ctx context.Context, entries []entry) error {
	if entries[0].isStatement() {
		return s.applyStatement(ctx, &entries[0])
	}
	shares, err := s.divide(ctx, entries)
	if err != nil {
		return err
	}
	outcomes := make(chan error, len(shares))
	for _, share := range shares {
		go func() { outcomes <- s.commit(ctx, share) }()
	}
	for range shares { // A lasting failure counts for more than one that may pass.
		if outcome := <-outcomes; outcome != nil && (err == nil || database.Passing(err)) {
			err = outcome
		}
	}
	return err
}

// ack covers, in each partition, the last message whose changes are all committed.
func (s *sink) ack(ctx context.Context, entries []entry) (err error) {
	latest := map[string]*pulsar.Message{}
	for _, e := range entries {
		if known := latest[e.message.Topic]; e.last && (known == nil || known.ID.Compare(e.message.ID) < 0) {
			latest[e.message.Topic] = e.message
		}
	}
	for _, message := range latest {
		err = errors.Join(err, s.consumer.AckCumulative(ctx, *message))
	}
	return err
}
