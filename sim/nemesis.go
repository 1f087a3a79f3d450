package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/sim/world"
)

const triggerPatience = 2 * time.Second

// nemesis plays a plan's incidents.
type nemesis struct {
	*fleet
	rand    *rand.Rand
	waiting []*playing
	traps   []Incident // Those that are set.
	marks   map[string]int
	// crashes counts the deaths at each mark. It has every mark for which a trap has been set.
	crashes map[string]int
	// skew is the most that the clock faults so far can have put any server's clock out by.
	skew     time.Duration
	onSkew   func(time.Duration)
	operator *operator
	wounds   []*wound
	pending  int // Incidents with steps left, and faults that have yet to end.
}

// playing is an incident under way.
type playing struct {
	steps          []Step
	owner, tripper *process
}

func startNemesis(f *fleet, incidents []Incident) *nemesis {
	n := &nemesis{fleet: f, rand: f.world.Stream("nemesis"), marks: map[string]int{}, crashes: map[string]int{}, onSkew: func(time.Duration) {}}
	f.world.OnMark = n.onMark
	f.world.Note("sim", "waiting for", "the faults")
	for _, p := range f.servers {
		p.machine.Metadata().OnCommit = n.onCommit
		for _, disk := range p.machine.Disks() {
			disk.OnRename = func() { n.trip(OnDirectoryChange, p.machine) }
			disk.OnWrite = func(string) { n.trip(OnDiskWrite, p.machine) }
		}
	}
	for _, incident := range incidents {
		n.later(incident.At, func() {
			if incident.Mark != "" {
				n.traps = append(n.traps, incident)
				n.crashes[incident.Mark] += 0
				return
			}
			owner := n.lastWriter(nil)
			n.advance(&playing{steps: incident.Steps, owner: owner, tripper: owner})
		})
	}
	return n
}

func (n *nemesis) finished() bool { return n.pending == 0 }

// playOut lets time pass until the last fault has ended. The nemesis only waits for times, so that comes.
func (n *nemesis) playOut() error { return n.world.RunUntil(365*24*time.Hour, n.finished) }

func (n *nemesis) later(wait Duration, run func()) {
	n.pending++
	n.world.After(time.Duration(wait), func() {
		n.pending--
		run()
	})
}

func (n *nemesis) advance(p *playing) {
	if len(p.steps) == 0 {
		return
	}
	n.later(p.steps[0].After, func() {
		if p.steps[0].When == "" {
			n.play(p)
			return
		}
		n.waiting = append(n.waiting, p)
		left := len(p.steps)
		n.later(Duration(triggerPatience), func() {
			if i := slices.Index(n.waiting, p); i >= 0 && len(p.steps) == left {
				n.waiting = slices.Delete(n.waiting, i, i+1)
				n.play(p)
			}
		})
	})
}

func (n *nemesis) onMark(m *world.Machine, name string) {
	n.marks[name]++
	wasRunning := m.Running()
	n.spring(m, name)
	if len(n.waiting) > 0 && n.rand.IntN(n.marks[name]) < 2 {
		n.trip(OnMark, m)
	}
	if wasRunning && !m.Running() {
		n.crashes[name]++
	}
}

// spring begins the first trap that was set for the mark.
func (n *nemesis) spring(m *world.Machine, mark string) {
	i := slices.IndexFunc(n.traps, func(trap Incident) bool { return trap.Mark == mark })
	tripper := n.byName[m.Name()]
	if i < 0 || tripper == nil || n.finished() {
		return
	}
	p := &playing{steps: n.traps[i].Steps, owner: n.lastWriter(nil), tripper: tripper}
	n.traps = slices.Delete(n.traps, i, i+1)
	if len(p.steps) == 0 || p.steps[0].After != 0 || p.steps[0].When != "" || !n.endsTripper(p) {
		n.advance(p)
		return
	}
	n.world.Count(CrashAtMark, m.Name())
	n.play(p)
}

// endsTripper reports whether the next step is the death of the tripper alone.
func (n *nemesis) endsTripper(p *playing) bool {
	step := p.steps[0]
	return (step.Kind == world.Kill || step.Kind == world.PowerLoss) && slices.Equal(n.resolve(p, step.On), []*process{p.tripper})
}

func (n *nemesis) onCommit(by *world.Machine, txn env.Txn) {
	if slices.ContainsFunc(txn.Then, func(change env.Change) bool { return change.Delete }) {
		n.trip(OnMetadataDelete, by)
	}
	n.trip(OnMetadataWrite, by)
}

// trip may be called inside a node's turn, where only that node's own death is safe to bring about.
func (n *nemesis) trip(trigger Trigger, by *world.Machine) {
	if len(n.waiting) == 0 || !by.Running() {
		return
	}
	tripper := n.byName[by.Name()]
	i := slices.IndexFunc(n.waiting, func(p *playing) bool { return n.awaits(p, trigger, tripper) })
	if i < 0 {
		return
	}
	p := n.waiting[i]
	n.waiting = slices.Delete(n.waiting, i, i+1)
	p.tripper = tripper
	if n.endsTripper(p) {
		n.play(p)
		return
	}
	n.later(0, func() { n.play(p) })
}

