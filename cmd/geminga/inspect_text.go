package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"geminga/impl/inspect"
	"geminga/impl/policy"
)

// inspectionText is a report for people. Each section is a table, and an empty one is left out.
type inspectionText struct {
	*tabwriter.Writer
	heading string // Of the section that has no row yet.
}

func printInspection(out io.Writer, r *inspect.Report) error {
	text := &inspectionText{Writer: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	var formats []string
	for _, name := range slices.Sorted(maps.Keys(r.Formats)) {
		formats = append(formats, fmt.Sprintf("%s %d", name, r.Formats[name]))
	}
	text.row("%s\t%s", r.Role, printable(r.Directory))
	text.row("identity\tcluster %s, bookie %s", printable(r.Cluster), printable(r.Bookie))
	text.row("formats\t%s", cmp.Or(strings.Join(formats, ", "), "-"))
	text.storage(r)
	text.topics(r)
	text.transactions(r.Transactions)
	text.section("PROBLEMS")
	for _, problem := range r.Problems {
		text.row("%s", describeProblem(problem))
	}
	switch {
	case !r.OK:
	case r.Role == inspect.Bookie:
		text.line("\nok: every checksum holds. There is no metadata here to check the ledgers against.")
	default:
		text.line("\nok: every checksum holds, and all that the metadata names is there.")
	}
	return text.Flush()
}

func (t *inspectionText) section(heading string) { t.heading = heading }

func (t *inspectionText) row(layout string, values ...any) {
	if t.heading != "" {
		t.line("\n" + t.heading)
		t.heading = ""
	}
	t.line(fmt.Sprintf(layout, values...))
}

func (t *inspectionText) line(text string) { _, _ = fmt.Fprintln(t, text) } // Flush meets the same failure.

func (t *inspectionText) storage(r *inspect.Report) {
	t.section("SEGMENT\tBYTES\tSTATE")
	for _, s := range r.Segments {
		state := "open"
		if s.Sealed {
			state = "sealed"
		} else if s.TornBytes > 0 {
			state = fmt.Sprintf("open, with %d bytes of an unconfirmed write", s.TornBytes)
		}
		t.row("%s\t%d\t%s", printable(s.File), s.Bytes, state)
	}
	t.section("LEDGER\tENTRIES\tBYTES\tFENCED\tSTATE\tLOG")
	for _, l := range r.Ledgers {
		t.row("%d\t%d\t%d\t%t\t%s\t%s", l.ID, l.Entries, l.Bytes, l.Fenced, printable(string(l.State)), printable(string(l.Log)))
	}
}

func (t *inspectionText) topics(r *inspect.Report) {
	t.section("NAMESPACE\tPOLICIES")
	for _, n := range r.Namespaces {
		t.row("%s\t%s", printable(string(n.Name)), policyNames(n.Policies))
	}
	t.section("TOPIC\tENTRIES\tBYTES\tHIDDEN\tDELAYED\tCOMPACTED\tPOLICIES")
	for _, topic := range r.Topics {
		compacted := "-"
		if view := topic.Compacted; view != nil {
			compacted = fmt.Sprintf("%d of %d", view.Entries, view.Horizon)
		}
		t.row("%s\t%d\t%d\t%d\t%d\t%s\t%s", printable(topic.Name), topic.Entries, topic.Bytes, topic.Hidden, topic.Delayed, compacted, policyNames(topic.Policies))
	}
	t.section("SUBSCRIPTION\tBACKLOG\tHOLES\tTOPIC")
	for _, topic := range r.Topics {
		for _, s := range topic.Subscriptions {
			t.row("%s\t%d\t%d\t%s", printable(s.Name), s.Backlog, s.Holes, printable(topic.Name))
		}
	}
	t.section("DEDUPLICATED PRODUCER\tSEQUENCE\tTOPIC")
	for _, topic := range r.Topics {
		for _, mark := range topic.Marks {
			t.row("%s\t%d\t%s", printable(mark.Producer), mark.Sequence, printable(topic.Name))
		}
	}
	t.section("SCHEMA\tVERSION\tTOPIC")
	for _, s := range r.Schemas {
		t.row("%s\t%d\t%s", s.Type, s.Version, printable(s.Topic))
	}
}

func (t *inspectionText) transactions(all inspect.Transactions) {
	t.section("TRANSACTION\tSTATUS\tDEADLINE\tTOPICS")
	for _, txn := range all.Unfinished {
		t.row("%s\t%s\t%s\t%s", txn.ID, txn.Status, txn.Deadline.Format(time.RFC3339), printable(strings.Join(txn.Topics, ", ")))
	}
	if all.Committed+all.Aborted > 0 {
		t.line(fmt.Sprintf("\nfinished transactions: %d committed, %d aborted", all.Committed, all.Aborted))
	}
}

func policyNames(set policy.Set) string {
	var fields map[string]json.RawMessage
	encoded, _ := json.Marshal(set) // It was read from JSON.
	_ = json.Unmarshal(encoded, &fields)
	return printable(strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
}

func describeProblem(p inspect.Problem) string {
	return fmt.Sprintf("%s, offset %d: %s", printable(p.File), p.Offset, printable(p.What))
}

// printable keeps a stored name from breaking a table or steering a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == '\uFFFD' }) {
		return strconv.Quote(text)
	}
	return cmp.Or(text, "-")
}
