package workload

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"geminga/impl/policy"
	"geminga/sim/draw"
)

const year Millis = 365 * 24 * 3_600_000

type generator struct {
	features
	rand   *rand.Rand
	length Millis
	// stretch multiplies the scripts' waits, so that a longer run has no more to do.
	stretch Millis
	plan    Plan
}

// Generate draws a plan of the named workload. Some last for minutes, so that timeouts which are left
// at their defaults expire between faults.
func Generate(name string, r *rand.Rand) (Plan, error) { return generate(name, r, math.MaxInt32) }

// GenerateBrief is for a run in real time: its plans all last about half a minute.
func GenerateBrief(name string, r *rand.Rand) (Plan, error) { return generate(name, r, 1) }

func generate(name string, r *rand.Rand, stretchMax Millis) (Plan, error) {
	if !slices.Contains(Names(), name) {
		return Plan{}, fmt.Errorf("unknown workload %q: choose from %s", name, strings.Join(Names(), ", "))
	}
	g := &generator{rand: r}
	g.drawFeatures(name)
	g.stretch = min(draw.Pick[Millis](g.rand, 1, 1, 1, 1, 1, 1, 4, 20), stretchMax)
	g.length = g.wait(20_000, 36_000)
	for range g.between(2, 5) {
		g.plan.Clients = append(g.plan.Clients, Client{Patience: draw.Pick[Millis](g.rand, 1000, 2000, 2000, 6000)})
	}
	if g.farClocks {
		g.client().ClockOffset = draw.Pick(g.rand, year, year, -year, 30_000, -5000)
	}
	switch name {
	case "txn":
		g.addTransactions()
	case "bank", CarelessBank:
		g.addBank(name == CarelessBank)
	default:
		topics, entries := g.between(1, 3), g.between(300, 440)
		for i := range topics {
			partitions := g.addTopic(i, entries/topics)
			for _, partition := range partitions {
				g.addConsumers(partition, len(partitions) > 1)
			}
		}
	}
	g.orderActions()
	return g.plan, nil
}

func (g *generator) client() *Client { return &g.plan.Clients[g.rand.IntN(len(g.plan.Clients))] }

func (g *generator) addTopic(index, entries int) (partitions []string) {
	topic := Topic{Name: fmt.Sprintf("persistent://public/default/topic-%d", index), Policy: g.policy()}
	topic.Policy.Deduplication = g.deduplication && (index == 0 || g.chance(70))
	if topic.ViaNamespace = g.chance(20); topic.ViaNamespace {
		topic.Name = fmt.Sprintf("persistent://public/own-%d/topic-%d", index, index)
	}
	partitions = []string{topic.Name}
	if g.partitions && index == 0 {
		topic.Partitions, partitions = g.between(1, 2), nil
		for i := range topic.Partitions + g.addActions(PartitionIncrease, topic, g.between(0, 2)) {
			partitions = append(partitions, fmt.Sprintf("%s-partition-%d", topic.Name, i))
		}
	}
	g.plan.Topics = append(g.plan.Topics, topic)
	g.addOperatorsWork(topic)
	g.addProducers(topic.Name, entries)
	return partitions
}

func (g *generator) policy() (p Policy) {
	if g.ttl && g.chance(80) {
		p.TTL = draw.Pick[Millis](g.rand, 1000, 2000, 5000, 10_000)
	}
	if g.retention && g.chance(80) {
		p.RetainFor, p.RetainBytes = draw.Pick[Millis](g.rand, policy.Unlimited, policy.Unlimited, 2000, 8000), draw.Pick[int64](g.rand, 0, 0, 0, 4<<10)
	}
	if g.quotas && g.chance(70) {
		p.QuotaAction = draw.Pick(g.rand, policy.EvictTheBacklog, policy.EvictTheBacklog, policy.HoldProducers, policy.FailProducers)
		if g.chance(50) {
			p.QuotaBytes = draw.Pick[int64](g.rand, 2<<10, 8<<10, 24<<10)
		} else {
			p.QuotaAge = draw.Pick[Millis](g.rand, 2000, 6000)
		}
	}
	if g.unackedLimits && g.chance(70) {
		p.UnackedPerConsumer, p.UnackedPerSubscription = draw.Pick[int64](g.rand, 0, 2, 10, 40), draw.Pick[int64](g.rand, 0, 0, 5, 60)
	}
	return p
}

func (g *generator) addOperatorsWork(topic Topic) {
	if g.unloads {
		g.addActions(Unload, topic, g.between(1, 6))
	}
	if g.policyChanges {
		g.addActions(PolicyChange, topic, g.between(1, 4))
	}
	// The first topic stays open. Or an outage that lasts until all are terminated leaves a run nothing to do.
	if g.terminations && topic.Name != g.plan.Topics[0].Name {
		g.plan.Actions = append(g.plan.Actions, Action{Pause: g.millis(g.length/2, g.length*4/5), Kind: Termination, Topic: topic.Name})
	}
}

