package errand

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/coordinator"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/model"
	"geminga/sim/draw"
)

// arbiter runs transactions that an operator may abort, and whose outcomes may soon be forgotten.
// Whatever is said of one later must be its outcome, or that it is unknown.
type arbiter struct {
	*runner
	verdicts []verdict
}

type verdict struct {
	id        wire.TxnID
	outcome   pb.TxnStatus // Unknown if nobody has said.
	forgotten bool
	sent      letter
	acked     wire.MessageID
}

func (a *arbiter) round() {
	c := a.connect()
	defer c.Close()
	producer := a.router(c, client.ProducerOptions{Topic: a.topic("deals").String(), InitialSubscription: "witness"})
	consumer, last := a.review(c, producer)
	a.Doing = "beginning a transaction"
	txn, err := c.Begin(a.Task, draw.Pick(a.env.Rand, time.Second, 5*time.Second))
	if a.Failed(err) {
		return
	}
	v := verdict{id: txn.ID(), acked: last.ID}
	consumer.AckIn(txn, last, nil)
	v.sent, _, _ = a.post(producer, txn)
	v.outcome = a.end(txn)
	a.learn(&v, a.conclude(v.id))
	a.verdicts = append(a.verdicts, v)
	a.Failed(consumer.Close(a.Task))
	a.review(c, producer)
	for i := range a.verdicts {
		a.learn(&a.verdicts[i], a.conclude(a.verdicts[i].id))
	}
}

func (a *arbiter) end(txn *client.Txn) pb.TxnStatus {
	a.Doing = fmt.Sprintf("ending transaction %v", txn.ID())
	if a.chance(30) && !a.Failed(a.overrule(txn.ID())) {
		a.require(txn.Commit(a.Task) != nil, model.TxnAtomic, "it committed after an operator had aborted it")
		return pb.TxnStatus_TxnAborted
	}
	end, wanted := txn.Commit, pb.TxnStatus_TxnCommitted
	if a.chance(30) {
		end, wanted = txn.Abort, pb.TxnStatus_TxnAborted
	}
	switch err := end(a.Task); {
	case !a.Failed(err):
		return wanted
	case errors.Is(err, client.ErrAborted):
		return pb.TxnStatus_TxnAborted
	default:
		return pb.TxnStatus_TxnUnknown
	}
}

// overrule aborts a transaction as an operator, who must have been able to find it.
func (a *arbiter) overrule(id wire.TxnID) error {
	listed := query(a.runner, "listing transactions", func(t *env.Task, admin *broker.Admin) ([]coordinator.Description, error) {
		return admin.UnfinishedTxns(t, id, 1)
	})
	err := a.site.Ask(a.Task, func(t *env.Task, admin *broker.Admin) error { return admin.AbortTxn(t, id) })
	a.require(err != nil || len(listed) == 1 && listed[0].ID == id, wrongAnswer, "%v could be aborted, after the list of the unfinished was %v", id, listed)
	return err
}

// conclude waits until a transaction has finished.
func (r *runner) conclude(id wire.TxnID) pb.TxnStatus {
	for ; ; r.Task.Sleep(tick) {
		status := query(r, fmt.Sprintf("waiting for the end of transaction %v", id), func(t *env.Task, a *broker.Admin) (pb.TxnStatus, error) {
			return a.TxnStatus(t, id)
		})
		if status == pb.TxnStatus_TxnCommitted || status == pb.TxnStatus_TxnAborted || status == pb.TxnStatus_TxnUnknown {
			return status
		}
	}
}

func (a *arbiter) learn(v *verdict, status pb.TxnStatus) {
	if status == pb.TxnStatus_TxnUnknown {
		v.forgotten = true
		return
	}
	a.require(!v.forgotten, model.TxnAtomic, "it had been forgotten, and now it is %v", status)
	a.require(v.outcome == status || v.outcome == pb.TxnStatus_TxnUnknown, model.TxnAtomic, "it was %v, and now it is %v", v.outcome, status)
	v.outcome = status
}

// review reads all that is unacked, up to a new plain letter, whose message it returns.
func (a *arbiter) review(c *client.Client, producer *client.Router) (consumer *client.MultiConsumer, last client.Message) {
	plain := insist(a.runner, "sending a letter", func() (letter, error) {
		l, _, confirmed := a.post(producer, nil)
		if !confirmed {
			producer = a.router(c, client.ProducerOptions{Topic: a.topic("deals").String()})
			return 0, a.Trouble
		}
		return l, nil
	})
	var letters []letter
	var ids []wire.MessageID
	options := client.ConsumerOptions{Topic: a.topic("deals").String(), Subscription: "witness", WaitIfBusy: true}
	consumer = a.collect(c, options, []letter{plain}, func(l letter, message client.Message) {
		if letters, ids = append(letters, l), append(ids, message.ID); l == plain {
			last = message
		}
	})
	for _, v := range a.verdicts {
		sent, acked := slices.Contains(letters, v.sent), !slices.Contains(ids, v.acked)
		agrees := v.outcome == pb.TxnStatus_TxnUnknown || sent == (v.outcome == pb.TxnStatus_TxnCommitted)
		a.require(sent == acked && agrees, model.TxnAtomic, "of transaction %v, which is %v, the send shows: %t, and the ack: %t", v.id, v.outcome, sent, acked)
	}
	return consumer, last
}
