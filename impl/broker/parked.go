package broker

import (
	"geminga/impl/env"
	"geminga/impl/queue"
	"geminga/impl/topic"
	"geminga/impl/wire"
)

// parkingBlockBytes is the most room that is taken ahead for a producer's parked sends.
const parkingBlockBytes = 64 << 10

// parking has the sends of a producer that wait for its topic's publish rate, or for the topic to
// enlist in a transaction. The connection is read meanwhile, so that they hold up nothing else on it.
type parking struct {
	parked      queue.Queue[parkedSend]
	parkedBytes int
	// block is what payloads are cut from. A shared one would be kept alive by the slowest producer.
	block     []byte
	suspended bool // A task waits for the first send's enlistment, or for the loop's next turn.
	unparked  env.Signal
}

// unparking has a connection's producers share a turn's worth of compressed batches. One answer may let all of them go on.
type unparking struct {
	unparkedBytes int // Expanded, since they last rested.
	rested        env.Signal
}

func (c *connection) spendOnUnparking(expandedBytes int) {
	if c.unparkedBytes += expandedBytes; c.unparkedBytes >= turnExpandedBytesMax {
		c.scope.After(0, func() {
			c.unparkedBytes = 0
			c.rested.Broadcast()
		})
	}
}

func (c *connection) awaitRest(t *env.Task) {
	for c.unparkedBytes >= turnExpandedBytesMax {
		c.rested.Wait(t)
	}
}

type parkedSend struct {
	send       wire.Send
	payload    []byte
	held       int
	throttled  bool             // It came while its topic had a publish rate.
	enlistment topic.Enlistment // If it belongs to a transaction.
}

// mustPark takes the producer's turn if it reports false.
func (p *producer) mustPark(send *wire.Send) bool {
	return p.parked.Len() > 0 || send.HasTxn && !p.attached.TakesPartIn(send.Txn) || p.attached.RateLimited() && !p.attached.TakeTurn()
}

// park keeps a copy of a send that has been checked, and is held against the connection.
func (p *producer) park(send *wire.Send, payload []byte, held int) (err error) {
	parked := parkedSend{send: *send, held: held, throttled: p.attached.RateLimited()}
	if send.HasTxn {
		if parked.enlistment, err = p.attached.Enlist(send.Txn); err != nil {
			return err
		}
	}
	p.parkedBytes += held
	if len(payload) > cap(p.block)-len(p.block) {
		p.block = make([]byte, 0, max(len(payload), min(p.parkedBytes, parkingBlockBytes)))
	}
	p.block = append(p.block, payload...)
	parked.payload = p.block[len(p.block)-len(payload):]
	if parked.throttled {
		p.connection.countThrottled(held)
	}
	if p.parked.Push(parked); p.parked.Len() == 1 {
		p.OnTurn()
	}
	return nil
}

// OnTurn publishes parked sends in order, until one has to wait.
func (p *producer) OnTurn() {
	for p.parked.Len() > 0 && !p.suspended {
		if first := p.parked.At(0); first.send.HasTxn && !first.enlistment.Answered() {
			p.suspend(first.enlistment.Wait)
			return
		}
		if p.connection.unparkedBytes >= turnExpandedBytesMax {
			p.suspend(p.connection.awaitRest)
			return
		}
		if !p.attached.TakeTurn() {
			return
		}
		parked := p.unpark()
		if err := p.settleSend(&parked.send, parked.held, p.publishParked(&parked)); err != nil {
			p.connection.hangUp(err)
		}
	}
}

func (p *producer) suspend(wait func(*env.Task)) {
	p.suspended = true
	p.scope.Go(func(t *env.Task) {
		wait(t)
		p.suspended = false
		p.OnTurn()
	})
}

// unpark returns the first send, whose payload is valid until the next is parked.
func (p *producer) unpark() parkedSend {
	const keptBytesMax = 4 << 10
	parked := p.parked.Pop()
	if parked.throttled {
		p.connection.countThrottled(-parked.held)
	}
	if p.parkedBytes -= parked.held; p.parked.Len() == 0 {
		if p.block = p.block[:0]; cap(p.block) > keptBytesMax {
			p.block, p.parked = nil, queue.Queue[parkedSend]{}
		}
		p.unparked.Broadcast()
	}
	return parked
}

func (p *producer) publishParked(parked *parkedSend) error {
	if parked.send.HasTxn && !parked.enlistment.Open() {
		return parked.enlistment.Refuse(&parked.send, parked.held)
	}
	var metadata wire.Metadata
	payload, err := p.connection.checkSend(parked.payload, &metadata)
	if err != nil {
		return err
	}
	p.connection.spendOnUnparking(metadata.ExpandedBytes())
	return p.attached.Publish(&parked.send, &payload, &metadata, parked.held)
}

// dropParked runs when the producer's scope closes.
func (p *producer) dropParked() {
	for p.parked.Len() > 0 {
		p.OnAbandoned(topic.Send{Bytes: p.unpark().held})
	}
}
