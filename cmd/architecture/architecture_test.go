package architecture

import (
	"fmt"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

const module = "geminga"

// rule reports each place where a package breaks it.
type rule func(p *packages.Package, report func(at token.Pos, problem string))

func TestSourceFollowsTheRules(t *testing.T) {
	all := source(t)
	for name, check := range map[string]rule{"imports": checkImports, "determinism": checkDeterminism, "leaks": checkLeaks, "exports": surveyExports(t, all).check} {
		t.Run(name, func(t *testing.T) {
			if found := violations(all, check); len(found) > 0 {
				t.Error("\n" + strings.Join(found, "\n"))
			}
		})
	}
}

// Each line of a sample that breaks a rule says so in a comment, and no other line may be reported.
func TestRulesCatchViolations(t *testing.T) {
	layered, exporting := load(t, "testdata/violations"), load(t, "testdata/exports")
	requireCatches(t, layered, "imports", checkImports)
	requireCatches(t, layered, "determinism", checkDeterminism)
	requireCatches(t, exporting, "leaks", checkLeaks)
	requireCatches(t, exporting, "exports", surveyExports(t, exporting).check)
}

func requireCatches(t *testing.T, sample *program, name string, check rule) {
	want := violations(sample, func(p *packages.Package, report func(token.Pos, string)) {
		for _, file := range p.Syntax {
			for _, comment := range file.Comments {
				if problem, found := strings.CutPrefix(comment.Text(), "breaks "+name+": "); found {
					report(comment.Pos(), strings.TrimSpace(problem))
				}
			}
		}
	})
	require.NotEmpty(t, want, name)
	require.ElementsMatch(t, want, violations(sample, check), name)
}

func violations(all *program, check rule) []string {
	var found []string
	for _, p := range all.plain {
		check(p, func(at token.Pos, problem string) {
			position := p.Fset.Position(at)
			found = append(found, fmt.Sprintf("%s/%s:%d: %s", p.PkgPath, filepath.Base(position.Filename), position.Line, problem))
		})
	}
	return found
}
