package coordinator

import (
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/journal"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	timeoutDefault = time.Minute
	timeoutMax     = 365 * 24 * time.Hour
	partsMax       = 10_000
)

// Caller is who asks. A transaction belongs to the role that began it, on any connection.
type Caller struct {
	Role string
	// Operator may act on any role's transaction.
	Operator bool
}

// Begin opens a transaction, which is aborted if it is still open after the timeout.
func (c *Coordinator) Begin(t *env.Task, caller Caller, timeoutMillis uint64) (wire.TxnID, error) {
	if c.scope.Closed() {
		return wire.TxnID{}, c.errClosed()
	}
	if err := c.checkRoom(caller); err != nil {
		return wire.TxnID{}, err
	}
	timeout := time.Duration(min(timeoutMillis, uint64(timeoutMax.Milliseconds()))) * time.Millisecond
	if timeout == 0 {
		timeout = timeoutDefault
	}
	n := c.state.next
	c.record(beginRecord(n, caller.Role, c.Env.Wall(), timeout))
	tx, _ := c.state.live.Get(n)
	c.resume(tx)
	return c.id(n), c.answer(t, nil)
}

// checkRoom stops a role once it holds as many places as are free. So one role gets half of them, and
// always leaves room for a role that holds fewer. Without authentication all callers are one.
func (c *Coordinator) checkRoom(caller Caller) error {
	free, held := c.Config.OpenMax-c.state.live.Len(), c.state.heldBy[caller.Role]
	switch {
	case free <= 0:
		return wire.Errorf(pb.ServerError_NotAllowedError, "coordinator %d has %d transactions under way, which is its limit", c.index, c.Config.OpenMax)
	case held >= free && caller.Role != "" && !caller.Operator:
		return wire.Errorf(pb.ServerError_NotAllowedError, "role %q has %d transactions under way on coordinator %d, which is its share", caller.Role, held, c.index)
	}
	return nil
}

// find returns an unfinished transaction. Another role's is as good as none.
func (c *Coordinator) find(caller Caller, id wire.TxnID) (*transaction, error) {
	tx, live := c.state.live.Get(number(id.Least))
	switch {
	case c.scope.Closed():
		return nil, c.errClosed()
	case !live || tx.role != caller.Role && !caller.Operator:
		return nil, wire.Errorf(pb.ServerError_TransactionNotFound, "transaction %s has finished or never began", id)
	}
	return tx, nil
}

func errEnding(id wire.TxnID, tx *transaction) error {
	doing := "aborted"
	if tx.status == pb.TxnStatus_TxnCommitting {
		doing = "committed"
	}
	return wire.Errorf(pb.ServerError_InvalidTxnStatus, "transaction %s is being %s", id, doing)
}

// Add registers parts of an open transaction. Doing so again changes nothing.
func (c *Coordinator) Add(t *env.Task, caller Caller, id wire.TxnID, parts []Part) error {
	tx, err := c.find(caller, id)
	if err == nil && tx.status != pb.TxnStatus_TxnOpen {
		err = errEnding(id, tx)
	}
	for _, part := range parts {
		if err == nil && !tx.hasPart[part] {
			err = c.add(tx, part)
		}
	}
	return c.answer(t, err)
}

func (c *Coordinator) add(tx *transaction, part Part) error {
	topic, err := wire.ParseTopic(part.Topic)
	switch free := c.Config.PartBytesMax - c.state.partBytes; {
	case err != nil:
		return err
	case !topic.Persistent():
		return wire.Errorf(pb.ServerError_NotAllowedError, "%s is not persistent, and cannot take part in a transaction", topic)
	case len(tx.parts) >= partsMax:
		return wire.Errorf(pb.ServerError_NotAllowedError, "a transaction may touch at most %d partitions and subscriptions", partsMax)
	case part.bytes() > free || tx.role != "" && c.state.partBytesOf[tx.role] >= free: // Shared out as in checkRoom.
		return wire.Errorf(pb.ServerError_NotAllowedError,
			"the transactions under way on coordinator %d touch all the partitions and subscriptions that maxTransactionPartsSizeInMB leaves their role", c.index)
	}
	c.record(journal.Record{Kind: kindAdd, Subject: uint64(tx.number), Data: part.encode()})
	return nil
}

// Enlist is a topic asking whether it may take a transaction's sends and acks. If the answer is
// TxnOpen, the topic is registered and will be told the decision.
func (c *Coordinator) Enlist(t *env.Task, caller Caller, id wire.TxnID, topic wire.Topic) (pb.TxnStatus, error) {
	status := c.state.status(number(id.Least))
	var err error
	if status == pb.TxnStatus_TxnOpen {
		var tx *transaction
		if tx, err = c.find(caller, id); err == nil && !tx.hasTopic[topic] {
			c.Env.Mark("coordinator: a participant registered itself")
			err = c.add(tx, Part{Topic: topic.String()})
		}
	}
	return status, c.answer(t, err)
}

// Status tells a client whose reply was lost what became of its transaction.
func (c *Coordinator) Status(t *env.Task, id wire.TxnID) (pb.TxnStatus, error) {
	status := c.state.status(number(id.Least))
	return status, c.answer(t, nil)
}

// End commits or aborts, and returns once every participant has. The same request goes on with one
// that is under way; after that has finished it is refused, as Pulsar's clients expect.
func (c *Coordinator) End(t *env.Task, caller Caller, id wire.TxnID, commit bool) error {
	tx, err := c.find(caller, id)
	if err != nil {
		return c.answer(t, err)
	}
	if tx.status == pb.TxnStatus_TxnOpen {
		c.decide(tx, commit)
	} else if commit != (tx.status == pb.TxnStatus_TxnCommitting) {
		return c.answer(t, errEnding(id, tx))
	}
	// The wait is the caller's own, so that nothing is left of one who gives up.
	for tx.status == pb.TxnStatus_TxnCommitting || tx.status == pb.TxnStatus_TxnAborting {
		if c.scope.Closed() {
			return c.errClosed()
		}
		tx.finished.Wait(t)
	}
	return nil
}

// Description is an unfinished transaction, for operators.
type Description struct {
	ID      wire.TxnID
	Role    string
	Status  pb.TxnStatus
	Opened  env.WallTime
	Timeout time.Duration
	Parts   []Part
}

func (c *Coordinator) describe(tx *transaction) Description {
	return Description{ID: c.id(tx.number), Role: tx.role, Status: tx.status, Opened: tx.opened, Timeout: tx.timeout, Parts: slices.Clone(tx.parts)}
}

// Unfinished lists up to limit transactions from the given id on, oldest first.
func (c *Coordinator) Unfinished(t *env.Task, from wire.TxnID, limit int) ([]Description, error) {
	var all []Description
	c.state.live.Ascend(number(from.Least), func(_ number, tx *transaction) bool {
		all = append(all, c.describe(tx))
		return len(all) < limit
	})
	return all, c.answer(t, nil)
}
