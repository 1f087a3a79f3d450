package topic

import (
	"errors"
	"slices"

	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// errNotEnlisted means that the send must wait for Enlist, and so must the producer's later ones.
var errNotEnlisted = errors.New("the topic is not enlisted in the transaction")

// Coordinators is the way to transaction coordinators, wherever they are served.
type Coordinators interface {
	// Enlist returns a transaction's status, and outlasts a coordinator that is away. If that is
	// TxnOpen, the topic is durably registered, and will be told the decision.
	Enlist(t *env.Task, id wire.TxnID, topic wire.Topic, role string) (pb.TxnStatus, error)
}

// enlistment is this ownership's part in one transaction, from the first question to its
// coordinator until its end arrives.
type enlistment struct {
	role     string
	answered bool
	status   pb.TxnStatus
	failure  error
	changed  env.Signal
	// sent means that an entry of it has been appended, and perhaps not confirmed.
	sent bool
}

// TakesPartIn reports whether the topic takes this producer's sends for a transaction now.
func (p *Producer) TakesPartIn(id wire.TxnID) bool {
	e := p.topic.enlistments.Get(id)
	return e != nil && e.role == p.role
}

// enlist comes before a transaction's first send or ack under this ownership. Otherwise: (1) the
// transaction ends, and we forget it, (2) a late send opens it again here, (3) nobody ever ends it,
// and readers stop at that send for good.
func (tp *Topic) enlist(id wire.TxnID, role string) *enlistment {
	if !tp.name.Persistent() {
		refusal := wire.Errorf(pb.ServerError_NotAllowedError, "%s is not persistent, and cannot take part in a transaction", tp.name)
		return &enlistment{answered: true, failure: refusal}
	}
	if e := tp.enlistments.Get(id); e != nil && e.role == role {
		return e
	} else if e != nil {
		return &enlistment{answered: true, status: pb.TxnStatus_TxnUnknown}
	}
	asking := tp.candidacies.Get(id)
	if i := slices.IndexFunc(asking, func(e *enlistment) bool { return e.role == role }); i >= 0 {
		return asking[i]
	}
	// A role stops once it has as many questions as are left, so that it cannot use up another's.
	if left := waitsMax - tp.enlisting; left <= 0 || role != "" && tp.enlistingFor[role] >= left {
		return &enlistment{answered: true, failure: tp.errBusy()}
	}
	e := &enlistment{role: role}
	tp.countEnlisting(role, 1)
	tp.candidacies.Set(id, append(asking, e))
	tp.scope.Go(func(t *env.Task) {
		status, err := tp.Coordinators.Enlist(t, id, tp.name, role)
		if tp.countEnlisting(role, -1); e.answered {
			tp.Env.Mark("topic: an end overtook the answer to an enlistment")
			return
		}
		e.answer(status, err)
		tp.endCandidacy(id, e)
		if err == nil && status == pb.TxnStatus_TxnOpen {
			tp.enlistments.Set(id, e)
		}
	})
	return e
}

func (tp *Topic) countEnlisting(role string, change int) {
	if tp.enlistingFor == nil {
		tp.enlistingFor = map[string]int{}
	}
	tp.enlisting += change
	if tp.enlistingFor[role] += change; tp.enlistingFor[role] == 0 {
		delete(tp.enlistingFor, role)
	}
}

func (tp *Topic) endCandidacy(id wire.TxnID, ended *enlistment) {
	if rest := slices.DeleteFunc(tp.candidacies.Get(id), func(e *enlistment) bool { return e == ended }); len(rest) > 0 {
		tp.candidacies.Set(id, rest)
	} else {
		tp.candidacies.Delete(id)
	}
}

func (e *enlistment) answer(status pb.TxnStatus, failure error) {
	e.answered, e.status, e.failure = true, status, failure
	e.changed.Broadcast()
}

// await needs a task that ends with the topic. Whatever it says is true until the task's next wait.
func (e *enlistment) await(t *env.Task) (pb.TxnStatus, error) {
	for !e.answered {
		e.changed.Wait(t)
	}
	return e.status, e.failure
}

func errNotOpen(id wire.TxnID) *wire.Error {
	return wire.Errorf(pb.ServerError_InvalidTxnStatus, "transaction %s is not open", id)
}

// Enlistment is a question to a coordinator that a send is waiting for.
type Enlistment struct {
	producer *Producer
	*enlistment
}

// Enlist starts to ask about a transaction, so that several can be asked about side by side.
// It fails only with ErrBusy.
func (p *Producer) Enlist(id wire.TxnID) (Enlistment, error) {
	e := p.topic.enlist(id, p.role)
	if errors.Is(e.failure, ErrBusy) {
		return Enlistment{}, e.failure
	}
	return Enlistment{p, e}, nil
}

// Wait returns when Publish or Refuse can follow. The task must end if the producer is detached.
func (e Enlistment) Wait(t *env.Task) { _, _ = e.await(t) }

// Answered reports whether Wait would return at once.
func (e Enlistment) Answered() bool { return e.answered }

// Open reports whether the transaction's sends can be published now.
func (e Enlistment) Open() bool {
	return e.answered && e.failure == nil && e.status == pb.TxnStatus_TxnOpen
}

// Refuse stores nothing of a send whose transaction is not open, and gives it its outcome in turn.
//
// If the transaction was aborted, that is a receipt without a position: the send is as lost as one
// made a moment earlier, and the client learns so when it tries to commit. An error would be resent
// by the official clients until it timed out, and would hold up their later sends meanwhile.
func (e Enlistment) Refuse(send *wire.Send, heldBytes int) error {
	p := e.producer
	if !p.attached || p.cut || p.topic.unloading {
		return ErrNotTaking
	}
	p.topic.Env.Mark("topic: a send came after its transaction's end")
	outcome := Send{Bytes: heldBytes}
	if e.failure != nil {
		outcome.Refusal = wire.AsError(e.failure, pb.ServerError_InvalidTxnStatus)
	} else if e.status != pb.TxnStatus_TxnAborting && e.status != pb.TxnStatus_TxnAborted {
		outcome.Refusal = errNotOpen(send.Txn)
	}
	p.awaitReceipt(send, pendingSend{Send: outcome})
	return nil
}

// EndTxn applies a coordinator's durable decision to the transaction's sends and acks here, and
// returns once that is durable in both logs. It can be repeated.
func (tp *Topic) EndTxn(t *env.Task, id wire.TxnID, commit bool) error {
	return tp.do(t, func(t *env.Task) error {
		if sent := tp.discharge(id, commit); sent || tp.journal.State.Txns.IsOpen(id) {
			tp.appendMarker(id, commit)
		}
		for _, s := range tp.subscriptions.Scan {
			if s.Claims.Has(id) {
				s.endClaims(id, commit)
			}
		}
		return tp.awaitEnded(t, commit)
	})
}

// discharge closes the topic to a transaction. An end wins over an answer that is still on its way.
func (tp *Topic) discharge(id wire.TxnID, commit bool) (sent bool) {
	status := pb.TxnStatus_TxnAborting
	if commit {
		status = pb.TxnStatus_TxnCommitting
	}
	all := tp.candidacies.Get(id)
	if e := tp.enlistments.Get(id); e != nil {
		all, sent = append(all, e), e.sent
	}
	tp.candidacies.Delete(id)
	tp.enlistments.Delete(id)
	for _, e := range all {
		e.answer(status, nil)
	}
	return sent
}

// awaitEnded waits for both logs even if this request wrote to neither. An earlier copy of it may
// have, and a write is also what proves that no newer owner is taking the transaction's sends.
func (tp *Topic) awaitEnded(t *env.Task, commit bool) error {
	end := tp.messages.Next()
	if commit {
		tp.Env.Mark("topic: commit applied")
	} else {
		tp.Env.Mark("topic: abort applied")
	}
	if err := tp.sync(t); err != nil {
		return err
	}
	if commit {
		tp.Env.Mark("topic: commit is in the state log")
	} else {
		tp.Env.Mark("topic: abort is in the state log")
	}
	for tp.messages.End() < end {
		tp.stored.Wait(t)
	}
	if commit {
		tp.Env.Mark("topic: commit is in both logs")
	} else {
		tp.Env.Mark("topic: abort is in both logs")
	}
	return nil
}
