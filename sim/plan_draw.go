package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"geminga/sim/draw"
	"geminga/sim/errand"
	"geminga/sim/geo"
	"geminga/sim/workload"
)

// Each part of a plan has its own stream, so that a change to one generator leaves the rest alone.
const (
	shapeStream = iota + 1
	settingsStream
	workloadStream
	faultStream
	errandStream
	geoStream
)

func stream(seed uint64, part uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed*0x9e3779b97f4a7c15, (seed+part<<56)*0xd6e8feb86659fd93))
}

// NewPlan expands a seed. With no workload name, the seed picks one.
func NewPlan(seed uint64, workloadName string) (Plan, error) {
	r := stream(seed, shapeStream)
	p := Plan{Version: PlanVersion, Seed: seed, Shape: drawShape(r), Hardware: drawHardware(r), Buggify: r.IntN(4) != 0}
	if p.WorkloadName = workloadName; workloadName == "" {
		p.WorkloadName = draw.Pick(r, workload.SoundNames()...)
	}
	var err error
	if p.Workload, err = workload.Generate(scriptsOf(p.WorkloadName), stream(seed, workloadStream)); err != nil {
		return Plan{}, err
	}
	p.Settings = drawSettings(stream(seed, settingsStream), p.Shape)
	p.drawErrands(stream(seed, errandStream))
	settings, err := p.Shape.settings(p.Settings)
	if err != nil {
		return Plan{}, fmt.Errorf("seed %d: %w", seed, err)
	}
	p.Incidents = drawIncidents(stream(seed, faultStream), p.roster(), p.Workload, leaseTime(settings))
	p.drawGeo(stream(seed, geoStream), leaseTime(settings))
	return p, nil
}

// These two have every seed do what some do anyway.
const geoWorkload, functionWorkload = "geo", "function"

// WorkloadNames lists what a seed can be made to run.
func WorkloadNames() []string { return append(workload.Names(), geoWorkload, functionWorkload) }

// scriptsOf is the workload whose scripts run under a name.
func scriptsOf(name string) string {
	if name == geoWorkload || name == functionWorkload {
		return "publish"
	}
	return name
}

func (p *Plan) drawGeo(r *rand.Rand, lease time.Duration) {
	const odds = 10
	if r.IntN(odds) != 0 && p.WorkloadName != geoWorkload {
		return
	}
	span := p.Workload.Duration()
	p.Geo = geo.Draw(r, span)
	p.Settings = append(p.Settings, "replicatedSubscriptionsSnapshotFrequencyMillis="+draw.Pick(r, "5", "100", "1000"))
	p.Incidents = append(p.Incidents, drawLinkIncidents(r, p.roster(), span, lease)...)
	sortByTime(p.Incidents)
}

// BriefWorkload is the plan's workload, drawn again for a run in real time.
func (p *Plan) BriefWorkload() (workload.Plan, error) {
	return workload.GenerateBrief(p.WorkloadName, stream(p.Seed, workloadStream))
}

func (p *Plan) drawErrands(r *rand.Rand) {
	if p.Errands = errand.Draw(r, p.Workload.Duration()); p.WorkloadName == functionWorkload {
		p.Errands = []errand.Errand{errand.DrawOf(errand.Function, r, p.Workload.Duration())}
	}
	if len(p.Errands) > 0 && !p.Workload.UsesTransactions() && !p.Workload.HasBank() { // A history's checkers need every outcome.
		p.Settings = append(p.Settings, "transactionOutcomeRetentionMinutes="+draw.Pick(r, "500ms", "3s", "60"))
	}
}

func drawShape(r *rand.Rand) Shape {
	disks := draw.Pick(r, 0, 0, 0, 1, 2)
	if r.IntN(6) == 0 {
		return Shape{Standalone: true, LedgerDisks: disks}
	}
	return Shape{
		Brokers: draw.Pick(r, 1, 2, 2, 2, 3, 3), Bookies: draw.Pick(r, 3, 3, 3, 4, 5), LedgerDisks: disks,
		SpareBrokers: draw.Pick(r, 0, 0, 0, 0, 1), SpareBookies: draw.Pick(r, 0, 0, 0, 1, 2),
	}
}

func drawHardware(r *rand.Rand) Hardware {
	return Hardware{
		NetworkLatency:  microseconds(draw.Pick(r, 50, 200, 500, 2000)),
		DiskLatency:     microseconds(draw.Pick(r, 100, 500, 2000, 8000)),
		MetadataLatency: microseconds(draw.Pick(r, 200, 1000, 5000)),
		SocketBytes:     draw.Pick(r, 1<<10, 8<<10, 64<<10, 1<<20),
	}
}

func microseconds(count int) Duration { return Duration(time.Duration(count) * time.Microsecond) }
