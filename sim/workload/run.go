package workload

import (
	"fmt"
	"slices"
	"time"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/model"
)

// Site is the cluster that a run is aimed at.
type Site struct {
	Addresses []string
	// Secure means that they are on env.SecureNet.
	Secure bool
	// Credentials are those of every client.
	Credentials client.Credentials
	Operator    Operator
	// GrowthSubscribes means that the operator gives a new partition the subscriptions of the others,
	// as the admin route does.
	GrowthSubscribes bool
	// Defaults are the brokers' own settings.
	Defaults Settings
	// Clock is the true time, whatever any node believes.
	Clock func() env.WallTime
	// OnAction hears of each action that has had an effect.
	OnAction func(kind ActionKind, topic string)
}

// Run acts out a plan. It lives outside every node, and so keeps the history and each script's place
// across the crashes of clients. All the nodes of a run must take their turns on one thread.
//
// The order of calls is Setup, Operate and Start for each client, Heal, Audit once Settled, and Finish.
type Run struct {
	plan     Plan
	site     Site
	journal  *journal
	scripts  []*script
	operator *script
	topics   []*topicState
	created  []Subscription // Before anything was published.
	healed   bool
	// allBooked says that a teller has seen that no request is left.
	allBooked bool
	resolver  *script // Nil without transactions.
}

// script is the place in the plan of one producer, consumer, reader, transactor or teller.
type script struct {
	name       string
	client     int // Or noClient, for the operator, setup and audit.
	producer   *Producer
	consumer   *Consumer
	reader     *Reader
	transactor *Transactor
	teller     *Teller
	parts      []*script // A transactor's or teller's producers.

	step     int  // The burst, visit or transaction that is next.
	sent     int  // Messages of that burst.
	begun    bool // Its pause is over.
	attaches int

	// outbox is all that a producer which replays has sent, by sequence id. So many are confirmed.
	outbox    []client.Outgoing
	confirmed int
	recent    []landmark // The last few messages that it took.

	acted    bool // Every step has been taken.
	drained  bool // It has seen its subscription with nothing left.
	finished bool // And has had its answers.
	doing    string
	trouble  error // The last error that it met.
}

const noClient = -1

// NewRun returns a run that has not begun.
func NewRun(p Plan, site Site) *Run {
	p = p.withBank()
	r := &Run{plan: p, site: site, journal: newJournal(site.Clock)}
	if site.Defaults != (Settings{}) {
		r.journal.configure("", Settings{}, site.Defaults)()
	}
	r.operator = r.addScript(noClient, "operator")
	for i, c := range p.Clients {
		for j := range c.Producers {
			r.addScript(i, fmt.Sprintf("producer-%d-%d", i, j)).producer = &c.Producers[j]
		}
		for j := range c.Consumers {
			r.addScript(i, fmt.Sprintf("consumer-%d-%d", i, j)).consumer = &c.Consumers[j]
		}
		for j := range c.Readers {
			r.addScript(i, fmt.Sprintf("reader-%d-%d", i, j)).reader = &c.Readers[j]
		}
		for j := range c.Transactors {
			r.addScript(i, fmt.Sprintf("transactor-%d-%d", i, j)).transactor = &c.Transactors[j]
		}
		for j := range c.Tellers {
			r.addScript(i, fmt.Sprintf("teller-%d-%d", i, j)).teller = &c.Tellers[j]
		}
	}
	if p.UsesTransactions() {
		r.resolver = r.addScript(noClient, "resolver")
	}
	for _, name := range p.topicNames() {
		r.topic(name)
	}
	return r
}

// topicNames has every mention of a topic or partition.
func (p Plan) topicNames() (names []string) {
	for _, topic := range p.Topics {
		names = append(names, topic.Name)
	}
	for _, s := range p.Subscriptions {
		names = append(names, s.Topic)
	}
	for _, action := range p.Actions {
		names = append(names, action.Topic)
	}
	for _, c := range p.Clients {
		for _, producer := range c.Producers {
			names = append(names, producer.Topic)
		}
		for _, consumer := range c.Consumers {
			names = append(names, consumer.Subscription.Topic)
		}
		for _, reader := range c.Readers {
			names = append(names, reader.Topic)
		}
		for _, transactor := range c.Transactors {
			for _, s := range transactor.Inputs {
				names = append(names, s.Topic)
			}
			for _, output := range transactor.Outputs {
				names = append(names, output.Topic)
			}
		}
	}
	return names
}

func (r *Run) addScript(client int, name string) *script {
	s := &script{name: name, client: client, doing: "waiting to start"}
	r.scripts = append(r.scripts, s)
	return s
}

// Setup makes the plan's topics and subscriptions, on a client node of its own. It retries until it succeeds.
func (r *Run) Setup(e *env.Env, done func()) {
	r.asOperator(e, r.addScript(noClient, "setup"), func(a *actor) {
		a.setUpTopics()
		r.forEach(e, "setup", r.plan.Subscriptions, (*actor).create, func(*env.Task) { done() })
	})
}

