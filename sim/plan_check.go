package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"geminga/sim/field"
)

const clientsMax = 256

// ParsePlan reads and validates a saved plan, which a person may have edited.
func ParsePlan(data []byte) (Plan, error) {
	text, err := field.Text(data)
	if err != nil {
		return Plan{}, fmt.Errorf("not a plan: %w", err)
	}
	head := struct {
		Version int `json:"version"`
	}{}
	// Another version explains any other mistake.
	if json.Unmarshal(text, &head) == nil && head.Version != PlanVersion {
		return Plan{}, fmt.Errorf("version: the plan has version %d, and this build reads version %d", head.Version, PlanVersion)
	}
	p, err := field.Decode[Plan](text)
	if err != nil {
		return Plan{}, err
	}
	return p, p.Validate()
}

// Validate names the first field that cannot be run.
func (p Plan) Validate() error {
	if err := field.Check(p); err != nil {
		return err
	}
	if err := p.Shape.validate(); err != nil {
		return err
	}
	if _, err := p.Shape.settings(p.Settings); err != nil {
		return fmt.Errorf("settings: %w", err)
	}
	if len(p.Workload.Clients) > clientsMax {
		return fmt.Errorf("workload.clients: there are more than %d", clientsMax)
	}
	if err := p.Workload.CheckReferences(); err != nil {
		return fmt.Errorf("workload.%w", err)
	}
	names, marks := p.roster(), slices.Concat(allMarks(), strings.Split(releasedMarkList, "\n"), []string{"", GuestMark})
	for i, incident := range p.Incidents {
		if !slices.Contains(marks, incident.Mark) {
			return fmt.Errorf("incidents[%d].mark: this build has no mark %q", i, incident.Mark)
		}
		for j, step := range incident.Steps {
			if err := step.validate(names); err != nil {
				return fmt.Errorf("incidents[%d].steps[%d].%w", i, j, err)
			}
		}
	}
	return nil
}

func (s Shape) validate() error {
	switch {
	case s.Standalone && s != Shape{Standalone: true, LedgerDisks: s.LedgerDisks}:
		return errors.New("shape.standalone: it has no brokers, bookies or spares beside it")
	case !s.Standalone && s.Brokers == 0:
		return errors.New("shape.brokers: a cluster needs at least one")
	case !s.Standalone && s.Bookies == 0:
		return errors.New("shape.bookies: a cluster needs at least one")
	}
	return nil
}
