package workload

import (
	"fmt"

	"geminga/sim/draw"
)

func (g *generator) addConsumers(partition string, oneOfMany bool) {
	if g.chance(g.auditPercent) {
		g.plan.Subscriptions = append(g.plan.Subscriptions, Subscription{Topic: partition, Name: "audit"})
	}
	count := draw.Pick(g.rand, 1, 1, 2, 2, 3)
	if oneOfMany || g.sleepy {
		count = 1
	}
	for i := range count {
		g.addSubscription(g.subscription(partition, fmt.Sprintf("sub-%d", i)), g.lateSubscriptions && g.chance(20+40*min(i, 1)))
	}
	if g.nonDurable && g.chance(60) {
		s := g.subscription(partition, "fleeting")
		s.NonDurable = true
		for range g.between(1, 2) {
			g.addConsumer(Consumer{Subscription: s, Visits: g.visits(0, 2500, 8000, g.seeks)})
		}
	}
	if g.readers && g.chance(60) {
		g.addReader(partition)
	}
}

func (g *generator) subscription(partition, name string) Subscription {
	s := Subscription{Topic: partition, Name: name, Type: draw.Pick(g.rand, g.types...)}
	s.OutOfOrder = s.Type.byKey() && g.chance(15)
	return s
}

func (g *generator) addConsumer(consumer Consumer) {
	c := g.client()
	c.Consumers = append(c.Consumers, consumer)
}

func (g *generator) addSubscription(s Subscription, late bool) {
	var from Millis
	if late {
		from = g.millis(0, g.length*3/4)
	} else {
		g.plan.Subscriptions = append(g.plan.Subscriptions, s)
	}
	keepers, seeks := 1, g.seeks && g.chance(75)
	if s.Type != Exclusive {
		keepers = draw.Pick(g.rand, 1, 2, 2, 3)
	}
	for i := range keepers {
		g.addConsumer(Consumer{
			Subscription: s, Drains: true, Lags: s.Type == Exclusive && g.stalls && g.chance(30),
			HoldsKey: i == 0 && s.Type.byKey() && g.heldKeys,
			Visits:   g.visits(from, draw.Pick[Millis](g.rand, 1500, 5000, 20_000), draw.Pick[Millis](g.rand, 20, 300, 2500), seeks && i == 0),
		})
	}
	if g.rivals && g.chance(60) {
		g.addConsumer(Consumer{Subscription: s, Visits: g.visits(from, 2000, 3000, seeks)})
	}
}

func (g *generator) addReader(partition string) {
	reader := Reader{Topic: partition}
	for i, v := range g.visits(0, draw.Pick[Millis](g.rand, 3000, 20_000), 2000, g.seeks) {
		earliest := v.Earliest && (i == 0 || g.chance(10))
		reader.Visits = append(reader.Visits, Visit{Pause: v.Pause, Length: v.Length, Earliest: earliest, Queue: v.Queue, SeekEvery: v.SeekEvery})
	}
	c := g.client()
	c.Readers = append(c.Readers, reader)
}

func (g *generator) visits(from, lengthMax, pauseMax Millis, seeks bool) []Visit {
	if g.sleepy {
		lengthMax, pauseMax = 1200, 9000
	}
	var visits []Visit
	for at := from; at < g.length; {
		v := g.visit(min(g.wait(50, lengthMax), g.length-at))
		if v.Pause = min(g.wait(0, pauseMax), g.length-at); seeks && g.chance(60) {
			v.SeekEvery = g.wait(min(v.Length/g.stretch/3, 1500)+100, 3500)
		}
		at += v.Pause + v.Length
		visits = append(visits, v)
	}
	visits[0].Pause += from
	return visits
}

func (g *generator) visit(length Millis) Visit {
	v := Visit{
		Length: length, Earliest: g.chance(50), Queue: draw.Pick(g.rand, 1, 3, 20, 100, 1000), AskLastEvery: g.stretch * draw.Pick[Millis](g.rand, 0, 0, 300, 700, 2000),
		HalfTheKeys: g.chance(15), Vanish: g.vanishes && g.chance(30), Unsubscribe: g.unsubscribes && g.chance(12),
	}
	g.chooseAcks(&v)
	if g.priorities {
		v.Priority = draw.Pick[int32](g.rand, 0, 0, 1, 2)
	}
	if g.redelivery && g.chance(40) {
		v.RedeliverEvery = g.wait(400, 4000)
	}
	if g.stalls && g.chance(25) {
		v.StallAfter, v.Stall, v.StallSocket = g.millis(0, length/2), g.millis(0, length/2), g.chance(50)
	}
	return v
}

func (g *generator) chooseAcks(v *Visit) {
	v.ReceiptPercent, v.BatchIndexAcks, v.AckGroupDelay = draw.Pick(g.rand, g.receiptPercents...), g.chance(50), draw.Pick[Millis](g.rand, 0, 0, 0, 5, 100)
	if g.cumulative && (!g.individual || g.chance(40)) {
		v.AckThroughEvery = draw.Pick(g.rand, 1, 2, 5, 12, 40)
	}
	if g.holes {
		v.HolePercent = draw.Pick(g.rand, 0, 2, 10, 50)
	}
	if g.nacks {
		v.NackPercent = draw.Pick(g.rand, 0, 3, 15)
	}
	if g.ackTimeouts && g.chance(50) {
		v.AckTimeout = draw.Pick[Millis](g.rand, 500, 2000)
	}
}
