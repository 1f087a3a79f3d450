package simtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"geminga/sim/report"
)

// seedVariable names the environment variable that picks one seed.
const seedVariable = "GEMINGA_SEED"

// Run fails the Go test if any seed fails. It then saves the shrunk plan and its HTML report as
// artifacts of the test. If GEMINGA_SEED is set, it runs that seed alone.
func Run(t testing.TB, test Test) {
	t.Helper()
	if err := test.run(t); err != nil {
		t.Fatalf("%v", err)
	}
}

func (test Test) run(t testing.TB) error {
	if text := os.Getenv(seedVariable); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil || seed == 0 {
			return fmt.Errorf("%s=%q is not a seed, which is a number from 1", seedVariable, text)
		}
		test.FirstSeed, test.Seeds = seed, 1
	}
	failure, err := test.Find()
	if failure == nil {
		return err
	}
	path := filepath.Join(t.ArtifactDir(), fmt.Sprintf("seed-%d", failure.Seed))
	saved := fmt.Sprintf("With -artifacts, go test keeps the plan and its timeline: %s.{json,html}", path)
	if err := test.save(failure, path); err != nil {
		saved = fmt.Sprintf("The plan was not saved: %v", err)
	}
	return fmt.Errorf("%v\nRun it again: %s=%d go test -run '^%s$'\n%s", failure, seedVariable, failure.Seed, t.Name(), saved)
}

func (test Test) save(failure *Failure, path string) error {
	if err := os.WriteFile(path+".json", failure.Plan, 0o644); err != nil {
		return err
	}
	return report.Save(path+".html", failure.plan, test.runPlan)
}
