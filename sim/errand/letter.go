package errand

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/model"
)

// letter numbers an errand's messages from 1. All that one holds follows from its number.
type letter int

const letterProperty = "letter"

// value repeats itself, so that every codec can shrink it.
func (l letter) value() []byte { return bytes.Repeat(fmt.Appendf(nil, "letter %d; ", l), 1+int(l)%12) }

func (l letter) key() []byte { return fmt.Appendf(nil, "clé-%d", l/3%4) }

func (l letter) outgoing() client.Outgoing {
	return client.Outgoing{
		Value: l.value(), Key: l.key(), EventTime: env.WallTime(l),
		Properties: []wire.Property{{Key: letterProperty, Value: strconv.Itoa(int(l))}},
	}
}

func without(letters []letter, l letter) []letter {
	return slices.DeleteFunc(letters, func(other letter) bool { return other == l })
}

func (r *runner) nextLetter() letter {
	r.written++
	return r.written
}

// open returns the number of a message, which must be just as it was sent.
func (r *runner) open(message client.Message) letter {
	number, _ := strconv.Atoi(property(message, letterProperty)) // Zero is no letter.
	l := letter(number)
	intact := message.Err == nil && l > 0 && l <= r.written &&
		bytes.Equal(message.Value, l.value()) && bytes.Equal(message.Key, l.key()) && message.EventTime == env.WallTime(l)
	r.require(intact, model.Durable, "%v of %s is no letter that was sent: %q, %v (error: %v)", message.MessageID(), message.Topic, message.Value, message.Properties, message.Err)
	return l
}

func property(message client.Message, key string) string {
	if i := slices.IndexFunc(message.Properties, func(p wire.Property) bool { return p.Key == key }); i >= 0 {
		return message.Properties[i].Value
	}
	return ""
}

// post sends the next letter, and waits for the outcome.
func (r *runner) post(to *client.Router, txn *client.Txn) (l letter, receipt client.Receipt, confirmed bool) {
	l = r.nextLetter()
	message := l.outgoing()
	message.Txn, r.Doing = txn, fmt.Sprintf("sending letter %d", l)
	receipt, err := env.Await(r.Task, func(done func(client.Receipt, error)) {
		if err := to.Send(message, done); err != nil {
			r.Task.Scope().Post(func() { done(client.Receipt{}, err) })
		}
	})
	return l, receipt, !r.Failed(err)
}

// receive hands over the messages that come within a tick. It reports whether the consumer lives.
func (r *runner) receive(from *client.MultiConsumer, take func(letter, client.Message)) (alive bool) {
	message, err := from.ReceiveWithin(r.Task, tick)
	for more := err == nil || message.Err != nil; more; message, more = from.TryReceive() {
		take(r.open(message), message)
	}
	return !r.Failed(from.Err())
}

// collect reads a durable subscription until all the awaited letters have come, and returns its consumer.
func (r *runner) collect(c *client.Client, options client.ConsumerOptions, awaited []letter, take func(letter, client.Message)) *client.MultiConsumer {
	awaited = slices.Clone(awaited)
	for ; ; r.Task.Sleep(tick) {
		consumer := r.subscribe(c, client.Sources{}, options)
		for alive := true; alive; {
			if len(awaited) == 0 {
				return consumer
			}
			r.Doing = fmt.Sprintf("waiting for the confirmed letters %v on %s", awaited, options.Topic)
			alive = r.receive(consumer, func(l letter, message client.Message) {
				awaited = without(awaited, l)
				take(l, message)
			})
		}
	}
}
