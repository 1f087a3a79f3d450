package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// renewal is a later run of some rows, whose figures have replaced those of the whole run.
type renewal struct {
	Rows    []string  `json:"rows"`
	Began   time.Time `json:"began"`
	Rounds  int       `json:"rounds"`
	Version string    `json:"version"` // Geminga's.
}

// renew takes whole rows from a later run, so that the two sides of a ratio are still from one.
func (r *results) renew(later *results, rows []string) error {
	if len(later.Failures) > 0 || later.Machine != r.Machine || later.Options.Duration != r.Options.Duration || later.Options.Window != r.Options.Window {
		return errors.New("only a run without failures, on the same machine and with the same -duration and -window, can renew rows")
	}
	r.Samples = append(slices.DeleteFunc(r.Samples, func(s sample) bool { return slices.Contains(rows, s.Row) }), later.Samples...)
	r.Failures = slices.DeleteFunc(r.Failures, func(f failure) bool { return slices.Contains(rows, f.Row) })
	for i := range r.Renewals {
		r.Renewals[i].Rows = slices.DeleteFunc(r.Renewals[i].Rows, func(row string) bool { return slices.Contains(rows, row) })
	}
	r.Renewals = slices.DeleteFunc(r.Renewals, func(n renewal) bool { return len(n.Rows) == 0 })
	n := renewal{Rows: rows, Began: later.Began, Rounds: later.Options.Rounds}
	if i := slices.IndexFunc(later.Systems, func(d description) bool { return d.Name == geminga }); i >= 0 {
		n.Version = later.Systems[i].Version
	}
	r.Renewals = append(r.Renewals, n)
	return nil
}

func (n renewal) String() string {
	return fmt.Sprintf("The figures of `%s` are from a run of their own on %s: %d rounds of Geminga %s.\n",
		strings.Join(n.Rows, "`, `"), n.Began.Format(time.DateOnly), n.Rounds, n.Version)
}

func renewPage(path string, later *results, rows []string) error {
	whole, err := loadResults(path)
	if err == nil {
		err = whole.renew(later, rows)
	}
	if err == nil {
		err = whole.save(path)
	}
	if err != nil {
		return err
	}
	return writePage(pagePath, whole)
}
