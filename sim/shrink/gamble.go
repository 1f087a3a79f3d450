package shrink

import (
	"slices"

	"geminga/sim"
	"geminga/sim/workload"
)

// gamble makes a random cut in whatever is most of the plan. It gets out of corners where no single
// removal keeps the failure.
func (s *shrinker) gamble() {
	faults, operations := bulkOf(SizeOf(s.Plan))
	p := clone(s.Plan)
	if s.rand.Float64()*(faults+operations) >= faults {
		s.cutOperations(&p)
	} else if s.cutFaults(&p); s.rand.IntN(2) == 0 {
		s.addMessages(&p)
	}
	if bulk(p) >= bulk(s.Plan) {
		s.spent += tryCost
		return
	}
	s.vary(&p)
	s.adopt(p)
}

// addMessages trades a fault for traffic, which a race needs if it is to be met by chance.
func (s *shrinker) addMessages(p *sim.Plan) {
	var bursts []*workload.Burst
	for _, c := range p.Workload.Clients {
		for _, producer := range c.Producers {
			for i := range producer.Bursts {
				bursts = append(bursts, &producer.Bursts[i])
			}
		}
	}
	for range min(len(bursts), 3) {
		b := bursts[s.rand.IntN(len(bursts))]
		before := *b
		if spread(b, b.Messages+1+s.rand.IntN(2*faultWeight)); s.rand.IntN(2) == 0 {
			b.Gap = 5 << s.rand.IntN(8)
		}
		if bulk(*p) >= bulk(s.Plan) {
			*b = before
		}
	}
}

// dropOneFault needs a plan that has one.
func (s *shrinker) dropOneFault(p *sim.Plan) {
	n := s.rand.IntN(SizeOf(*p).Faults)
	for i := range p.Incidents {
		if n -= len(p.Incidents[i].Steps); n < 0 {
			s.dropStep(&p.Incidents[i])
			return
		}
	}
	dropActionsOf(p, n, n+1)
}

func (s *shrinker) cutFaults(p *sim.Plan) {
	end, actions := lastOf(p.Incidents), len(p.Workload.Actions)
	if s.rand.IntN(SizeOf(*p).Faults) < actions {
		first := s.rand.IntN(actions)
		dropActionsOf(p, first, first+1)
		return
	}
	p.Incidents = slices.DeleteFunc(p.Incidents, isEmpty)
	chosen := s.rand.IntN(len(p.Incidents))
	switch s.rand.IntN(6) {
	case 0:
		p.Incidents = p.Incidents[chosen : chosen+1]
	case 1:
		s.retell(p, chosen, p.Incidents[chosen:chosen+1])
	case 2:
		s.retell(p, chosen, slices.Delete(slices.Clone(p.Incidents), chosen, chosen+1))
	default:
		s.dropStep(&p.Incidents[chosen])
	}
	p.Incidents = lastUntil(p.Incidents, end)
}

// retell has a fresh story take the place of some incidents, at the time of the chosen one. The same
// bug often has a shorter story than the one that found it.
func (s *shrinker) retell(p *sim.Plan, chosen int, kept []sim.Incident) {
	steps, err := p.DrawStory(s.rand)
	if err != nil {
		return
	}
	told, before := sim.Incident{At: p.Incidents[chosen].At, Steps: steps}, SizeOf(*p).Faults
	if s.rand.IntN(2) == 0 {
		kept = nil
	}
	p.Incidents = slices.Clone(kept)
	for len(told.Steps) > 0 && SizeOf(*p).Faults+len(told.Steps) >= before {
		s.dropStep(&told)
	}
	p.Incidents = append(p.Incidents, told)
}

func (s *shrinker) dropStep(incident *sim.Incident) {
	incident.Steps = withoutStep(incident.Steps, s.rand.IntN(len(incident.Steps)))
}

// cutOperations thins some of each script, and keeps the time that it takes.
func (s *shrinker) cutOperations(p *sim.Plan) {
	odds := 1 << s.rand.IntN(3)
	for i := range p.Workload.Clients {
		c := &p.Workload.Clients[i]
		for j := range c.Producers {
			c.Producers[j].Bursts = s.thinBursts(c.Producers[j].Bursts, odds)
		}
		for j := range c.Consumers {
			c.Consumers[j].Visits = s.mergeVisits(c.Consumers[j].Visits, 2*odds)
		}
		for j := range c.Readers {
			c.Readers[j].Visits = s.mergeVisits(c.Readers[j].Visits, 2*odds)
		}
		for j := range c.Transactors {
			c.Transactors[j].Transactions = s.thinTransactions(c.Transactors[j].Transactions, 2*odds)
		}
		c.Consumers, c.Readers = sample(s, c.Consumers, 12*odds), sample(s, c.Readers, 6*odds)
	}
}

// sample removes about one element in so many.
func sample[T any](s *shrinker, list []T, odds int) []T {
	return slices.DeleteFunc(list, func(T) bool { return s.rand.IntN(odds) == 0 })
}

func (s *shrinker) thinBursts(bursts []workload.Burst, odds int) []workload.Burst {
	const bytesMax = 6 << 10 // Of the largest messages that a workload draws.
	for i := len(bursts) - 1; i >= 0; i-- {
		switch b := &bursts[i]; {
		case b.Messages > 1 && s.rand.IntN(odds) == 0:
			before := b.Messages
			// Fewer and larger messages still fill ledgers and segments.
			if spread(b, 1+s.rand.IntN(b.Messages-1)); s.rand.IntN(4) == 0 {
				b.BytesMax = max(b.BytesMax, min((b.BytesMax+100)*before/b.Messages, bytesMax))
			}
		case b.Messages <= 1 && len(bursts) > 1 && s.rand.IntN(2*odds) == 0:
			if i+1 < len(bursts) {
				bursts[i+1].Pause += b.Pause + b.Gap
			}
			bursts = slices.Delete(bursts, i, i+1)
		}
	}
	return bursts
}

func (s *shrinker) thinTransactions(transactions []workload.Transaction, odds int) []workload.Transaction {
	for i := len(transactions) - 1; i >= 0; i-- {
		t := &transactions[i]
		if s.rand.IntN(2*odds) > 0 {
			t.Moves, t.Races, t.Late = sample(s, t.Moves, 2*odds), sample(s, t.Races, 2*odds), sample(s, t.Late, 2*odds)
			continue
		}
		if i+1 < len(transactions) {
			transactions[i+1].Pause += t.Pause + t.Hold
		}
		transactions = slices.Delete(transactions, i, i+1)
	}
	return transactions
}

func (s *shrinker) mergeVisits(visits []workload.Visit, odds int) []workload.Visit {
	for i := len(visits) - 1; i > 0; i-- {
		if s.rand.IntN(odds) == 0 {
			visits[i-1].Length += visits[i].Pause + visits[i].Length
			visits = slices.Delete(visits, i, i+1)
		}
	}
	return visits
}
