package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"geminga/cmd/geminga/text"
	"geminga/impl/inspect"
	"geminga/impl/policy"
)

// inspectionText is a report for people. Each section is a table, and an empty one is left out.
type inspectionText struct {
	*tabwriter.Writer
	heading string // Of the section that has no row yet.
}

func printInspection(out io.Writer, r *inspect.Report) error {
	t := &inspectionText{Writer: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	var formats []string
	for _, name := range slices.Sorted(maps.Keys(r.Formats)) {
		formats = append(formats, fmt.Sprintf("%s %d", name, r.Formats[name]))
	}
	t.row("%s\t%s", r.Role, cell(r.Directory))
	t.row("identity\tcluster %s, bookie %s", cell(r.Cluster), cell(r.Bookie))
	t.row("formats\t%s", cmp.Or(strings.Join(formats, ", "), "-"))
	t.storage(r)
	t.topics(r)
	t.transactions(r.Transactions)
	t.section("PROBLEMS")
	for _, problem := range r.Problems {
		t.row("%s", describeProblem(problem))
	}
	switch {
	case !r.OK:
	case r.Role == inspect.Bookie:
		t.line("\nok: every checksum holds. There is no metadata here to check the ledgers against.")
	default:
		t.line("\nok: every checksum holds, and all that the metadata names is there.")
	}
	return t.Flush()
}

func (t *inspectionText) section(heading string) { t.heading = heading }

func (t *inspectionText) row(layout string, values ...any) {
	if t.heading != "" {
		t.line("\n" + t.heading)
		t.heading = ""
	}
	t.line(fmt.Sprintf(layout, values...))
}

func (t *inspectionText) line(line string) { _, _ = fmt.Fprintln(t, line) } // Flush meets the same failure.

func (t *inspectionText) storage(r *inspect.Report) {
	t.section("SEGMENT\tBYTES\tSTATE")
	for _, s := range r.Segments {
		state := "open"
		if s.Sealed {
			state = "sealed"
		} else if s.TornBytes > 0 {
			state = fmt.Sprintf("open, with %d bytes of an unconfirmed write", s.TornBytes)
		}
		t.row("%s\t%d\t%s", cell(s.File), s.Bytes, state)
	}
	t.section("LEDGER\tENTRIES\tBYTES\tFENCED\tSTATE\tLOG")
	for _, l := range r.Ledgers {
		t.row("%d\t%d\t%d\t%t\t%s\t%s", l.ID, l.Entries, l.Bytes, l.Fenced, cell(string(l.State)), cell(string(l.Log)))
	}
}

func (t *inspectionText) topics(r *inspect.Report) {
	t.section("NAMESPACE\tPOLICIES")
	for _, n := range r.Namespaces {
		t.row("%s\t%s", cell(string(n.Name)), policyNames(n.Policies))
	}
	t.section("TOPIC\tENTRIES\tBYTES\tHIDDEN\tDELAYED\tCOMPACTED\tPOLICIES")
	for _, topic := range r.Topics {
		compacted := "-"
		if view := topic.Compacted; view != nil {
			compacted = fmt.Sprintf("%d of %d", view.Entries, view.Horizon)
		}
		t.row("%s\t%d\t%d\t%d\t%d\t%s\t%s", cell(topic.Name), topic.Entries, topic.Bytes, topic.Hidden, topic.Delayed, compacted, policyNames(topic.Policies))
	}
	t.section("SUBSCRIPTION\tBACKLOG\tHOLES\tTOPIC")
	for _, topic := range r.Topics {
		for _, s := range topic.Subscriptions {
			t.row("%s\t%d\t%d\t%s", cell(s.Name), s.Backlog, s.Holes, cell(topic.Name))
		}
	}
	t.section("DEDUPLICATED PRODUCER\tSEQUENCE\tTOPIC")
	for _, topic := range r.Topics {
		for _, mark := range topic.Marks {
			t.row("%s\t%d\t%s", cell(mark.Producer), mark.Sequence, cell(topic.Name))
		}
	}
	t.section("SCHEMA\tVERSION\tTOPIC")
	for _, s := range r.Schemas {
		t.row("%s\t%d\t%s", s.Type, s.Version, cell(s.Topic))
	}
}

func (t *inspectionText) transactions(all inspect.Transactions) {
	t.section("TRANSACTION\tSTATUS\tDEADLINE\tTOPICS")
	for _, txn := range all.Unfinished {
		t.row("%s\t%s\t%s\t%s", txn.ID, txn.Status, txn.Deadline.Format(time.RFC3339), cell(strings.Join(txn.Topics, ", ")))
	}
	if all.Committed+all.Aborted > 0 {
		t.line(fmt.Sprintf("\nfinished transactions: %d committed, %d aborted", all.Committed, all.Aborted))
	}
}

func policyNames(set policy.Set) string {
	var fields map[string]json.RawMessage
	encoded, _ := json.Marshal(set) // It was read from JSON.
	_ = json.Unmarshal(encoded, &fields)
	return cell(strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
}

func describeProblem(p inspect.Problem) string {
	return fmt.Sprintf("%s, offset %d: %s", cell(p.File), p.Offset, cell(p.What))
}

func cell(stored string) string { return cmp.Or(text.Printable(stored), "-") }
