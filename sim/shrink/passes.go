package shrink

import (
	"slices"
	"strconv"
	"strings"

	"geminga/sim"
	"geminga/sim/errand"
	"geminga/sim/workload"
)

// pass goes from what makes a run dear to what only makes a plan long.
func (s *shrinker) pass() {
	thin(s, func(p *sim.Plan) *[]errand.Errand { return &p.Errands }, nil)
	s.dropGeo()
	s.dropIdleTraps()
	s.dropEnd()
	s.attempt(hasten)
	s.dropTopics()
	s.attempt(dropIdleMoves)
	s.dropIncidents()
	s.dropActions()
	s.dropStretches()
	each(s, clients, s.dropScripts)
	s.dropClients()
	s.halveMessages()
	s.shortenGeo()
	each(s, incidents, func(incident func(*sim.Plan) *sim.Incident) {
		thin(s, func(p *sim.Plan) *[]sim.Step { return &incident(p).Steps },
			func(gone sim.Step, next *sim.Step) { next.After += gone.After })
	})
	each(s, clients, s.shortenScripts)
	s.dropServers()
	s.dropDetails()
}

// lastUntil keeps the time of faults from ending early, which would hurry the scripts and stop the
// operator. An incident with no steps does that.
func lastUntil(incidents []sim.Incident, end sim.Duration) []sim.Incident {
	incidents = slices.DeleteFunc(incidents, isEmpty)
	if end > lastOf(incidents) {
		incidents = append(incidents, sim.Incident{At: end})
	}
	return incidents
}

func lastOf(incidents []sim.Incident) (at sim.Duration) {
	for _, incident := range incidents {
		at = max(at, incident.At)
	}
	return at
}

func isEmpty(incident sim.Incident) bool { return len(incident.Steps) == 0 }

// dropIdleTraps removes at once all those that never sprang.
func (s *shrinker) dropIdleTraps() {
	s.attempt(func(p *sim.Plan) {
		end := lastOf(p.Incidents)
		p.Incidents = lastUntil(slices.DeleteFunc(p.Incidents, func(incident sim.Incident) bool {
			crashes, wasSet := s.Result.CrashesAtMarks[incident.Mark]
			return wasSet && crashes == 0 && incident.Mark != sim.ForwardedMark
		}), end)
	})
}

// dropIncidents is thin, but for keeping the time.
func (s *shrinker) dropIncidents() {
	count := func() int { return len(slices.DeleteFunc(slices.Clone(s.Plan.Incidents), isEmpty)) }
	s.pieces(count, func(p *sim.Plan, first, end int) {
		last := lastOf(p.Incidents)
		p.Incidents = lastUntil(slices.Delete(slices.DeleteFunc(p.Incidents, isEmpty), first, end), last)
	})
}

func (s *shrinker) dropActions() {
	s.pieces(func() int { return len(s.Plan.Workload.Actions) }, dropActionsOf)
}

// dropActionsOf has a topic start with the partitions that it is no longer given.
func dropActionsOf(p *sim.Plan, first, end int) {
	w := &p.Workload
	for _, gone := range w.Actions[first:end] {
		if end < len(w.Actions) {
			w.Actions[end].Pause += gone.Pause
		}
		i := slices.IndexFunc(w.Topics, func(t workload.Topic) bool { return t.Name == gone.Topic })
		if gone.Kind == workload.PartitionIncrease && i >= 0 {
			w.Topics[i].Partitions++
		}
	}
	w.Actions = slices.Delete(w.Actions, first, end)
}

// dropTopics removes a topic with all that uses it, which is often several scripts of several clients.
func (s *shrinker) dropTopics() {
	for _, topic := range s.Plan.Workload.Topics {
		if len(s.Plan.Workload.Topics) > 1 {
			s.attempt(func(p *sim.Plan) { dropTopic(&p.Workload, topic.Name) })
		}
	}
}

