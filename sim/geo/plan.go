// Package geo is the workload of geo-replication: one topic in two or three clusters, with publishers in each,
// an auditor in each, and a consumer that roams between them on a replicated subscription.
package geo

import (
	"math/rand/v2"
	"time"

	"geminga/sim/draw"
	"geminga/sim/field"
	"geminga/sim/workload"
)

// Plan numbers the clusters from zero, which is the one that the rest of the run is about. A number that is
// too high counts round again.
type Plan struct {
	// Others is how many clusters there are besides.
	Others        int  `json:"others" range:"1..2"`
	Partitions    int  `json:"partitions,omitempty" range:"0..8"`
	Deduplication bool `json:"deduplication,omitempty"`
	// Rate is the replicators' limit in messages a second, unless it is zero.
	Rate int `json:"rate,omitempty" range:"0..1000000"`
	// GrowAfter, if set, is when the first cluster adds a partition.
	GrowAfter workload.Millis `json:"grow_after_ms,omitempty"`
	// Absent, if set, is a cluster whose auditor comes only once the others have all, so that no client keeps its topic loaded.
	Absent     *int        `json:"absent,omitempty"`
	Publishers []Publisher `json:"publishers"`
	Visits     []Visit     `json:"visits"`
}

// Publisher attaches for each burst anew. Its sequence ids start from zero, as every other's do.
type Publisher struct {
	Cluster int     `json:"cluster" range:"0..2"`
	Bursts  []Burst `json:"bursts"`
}

// Burst is letters to one partition.
type Burst struct {
	Pause     workload.Millis `json:"pause_ms,omitempty"`
	Letters   int             `json:"letters" range:"0..10000"`
	Gap       workload.Millis `json:"gap_ms,omitempty"`
	Partition int             `json:"partition,omitempty" range:"0..64"`
	Batch     int             `json:"batch,omitempty" range:"0..1000"`
	// Schema numbers one from 1, or is none.
	Schema int `json:"schema,omitempty" range:"0..9"`
	// Only, if set, is the one cluster that they are addressed to.
	Only   *int   `json:"only,omitempty"`
	Ending Ending `json:"ending,omitempty"`
	// Unload, if set, is a cluster in which the operator then unloads the partition.
	Unload *int `json:"unload,omitempty"`
}

// Ending is that of a transaction.
type Ending string

// The endings.
const (
	NoTransaction Ending = ""
	Commit        Ending = "commit"
	Abort         Ending = "abort"
)

// Validate refuses an unknown ending.
func (e Ending) Validate() error { return field.OneOf(e, NoTransaction, Commit, Abort) }

// Visit is a stay of the roaming consumer in one cluster.
type Visit struct {
	Pause   workload.Millis `json:"pause_ms,omitempty"`
	Length  workload.Millis `json:"length_ms"`
	Cluster int             `json:"cluster" range:"0..2"`
	// HolePercent of the letters are left unacked, unless the acks are cumulative.
	HolePercent int    `json:"hole_percent,omitempty" range:"0..100"`
	Cumulative  bool   `json:"cumulative,omitempty"`
	Ending      Ending `json:"ending,omitempty"`
}

// Operations counts the letters and visits.
func (p *Plan) Operations() (count int) {
	for _, publisher := range p.Publishers {
		for _, burst := range publisher.Bursts {
			count += burst.Letters
		}
	}
	return count + len(p.Visits)
}

// Draw spreads a plan over the span.
func Draw(r *rand.Rand, span time.Duration) *Plan {
	p := &Plan{Others: 1 + r.IntN(2), Partitions: draw.Pick(r, 0, 0, 1, 2), Deduplication: r.IntN(2) == 0, Rate: draw.Pick(r, 0, 0, 0, 20)}
	within := func(parts int) workload.Millis {
		return workload.Millis(r.Int64N(span.Milliseconds()/int64(parts) + 1))
	}
	if p.Partitions > 0 && r.IntN(2) == 0 {
		p.GrowAfter = 1 + within(2)
	}
	if r.IntN(3) != 0 {
		p.Absent = new(r.IntN(3))
	}
	endings := draw.Pick(r, []Ending{NoTransaction}, []Ending{NoTransaction, NoTransaction, Commit, Abort})
	for i := range 2 + r.IntN(3) {
		publisher := Publisher{Cluster: i % (p.Others + 1), Bursts: make([]Burst, 3+r.IntN(5))}
		for j := range publisher.Bursts {
			b := &publisher.Bursts[j]
			*b = Burst{
				Pause: within(len(publisher.Bursts)), Letters: 1 + r.IntN(12), Gap: draw.Pick[workload.Millis](r, 0, 2, 30, 150), Partition: r.IntN(6),
				Batch: draw.Pick(r, 0, 0, 3), Schema: draw.Pick(r, 0, 0, 1, 2), Ending: draw.Pick(r, endings...),
			}
			if r.IntN(5) == 0 {
				b.Only = new(r.IntN(3))
			}
			if last := j == len(publisher.Bursts)-1; r.IntN(8) == 0 || last && r.IntN(2) == 0 { // Then nothing need load it again.
				b.Unload = new(draw.Pick(r, publisher.Cluster, r.IntN(3)))
			}
		}
		p.Publishers = append(p.Publishers, publisher)
	}
	p.Visits = make([]Visit, 2+r.IntN(6))
	for i := range p.Visits {
		p.Visits[i] = Visit{
			Pause: within(len(p.Visits)), Length: within(len(p.Visits)), Cluster: r.IntN(3),
			HolePercent: draw.Pick(r, 0, 10, 50), Cumulative: r.IntN(4) == 0, Ending: draw.Pick(r, endings...),
		}
	}
	return p
}
