package sim

import (
	"slices"
	"time"

	"geminga/sim/draw"
	"geminga/sim/world"
)

// storageIncidents are drawn apart from the others, and overlap them. A third of the seeds have none.
func (s *scheduler) storageIncidents(span time.Duration) (incidents []Incident) {
	at := func() Duration { return s.within(span * 3 / 4) }
	for _, spare := range s.spares {
		incidents = append(incidents, Incident{At: at(), Steps: []Step{{Kind: joinKind(s.roster, spare), On: []string{spare}}}})
	}
	if s.IntN(3) == 0 {
		return incidents
	}
	kinds := subset(s.Rand, s.storageKinds(), 1)
	for range 2 + s.IntN(7) {
		incidents = append(incidents, Incident{At: at(), Steps: s.storageStory(draw.Pick(s.Rand, kinds...))})
	}
	return incidents
}

func (s *scheduler) storageKinds() []world.FaultKind {
	kinds := []world.FaultKind{world.FailedSync, world.FullDisk, world.NoDescriptors}
	if s.standalone {
		return kinds
	}
	return append(kinds, world.BitRot, world.BitRot, world.MisdirectedWrite, world.ReadError, world.LostFile, world.Wipe, BookieLost, Decommission)
}

func joinKind(names roster, spare string) world.FaultKind {
	if slices.Contains(names.bookies, spare) {
		return BookieJoins
	}
	return BrokerJoins
}

// storageStory surrounds a fault with those that make it matter: a copy that lags before it, and
// after it a restart that finds the damage or a recovery that depends on the answer. The repair that
// follows may find one of its bookies out of reach.
func (s *scheduler) storageStory(kind world.FaultKind) (steps []Step) {
	fault := s.storageStep(kind)
	if kind == world.BitRot && s.IntN(5) == 0 {
		return s.loneCopy(fault)
	}
	if destroysData(kind) && s.IntN(2) == 0 {
		steps = append(steps, Step{Kind: world.Partition, On: s.oneOf(s.bookies), Peers: s.brokers, For: s.brief()})
		fault.After = steps[0].For * 3 / 4
	}
	steps = append(steps, fault)
	if s.IntN(2) == 0 {
		steps = append(steps, s.crash(fault.On).after(draw.Pick(s.Rand, s.instant(), s.brief()), draw.Pick(s.Rand, "", "", s.trigger())))
	}
	if s.IntN(2) == 0 {
		steps = append(steps, s.crash([]string{groupOwner}).after(draw.Pick(s.Rand, s.instant(), s.brief()), ""))
	}
	if (destroysData(kind) || kind == Decommission) && s.IntN(2) == 0 {
		trouble := s.step(draw.Pick(s.Rand, world.Kill, world.Pause, world.Partition))
		if trouble.On, trouble.For = s.oneOf(s.bookies), s.pastLease(); trouble.Peers != nil {
			trouble.Peers = s.brokers
		}
		steps = append(steps, trouble.after(s.length(), ""))
	}
	return steps
}

// loneCopy damages the one bookie that brokers can still reach, which alone has the newest entries.
func (s *scheduler) loneCopy(fault Step) []Step {
	others := slices.DeleteFunc(slices.Clone(s.bookies), func(name string) bool { return name == fault.On[0] })
	fault.After = s.between(300*time.Millisecond, time.Second)
	return []Step{{Kind: world.Partition, On: others, Peers: s.brokers, For: s.between(2*time.Second, 5*time.Second)}, fault}
}

func (s *scheduler) storageStep(kind world.FaultKind) Step {
	step := Step{Kind: kind, On: s.oneOf(s.bookies)}
	switch kind {
	case world.BitRot:
		step.Bytes = draw.Pick[int64](s.Rand, 1, 1, 8, 512, 4096)
	case world.ReadError:
		step.Bytes, step.For = draw.Pick[int64](s.Rand, 0, 512), s.length()
	case world.MisdirectedWrite, world.NoDescriptors, world.LostFile:
		step.For = s.length()
	case world.FailedSync:
		step.On, step.For = draw.Pick(s.Rand, step.On, s.someOf(s.bookies), s.bookies), s.length()
	case world.FullDisk:
		step.On, step.For = draw.Pick(s.Rand, step.On, s.someOf(s.bookies), s.bookies), draw.Pick(s.Rand, s.length(), s.pastLease())
		step.Bytes = draw.Pick[int64](s.Rand, 0, 100, 4<<10, 24<<10, 300<<10, 32<<20)
	case world.Wipe:
		step.For = s.length()
	}
	return step
}