func dropTopic(w *workload.Plan, topic string) {
	gone := func(name string) bool { return name == topic || strings.HasPrefix(name, topic+"-partition-") }
	subscribes := func(s workload.Subscription) bool { return gone(s.Topic) }
	produces := func(p workload.Producer) bool { return gone(p.Topic) }
	w.Topics = slices.DeleteFunc(w.Topics, func(t workload.Topic) bool { return gone(t.Name) })
	w.Subscriptions = slices.DeleteFunc(w.Subscriptions, subscribes)
	for i := len(w.Actions) - 1; i >= 0; i-- {
		if action := w.Actions[i]; gone(action.Topic) {
			if w.Actions = slices.Delete(w.Actions, i, i+1); i < len(w.Actions) {
				w.Actions[i].Pause += action.Pause
			}
		}
	}
	for i := range w.Clients {
		c := &w.Clients[i]
		c.Producers = slices.DeleteFunc(c.Producers, produces)
		c.Consumers = slices.DeleteFunc(c.Consumers, func(c workload.Consumer) bool { return subscribes(c.Subscription) })
		c.Readers = slices.DeleteFunc(c.Readers, func(r workload.Reader) bool { return gone(r.Topic) })
		for j := range c.Transactors {
			t := &c.Transactors[j]
			t.Inputs, t.Outputs = slices.DeleteFunc(t.Inputs, subscribes), slices.DeleteFunc(t.Outputs, produces)
		}
	}
}

func incidents(p *sim.Plan) *[]sim.Incident { return &p.Incidents }

func clients(p *sim.Plan) *[]workload.Client { return &p.Workload.Clients }

func (s *shrinker) dropClients() {
	for i := len(s.Plan.Workload.Clients) - 1; i >= 0; i-- {
		s.attempt(func(p *sim.Plan) {
			p.Workload.Clients = slices.Delete(p.Workload.Clients, i, i+1)
			renumber(p, "client", i+1)
		})
	}
}

func (s *shrinker) dropServers() {
	for n := s.Plan.Shape.Brokers; n > 0; n-- {
		s.attempt(func(p *sim.Plan) {
			p.Shape.Brokers--
			renumber(p, "broker", n)
		})
	}
	// With fewer bookies than copies a cluster is stuck for a reason of its own.
	for n := s.Plan.Shape.Bookies; n > 0 && s.Plan.Shape.Bookies > bookiesMin; n-- {
		s.attempt(func(p *sim.Plan) {
			p.Shape.Bookies--
			renumber(p, "bookie", n)
		})
	}
}

const bookiesMin = 3

// renumber takes a machine out of the faults, and moves up those of its role that came after it.
func renumber(p *sim.Plan, role string, gone int) {
	rename := func(names []string) (kept []string) {
		for _, name := range names {
			number, err := strconv.Atoi(strings.TrimPrefix(name, role+"-"))
			if err == nil && number > gone {
				name = role + "-" + strconv.Itoa(number-1)
			}
			if err != nil || number != gone {
				kept = append(kept, name)
			}
		}
		return kept
	}
	for i := range p.Incidents {
		steps := p.Incidents[i].Steps
		for j := len(steps) - 1; j >= 0; j-- {
			old := steps[j]
			steps[j].On, steps[j].Peers = rename(old.On), rename(old.Peers)
			// An empty list would mean something else.
			if len(old.On) > 0 && len(steps[j].On) == 0 || len(old.Peers) > 0 && len(steps[j].Peers) == 0 {
				steps = withoutStep(steps, j)
			}
		}
		p.Incidents[i].Steps = steps
	}
}

// withoutStep leaves the later steps at the times that they had.
func withoutStep(steps []sim.Step, i int) []sim.Step {
	if i+1 < len(steps) {
		steps[i+1].After += steps[i].After
	}
	return slices.Delete(steps, i, i+1)
}

func (s *shrinker) dropScripts(client func(*sim.Plan) *workload.Client) {
	thin(s, func(p *sim.Plan) *[]workload.Producer { return &client(p).Producers }, nil)
	thin(s, func(p *sim.Plan) *[]workload.Consumer { return &client(p).Consumers }, nil)
	thin(s, func(p *sim.Plan) *[]workload.Reader { return &client(p).Readers }, nil)
	thin(s, func(p *sim.Plan) *[]workload.Transactor { return &client(p).Transactors }, nil)
	thin(s, func(p *sim.Plan) *[]workload.Teller { return &client(p).Tellers }, nil)
}

