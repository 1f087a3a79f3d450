package workload

import (
	"fmt"
	"slices"

	"geminga/sim/draw"
)

func (g *generator) addBank(careless bool) {
	requests := Subscription{Topic: "persistent://public/default/requests", Name: "tellers"}
	requests.Type = draw.Pick(g.rand, Shared, Shared, Shared, KeyShared, Failover, Failover, Exclusive)
	g.plan.Bank = Bank{
		Requests: requests, Books: "persistent://public/default/books", Partitions: g.between(1, 3),
		Cumulative: requests.Type.oneAtATime() && g.chance(60), WithoutTransactions: careless,
	}
	customers, entries := g.between(1, 2), g.between(55, 85)
	for range customers {
		p := g.burstyProducer(requests.Topic, 0, entries/customers, false)
		p.BatchMax = min(p.BatchMax, 4)
		for i := range p.Bursts { // Each message costs a transaction, so full batches are smaller here.
			p.Bursts[i].Messages = min(p.Bursts[i].Messages, 3*entries/customers/len(p.Bursts)+1)
		}
		g.addProducer(p)
	}
	for range g.between(2, 4) {
		c := g.client()
		c.Tellers = append(c.Tellers, Teller{
			Queue: draw.Pick(g.rand, 1, 3, 20), Transfers: draw.Pick(g.rand, 1, 2, 5), BatchMax: draw.Pick(g.rand, 0, 0, 4), ThinkMax: draw.Pick[Millis](g.rand, 5, 100, 400),
			AcksFirst: g.chance(50), Timeout: draw.Pick[Millis](g.rand, 500, 1500, 4000), MistakePercent: draw.Pick(g.rand, 0, 10, 25),
		})
	}
	for _, partition := range g.plan.Bank.books() {
		if g.chance(60) {
			g.addSubscription(g.subscription(partition.Topic, "statements"), false)
		}
	}
	if g.unloads {
		g.addActions(Unload, Topic{Name: requests.Topic}, g.between(0, 3))
		g.addActions(Unload, Topic{Name: g.plan.Bank.Books}, g.between(1, 4))
	}
}

func (g *generator) addTransactions() {
	var inputs []Subscription
	topics, entries := g.between(2, 3), g.between(50, 90)
	for i := range topics {
		for _, partition := range g.addTopic(i, entries/topics) {
			inputs = append(inputs, g.addInputs(partition)...)
		}
	}
	transactors, transactions := g.between(2, 4), g.between(50, 80)
	for range transactors {
		t := Transactor{Queue: draw.Pick(g.rand, 3, 20, 100)}
		for range g.between(1, 3) {
			// The first is the likeliest, so that transactors meet on it.
			if input := draw.Pick(g.rand, inputs[0], draw.Pick(g.rand, inputs...), draw.Pick(g.rand, inputs...)); !slices.Contains(t.Inputs, input) {
				t.Inputs = append(t.Inputs, input)
			}
		}
		for range g.between(1, 3) {
			t.Outputs = append(t.Outputs, g.output())
		}
		habits, count := g.habits(), transactions/transactors
		for range count {
			t.Transactions = append(t.Transactions, g.transaction(habits, g.length/Millis(count)))
		}
		c := g.client()
		c.Transactors = append(c.Transactors, t)
	}
}

// addInputs adds subscriptions for transactors, and some consumers that only watch what they send.
func (g *generator) addInputs(partition string) (inputs []Subscription) {
	if g.chance(g.auditPercent) {
		g.plan.Subscriptions = append(g.plan.Subscriptions, Subscription{Topic: partition, Name: "audit"})
	}
	if g.chance(40) {
		g.addSubscription(g.subscription(partition, "watch"), g.lateSubscriptions && g.chance(40))
	}
	if g.readers && g.chance(50) {
		g.addReader(partition)
	}
	for i := range draw.Pick(g.rand, 1, 1, 2) {
		s := g.subscription(partition, fmt.Sprintf("work-%d", i))
		inputs, g.plan.Subscriptions = append(inputs, s), append(g.plan.Subscriptions, s)
		last := g.visit(g.length / 10) // It leaves the messages to the transactors until then.
		last.Pause = g.length - last.Length
		g.addConsumer(Consumer{Subscription: s, Drains: true, Visits: []Visit{last}})
		if g.rivals && g.chance(40) {
			g.addConsumer(Consumer{Subscription: s, Visits: g.visits(0, 1500, 6000, g.seeks)})
		}
	}
	return inputs
}

func (g *generator) output() Producer {
	p := Producer{Topic: draw.Pick(g.rand, g.plan.Topics...).Name, Keys: draw.Pick(g.rand, 0, 3, 8, 40), Overtakes: g.overtakes && g.chance(70)}
	if g.chunks && g.chance(50) {
		p.ChunkBytes = 200
	} else if g.batches && g.chance(60) {
		p.BatchMax, p.BatchDelay = draw.Pick(g.rand, 2, 3, 8), draw.Pick[Millis](g.rand, 1, 5)
	}
	return p
}

// habits is what one transactor's transactions choose from.
type habits struct {
	moves, afterthoughts []Move
	endings              []Ending
	carelessPercent      int // Of transactions, with moves that race the end or follow it.
}

func (g *generator) habits() habits {
	h := habits{
		moves:           []Move{Sends, Sends, Sends, Sends, Sends, Acks, Acks, Acks, Acks, Acks, SendsPlainly, Awaits},
		afterthoughts:   []Move{Sends, Sends, Sends, Acks, Acks, CommitsAgain, AbortsAgain, AsksOutcome},
		endings:         draw.Pick(g.rand, []Ending{Commits, Aborts}, []Ending{Commits, Commits, Commits, Commits, Aborts, Aborts, Abandons}),
		carelessPercent: draw.Pick(g.rand, 0, 25, 25, 60),
	}
	if g.cumulative && g.chance(60) {
		h.moves = append(h.moves, AcksThrough, AcksThrough)
	}
	if g.chance(50) {
		h.moves = append(h.moves, AcksAgain, AsksOutcome)
	}
	return h
}

func (g *generator) transaction(h habits, slot Millis) Transaction {
	t := Transaction{
		Timeout: draw.Pick[Millis](g.rand, 30, 400, 1500, 1500, 4000, 4000, 8000), Ending: draw.Pick(g.rand, h.endings...),
		Moves: g.moves(h.moves, 1, 9), Hold: draw.Pick(g.rand, 0, g.millis(0, slot/8), g.millis(0, slot)),
	}
	t.Pause = g.millis((slot-t.Hold)/2, (slot-t.Hold)*5/4)
	if g.seeks && g.chance(8) {
		t.Moves = append(t.Moves, Awaits, Seeks)
	}
	if g.unsubscribes && g.chance(5) {
		t.Moves = append(t.Moves, Awaits, Unsubscribes)
	}
	if g.chance(h.carelessPercent) {
		t.Races, t.Late = g.moves(h.afterthoughts, 0, 3), g.moves(h.afterthoughts, 0, 2)
		t.Unchecked = g.chance(40)
	}
	if g.delays && g.chance(35) {
		t.DelayMax = draw.Pick[Millis](g.rand, 50, 1000, 4000)
	}
	return t
}

func (g *generator) moves(choices []Move, least, most int) (moves []Move) {
	for range g.between(least, most) {
		moves = append(moves, draw.Pick(g.rand, choices...))
	}
	return moves
}
