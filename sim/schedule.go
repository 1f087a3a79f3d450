package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"geminga/sim/draw"
	"geminga/sim/workload"
	"geminga/sim/world"
)

// scheduler draws one seed's incidents.
type scheduler struct {
	*rand.Rand
	roster
	lease time.Duration
	kinds []world.FaultKind // The subset that this seed uses on their own.
}

func drawIncidents(r *rand.Rand, names roster, clients workload.Plan, lease time.Duration) []Incident {
	span := clients.Duration()
	s := &scheduler{Rand: r, roster: names, lease: lease}
	s.kinds = subset(r, s.possibleKinds(), 4)
	draw := s.chaos
	if r.IntN(5) < 2 {
		draw = s.drill
	}
	incidents := append(draw(span), s.traps(span, trapMarks(clients.UsesTransactions()))...)
	if clients.UsesTransactions() || clients.HasBank() {
		incidents = append(incidents, s.desertions(span)...)
	}
	incidents = append(incidents, s.storageIncidents(span)...)
	sortByTime(incidents)
	return incidents
}

// DrawStory draws the steps of one more incident, which favours the kinds of fault that the plan has.
func (p Plan) DrawStory(r *rand.Rand) ([]Step, error) {
	settings, err := p.Shape.settings(p.Settings)
	if err != nil {
		return nil, err
	}
	s := &scheduler{Rand: r, roster: p.roster(), lease: leaseTime(settings), kinds: []world.FaultKind{world.Kill}}
	stories := []story{s.single, s.storm, draw.Pick(r, s.possibleStories()...), draw.Pick(r, s.possibleStories()...)}
	for _, incident := range p.Incidents {
		for _, step := range incident.Steps {
			switch {
			case slices.Contains(s.possibleKinds(), step.Kind):
				s.kinds = append(s.kinds, step.Kind)
			case slices.Contains(s.storageKinds(), step.Kind):
				stories = append(stories, func() []Step { return s.storageStory(step.Kind) })
			}
		}
	}
	return draw.Pick(r, stories...)(), nil
}

// traps crash whoever reaches a mark. Most marks are not reached in a given run, so there are many.
// A common mark springs its trap at once, and a rare one has the rest of the run to do so.
func (s *scheduler) traps(span time.Duration, marks []string) []Incident {
	traps := make([]Incident, draw.Pick(s.Rand, 0, 5, 10, 20))
	for i := range traps {
		at := s.within(span * 2 / 3)
		traps[i] = Incident{At: at, Mark: draw.Pick(s.Rand, marks...), Steps: []Step{s.crash([]string{groupTripper})}}
	}
	return traps
}

// desertions crash clients, which leaves their work half done.
func (s *scheduler) desertions(span time.Duration) []Incident {
	incidents := make([]Incident, s.IntN(5))
	for i := range incidents {
		incidents[i] = Incident{At: s.within(span), Steps: []Step{s.crash(s.oneOf(s.clients))}}
	}
	return incidents
}

// drill tells one story again and again, each time on a cluster that has mostly recovered. In a chaos,
// other faults often stop the traffic that a story needs.
func (s *scheduler) drill(span time.Duration) []Incident {
	tell := draw.Pick(s.Rand, s.possibleStories()...)
	incidents := make([]Incident, 6+s.IntN(7))
	slot := span / time.Duration(len(incidents))
	for i := range incidents {
		at := time.Duration(i)*slot + time.Duration(s.Int64N(int64(slot/2)+1))
		incidents[i] = Incident{At: rounded(Duration(at)), Steps: tell()}
	}
	return incidents
}

// chaos lets several stories, and faults of the seed's kinds, fall where they will.
func (s *scheduler) chaos(span time.Duration) []Incident {
	r := s.Rand
	stories := append(subset(r, s.possibleStories(), 2), s.single, s.single, s.storm, s.storm)
	incidents := make([]Incident, 6+r.IntN(10))
	for i := range incidents {
		at := Duration(r.Int64N(int64(span) + 1))
		if i > 0 && r.IntN(4) == 0 { // Strikes while the cluster is still dealing with the last.
			at = incidents[i-1].At + s.brief()
		}
		incidents[i] = Incident{At: rounded(at), Steps: draw.Pick(r, stories...)()}
	}
	return incidents
}

// subset keeps at least the given number of the items, or all if there are fewer.
func subset[T any](r *rand.Rand, items []T, atLeast int) []T {
	items = slices.Clone(items)
	r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	atLeast = min(atLeast, len(items))
	return items[:atLeast+r.IntN(len(items)-atLeast+1)]
}

