// Package report draws one run as a self-contained HTML page: what failed, a timeline with a lane for
// each machine, and porcupine's view where it was the judge. Names and payloads reach the page only as
// text, and the page's policy forbids it the network.
package report

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"geminga/linearizability"
	"geminga/model"
	"geminga/sim"
)

const (
	// findingsMax bounds the failures shown: later ones mostly follow from the first.
	findingsMax = 3
	// backgroundMax bounds the other operations, and the log lines, that a page holds.
	backgroundMax = 2500
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	style template.CSS
	//go:embed page.js
	script template.JS
)

// page is what the template is given. Its script gets Drawing, as JSON.
type page struct {
	Result   sim.Result
	Length   time.Duration
	Findings []finding
	Omitted  int
	Trimmed  bool
	Drawing  drawing
	Style    template.CSS
	Script   template.JS
}

// finding is one failure.
type finding struct {
	Guarantee, Sentence string
	Rest                string // The evidence that is not events, such as a stack.
	Involved            []item
	Porcupine           string // A page of its own.
}

type drawing struct {
	End      float64  `json:"end"`
	Lanes    []string `json:"lanes"`
	Items    []item   `json:"items"`
	Involved [][]item `json:"involved"` // By finding.
}

// Save runs a plan, and writes its page to a file. If there is no page, the file is left alone.
func Save(path string, plan sim.Plan, run sim.Runner) error {
	var content bytes.Buffer
	if err := write(&content, plan, run); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o644)
}

// write runs a plan, and writes its page.
func write(to io.Writer, plan sim.Plan, run sim.Runner) error {
	line, history := newTimeline(), &model.History{}
	result, err := run(plan, sim.RunOptions{Log: line, Judged: func(h *model.History) { history = h }})
	if err != nil {
		return err
	}
	if !result.OK && result.Failures[0].Guarantee == sim.FailedHung { // It is still writing to the timeline.
		return fmt.Errorf("seed %d hangs, so there is no whole run to draw", plan.Seed)
	}
	p := page{Result: result, Length: time.Duration(result.SimulatedMS) * time.Millisecond, Style: style, Script: script}
	if p.Findings, err = findingsOf(result, history); err != nil {
		return err
	}
	p.Omitted = len(result.Failures) - len(p.Findings)
	p.draw(line, history)
	form, err := template.New("page").Parse(pageText)
	if err != nil {
		return err
	}
	return form.Execute(to, p)
}

func findingsOf(result sim.Result, history *model.History) (findings []finding, err error) {
	var violations []linearizability.Violation
	if !result.OK && len(history.Events) > 0 {
		violations = linearizability.Check(history).Violations
	}
	for _, failure := range result.Failures[:min(len(result.Failures), findingsMax)] {
		f := finding{Guarantee: failure.Guarantee}
		f.Sentence, f.Rest, _ = strings.Cut(failure.Evidence, "\n")
		if i := slices.IndexFunc(violations, func(v linearizability.Violation) bool { return v.Evidence == failure.Evidence }); i >= 0 {
			if err := f.illustrate(violations[i], history); err != nil {
				return nil, err
			}
		}
		findings = append(findings, f)
	}
	return findings, nil
}

func (f *finding) illustrate(v linearizability.Violation, history *model.History) error {
	for _, at := range v.Events {
		f.Involved, f.Rest = append(f.Involved, operationOf(history, at)), ""
	}
	if v.Refutation == nil {
		return nil
	}
	var view strings.Builder
	err := v.Refutation.WriteHTML(&view)
	f.Porcupine = view.String()
	return err
}

func operationOf(history *model.History, at model.Seq) item {
	e := history.Event(at)
	o := item{Class: classOperation, Lane: laneRun, From: e.Time.Seconds(), To: e.Time.Seconds(), Label: e.Kind.String(), Detail: history.Describe(at)}
	if e.Kind == model.Confirmed || e.Kind == model.Refused {
		o.Label = history.Event(e.Call).Kind.String() + map[model.Kind]string{model.Confirmed: " confirmed", model.Refused: " refused"}[e.Kind]
	}
	if e.Attachment != 0 {
		a := history.Attachment(e.Attachment)
		o.Lane = cmp.Or(a.Client, laneRun)
		o.Peer, _, _ = strings.Cut(a.Broker, ":")
	}
	return o
}

func (p *page) draw(line *timeline, history *model.History) {
	d := &p.Drawing
	d.End = max(p.Length.Seconds(), line.now, 0.001)
	d.Items, d.Involved = line.finish(d.End), [][]item{}
	foci := []float64{d.End}
	for i, f := range p.Findings {
		d.Involved = append(d.Involved, append([]item{}, f.Involved...))
		if i == 0 && len(f.Involved) > 0 {
			foci = nil
		}
		for _, o := range f.Involved {
			foci = append(foci, o.From)
		}
	}
	operations := make([]item, len(history.Events))
	for i := range operations {
		operations[i] = operationOf(history, model.Seq(i+1))
	}
	p.Trimmed = max(len(operations), len(line.notes)) > backgroundMax
	d.Items = slices.Concat(d.Items, nearest(operations, foci), nearest(line.notes, foci))
	d.Lanes = lanesOf(slices.Collect(maps.Keys(line.booted)), slices.Concat(d.Items, slices.Concat(d.Involved...)))
}

// nearest keeps the items that are closest in time to any focus.
func nearest(items []item, foci []float64) []item {
	distance := func(i item) float64 {
		least := max(i.From-foci[0], foci[0]-i.From)
		for _, at := range foci[1:] {
			least = min(least, max(i.From-at, at-i.From))
		}
		return least
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(distance(a), distance(b)) })
	return items[:min(len(items), backgroundMax)]
}

// lanesOf adds the items' lanes to those given, and orders all as a message passes them.
func lanesOf(lanes []string, items []item) []string {
	for _, i := range items {
		if !slices.Contains(lanes, i.Lane) {
			lanes = append(lanes, i.Lane)
		}
	}
	rank := func(lane string) int {
		role, _, _ := strings.Cut(lane, "-")
		return cmp.Or(map[string]int{laneRun: 1, "client": 3, "standalone": 4, "broker": 4, "bookie": 5, laneMetadata: 6}[role], 2)
	}
	slices.SortFunc(lanes, func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
	return lanes
}