// addActions puts each one's time in its Pause, for orderActions to sort out.
func (g *generator) addActions(kind ActionKind, topic Topic, count int) int {
	toggles := g.deduplication && g.chance(40)
	for range count {
		action := Action{Pause: g.millis(0, g.length*4/5), Kind: kind, Topic: topic.Name}
		if kind == PolicyChange {
			action.Policy = g.policy()
			action.Policy.Deduplication = topic.Policy.Deduplication != (toggles && g.chance(50))
		}
		g.plan.Actions = append(g.plan.Actions, action)
	}
	return count
}

func (g *generator) orderActions() {
	actions := g.plan.Actions
	slices.SortStableFunc(actions, func(a, b Action) int { return cmp.Compare(a.Pause, b.Pause) })
	for i := len(actions) - 1; i > 0; i-- {
		actions[i].Pause -= actions[i-1].Pause
	}
}

func (g *generator) addProducers(topic string, entries int) {
	var quiet Millis // Until the first publish.
	if g.lateTopics && g.chance(50) {
		quiet = g.millis(g.length/5, g.length*2/3)
	}
	producers, contested := g.between(1, 3), g.access && g.chance(70)
	for range producers {
		p := g.burstyProducer(topic, quiet, entries/producers, contested)
		if contested {
			p.Access = draw.Pick(g.rand, Together, Alone, Waits, Waits, Fences)
		}
		g.addProducer(p)
	}
	if g.trickles && !g.sleepy && !contested {
		g.addProducer(g.tricklingProducer(topic, quiet))
	}
}

func (g *generator) addProducer(p Producer) {
	p.Keys, p.OrderingKeys, p.Overtakes = draw.Pick(g.rand, 0, 3, 8, 8, 40), g.chance(15), g.overtakes && g.chance(70)
	p.Compresses = g.compression && g.chance(60)
	if g.deduplication && p.Access == Together {
		p.Numbering = draw.Pick(g.rand, Afresh, Continues, Replays, Replays)
	}
	c := g.client()
	c.Producers = append(c.Producers, p)
}

func (g *generator) burstyProducer(topic string, quiet Millis, entries int, takesTurns bool) Producer {
	p := Producer{Topic: topic, Window: draw.Pick(g.rand, 2, 8, 32, 200)}
	if g.chunks && g.chance(50) {
		p.ChunkBytes, entries = draw.Pick(g.rand, 200, 400), entries/2
	} else if g.batches && g.chance(60) {
		p.BatchMax, p.BatchDelay = draw.Pick(g.rand, 1, 2, 3, 8), draw.Pick[Millis](g.rand, 1, 5, 20)
		p.Window *= p.BatchMax
	}
	bursts := g.between(8, 30)
	if g.sleepy {
		bursts = g.between(4, 9)
	}
	slot := (g.length - quiet) / Millis(bursts)
	for range bursts {
		b := g.burst(p, g.between(1, 2*entries/bursts+1), slot)
		b.Reattach = g.sleepy || takesTurns && g.chance(70) || g.reattaches && g.chance(15)
		p.Bursts = append(p.Bursts, b)
	}
	p.Bursts[0].Pause += quiet
	return p
}

func (g *generator) burst(p Producer, entries int, slot Millis) Burst {
	b := Burst{Messages: entries, BytesMax: draw.Pick(g.rand, 0, 24, 24, 100)}
	if p.ChunkBytes > 0 {
		b.BytesMax = 3 * p.ChunkBytes
	} else if g.large && g.chance(15) {
		b.BytesMax = draw.Pick(g.rand, 1<<10, 6<<10)
	}
	switch {
	case g.delays && g.chance(35):
		b.DelayMax = draw.Pick[Millis](g.rand, 50, 1000, 4000, 12_000)
	case !g.sleepy && g.chance(50):
		b.Gap = g.millis(0, slot/Millis(b.Messages))
	default:
		b.Messages *= max(p.BatchMax, 1)
	}
	idle := slot - b.Gap*Millis(b.Messages)
	if b.Pause = g.millis(0, 2*idle); g.sleepy { // Its pauses are too few to average out.
		b.Pause = g.millis(idle*3/4, idle*5/4)
	}
	return b
}

// tricklingProducer never rests, so that an owner which has lost the topic has something to confirm.
func (g *generator) tricklingProducer(topic string, quiet Millis) Producer {
	gap := g.wait(100, 400)
	burst := Burst{Pause: quiet, Messages: int((g.length - quiet) / gap), Gap: gap, BytesMax: 32}
	return Producer{Topic: topic, Window: 100, Bursts: []Burst{burst}}
}

func (g *generator) chance(percent int) bool { return g.rand.IntN(100) < percent }

func (g *generator) between(least, most int) int { return least + g.rand.IntN(most-least+1) }

func (g *generator) millis(least, most Millis) Millis {
	return Millis(g.between(int(least), int(most)))
}

func (g *generator) wait(least, most Millis) Millis { return g.stretch * g.millis(least, most) }
