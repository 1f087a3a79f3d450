package sim

import "geminga/sim/world"

// Ways to fail, besides breaking a guarantee.
const (
	FailedPanic         = "panic"           // A node panicked, or one of its assertions failed.
	FailedRunaway       = "runaway"         // The event budget ran out.
	FailedExit          = "exit"            // A server gave up.
	FailedTooLittleWork = "too-little-work" // Too little was confirmed for a pass to mean anything.
)

// Failure is one reason why a run did not pass.
type Failure struct {
	Guarantee string `json:"guarantee"`
	Evidence  string `json:"evidence"`
}

// Result is the outcome of one run. All but WallMS follows from the plan alone.
type Result struct {
	Seed        uint64 `json:"seed"`
	OK          bool   `json:"ok"`
	TraceHash   string `json:"trace_hash"`
	SimulatedMS int64  `json:"simulated_ms"`
	WallMS      int64  `json:"wall_ms"`
	Events      int64  `json:"events"`
	// Operations counts confirmed client operations.
	Operations int `json:"operations"`
	// Faults counts those that had an effect.
	Faults map[world.FaultKind]int `json:"faults"`
	// CrashesAtMarks counts the processes that died at each mark. It is zero if a trap was set in vain.
	CrashesAtMarks map[string]int `json:"crashes_at_marks,omitempty"`
	Workload       string         `json:"workload"`
	Shape          Shape          `json:"shape"`
	// Exits says, for each time that a server gave up and was restarted, why.
	Exits []string `json:"exits,omitempty"`
	// Failures has the gravest first.
	Failures []Failure      `json:"failures,omitempty"`
	Marks    map[string]int `json:"-"`
}

func (r *Result) fail(failure Failure) {
	r.OK = false
	r.Failures = append(r.Failures, failure)
}

// injected counts the faults that had an effect, without those that merely follow from another or
// from a healthy network.
func (r Result) injected() (count int) {
	for _, kind := range append(injectedKinds(), actionKinds()...) {
		count += r.Faults[kind]
	}
	return count
}
