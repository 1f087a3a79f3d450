package function

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// The keys of a lease topic's records.
const (
	takenKey = "taken"
	txnKey   = "transaction"
)

const (
	// fenceCheckInterval is how often an instance that is taking a lease looks whether it has lost it.
	fenceCheckInterval = time.Second
	leaseReceiverQueue = 16
)

// lease is the right to commit for one lane. It rests on a topic and on no clock:
//
//   - The holder is the topic's exclusive producer. It records each transaction there before it uses
//     it, and only once the one before has finished.
//   - A successor fences it, so that it can record no more, and ends the last that it did record.
//
// From then on the input's cursor and the state agree, and only the successor can change them,
// whatever a former holder believes and whenever it wakes.
type lease struct {
	env    *env.Env
	client *client.Client
	writer *client.Producer
	// keeper's subscription keeps the records that a successor may need.
	keeper *client.Consumer
}

func (l *lease) take(t *env.Task, name, subscription string) error {
	partitions, err := l.client.PartitionsOf(t, name) // The broker may create every topic with partitions.
	if err != nil {
		return err
	}
	topic := partitions[0].String()
	l.keeper, err = l.client.Subscribe(t, client.ConsumerOptions{
		Topic: topic, Subscription: subscription, InitialPosition: client.Earliest, WaitIfBusy: true, ReceiverQueue: leaseReceiverQueue,
	})
	if err != nil {
		return err
	}
	if l.writer, err = l.client.NewProducer(t, client.ProducerOptions{Topic: topic, AccessMode: client.ExclusiveWithFencing}); err != nil {
		return err
	}
	nonce := fmt.Appendf(nil, "%016x", l.env.Rand.Uint64())
	if _, err := l.write(t, takenKey, nonce); err != nil {
		return err
	}
	l.env.Mark("function: a lease was taken")
	return l.succeed(t, nonce)
}

// succeed reads up to our own record, which follows all that a former holder can have had confirmed.
func (l *lease) succeed(t *env.Task, nonce []byte) error {
	var last []byte
	for {
		record, err := l.keeper.ReceiveWithin(t, fenceCheckInterval)
		if err := checkVersion(record); err != nil {
			return err
		}
		switch {
		case errors.Is(err, env.ErrTimeout) && l.writer.Err() == nil:
		case err != nil && record.Err == nil:
			return cmp.Or(l.writer.Err(), err)
		case string(record.Key) == txnKey:
			last = record.Value
		case bytes.Equal(record.Value, nonce):
			if id, _, err := wire.CutTxnID(last); err == nil {
				return l.finish(t, id, record.ID)
			}
			l.forgetThrough(record.ID)
			return nil
		}
	}
}

// begin returns a transaction that a successor will find, and the place of its record.
func (l *lease) begin(t *env.Task, timeout time.Duration) (*client.Txn, wire.MessageID, error) {
	txn, err := l.client.Begin(t, timeout)
	if wire.HasCode(err, pb.ServerError_NotAllowedError) { // A coordinator is at its limit. As text, since this refusal passes.
		err = errors.New(err.Error())
	}
	if err != nil {
		return nil, wire.Earliest(), err
	}
	record, err := l.write(t, txnKey, txn.ID().AppendTo(nil))
	if wire.HasCode(err, pb.ServerError_ProducerFenced) {
		l.env.Mark("function: a former holder of a lease was fenced")
	}
	return txn, record, err
}

func (l *lease) write(t *env.Task, key string, value []byte) (wire.MessageID, error) {
	receipt, err := env.Await(t, func(done func(client.Receipt, error)) {
		if err := l.writer.Send(local(client.Outgoing{Key: []byte(key), Value: value}), done); err != nil {
			t.Scope().Post(func() { done(client.Receipt{}, err) })
		}
	})
	return receipt.ID, err
}

// finish aborts a transaction if it is open, and waits until all its participants know its end. The
// decision alone is not enough: the input would still hide what it claimed, and the state what it wrote.
func (l *lease) finish(t *env.Task, id wire.TxnID, record wire.MessageID) error {
	backoff := env.Backoff{First: 2 * time.Millisecond, Longest: 200 * time.Millisecond}
	for {
		switch status, err := l.client.TxnStatus(t, id); {
		case err != nil:
			return err
		case status == pb.TxnStatus_TxnOpen:
			l.env.Mark("function: aborted the transaction of a former holder")
			_ = l.client.EndTxn(t, id, false) // Its status tells what came of this.
		case status != pb.TxnStatus_TxnCommitting && status != pb.TxnStatus_TxnAborting:
			l.forgetThrough(record)
			return nil
		}
		t.Sleep(backoff.Next(l.env))
	}
}

func (l *lease) forgetThrough(record wire.MessageID) {
	if record != wire.Earliest() { // The receipt of a duplicate has no place.
		l.keeper.AckCumulative(client.Message{ID: record}, nil)
	}
}

// release is a courtesy, so its failures do not matter.
func (l *lease) release(t *env.Task) {
	if l.keeper != nil {
		_ = l.keeper.Close(t)
	}
	if l.writer != nil {
		_ = l.writer.Close(t)
	}
}