func (s *scheduler) possibleKinds() []world.FaultKind {
	if !s.standalone {
		return passingKinds()
	}
	// A store inside the process cannot be out of reach.
	return slices.DeleteFunc(passingKinds(), func(kind world.FaultKind) bool {
		return slices.Contains([]world.FaultKind{
			world.LostReply, world.LateRequest, world.MetadataOutage, world.MetadataCutOff, world.LeaseExpiry,
		}, kind)
	})
}

func rounded(d Duration) Duration { return Duration(time.Duration(d).Round(10 * time.Microsecond)) }

// within draws a moment of the span.
func (s *scheduler) within(span time.Duration) Duration {
	return rounded(Duration(s.Int64N(int64(span) + 1)))
}

// between draws a time, with each doubling about as likely as the next.
func (s *scheduler) between(shortest, longest time.Duration) Duration {
	doublings := 0
	for shortest<<(doublings+1) < longest {
		doublings++
	}
	low := shortest << s.IntN(doublings+1)
	return rounded(Duration(low) + Duration(s.Int64N(int64(max(min(2*low, longest)-low, 0))+1)))
}

func (s *scheduler) instant() Duration { return s.between(100*time.Microsecond, 30*time.Millisecond) }

func (s *scheduler) brief() Duration { return s.between(5*time.Millisecond, time.Second) }

func (s *scheduler) pastLease() Duration { return s.between(s.lease*5/4, s.lease*5/2) }

func (s *scheduler) length() Duration {
	if s.IntN(4) == 0 {
		return s.pastLease()
	}
	return s.between(20*time.Millisecond, 3*time.Second)
}

func (s *scheduler) oneOf(names []string) []string { return []string{draw.Pick(s.Rand, names...)} }

func (s *scheduler) someOf(names []string) []string {
	some := subset(s.Rand, names, 1)
	slices.Sort(some)
	return some
}

func (s *scheduler) broker() []string {
	if s.IntN(3) == 0 {
		return s.oneOf(s.brokers)
	}
	return []string{groupOwner}
}

func (s *scheduler) server() []string {
	if s.IntN(2) == 0 {
		return s.oneOf(s.bookies)
	}
	return s.broker()
}

func (s *scheduler) anyone() []string {
	if len(s.clients) > 0 && s.IntN(4) == 0 {
		return s.oneOf(s.clients)
	}
	return s.server()
}

func (s *scheduler) peers() []string {
	switch s.IntN(3) {
	case 0:
		return s.everyone()
	case 1:
		return s.someOf(s.everyone())
	default:
		return slices.Concat(s.brokers, s.oneOf(s.everyone()))
	}
}

func (s *scheduler) signed(d Duration) Duration { return d * Duration(draw.Pick(s.Rand, -1, 1)) }

// step draws a fault of one kind, with a target that can suffer from it.
func (s *scheduler) step(kind world.FaultKind) Step {
	step := Step{Kind: kind, On: s.anyone(), For: s.length()}
	switch kind {
	case world.Reset, world.BlackHole:
		step.Peers, step.For = s.peers(), 0
	case world.Partition:
		step.Peers = s.peers()
	case world.OneWayPartition:
		if step.Peers = s.peers(); s.IntN(2) == 0 {
			step.On, step.Peers = step.Peers, step.On
		}
	case world.SlowNetwork:
		step.Peers, step.Amount = s.peers(), s.brief()
	case world.LateData:
		step.Peers, step.Amount = s.peers(), s.length()
	case world.SlowDisk:
		step.On, step.Amount = s.someOf(s.bookies), s.brief()
	case world.CacheUnreliable:
		step.On, step.For = s.bookies, s.pastLease()
	case world.LostReply, world.LateWatch, world.MetadataCutOff:
		step.On = s.server()
	case world.LateRequest, world.SlowMetadata:
		step.On, step.Amount = s.server(), s.brief()
	case world.LeaseExpiry:
		step.On, step.For = s.server(), 0
	case world.MetadataOutage:
		step.On = nil
	case world.CompactedWatch:
		step.On, step.For = nil, 0
	case world.ClockDrift:
		step.Amount, step.For = s.signed(s.between(time.Millisecond, 300*time.Millisecond)), 4*s.pastLease()
	case world.ClockSkew:
		step.Amount, step.For = s.signed(s.between(time.Millisecond, time.Minute)), 4*s.pastLease()
	case world.ClockJump:
		step.Amount, step.For = s.signed(s.between(time.Second, 48*time.Hour)), 0
	}
	return step
}