// Operate starts the operator's script, on a node that must not crash.
func (r *Run) Operate(e *env.Env) {
	r.asOperator(e, r.operator, (*actor).operate)
	if r.resolver != nil {
		e.Root().Go(func(t *env.Task) {
			a := &actor{node: r.newNode(e, "resolver", usualPatience), script: r.resolver, task: t}
			a.resolve()
			a.shared.scope.Close()
			a.finished = true
		})
	}
}

func (r *Run) asOperator(e *env.Env, s *script, work func(*actor)) {
	e.Root().Go(func(t *env.Task) {
		work(&actor{node: &node{run: r, env: e}, script: s, task: t})
		s.finished = true
	})
}

// Skew says that from now on a broker's clock may be wrong by so much.
func (r *Run) Skew(bound time.Duration) { r.journal.record(model.Event{Kind: model.Skew, Span: bound}) }

// Start begins one life of a client. After a crash, its scripts go on from where they were.
func (r *Run) Start(client int, e *env.Env) {
	n := r.newNode(e, fmt.Sprintf("client-%d", client+1), r.plan.Clients[client].Patience)
	for _, s := range r.scripts {
		if s.client != client || s.finished {
			continue
		}
		e.Root().Go(func(t *env.Task) {
			a := &actor{node: n, script: s, task: t}
			switch {
			case s.producer != nil:
				a.produce()
			case s.consumer != nil:
				a.consume()
			case s.transactor != nil:
				a.transact()
			case s.teller != nil:
				a.tell()
			default:
				a.read()
			}
			s.acted, s.finished = true, true
		})
	}
}

// ScriptsDone reports whether every script has taken all its steps, answered or not.
func (r *Run) ScriptsDone() bool {
	return !slices.ContainsFunc(r.scripts, func(s *script) bool { return s.client != noClient && !s.acted })
}

// Heal says that faults have stopped and every node is up. Scripts then hurry through what is left.
func (r *Run) Heal() {
	if !r.healed {
		r.healed = true
		r.journal.record(model.Event{Kind: model.Healed})
	}
}

// MayHaveBeenHurt is for a cluster whose faults are not known. Called after Heal, it says that they
// may have gone on until now, so that the checkers do not blame it for earlier silences.
func (r *Run) MayHaveBeenHurt() { r.journal.record(model.Event{Kind: model.Healed}) }

// Settled reports whether, since Heal, every send has been confirmed and every consumer has drained
// its subscription.
func (r *Run) Settled() bool { return r.healed && r.finished(func(*script) bool { return true }) }

func (r *Run) finished(matters func(*script) bool) bool {
	return !slices.ContainsFunc(r.scripts, func(s *script) bool { return !s.finished && matters(s) })
}

// Audit attaches to every subscription from a fresh client node, and reads all that it still holds:
// the whole topic if it was idle, and otherwise whatever acks were undone.
func (r *Run) Audit(e *env.Env, done func()) {
	r.journal.record(model.Event{Kind: model.Settled})
	subscriptions := slices.Clone(r.plan.Subscriptions)
	for _, s := range r.scripts {
		for _, used := range s.subscriptions() {
			if !slices.Contains(subscriptions, used) {
				subscriptions = append(subscriptions, used)
			}
		}
	}
	r.forEach(e, "audit", subscriptions, (*actor).audit, func(t *env.Task) {
		// A script with little patience ends before its answers are overdue. They may still come.
		for start := e.Now(); r.journal.expectsAnswers() && e.Now().Sub(start) < model.AnswerTimeMax; {
			t.Sleep(tick)
		}
		r.journal.history.Bank.Closed = r.allBooked
		r.journal.record(model.Event{Kind: model.Audited})
		done()
	})
}

func (s *script) subscriptions() []Subscription {
	switch {
	case s.consumer != nil:
		return []Subscription{s.consumer.Subscription}
	case s.transactor != nil:
		return s.transactor.Inputs
	default:
		return nil
	}
}

// forEach works on the durable subscriptions side by side, and hangs up before it calls done.
func (r *Run) forEach(e *env.Env, name string, subscriptions []Subscription, work func(*actor, Subscription), done func(*env.Task)) {
	n := r.newNode(e, name, usualPatience)
	var oneFinished env.Signal
	subscriptions = slices.DeleteFunc(slices.Clone(subscriptions), func(s Subscription) bool { return s.NonDurable || !r.exists(s.Topic) })
	left := len(subscriptions)
	for _, subscription := range subscriptions {
		s := r.addScript(noClient, name)
		e.Root().Go(func(t *env.Task) {
			work(&actor{node: n, script: s, task: t}, subscription)
			s.finished = true
			left--
			oneFinished.Broadcast()
		})
	}
	e.Root().Go(func(t *env.Task) {
		for left > 0 {
			oneFinished.Wait(t)
		}
		n.shared.scope.Close()
		done(t)
	})
}

// Finish returns the history so far. Call it before the nodes are shut down, so that it shows which
// connections were still open.
func (r *Run) Finish() *model.History {
	h := r.journal.history
	for _, s := range r.scripts {
		if s.finished {
			continue
		}
		line := s.name + " is " + s.doing
		if s.trouble != nil {
			line += fmt.Sprintf(" (last error: %v)", s.trouble)
		}
		h.Unfinished = append(h.Unfinished, line)
	}
	return &h
}
