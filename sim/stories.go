package sim

import (
	"slices"
	"time"

	"geminga/sim/draw"
	"geminga/sim/world"
)

// A story draws the steps of one incident. Independent faults seldom meet in the short windows where
// replication protocols break, so each story steers towards one family of such meetings.
type story func() []Step

func (s *scheduler) possibleStories() []story {
	stories := []story{s.blackout, s.ambush, s.ambush, s.crashLoop, s.rollingRestart, s.clientTrouble}
	if !s.standalone {
		stories = append(stories, s.unsureMetadata, s.bookieTrouble)
	}
	if len(s.bookies) > 3 { // Only these clusters can replace a bookie under a writer.
		stories = append(stories, s.frontRunner, s.frontRunner, s.frontRunner)
	}
	if len(s.brokers) > 1 { // It has the most variants.
		stories = append(stories, slices.Repeat([]story{s.zombie}, 6)...)
	}
	return stories
}

func (s *scheduler) single() []Step { return []Step{s.step(draw.Pick(s.Rand, s.kinds...))} }

// storm is a few unrelated faults in quick succession.
func (s *scheduler) storm() []Step {
	steps := make([]Step, 2+s.IntN(3))
	for i := range steps {
		steps[i] = s.step(draw.Pick(s.Rand, s.kinds...))
		steps[i].After = draw.Pick(s.Rand, s.instant(), s.brief())
	}
	return steps
}

func (s *scheduler) trigger() Trigger { return draw.Pick(s.Rand, triggers()...) }

func (s *scheduler) crash(on []string) Step {
	return Step{Kind: draw.Pick(s.Rand, world.Kill, world.PowerLoss), On: on, For: s.brief()}
}

func (step Step) after(wait Duration, trigger Trigger) Step {
	step.After, step.When = wait, trigger
	return step
}

// perhapsSlowDisks widens the gap between written and synced.
func (s *scheduler) perhapsSlowDisks() []Step {
	if s.IntN(2) == 0 {
		return nil
	}
	return []Step{{Kind: world.SlowDisk, On: s.bookies, Amount: s.between(10*time.Millisecond, 400*time.Millisecond), For: s.length()}}
}

// blackout cuts the power of many servers in the middle of a write. A kill just before leaves data
// that the next process can read and that is still not durable.
func (s *scheduler) blackout() []Step {
	steps := s.perhapsSlowDisks()
	on := draw.Pick(s.Rand, s.servers(), s.servers(), s.bookies, s.someOf(s.servers()))
	if s.IntN(4) == 0 {
		steps = append(steps, Step{Kind: world.Kill, On: on, For: s.instant()}.after(s.instant(), OnDiskWrite))
	}
	cut := Step{Kind: world.PowerLoss, On: on, For: s.brief()}
	return append(steps, cut.after(draw.Pick(s.Rand, s.instant(), s.brief()), draw.Pick(s.Rand, OnDiskWrite, OnDiskWrite, OnDirectoryChange, s.trigger())))
}

// ambush stops a server just as it has done something that has a second half.
func (s *scheduler) ambush() []Step {
	steps := s.perhapsSlowDisks()
	on := draw.Pick(s.Rand, []string{groupTripper}, []string{groupOwner})
	stop := s.crash(on)
	if s.IntN(5) == 0 {
		stop = Step{Kind: world.Pause, On: on, For: s.pastLease()}
	}
	return append(steps, stop.after(s.instant(), s.trigger()))
}

// crashLoop crashes a server, and then whoever is recovering from that.
func (s *scheduler) crashLoop() []Step {
	on := s.server()
	steps := []Step{s.crash(on).after(0, draw.Pick(s.Rand, "", OnDiskWrite))}
	for range 1 + s.IntN(3) {
		restarted := steps[len(steps)-1].For
		if s.IntN(2) == 0 {
			steps = append(steps, s.crash(on).after(restarted+s.instant(), ""))
		} else {
			steps = append(steps, s.crash([]string{groupTripper}).after(restarted, draw.Pick(s.Rand, OnMark, OnMetadataWrite, OnDirectoryChange)))
		}
	}
	return steps
}

func (s *scheduler) rollingRestart() []Step {
	var steps []Step
	for _, name := range subset(s.Rand, s.servers(), 2) {
		steps = append(steps, Step{After: s.brief(), Kind: draw.Pick(s.Rand, CleanStop, CleanStop, world.Kill), On: []string{name}, For: s.brief()})
	}
	return steps
}

// clientTrouble leaves brokers with stale attachments, and clients with requests of unknown fate.
func (s *scheduler) clientTrouble() []Step {
	if len(s.clients) == 0 {
		return s.single()
	}
	steps := s.perhapsSlowDisks()
	for range 1 + s.IntN(3) {
		step := s.step(draw.Pick(s.Rand, world.Kill, world.PowerLoss, world.Reset, world.LateData, world.LateData, world.BlackHole, world.Pause))
		if step.On = s.someOf(s.clients); step.Peers != nil {
			step.Peers = s.brokers
		}
		steps = append(steps, step.after(s.brief(), ""))
	}
	return steps
}