func (n *nemesis) awaits(p *playing, trigger Trigger, tripper *process) bool {
	step := p.steps[0]
	if step.When != trigger || !slices.Contains(n.servers, tripper) {
		return false
	}
	if len(step.On) != 1 || step.On[0] == groupTripper {
		return true
	}
	target, able := n.resolve(p, step.On)[0], n.servers
	if trigger == OnDiskWrite || trigger == OnDirectoryChange {
		able = n.bookies
	}
	return target == tripper || !slices.Contains(able, target)
}

func (n *nemesis) play(p *playing) {
	step := p.steps[0]
	p.steps = p.steps[1:]
	on, peers := n.resolve(p, step.On), machinesOf(n.resolve(p, step.Peers))
	store := n.servers[0].machine.Metadata()
	switch step.Kind {
	case world.Partition:
		n.endLater(step, n.world.Partition(machinesOf(on), peers))
	case world.OneWayPartition:
		n.endLater(step, n.world.PartitionOneWay(machinesOf(on), peers))
	case world.MetadataOutage:
		n.endLater(step, store.Outage())
	case world.CompactedWatch:
		store.Compact()
	default:
		spared := func(server *process) bool { return !slices.Contains(on, server) && !server.absent }
		if step.Kind == world.PowerLoss && !slices.ContainsFunc(n.servers, spared) {
			n.world.Count(PowerLossOfAll, "")
		}
		for _, target := range on {
			n.afflict(target, step, peers)
		}
	}
	n.advance(p)
}

func (n *nemesis) afflict(target *process, step Step, peers []*world.Machine) {
	m, amount := target.machine, time.Duration(step.Amount)
	if skew := step.skew(); skew > 0 && !target.isClient() {
		n.skew += skew
		n.onSkew(n.skew)
	}
	switch step.Kind {
	case world.Kill, world.PowerLoss:
		target.crash(step.Kind)
		n.later(step.For, target.start)
	case CleanStop:
		target.stop(func() { n.world.After(time.Duration(step.For), target.start) })
		n.later(step.For, func() {})
	case world.Pause:
		n.pause(target, step)
	case world.Reset:
		m.ResetConnections(peers...)
	case world.BlackHole:
		m.BlackHoleConnections(peers...)
	case world.LeaseExpiry:
		m.ExpireLeases()
	case world.ClockJump:
		m.JumpClock(amount)
	case world.BitRot, world.MisdirectedWrite, world.ReadError, world.LostFile, world.Wipe, BookieLost:
		n.harm(target, step)
	case world.FailedSync, world.FullDisk:
		n.failDisks(target, step)
	case BookieJoins, BrokerJoins:
		n.join(target)
	case Decommission:
		n.decommission(target)
	default:
		n.endLater(step, begin(m, step.Kind, amount, peers))
	}
}

func begin(m *world.Machine, kind world.FaultKind, amount time.Duration, peers []*world.Machine) *world.Fault {
	switch kind {
	case world.SlowNetwork:
		return m.SlowNetwork(amount, peers...)
	case world.LateData:
		return m.SendLate(amount, peers...)
	case world.SlowDisk:
		return m.Disk().Slow(amount)
	case world.NoDescriptors:
		return m.Disk().ExhaustDescriptors()
	case world.LostReply:
		return m.LoseMetadataReplies()
	case world.LateRequest:
		return m.DelayMetadataRequests(amount)
	case world.MetadataCutOff:
		return m.CutOffMetadata()
	case world.SlowMetadata:
		return m.SlowMetadata(amount)
	case world.LateWatch:
		return m.HoldWatches()
	case world.ClockDrift:
		return m.DriftClock(amount.Microseconds())
	case world.ClockSkew:
		return m.SkewClock(amount)
	case world.CacheUnreliable:
		return m.DisableCache()
	}
	panic("a step of kind " + kind + " passed validation and cannot be played")
}

func (n *nemesis) endLater(step Step, fault *world.Fault) { n.later(step.For, fault.End) }

func (n *nemesis) pause(target *process, step Step) {
	fault, life := target.machine.Pause(), target.life
	n.later(step.For, func() {
		outlasted := !target.isClient() && time.Duration(step.For) > leaseTime(n.settings)
		if outlasted && fault.Fired() && target.life == life {
			n.world.Count(PausePastLease, target.machine.Name())
		}
		fault.End()
	})
}

func (n *nemesis) resolve(p *playing, names []string) []*process {
	var found []*process
	for _, name := range names {
		target := n.byName[name]
		switch name {
		case groupOwner:
			target = p.owner
		case groupSuccessor:
			target = n.lastWriter(p.owner)
		case groupTripper:
			target = p.tripper
		}
		if !slices.Contains(found, target) {
			found = append(found, target)
		}
	}
	return found
}

// lastWriter is the broker that last sent anything to a bookie, and so is likely to own a busy topic.
func (n *nemesis) lastWriter(except *process) *process {
	best, latest := n.brokers[0], time.Duration(-1)
	for _, broker := range n.brokers {
		for _, bookie := range n.bookies {
			if at := broker.machine.LastSentTo(bookie.machine); at > latest && broker != except {
				best, latest = broker, at
			}
		}
	}
	return best
}

func machinesOf(processes []*process) []*world.Machine {
	machines := make([]*world.Machine, len(processes))
	for i, p := range processes {
		machines[i] = p.machine
	}
	return machines
}
