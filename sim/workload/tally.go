package workload

import (
	"geminga/impl/client"
	"geminga/impl/env"
)

// tally counts the sends and acks that await their answers.
type tally struct {
	pending  int
	failure  error
	answered env.Signal
}

func (t *tally) onAnswer(err error) {
	if t.pending--; err != nil {
		t.failure = err
	}
	t.answered.Broadcast()
}

func (t *tally) send(p *publisher, message client.Outgoing) {
	t.pending++
	if err := p.handle.SendWhenRoom(p.task, message, func(_ client.Receipt, err error) { t.onAnswer(err) }); err != nil {
		p.broken = p.failed(err)
		t.onAnswer(err)
	}
}

func (t *tally) ack(c *client.Consumer, txn *client.Txn, message client.Message, cumulative bool) {
	t.pending++
	switch {
	case txn != nil && cumulative:
		c.AckCumulativeIn(txn, message, t.onAnswer)
	case txn != nil:
		c.AckIn(txn, message, t.onAnswer)
	case cumulative:
		c.AckCumulative(message, t.onAnswer)
	default:
		c.Ack(message, t.onAnswer)
	}
}

// await returns a failure since the last call, if there was one.
func (a *actor) await(t *tally) (err error) {
	for a.doing = "waiting for the answers to its sends and acks"; t.pending > 0; {
		t.answered.Wait(a.task)
	}
	err, t.failure = t.failure, nil
	return err
}
