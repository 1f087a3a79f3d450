// Package sim runs whole clusters, with their clients, on the fakes of package world. A seed expands
// into a Plan, a plan runs to a Result, and a Campaign runs many seeds. Cluster is the same machinery
// for tests that tell one story.
package sim

import (
	"fmt"
	"time"

	"geminga/sim/errand"
	"geminga/sim/geo"
	"geminga/sim/workload"
)

// PlanVersion is the format of a saved plan.
const PlanVersion = 2

// Plan is everything that decides a run, as plain data.
type Plan struct {
	Version int `json:"version"`
	// SavedBy is the build that saved the plan. Another build may run it with other timing.
	SavedBy string `json:"saved_by,omitempty"`
	// Seed drives what the plan leaves open: each delay, split and torn sector.
	Seed     uint64   `json:"seed"`
	Shape    Shape    `json:"shape"`
	Hardware Hardware `json:"hardware"`
	Buggify  bool     `json:"buggify"`
	// Settings are KEY=VALUE, as for a real server.
	Settings     []string        `json:"settings"`
	Incidents    []Incident      `json:"incidents"`
	WorkloadName string          `json:"workload_name"`
	Workload     workload.Plan   `json:"workload"`
	Errands      []errand.Errand `json:"errands,omitempty"`
	// Geo, if set, adds other clusters, and a topic that is replicated among them all.
	Geo *geo.Plan `json:"geo,omitempty"`
}

// Shape is the cluster's servers. A standalone is one process that holds a broker and a bookie.
type Shape struct {
	Standalone bool `json:"standalone,omitempty"`
	Brokers    int  `json:"brokers,omitempty" range:"0..32"`
	Bookies    int  `json:"bookies,omitempty" range:"0..32"`
	// Spares are numbered after the others, and stay off until a step has them join.
	SpareBrokers int `json:"spare_brokers,omitempty" range:"0..32"`
	SpareBookies int `json:"spare_bookies,omitempty" range:"0..32"`
	// LedgerDisks is how many directories each bookie has besides the one that it writes to.
	LedgerDisks int `json:"ledger_disks,omitempty" range:"0..32"`
}

func (s Shape) String() string {
	if s.Standalone {
		return "standalone"
	}
	if s == (Shape{}) {
		return "a live cluster"
	}
	return fmt.Sprintf("brokers: %d, bookies: %d", s.Brokers, s.Bookies)
}

// Hardware is how the world behaves when nothing is wrong.
type Hardware struct {
	NetworkLatency  Duration `json:"network_latency" range:"0s..1s"`
	DiskLatency     Duration `json:"disk_latency" range:"0s..1s"`
	MetadataLatency Duration `json:"metadata_latency" range:"0s..1s"`
	SocketBytes     int      `json:"socket_bytes"`
}

// Duration is a time.Duration that is saved as text, such as "1.5s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// Range implements field.Ranged.
func (Duration) Range() string { return "0s..24h" }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}
