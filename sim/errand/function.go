package errand

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/function"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/model"
	"geminga/sim/draw"
)

const (
	functionName    = "tally"
	functionWitness = "witness"
)

// foreman runs several instances of a function that counts letters by key. It kills and pauses them,
// mostly in the middle of a transaction, and then compares their work with a count of its own.
type foreman struct {
	*runner
	client                     *client.Client
	config                     function.Config
	input, output, dead, state wire.Topic
	partitions, outPartitions  int

	senders []*client.Router
	first   letter // The last before this round's.

	workers []*worker
	// ambush, if set, befalls the next worker to reach a mark of the function.
	ambush func(*worker)
}

// worker is a place in which instances run, one after another.
type worker struct {
	*process
	instance *function.Instance
	stopping bool
	// doom is part of the error with which it is expected to end.
	doom string
}

func (r *runner) runFunction() {
	f := &foreman{runner: r, client: r.connect(), first: r.written}
	defer f.client.Close()
	f.prepare()
	f.workers = make([]*worker, draw.Pick(r.env.Rand, 1, 2, 2, 3))
	for range 14 {
		f.staff()
		f.send(1 + r.env.Rand.IntN(6))
		f.disturb()
		if !r.Healed() {
			r.Task.Sleep(draw.Pick(r.env.Rand, tick/4, tick, 3*tick, 5*tick))
		}
	}
	f.calm()
	f.audit()
	f.dismiss()
}

func (f *foreman) prepare() {
	r, prefix := f.runner, fmt.Sprint("after-", f.written)
	f.input, f.output = r.topic(prefix+"-in"), r.topic(prefix+"-out")
	f.dead, f.state = r.topic(prefix+"-in-"+functionName+"-DLQ"), r.topic(prefix+"-in-"+functionName+"-state")
	f.partitions, f.outPartitions = draw.Pick(r.env.Rand, 0, 2), draw.Pick(r.env.Rand, 0, 2)
	f.config = function.Config{
		Name: functionName, Inputs: []string{f.input.String()}, Outputs: []string{f.output.String()}, Guarantee: function.ExactlyOnce,
		Stateful: true, KeepsKeys: r.chance(50), BatchMessagesMax: draw.Pick(r.env.Rand, 1, 3, 0), TxnTimeout: draw.Pick(r.env.Rand, 2*time.Second, 0),
	}
	if r.chance(20) {
		f.config.Guarantee = draw.Pick(r.env.Rand, function.AtLeastOnce, function.AtMostOnce)
		r.require(f.config.Validate() != nil, wrongAnswer, "state was allowed %s", f.config.Guarantee)
		f.config.Stateful = false
	}
	r.createTopic(f.input, f.partitions)
	r.createTopic(f.output, f.outPartitions)
	if r.chance(25) { // The function must work with it and without.
		r.admin("turning on deduplication", func(t *env.Task, a *broker.Admin) error {
			return a.ChangeNamespacePolicies(t, r.namespace, func(set *policy.Set) { set.Deduplication = new(true) })
		})
	}
	// Each letter must be in the input once.
	f.setPolicies(f.input, func(set *policy.Set) { set.Deduplication = new(true) })
	if f.config.Stateful {
		r.createTopic(f.state, f.partitions)
		f.setPolicies(f.state, func(set *policy.Set) { set.CompactionThreshold = new(int64(200)) })
	}
	for _, topic := range []wire.Topic{f.output, f.dead} {
		r.Failed(r.router(f.client, client.ProducerOptions{Topic: topic.String(), InitialSubscription: functionWitness}).Close(r.Task))
	}
	// The chunks of two senders can interleave. Java's hash shows whether results stay in their partition.
	for _, batch := range []int{0, 4} {
		f.senders = append(f.senders, r.router(f.client, client.ProducerOptions{
			Topic: f.input.String(), InitialSubscription: functionWitness, BatchMessagesMax: batch, Chunking: true, ChunkBytesMax: 80, JavaKeyHash: true,
		}))
	}
}

func (f *foreman) setPolicies(topic wire.Topic, change func(*policy.Set)) {
	f.admin("setting the policies of "+topic.String(), func(t *env.Task, a *broker.Admin) error { return a.ChangeTopicPolicies(t, topic, change) })
}

func (f *foreman) send(count int) {
	for range count {
		err := draw.Pick(f.runner.env.Rand, f.senders...).Send(f.nextLetter().outgoing(), nil) // It is resent until it is stored.
		f.require(err == nil, wrongAnswer, "a letter was not taken: %v", err)
	}
}

// staff starts an instance wherever one has ended.
func (f *foreman) staff() {
	connection := f.clientConfig()
	connection.OperationTimeout, connection.DiscoveryInterval = draw.Pick(f.env.Rand, time.Second, 8*time.Second), 3*time.Second
	for i, old := range f.workers {
		if old != nil && !old.dead {
			continue
		}
		w := &worker{}
		w.process = spawn(f.env, f.env.Log.With("worker", i), func(t *env.Task, p *process) {
			err := w.instance.Run(t)
			expected := err == nil && w.stopping || err != nil && w.doom != "" && strings.Contains(err.Error(), w.doom)
			f.require(expected, model.Progress, "an instance of the function ended: %v", err)
			p.kill()
		})
		var err error
		w.instance, err = function.New(w.env, connection, f.config, (&clerk{foreman: f}).handle)
		f.require(err == nil, wrongAnswer, "the function was refused: %v", err)
		w.onMark = func(name string) { f.spring(w, name) }
		f.workers[i] = w
	}
}

