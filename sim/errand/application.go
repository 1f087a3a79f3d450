package errand

import (
	"fmt"
	"slices"
	"time"

	"geminga/impl/client"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/model"
	"geminga/sim/draw"
)

const (
	applicationsSubscription = "application"
	stampProperty            = "stamp"
)

// program is one round of an application. It finds its topics by a pattern, and must process every
// confirmed letter, or else find it among the dead letters.
type program struct {
	*runner
	client   *client.Client
	prefix   string
	options  client.ConsumerOptions
	consumer *client.MultiConsumer
	awaited  []letter
	// These count what the interceptors saw, less what the program did.
	outcomes, acks int
}

func (r *runner) application() {
	p := &program{runner: r, client: r.connect(), prefix: fmt.Sprintf("after-%d", r.written)}
	defer p.client.Close()
	p.options = client.ConsumerOptions{
		Subscription: applicationsSubscription, Type: draw.Pick(r.env.Rand, client.Shared, client.KeyShared, client.Failover),
		ReceiverQueue: draw.Pick(r.env.Rand, 2, 100), NackDelay: 100 * time.Millisecond, AckTimeout: time.Second,
		InitialPosition: client.Earliest,
		Interceptors: []client.ConsumerInterceptor{{
			BeforeReceive: stamped, OnAck: func(client.Message) { p.acks++ },
		}},
	}
	if p.options.Type != client.Failover {
		p.options.DeadLetter = client.DeadLetter{DeliveriesMax: draw.Pick[uint32](r.env.Rand, 1, 2), Topic: r.topic(p.prefix + "-dead").String()}
	}
	r.createTopic(r.topic(p.prefix+"-0"), 2)
	p.attach()
	p.publish(r.topic(p.prefix+"-0"), 2)
	p.publish(r.topic(p.prefix+"-1"), 0) // The consumer has to discover this one.
	p.process()
	if r.Doing = "leaving"; r.chance(50) {
		r.Failed(p.consumer.Unsubscribe(r.Task, true))
	} else {
		r.Failed(p.consumer.Close(r.Task))
	}
}

func stamped(message client.Message) client.Message {
	message.Properties = append(slices.Clip(message.Properties), wire.Property{Key: stampProperty, Value: "seen"})
	return message
}

func (p *program) attach() {
	p.consumer = p.subscribe(p.client, client.Sources{Pattern: p.topic(p.prefix).String() + "-[01]"}, p.options)
}

func (p *program) publish(to wire.Topic, partitions int) {
	r := p.runner
	options := client.ProducerOptions{
		Topic: to.String(), InitialSubscription: applicationsSubscription, JavaKeyHash: r.chance(50),
		BatchMessagesMax: draw.Pick(r.env.Rand, 0, 4), BatchDelay: 50 * time.Millisecond, BatchByKey: true, PendingBytesMax: draw.Pick(r.env.Rand, 0, 300),
		SendTimeout: draw.Pick(r.env.Rand, 0, 10*time.Millisecond, 500*time.Millisecond),
		Compression: draw.Pick(r.env.Rand, pb.CompressionType_LZ4, pb.CompressionType_ZLIB, pb.CompressionType_ZSTD, pb.CompressionType_SNAPPY),
		Interceptors: []client.ProducerInterceptor{{
			BeforeSend: func(message client.Outgoing) client.Outgoing { return r.nextLetter().outgoing() },
			OnOutcome:  func(client.Receipt, error) { p.outcomes++ },
		}},
	}
	partitionOf := client.PartitionOf
	if options.JavaKeyHash {
		partitionOf = client.JavaPartitionOf
	}
	producer, unanswered := r.router(p.client, options), 0
	for range 8 {
		l := r.written + 1 // The interceptor writes it.
		r.Doing = "publishing to " + options.Topic
		if !r.Failed(producer.SendWhenRoom(r.Task, client.Outgoing{Key: l.key()}, func(receipt client.Receipt, err error) {
			if p.outcomes, unanswered = p.outcomes-1, unanswered-1; !r.Failed(err) {
				p.awaited = append(p.awaited, l)
				r.require(partitions == 0 || int(receipt.Partition) == partitionOf(l.key(), partitions), wrongAnswer, "letter %d went to %v", l, receipt.MessageID())
			}
		})) {
			unanswered++
		}
		r.Task.Sleep(draw.Pick(r.env.Rand, 0, 0, tick))
	}
	r.Failed(producer.Flush(r.Task))
	r.require(unanswered == 0 && p.outcomes == 0, wrongAnswer, "after a flush %d sends had no outcome, and the interceptor had seen %d too many", unanswered, p.outcomes)
	r.Failed(producer.Close(r.Task))
}

func (p *program) process() {
	var dead *client.MultiConsumer
	for len(p.awaited) > 0 {
		if policy := p.options.DeadLetter; policy.Topic != "" && (dead == nil || dead.Err() != nil) {
			options := client.ConsumerOptions{Topic: policy.Topic, Subscription: applicationsSubscription, WaitIfBusy: true, InitialPosition: client.Earliest}
			dead = p.subscribe(p.client, client.Sources{}, options)
		}
		if p.Doing = fmt.Sprintf("waiting for the confirmed letters %v", p.awaited); !p.receive(p.consumer, p.take) {
			p.Task.Sleep(tick)
			p.attach()
		}
		if dead != nil {
			p.receive(dead, p.bury)
		} else if p.chance(20) && !p.Healed() {
			p.goBack()
		}
	}
}

// take gives up on every fifth letter, if there is somewhere for it to go.
func (p *program) take(l letter, message client.Message) {
	p.require(property(message, stampProperty) != "", wrongAnswer, "letter %d passed the interceptor by", l)
	var restored client.MessageID
	saved, err := message.MessageID().MarshalBinary()
	p.require(err == nil && restored.UnmarshalBinary(saved) == nil && restored == message.MessageID(), wrongAnswer, "%v was restored as %v", message.MessageID(), restored)
	switch before := p.acks; {
	case p.options.Type == client.Failover:
		p.consumer.AckCumulative(message, nil)
		p.settle(l)
	case l%5 != 0:
		p.consumer.Ack(message, nil)
		p.require(p.acks == before+1, wrongAnswer, "the interceptor saw %d acks of letter %d", p.acks-before, l)
		p.settle(l)
	case l%10 == 0: // The others are left to the ack timeout.
		p.consumer.Nack(message)
	}
}

func (p *program) bury(l letter, message client.Message) {
	origin, err := wire.ParseTopic(property(message, client.RealTopicProperty))
	named := err == nil && origin.Namespace() == string(p.namespace) && property(message, client.OriginIDProperty) != ""
	p.require(named, model.Durable, "dead letter %d does not say where it came from: %v", l, message.Properties)
	p.settle(l)
}

func (p *program) settle(l letter) {
	p.awaited = without(p.awaited, l)
}

// goBack must cost the program no letter.
func (p *program) goBack() {
	if p.Doing = "seeking"; p.chance(50) {
		p.Failed(p.consumer.Seek(p.Task, client.EntryID(wire.Earliest())))
	} else {
		p.Failed(p.consumer.SeekTime(p.Task, 1))
	}
}
