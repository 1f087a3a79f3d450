package workload

import "geminga/sim/draw"

// CarelessBank is the workload that shows what transactions are for. A correct broker fails it.
const CarelessBank = "bank-without-transactions"

// SoundNames lists the workloads that a correct broker passes. The first is the usual one, the last two
// add transactions, and each of the others leans on one part of it.
func SoundNames() []string {
	return []string{"mixed", "publish", "acks", "trim", "share", "keys", "dedup", "seek", "expiry", "txn", "bank"}
}

// Names lists all the workloads.
func Names() []string { return append(SoundNames(), CarelessBank) }

// features is the subset of behaviours that one plan may use. Leaving some out lets the others run
// deep.
type features struct {
	batches, large, trickles, lateTopics, reattaches bool
	chunks, delays, compression, farClocks, access   bool
	deduplication, overtakes                         bool

	types                                       []Sharing // For each subscription to choose from.
	cumulative, individual, holes, redelivery   bool
	nacks, ackTimeouts, priorities, heldKeys    bool
	rivals, lateSubscriptions, stalls, vanishes bool
	readers, nonDurable, seeks, unsubscribes    bool
	auditPercent                                int   // Of topics, kept whole for the audit.
	receiptPercents                             []int // For each visit to choose from.

	ttl, retention, quotas, unackedLimits            bool
	partitions, unloads, policyChanges, terminations bool
	sleepy                                           bool // Topics are often left with no client.
}

func (g *generator) drawFeatures(name string) {
	all := []Sharing{Exclusive, Failover, Shared, KeyShared, KeyShared, Sticky}
	g.features = features{
		batches: g.chance(60), large: g.chance(40), trickles: g.chance(80), lateTopics: g.chance(30), reattaches: g.chance(50),
		chunks: g.chance(20), delays: g.chance(25), compression: g.chance(20), farClocks: g.chance(20), access: g.chance(12),
		deduplication: g.chance(35), overtakes: g.chance(40),

		types:      draw.Pick(g.rand, all, all, []Sharing{Exclusive}, []Sharing{draw.Pick(g.rand, all...)}),
		cumulative: g.chance(60), individual: g.chance(75), holes: g.chance(70), redelivery: g.chance(50),
		nacks: g.chance(35), ackTimeouts: g.chance(25), priorities: g.chance(40), heldKeys: g.chance(50),
		rivals: g.chance(50), lateSubscriptions: g.chance(60), stalls: g.chance(40), vanishes: g.chance(50),
		readers: g.chance(30), nonDurable: g.chance(15), seeks: g.chance(20), unsubscribes: g.chance(15),
		auditPercent:    draw.Pick(g.rand, 0, 40, 40, 100),
		receiptPercents: draw.Pick(g.rand, []int{100}, []int{0, 30, 100}, []int{0, 30, 100}, []int{0, 0, 10}),

		ttl: g.chance(10), retention: g.chance(25), quotas: g.chance(10), unackedLimits: g.chance(25),
		partitions: g.chance(20), unloads: g.chance(55), policyChanges: g.chance(30), terminations: g.chance(6),
		sleepy: g.chance(15),
	}
	g.lean(name)
}

func (g *generator) lean(name string) {
	switch name {
	case "publish":
		g.auditPercent, g.trickles, g.reattaches, g.sleepy = 100, true, true, false
		g.keepEverything()
	case "acks":
		g.individual, g.holes, g.redelivery, g.receiptPercents = true, true, true, []int{50, 100}
		g.keepEverything()
	case "trim":
		g.auditPercent, g.cumulative, g.individual, g.receiptPercents = 0, true, false, []int{0, 0, 100}
		g.types = []Sharing{Exclusive, Exclusive, Failover}
		g.keepEverything()
	case "share":
		g.types, g.rivals, g.delays, g.chunks = []Sharing{Shared, Shared, Failover}, true, g.chance(50), g.chance(35)
	case "keys":
		g.types, g.rivals, g.holes = []Sharing{KeyShared, KeyShared, KeyShared, Sticky}, true, true
		g.keepEverything()
	case "dedup":
		g.deduplication, g.batches, g.reattaches, g.unloads, g.access, g.auditPercent = true, true, true, true, false, 100
		g.keepEverything()
	case "seek":
		g.seeks, g.readers, g.retention, g.ttl, g.quotas = true, g.chance(60), true, false, false
	case "expiry":
		g.ttl, g.quotas, g.retention, g.sleepy, g.farClocks = g.chance(70), g.chance(50), g.chance(60), g.chance(50), g.chance(50)
		g.delays, g.policyChanges = g.chance(50), g.chance(60)
	case "txn":
		g.access, g.heldKeys, g.sleepy, g.trickles, g.lateTopics, g.quotas = false, false, false, false, false, false
		g.partitions, g.batches = g.chance(60), g.chance(75)
	case "bank", CarelessBank:
		g.access, g.heldKeys, g.sleepy, g.chunks, g.delays, g.large = false, false, false, false, false, false
		g.keepEverything()
	}
}

// keepEverything turns off all that excuses a missing message.
func (g *generator) keepEverything() {
	g.ttl, g.quotas, g.seeks, g.unsubscribes = false, false, false, false
}