func (f *foreman) disturb() {
	harm := draw.Pick(f.env.Rand, (*worker).die, (*worker).die, f.freeze, f.freeze, f.freeze, (*worker).stop, func(w *worker) { w.sever(70) })
	switch f.Doing = "disturbing the function"; {
	case f.chance(50):
		f.ambush = harm
	case f.chance(40):
		harm(draw.Pick(f.env.Rand, f.workers...))
	}
}

// spring often waits a little, so that the harm falls anywhere among the requests that follow a mark.
func (f *foreman) spring(w *worker, mark string) {
	harm := f.ambush
	if harm == nil || !strings.HasPrefix(mark, "function:") || f.chance(40) {
		return
	}
	if f.ambush = nil; f.chance(20) {
		harm(w)
	} else {
		w.scope.After(time.Duration(f.env.Rand.Int64N(int64(time.Millisecond<<f.env.Rand.IntN(8)))), func() { harm(w) })
	}
}

func (w *worker) die() { w.kill() }

func (w *worker) stop() {
	w.stopping = true
	w.post(w.instance.Stop)
}

// freeze makes a zombie, if the brokers give up on it meanwhile.
func (f *foreman) freeze(w *worker) {
	w.pause()
	w.sever(draw.Pick(f.env.Rand, 0, 60, 100, 100))
	w.scope.After(draw.Pick(f.env.Rand, tick, 5*tick, 15*tick), w.resume)
}

// calm lets the zombies wake, and then sends letters of every key after all that they can have had.
func (f *foreman) calm() {
	f.ambush, f.Doing = nil, "waiting for the paused instances"
	f.Task.Sleep(tick)
	for _, w := range f.workers {
		for !w.dead && (w.paused || w.stopping) {
			f.Task.Sleep(tick)
		}
	}
	f.staff()
	f.send(12)
}

// dismiss sometimes gives the instances a reason to end by themselves.
func (f *foreman) dismiss() {
	doom := func(text string) {
		for _, w := range f.workers {
			w.doom = text
		}
	}
	switch input, output := f.input, f.output; {
	case f.config.Stateful && f.partitions > 0 && f.chance(30):
		doom("keys have moved away from their state")
		f.admin("adding a partition", func(t *env.Task, a *broker.Admin) error { return a.GrowPartitionedTopic(t, input, 3) })
	case len(f.workers) == 1 && f.outPartitions == 0 && f.chance(50):
		doom("terminated")
		query(f.runner, "terminating the output", func(t *env.Task, a *broker.Admin) (wire.MessageID, error) { return a.Terminate(t, output) })
		for f.Doing = "waiting for the function to give up"; !f.workers[0].dead; f.Task.Sleep(5 * tick) {
			f.send(1)
		}
	default:
		for _, w := range f.workers {
			w.stop()
		}
	}
	for _, w := range f.workers {
		for f.Doing = "waiting for the instances to end"; !w.dead; {
			f.Task.Sleep(tick)
		}
	}
}

// clerk is the user's code in one instance. An attempt that fails has first done all its work.
type clerk struct {
	*foreman
	stumbled bool
}

func (l letter) poisonous() bool { return l%11 == 0 }

// forgetful letters delete what is known of the letter before.
func (l letter) forgetful() bool { return l%5 == 0 }

func (c *clerk) handle(t *env.Task, call *function.Call) error {
	m := *call.Message
	l := c.open(m)
	if c.chance(15) {
		t.Sleep(draw.Pick(c.env.Rand, time.Millisecond, tick))
	}
	var count int64
	var before []byte
	if c.config.Stateful {
		var errs [3]error
		count, errs[0] = call.Add("count of "+string(m.Key), 1)
		before, errs[1] = call.Get("last of " + string(m.Key))
		errs[2] = call.Put("last of "+string(m.Key), l.memory())
		c.require(errors.Join(errs[:]...) == nil, wrongAnswer, "the state refused letter %d: %v", l, errs)
	}
	value := []byte(tallyOf(m, count, before))
	var err error
	if l%2 == 0 {
		err = call.Forward(value)
	} else {
		err = call.Emit(function.Result{Topic: c.output.String(), Key: m.Key, Value: value, Properties: m.Properties, EventTime: m.EventTime})
	}
	if c.require(err == nil, wrongAnswer, "the result of letter %d was refused: %v", l, err); l.poisonous() {
		return call.Emit(function.Result{Topic: c.input.String()})
	}
	if l%7 == 0 && !c.stumbled {
		c.stumbled = true
		return errors.New("it stumbles once")
	}
	return nil
}

func (l letter) memory() []byte {
	if l.forgetful() {
		return nil
	}
	return fmt.Append(nil, "letter ", l)
}

// tallyOf begins with the name of the stream within which results keep their order.
func tallyOf(m client.Message, count int64, before []byte) string {
	return fmt.Sprintf("%s of partition %d; %v is letter %s, number %d, after %q", m.Key, m.Partition, m.MessageID(), property(m, letterProperty), count, before)
}
