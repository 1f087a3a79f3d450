package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// figure is something measured, named with its unit.
type figure string

const (
	messageCount figure = "messages"
	seconds      figure = "seconds"
	rate         figure = "messages/s"
	bandwidth    figure = "MB/s"
	p50          figure = "p50 ms"
	p99          figure = "p99 ms"
	slowest      figure = "slowest ms"
	serverCPU    figure = "server CPU µs"
	loadCPU      figure = "generator CPU µs"
	peakMemory   figure = "peak MiB"
	syncs        figure = "syncs"
	written      figure = "written"
	firstReceipt figure = "first receipt ms"
	idleMemory   figure = "idle MiB"
)

var columns = []figure{rate, bandwidth, p50, p99, slowest, serverCPU, loadCPU, peakMemory, syncs, written, firstReceipt, idleMemory}

type figures map[figure]float64

func (f figures) String() string {
	var parts []string
	for _, column := range columns {
		if value, measured := f[column]; measured {
			parts = append(parts, number(value)+" "+string(column))
		}
	}
	return strings.Join(parts, ", ")
}

// number has three significant digits.
func number(value float64) string {
	switch {
	case value == 0:
		return "0"
	case value >= 999_500:
		return number(value/1e6) + "M"
	case value >= 9995:
		return number(value/1e3) + "k"
	}
	return strconv.FormatFloat(value, 'f', max(2-int(math.Floor(math.Log10(value))), 0), 64)
}

// results are all that one run of the program has measured.
type results struct {
	Began    time.Time     `json:"began"`
	Seconds  float64       `json:"seconds"`
	Machine  string        `json:"machine"`
	Options  options       `json:"options"`
	Systems  []description `json:"systems"`
	Samples  []sample      `json:"samples"`
	Failures []failure     `json:"failures,omitempty"`
	Renewals []renewal     `json:"renewals,omitempty"`
}

type description struct {
	Name     string   `json:"name"`
	Version  string   `json:"version"`
	Settings []string `json:"settings"`
}

type sample struct {
	Row     string  `json:"row"`
	Work    string  `json:"work"`
	System  string  `json:"system"`
	Round   int     `json:"round"`
	Figures figures `json:"figures"`
}

type failure struct {
	Row    string `json:"row,omitempty"` // Empty for all.
	System string `json:"system"`
	Reason string `json:"reason"`
}

func loadResults(path string) (*results, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := new(results)
	if err := json.Unmarshal(content, r); err != nil || len(r.Samples) == 0 {
		return nil, fmt.Errorf("%s holds no figures of a run", path)
	}
	return r, nil
}

func (r *results) save(path string) error {
	content, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(content, '\n'), 0o644)
}

func (r *results) knows(system string) bool {
	return slices.ContainsFunc(r.Systems, func(d description) bool { return d.Name == system })
}

func (r *results) describe(d description) {
	if !r.knows(d.Name) {
		r.Systems = append(r.Systems, d)
	}
}

func (r *results) failed(row, system string) bool {
	return slices.ContainsFunc(r.Failures, func(f failure) bool { return f.System == system && (f.Row == row || f.Row == "") })
}

// quantity is one figure of one system's work, over the rounds.
type quantity struct {
	row, work, system string
	figure            figure
}

type spread struct{ least, median, most float64 }

// spreadOf knows nothing of a system that has failed in the row, even in just one round.
func (r *results) spreadOf(q quantity) (s spread, measured bool) {
	var values []float64
	for _, each := range r.Samples {
		if value, has := each.Figures[q.figure]; has && each.Row == q.row && each.Work == q.work && each.System == q.system {
			values = append(values, value)
		}
	}
	if len(values) == 0 || r.failed(q.row, q.system) {
		return spread{}, false
	}
	slices.Sort(values)
	n := len(values)
	return spread{values[0], (values[(n-1)/2] + values[n/2]) / 2, values[n-1]}, true
}

func (s spread) String() string {
	if least, most := number(s.least), number(s.most); least != most {
		return fmt.Sprintf("%s (%s–%s)", number(s.median), least, most)
	}
	return number(s.median)
}
