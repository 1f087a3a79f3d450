package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"geminga/impl/format"
	"geminga/model"
	"geminga/sim/world"
)

// verificationVersion is the format of a saved Verification.
const verificationVersion = 1

// Build names the binary that ran a campaign.
type Build struct {
	SHA256   string `json:"sha256"`
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Verification is what one binary found when it ran a campaign on itself. It guards against mix-ups,
// and is not signed: whoever can write the report can write anything in it.
type Verification struct {
	Version    int                     `json:"version"`
	Build      Build                   `json:"build"`
	FirstSeed  uint64                  `json:"first_seed"`
	LastSeed   uint64                  `json:"last_seed"`
	Guarantees []model.Guarantee       `json:"guarantees"`
	Faults     map[world.FaultKind]int `json:"faults"`
	Seeds      []VerifiedSeed          `json:"seeds"`
}

// VerifiedSeed is the part of a Result that a report keeps.
type VerifiedSeed struct {
	Seed        uint64    `json:"seed"`
	OK          bool      `json:"ok"`
	TraceHash   string    `json:"trace_hash"`
	SimulatedMS int64     `json:"simulated_ms"`
	Operations  int       `json:"operations"`
	Faults      int       `json:"faults"`
	Failures    []Failure `json:"failures,omitempty"`
}

// NewVerification returns a report that has no results yet.
func NewVerification(build Build, first, last uint64) *Verification {
	return &Verification{
		Version: verificationVersion, Build: build, FirstSeed: first, LastSeed: last,
		Guarantees: model.Guarantees(), Faults: map[world.FaultKind]int{},
	}
}

// Add takes in the next seed's result.
func (v *Verification) Add(r Result) {
	v.Seeds = append(v.Seeds, VerifiedSeed{
		Seed: r.Seed, OK: r.OK, TraceHash: r.TraceHash, SimulatedMS: r.SimulatedMS,
		Operations: r.Operations, Faults: r.injected(), Failures: r.Failures,
	})
	for _, kind := range faultKinds() {
		v.Faults[kind] += r.Faults[kind]
	}
}

// ParseVerification reads a saved report.
func ParseVerification(data []byte) (*Verification, error) {
	var v Verification
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &v)
	if v.Version != verificationVersion && (err == nil || v.Version != 0) { // That explains any other mistake.
		return nil, format.Refuse("the report", int64(v.Version), verificationVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("not a verification report: %w", err)
	}
	return &v, nil
}

// Check returns why the report does not vouch for the binary with this hash, if it does not.
func (v *Verification) Check(sha256 string) error {
	if v.Build.SHA256 != sha256 {
		return fmt.Errorf("the report is about the binary with SHA-256 %.64q, and this one has %q", v.Build.SHA256, sha256)
	}
	if len(v.Seeds) == 0 {
		return errors.New("the report's campaign is empty")
	}
	var operations, faults []int
	for i, s := range v.Seeds {
		if want := v.FirstSeed + uint64(i); s.Seed != want {
			return fmt.Errorf("the report has no result for seed %d", want)
		}
		if !s.OK || len(s.Failures) > 0 {
			return fmt.Errorf("seed %d failed in the report's campaign; run: geminga sim --seed %d", s.Seed, s.Seed)
		}
		operations, faults = append(operations, s.Operations), append(faults, s.Faults)
	}
	if last := v.Seeds[len(v.Seeds)-1].Seed; last != v.LastSeed {
		return fmt.Errorf("the report's campaign stopped after seed %d of %d..%d", last, v.FirstSeed, v.LastSeed)
	}
	if slices.Max(operations) == 0 {
		return errors.New("the report's campaign confirmed no operation")
	}
	return (&Summary{operations: operations, faults: faults}).Shortfall()
}
