package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	dash      = "–"
	chartName = "performance.svg"
)

// writePage replaces what stands between each pair of markers, and nothing else.
func writePage(path string, r *results) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page := string(content)
	for name, text := range map[string]string{
		"targets": r.summary() + "\n" + r.targetTable(false) + r.failureList() + "\n![Messages a second, by system](" + chartName + ")\n",
		"rows":    r.rowTables(),
		"systems": r.systemTable(),
	} {
		opening, closing := "<!-- bench:"+name+" -->\n", "<!-- /bench:"+name+" -->"
		before, rest, opened := strings.Cut(page, opening)
		_, after, closed := strings.Cut(rest, closing)
		if !opened || !closed {
			return fmt.Errorf("%s lacks the markers of %q", path, name)
		}
		page = before + opening + text + closing + after
	}
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), chartName), []byte(r.chart()), 0o644); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(page), 0o644)
}

func (r *results) summary() string {
	o := r.Options
	text := fmt.Sprintf("Measured on %s, on %s: %d rounds of %v, with a window of %d messages. The run took %.0f minutes.\n",
		r.Began.Format("2006-01-02"), r.Machine, o.Rounds, o.Duration, o.Window, r.Seconds/60)
	for _, n := range r.Renewals {
		text += n.String()
	}
	return text
}

type table struct{ strings.Builder }

func newTable(headings ...string) *table {
	t := new(table)
	t.add(headings...)
	t.WriteString(strings.Repeat("|---", len(headings)) + "|\n")
	return t
}

func (t *table) add(cells ...string) {
	for _, cell := range cells {
		t.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	t.WriteString("|\n")
}

func (r *results) targetTable(measuredOnly bool) string {
	t := newTable("Work", "Figure", "Geminga", "Against", "Its figure", "Ratio", "Target", "Result")
	for _, each := range targets() {
		v, bound := r.judge(each), fmt.Sprint("≥ ", each.bound)
		if each.atMost {
			bound = fmt.Sprint("≤ ", each.bound)
		}
		if !measuredOnly || v.outcome != notMeasured {
			t.add(each.work, string(each.ours.figure), v.ours, each.against, v.theirs, v.ratio, bound, v.outcome)
		}
	}
	return t.String()
}

func (r *results) failureList() (list string) {
	for _, f := range r.Failures {
		reason, _, _ := strings.Cut(strings.ReplaceAll(f.Reason, "`", "'"), "\n")
		list += fmt.Sprintf("\n%s is not measured in %s: `%s`\n", titleOf(f.System), describeRow(f.Row), reason)
	}
	return list
}

func describeRow(name string) string {
	if name == "" {
		return "any row"
	}
	return "the row `" + name + "`"
}

// linesOf lists a row's work, each with its systems in their usual order.
func (r *results) linesOf(row string) (lines []quantity) {
	var works []string
	for _, s := range r.Samples {
		if s.Row == row && !slices.Contains(works, s.Work) {
			works = append(works, s.Work)
		}
	}
	for _, work := range works {
		for _, system := range append(names(systems(), (*system).key), machine) {
			if !r.failed(row, system) && slices.ContainsFunc(r.Samples, func(s sample) bool { return s.Row == row && s.Work == work && s.System == system }) {
				lines = append(lines, quantity{row: row, work: work, system: system})
			}
		}
	}
	return lines
}

func (r *results) rowTables() string {
	var sections []string
	for _, each := range rows() {
		if lines := r.linesOf(each.name); len(lines) > 0 {
			sections = append(sections, fmt.Sprintf("### %s (`%s`)\n\n%s", each.title, each.name, r.rowTable(lines)))
		}
	}
	return strings.Join(sections, "\n")
}

func (r *results) rowTable(lines []quantity) string {
	anyHas := func(f figure) bool {
		return slices.ContainsFunc(lines, func(q quantity) bool { return r.cell(q, f) != dash })
	}
	shown := slices.DeleteFunc(slices.Clone(columns), func(f figure) bool {
		return !anyHas(f) && (f != syncs && f != written || !anyHas(serverCPU))
	})
	t := newTable(append([]string{"Work", "System"}, names(shown, func(f figure) string { return string(f) })...)...)
	for _, line := range lines {
		t.add(append([]string{line.work, titleOf(line.system)}, names(shown, func(f figure) string { return r.cell(line, f) })...)...)
	}
	return t.String()
}

func (r *results) cell(line quantity, f figure) string {
	line.figure = f
	if s, measured := r.spreadOf(line); measured {
		return s.String()
	}
	return dash
}

func (r *results) systemTable() string {
	t := newTable("System", "Version", "Settings other than the defaults")
	for _, s := range systems() {
		for _, d := range r.Systems {
			if d.Name == s.name {
				t.add(s.title, d.Version, "`"+strings.Join(d.Settings, "`, `")+"`")
			}
		}
	}
	return t.String()
}
