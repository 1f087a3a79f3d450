package pulsar

import (
	"context"
	"errors"
	"fmt"
	"time"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

var errForeignTxn = errors.New("the transaction was not begun by this client")

// TxnID names a transaction to any client of the cluster.
type TxnID struct{ Most, Least uint64 }

// String is Pulsar's spelling.
func (id TxnID) String() string { return wire.TxnID(id).String() }

// TxnStatus is what has become of a transaction.
type TxnStatus string

// Committed and aborted are final, though some topics may have yet to hear of it.
const (
	TxnOpen      TxnStatus = "open"
	TxnCommitted TxnStatus = "committed"
	TxnAborted   TxnStatus = "aborted"
	// TxnUnknown means that it never began, or that its outcome is no longer kept.
	TxnUnknown TxnStatus = "unknown"
)

type transaction struct {
	session *session
	inner   *client.Txn
}

func (s *session) Begin(ctx context.Context, timeout time.Duration) (Txn, error) {
	x := &transaction{session: s}
	err := s.run(ctx, func(t *env.Task) (err error) {
		x.inner, err = s.inner.Begin(t, timeout)
		return err
	})
	if err != nil {
		return nil, err
	}
	return x, nil
}

func (s *session) TxnStatus(ctx context.Context, id TxnID) (TxnStatus, error) {
	var status pb.TxnStatus
	err := s.run(ctx, func(t *env.Task) (err error) {
		status, err = s.inner.TxnStatus(t, wire.TxnID(id))
		return err
	})
	switch status {
	case pb.TxnStatus_TxnOpen:
		return TxnOpen, err
	case pb.TxnStatus_TxnCommitting, pb.TxnStatus_TxnCommitted:
		return TxnCommitted, err
	case pb.TxnStatus_TxnAborting, pb.TxnStatus_TxnAborted:
		return TxnAborted, err
	default:
		return TxnUnknown, err
	}
}

// own refuses another client's transaction, which lives on another loop.
func (s *session) own(txn Txn) (*client.Txn, error) {
	if txn == nil || txn.handle().session != s {
		return nil, errForeignTxn
	}
	return txn.handle().inner, nil
}

func (x *transaction) handle() *transaction { return x }

func (x *transaction) ID() TxnID { return TxnID(x.inner.ID()) }

func (x *transaction) Commit(ctx context.Context) error { return x.end(ctx, x.inner.Commit) }

func (x *transaction) Abort(ctx context.Context) error { return x.end(ctx, x.inner.Abort) }

func (x *transaction) end(ctx context.Context, body func(*env.Task) error) error {
	err := x.session.run(ctx, body)
	if err == nil || errors.Is(err, ErrAborted) || errors.Is(err, ErrCommitted) || errors.Is(err, ErrOutcomeUnknown) {
		return err
	}
	return fmt.Errorf("transaction %v: %w: %w", x.ID(), ErrOutcomeUnknown, err)
}

func (c *consumer) AckIn(ctx context.Context, txn Txn, message Message) error {
	return c.claim(ctx, txn, message, c.inner.AckIn)
}

func (c *consumer) AckCumulativeIn(ctx context.Context, txn Txn, message Message) error {
	return c.claim(ctx, txn, message, c.inner.AckCumulativeIn)
}

func (c *consumer) claim(ctx context.Context, txn Txn, message Message, ack func(*client.Txn, client.Message, func(error))) error {
	inner, err := c.session.own(txn)
	if err != nil {
		return err
	}
	return c.ackDurably(ctx, message, func(m client.Message, done func(error)) { ack(inner, m, done) })
}