// unsureMetadata makes writes end in "unknown" while something forces a burst of them.
func (s *scheduler) unsureMetadata() []Step {
	unsure := s.step(draw.Pick(s.Rand, world.LostReply, world.LateRequest))
	unsure.On, unsure.For = s.servers(), s.pastLease()
	cause := s.step(draw.Pick(s.Rand, world.Kill, CleanStop, world.LeaseExpiry))
	cause.On = s.server()
	return []Step{unsure, cause.after(s.brief(), "")}
}

// bookieTrouble lets the copies of a ledger drift apart, and then takes away its writer.
func (s *scheduler) bookieTrouble() []Step {
	var steps []Step
	for range 1 + s.IntN(3) {
		step := s.step(draw.Pick(s.Rand, world.Kill, world.PowerLoss, world.Pause, world.Partition, world.OneWayPartition, world.SlowDisk))
		if step.On = s.oneOf(s.bookies); step.Peers != nil {
			step.Peers = s.someOf(s.brokers)
		}
		steps = append(steps, step.after(s.brief(), ""))
	}
	return append(steps, s.crash([]string{groupOwner}).after(s.brief(), draw.Pick(s.Rand, "", s.trigger())))
}

// frontRunner takes away the one bookie that is ahead of the rest, with entries that only it has.
func (s *scheduler) frontRunner() []Step {
	ahead := s.oneOf(s.bookies)
	rest := slices.DeleteFunc(slices.Clone(s.bookies), func(name string) bool { return name == ahead[0] })
	lead, down := s.between(300*time.Millisecond, time.Second), s.between(500*time.Millisecond, 3*time.Second)
	return []Step{
		{Kind: world.Partition, On: rest, Peers: s.brokers, For: lead + down},
		{After: lead, Kind: draw.Pick(s.Rand, world.Kill, world.Kill, world.PowerLoss), On: ahead, For: down},
	}
}

// zombie makes a broker lose its topics without knowing it. Some of its clients stay with it while
// the others go to its successor, and bookies may restart meanwhile.
func (s *scheduler) zombie() []Step {
	owner := []string{groupOwner}
	noticed := draw.Pick(s.Rand, s.instant(), s.instant(), s.instant(), Duration(s.lease))
	takeover := s.between(150*time.Millisecond, 1200*time.Millisecond)
	hold := noticed + takeover + s.between(100*time.Millisecond, 1600*time.Millisecond)
	span := hold + s.between(500*time.Millisecond, s.lease)
	steps := append(s.blind(owner, hold, span), Step{After: noticed, Kind: world.LeaseExpiry, On: owner})
	if len(s.clients) > 0 {
		leavers := draw.Pick(s.Rand, s.oneOf(s.clients), s.oneOf(s.clients), s.someOf(s.clients))
		reset := Step{Kind: world.Reset, On: leavers, Peers: owner}
		steps = append(steps, draw.Pick(s.Rand, reset, Step{Kind: world.Kill, On: leavers, For: s.instant()}))
		if s.IntN(2) == 0 {
			steps = append(steps, Step{Kind: world.Partition, On: leavers, Peers: owner, For: span})
		}
	}
	switch s.IntN(4) {
	case 0, 1:
		restart := s.crash(draw.Pick(s.Rand, s.bookies, s.bookies, s.someOf(s.bookies)))
		restart.For = s.instant()
		steps = append(steps, restart.after(takeover, ""))
	case 2:
		other := draw.Pick(s.Rand, s.step(draw.Pick(s.Rand, s.kinds...)), s.crash([]string{groupSuccessor}))
		steps = append(steps, other.after(s.brief(), s.trigger()))
	}
	return steps
}

// blind keeps a broker from learning what has happened to its lease, or makes its metadata writes land
// late. It may hold back its other writes too, so that no fence tells it either.
func (s *scheduler) blind(broker []string, hold, span Duration) []Step {
	var steps []Step
	switch s.IntN(7) {
	case 0, 1, 2:
		steps = append(steps, Step{When: draw.Pick(s.Rand, "", OnMetadataWrite, s.trigger()), Kind: world.Pause, On: broker, For: hold})
	case 3:
		steps = append(steps, Step{Kind: world.OneWayPartition, On: broker, Peers: draw.Pick(s.Rand, s.bookies, s.someOf(s.bookies)), For: hold})
	case 4: // The two owners reach the copies in different orders.
		steps = append(steps, Step{Kind: world.SlowNetwork, On: s.brokers, Peers: s.someOf(s.bookies), Amount: s.brief(), For: span})
	}
	cutOff := Step{Kind: world.MetadataCutOff, On: broker, For: span}
	return append(steps, draw.Pick(s.Rand, cutOff, cutOff,
		Step{Kind: world.LateWatch, On: broker, For: span},
		Step{Kind: draw.Pick(s.Rand, world.SlowMetadata, world.LateRequest), On: broker, For: span, Amount: hold}))
}
