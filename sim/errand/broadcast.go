package errand

import (
	"time"

	"geminga/impl/client"
	"geminga/impl/wire"
	"geminga/model"
	"geminga/sim/draw"
)

// broadcast uses a non-persistent topic. A consumer may miss any entry, but gets none twice or out of
// order, and each is at the position on its receipt. Once faults have stopped, some letter must get through.
func (r *runner) broadcast() {
	name, c := r.topicIn("non-persistent", "news").String(), r.connect()
	defer c.Close()
	options := client.ConsumerOptions{
		Topic: name, Subscription: "listener", Type: draw.Pick(r.env.Rand, client.Exclusive, client.Failover, client.Shared, client.KeyShared),
		ReceiverQueue: draw.Pick(r.env.Rand, 1, 100), WaitIfBusy: true,
	}
	consumer, producer := r.subscribe(c, client.Sources{}, options), r.router(c, client.ProducerOptions{Topic: name})
	last, letters := wire.Earliest(), map[wire.MessageID]letter{}
	place := func(l letter, at wire.MessageID) {
		r.require(letters[at] == 0 || letters[at] == l, model.Order, "letters %d and %d are both at %v", letters[at], l, at)
		letters[at] = l
	}
	for sent := 0; sent < 10 || last == wire.Earliest(); sent++ {
		if l, receipt, confirmed := r.post(producer, nil); confirmed {
			place(l, receipt.ID)
		} else {
			r.Task.Sleep(tick)
			producer = r.router(c, client.ProducerOptions{Topic: name})
		}
		r.Task.Sleep(draw.Pick(r.env.Rand, 0, time.Millisecond, tick))
		if r.Doing = "listening to " + name; r.chance(30) {
			continue
		}
		if !r.receive(consumer, func(l letter, message client.Message) {
			r.require(message.ID.Compare(last) > 0, model.Order, "%v came after %v", message.ID, last)
			place(l, message.ID)
			if last = message.ID; r.chance(50) {
				consumer.Ack(message, nil)
			} else if r.chance(20) {
				consumer.Redeliver()
			}
		}) {
			consumer = r.subscribe(c, client.Sources{}, options)
		}
	}
}
