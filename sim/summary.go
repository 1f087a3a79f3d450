package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"geminga/model"
	"geminga/sim/world"
)

const summaryWidth = 100

// Summary adds up a campaign's results. The zero value is empty.
type Summary struct {
	Failed []uint64

	first, last        uint64
	simulated          time.Duration
	events             int64
	exits              int
	operations, faults []int
	fired              map[world.FaultKind]int
	reached            map[string]int // Seeds, by mark.
	crashes            map[string]int // By mark.
}

// Add takes in the next seed's result.
func (s *Summary) Add(r Result) {
	if s.Seeds() == 0 {
		s.first, s.fired, s.reached, s.crashes = r.Seed, map[world.FaultKind]int{}, map[string]int{}, map[string]int{}
	}
	s.last = r.Seed
	if !r.OK {
		s.Failed = append(s.Failed, r.Seed)
	}
	s.simulated += time.Duration(r.SimulatedMS) * time.Millisecond
	s.events += r.Events
	s.exits += len(r.Exits)
	s.operations, s.faults = append(s.operations, r.Operations), append(s.faults, r.injected())
	for _, kind := range faultKinds() {
		s.fired[kind] += r.Faults[kind]
	}
	for _, name := range slices.Sorted(maps.Keys(r.Marks)) {
		s.reached[name]++
		s.crashes[name] += r.CrashesAtMarks[name]
	}
}

// Seeds counts the results so far.
func (s *Summary) Seeds() int { return len(s.operations) }

// medianOperations is the confirmed client operations of the median seed.
func (s *Summary) medianOperations() int { return median(s.operations) }

// medianFaults is the injected faults that had an effect in the median seed.
func (s *Summary) medianFaults() int { return median(s.faults) }

// Shortfall is an error if a campaign's median seed did too little for its passes to mean much. A few
// seeds have no median to speak of.
func (s *Summary) Shortfall() error {
	const seedsMin, operations, faults = 50, 1000, 5
	if s.Seeds() < seedsMin || s.medianOperations() >= operations && s.medianFaults() >= faults {
		return nil
	}
	return fmt.Errorf("the median seed had %d confirmed operations and %d faults, and a campaign needs %d and %d",
		s.medianOperations(), s.medianFaults(), operations, faults)
}

// NeverFired lists the kinds of fault that had no effect in any seed.
func (s *Summary) NeverFired() []world.FaultKind {
	return slices.DeleteFunc(faultKinds(), func(kind world.FaultKind) bool { return s.fired[kind] > 0 })
}

// NeverReached lists the marks that no seed reached.
func (s *Summary) NeverReached() []string {
	return slices.DeleteFunc(allMarks(), func(name string) bool { return s.reached[name] > 0 })
}

// neverCrashedAt lists the marks that were reached, and at which no process died.
func (s *Summary) neverCrashedAt() []string {
	return slices.DeleteFunc(allMarks(), func(name string) bool { return s.reached[name] == 0 || s.crashes[name] > 0 })
}

func (s *Summary) crashedAt() (items []string) {
	for _, name := range allMarks() {
		if s.crashes[name] > 0 {
			items = append(items, fmt.Sprintf("%s %d", name, s.crashes[name]))
		}
	}
	return items
}

// rare lists the marks that at most one seed in a hundred reached, with the number of those seeds.
func (s *Summary) rare() (items []string) {
	for _, name := range allMarks() {
		if seeds := s.reached[name]; seeds > 0 && seeds <= s.Seeds()/100 {
			items = append(items, fmt.Sprintf("%s %d", name, seeds))
		}
	}
	return items
}

func median(values []int) int {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// Text is the summary for a person, given the wall time that the campaign took.
func (s *Summary) Text(wall time.Duration) string {
	wall = max(wall, time.Millisecond)
	marks, missed := len(allMarks()), s.NeverReached()
	lines := []string{
		s.seedRows(),
		row("time", fmt.Sprintf("%v simulated in %v", s.simulated.Round(time.Second), wall.Round(10*time.Millisecond)),
			fmt.Sprintf("%d times real time", s.simulated/wall), fmt.Sprintf("%d events", s.events)),
		row("median seed", fmt.Sprintf("%d confirmed operations", s.medianOperations()), fmt.Sprintf("%d injected faults", s.medianFaults())),
		row("guarantees", texts(model.Guarantees())...),
		row("faults fired", s.firedAmong(faultKinds())...),
		row("never fired", texts(s.NeverFired())...),
		row("server exits", fmt.Sprintf("%d (gave up, and were restarted)", s.exits)),
		row("marks", fmt.Sprintf("%d of %d reached", marks-len(missed), marks), fmt.Sprintf("a process crashed at %d", len(s.crashedAt()))),
		markRows("crashed at", s.crashedAt()),
		markRows("no crash at", s.neverCrashedAt()),
		markRows("rarely reached", s.rare()),
		markRows("never reached", missed),
	}
	return strings.Join(lines, "")
}

// LiveText is Text for plans that ran on a real cluster, which shows neither its faults nor its marks.
func (s *Summary) LiveText(wall time.Duration) string {
	checked := slices.DeleteFunc(model.Guarantees(), func(g model.Guarantee) bool {
		return g == model.TenantIsolated || g == model.Compacted || g == model.Schema || g == model.Replicated // Errands and other clusters check those, and only in a simulation.
	})
	return s.seedRows() +
		row("time", wall.Round(time.Second).String(), fmt.Sprintf("%d events", s.events)) +
		row("median seed", fmt.Sprintf("%d confirmed operations", s.medianOperations())) +
		row("guarantees", texts(checked)...) +
		row("actions", s.firedAmong(actionKinds())...)
}

// seedRows says which seeds ran, and which failed.
func (s *Summary) seedRows() string {
	passed := fmt.Sprintf("%d..%d: %d passed", s.first, s.last, s.Seeds()-len(s.Failed))
	return row("seeds", passed, fmt.Sprintf("%d failed", len(s.Failed))) + row("failed seeds", texts(s.Failed)...)
}

func (s *Summary) firedAmong(kinds []world.FaultKind) (items []string) {
	for _, kind := range kinds {
		if s.fired[kind] > 0 {
			items = append(items, fmt.Sprintf("%s %d", kind, s.fired[kind]))
		}
	}
	return items
}

// markRows lists sorted marks by their packages. A mark's name may hold a comma.
func markRows(label string, marks []string) (text string) {
	for len(marks) > 0 {
		pkg, _, _ := strings.Cut(marks[0], ": ")
		items := []string{marks[0]}
		for marks = marks[1:]; len(marks) > 0 && strings.HasPrefix(marks[0], pkg+": "); marks = marks[1:] {
			items = append(items, marks[0][len(pkg)+2:])
		}
		text, label = text+wrap(label, ";", items), ""
	}
	return text
}

func texts[T any](values []T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = fmt.Sprint(value)
	}
	return all
}

// row lists items after a label, on as many lines as they need. With no items there is no row.
func row(label string, items ...string) string { return wrap(label, ",", items) }

func wrap(label, separator string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	const labelWidth = 15
	text, line := "", fmt.Sprintf("%-*s%s", labelWidth, label, items[0])
	for _, item := range items[1:] {
		if len(line)+len(item)+3 > summaryWidth {
			text, line = text+line+separator+"\n", strings.Repeat(" ", labelWidth)+item
		} else {
			line += separator + " " + item
		}
	}
	return text + line + "\n"
}
