package workload

import (
	"errors"
	"slices"
	"strconv"

	"geminga/impl/client"
	"geminga/model"
)

var errMistake = errors.New("the teller made a mistake")

// clerk is a teller script at work.
type clerk struct {
	*actor
	requests   *visitor
	books      *publisher
	cumulative bool
	answers    tally
}

func (a *actor) tell() {
	bank := a.run.plan.Bank
	if a.acted = true; !a.run.plan.HasBank() {
		return
	}
	c := &clerk{
		actor: a, cumulative: bank.Cumulative && bank.Requests.Type.oneAtATime(),
		requests: a.newVisitor(bank.Requests, Visit{Queue: a.teller.Queue, BatchIndexAcks: true}),
		books:    a.newOutput(0, Producer{Topic: bank.Books, BatchMax: a.teller.BatchMax}),
	}
	for !a.run.allBooked {
		if !c.books.open() {
			break
		}
		if !c.requests.attach() {
			continue
		}
		if requests := c.next(); len(requests) == 0 {
			c.askIfDone()
		} else if a.failed(c.serve(requests)) {
			c.requests.handle.Redeliver()
		}
	}
	c.books.close()
	c.requests.leave()
}

// next returns different requests: a transaction may ack a message twice, and would then pay twice.
func (c *clerk) next() (requests []client.Message) {
	c.requests.describe("waiting for requests on")
	message, err := c.requests.handle.ReceiveWithin(c.task, tick)
	if message.Err != nil { // It comes with an error, and so misses the loop.
		c.inspect(c.requests.subscription.Topic, message)
	}
	for more := err == nil; more; message, more = c.requests.handle.TryReceive() {
		c.inspect(c.requests.subscription.Topic, message)
		if !slices.ContainsFunc(requests, func(m client.Message) bool { return m.MessageID().Compare(message.MessageID()) == 0 }) {
			requests = append(requests, message)
		}
		if c.cumulative || len(requests) >= c.teller.Transfers {
			break
		}
	}
	return requests
}

func (c *clerk) askIfDone() {
	if !c.run.healed || !c.run.finished(c.run.isCustomer) {
		return
	}
	if last, err := c.requests.handle.LastMessageID(c.task); !c.failed(err) && nothingLeft(last) {
		c.run.allBooked = true
	}
}

func (c *clerk) serve(requests []client.Message) error {
	if c.run.plan.Bank.WithoutTransactions {
		return c.book(nil, requests)
	}
	txn, err := c.begin(c.teller.Timeout)
	if err != nil {
		return err
	}
	if err = c.book(txn, requests); err == nil {
		c.doing = "committing"
		return txn.Commit(c.task)
	}
	if c.doing = "aborting"; c.chance(80) {
		c.failed(txn.Abort(c.task))
	}
	return err
}

// book does the same with a transaction as without.
func (c *clerk) book(txn *client.Txn, requests []client.Message) error {
	if c.teller.AcksFirst {
		c.ack(txn, requests)
	}
	c.post(txn, requests, func(t model.Transfer) (model.Account, int64) { return t.From, -t.Amount })
	c.pause(Millis(c.env.Rand.IntN(max(int(c.teller.ThinkMax), 0) + 1)))
	if txn != nil && !c.run.healed && c.chance(c.teller.MistakePercent) {
		return errors.Join(errMistake, c.await(&c.answers))
	}
	c.post(txn, requests, func(t model.Transfer) (model.Account, int64) { return t.To, t.Amount })
	if !c.teller.AcksFirst {
		c.ack(txn, requests)
	}
	return c.await(&c.answers)
}

func (c *clerk) post(txn *client.Txn, requests []client.Message, half func(model.Transfer) (model.Account, int64)) {
	for _, request := range requests {
		if transfer, valid := transferOf(request.Value); valid {
			account, amount := half(transfer)
			c.answers.send(c.books, client.Outgoing{
				Key: strconv.AppendInt(nil, int64(account), 10), Txn: txn,
				Value: encodePosting(c.books.alias, model.Posting{Transfer: transfer.ID, Account: account, Amount: amount}),
			})
		}
	}
}

func (c *clerk) ack(txn *client.Txn, requests []client.Message) {
	for _, request := range requests {
		c.answers.ack(c.requests.handle, txn, request, c.cumulative)
	}
}