func (s *shrinker) halveMessages() {
	for s.attempt(func(p *sim.Plan) {
		for _, c := range p.Workload.Clients {
			for _, producer := range c.Producers {
				for i := range producer.Bursts {
					spread(&producer.Bursts[i], (producer.Bursts[i].Messages+1)/2)
				}
			}
		}
	}) {
	}
}

// spread sends fewer messages over the same time, so that faults still meet what they met.
func spread(b *workload.Burst, messages int) {
	if messages > 0 {
		b.Gap, b.Messages = b.Gap*workload.Millis(b.Messages)/workload.Millis(messages), messages
	}
}

func (s *shrinker) shortenScripts(client func(*sim.Plan) *workload.Client) {
	each(s, func(p *sim.Plan) *[]workload.Producer { return &client(p).Producers }, func(producer func(*sim.Plan) *workload.Producer) {
		bursts := func(p *sim.Plan) *[]workload.Burst { return &producer(p).Bursts }
		thin(s, bursts, func(gone workload.Burst, next *workload.Burst) {
			next.Pause += gone.Pause + gone.Gap*workload.Millis(gone.Messages)
		})
		if len(*bursts(&s.Plan)) <= s.parts {
			each(s, bursts, s.shortenBurst)
		}
	})
	keepTime := func(gone workload.Visit, next *workload.Visit) { next.Pause += gone.Pause + gone.Length }
	each(s, func(p *sim.Plan) *[]workload.Consumer { return &client(p).Consumers }, func(consumer func(*sim.Plan) *workload.Consumer) {
		thin(s, func(p *sim.Plan) *[]workload.Visit { return &consumer(p).Visits }, keepTime)
	})
	each(s, func(p *sim.Plan) *[]workload.Reader { return &client(p).Readers }, func(reader func(*sim.Plan) *workload.Reader) {
		thin(s, func(p *sim.Plan) *[]workload.Visit { return &reader(p).Visits }, keepTime)
	})
	each(s, func(p *sim.Plan) *[]workload.Transactor { return &client(p).Transactors }, s.shortenTransactor)
}

func (s *shrinker) shortenTransactor(transactor func(*sim.Plan) *workload.Transactor) {
	transactions := func(p *sim.Plan) *[]workload.Transaction { return &transactor(p).Transactions }
	thin(s, transactions, func(gone workload.Transaction, next *workload.Transaction) { next.Pause += gone.Pause + gone.Hold })
	if len(*transactions(&s.Plan)) > min(s.parts, movesWorthShrinking) {
		return
	}
	each(s, transactions, func(txn func(*sim.Plan) *workload.Transaction) {
		thin(s, func(p *sim.Plan) *[]workload.Move { return &txn(p).Late }, nil)
		thin(s, func(p *sim.Plan) *[]workload.Move { return &txn(p).Races }, nil)
		thin(s, func(p *sim.Plan) *[]workload.Move { return &txn(p).Moves }, nil)
	})
}

// movesWorthShrinking is the number of transactions above which whole ones should go first.
const movesWorthShrinking = 8

func (s *shrinker) shortenBurst(burst func(*sim.Plan) *workload.Burst) {
	edits := []func(b *workload.Burst, fewer int){
		spread,
		func(b *workload.Burst, fewer int) { b.Messages = fewer },
		func(b *workload.Burst, fewer int) {
			b.Pause, b.Messages = b.Pause+b.Gap*workload.Millis(b.Messages-fewer), fewer
		},
	}
	for _, eighths := range []int{4, 7} {
		edit := edits[s.rand.IntN(len(edits))]
		for burst(&s.Plan).Messages > 1 && s.attempt(func(p *sim.Plan) { edit(burst(p), burst(p).Messages*eighths/8) }) {
		}
	}
}

func (s *shrinker) dropDetails() {
	s.attempt(func(p *sim.Plan) { p.Incidents = slices.DeleteFunc(p.Incidents, isEmpty) })
	s.attempt(func(p *sim.Plan) { p.Shape.SpareBrokers, p.Shape.SpareBookies = 0, 0 })
	s.attempt(func(p *sim.Plan) { p.Buggify = false })
	thin(s, func(p *sim.Plan) *[]workload.Subscription { return &p.Workload.Subscriptions }, nil)
}
