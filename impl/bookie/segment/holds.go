package segment

import (
	"math"
	"slices"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// HeldThrough returns the end of the run of entries from first to at most last that the store lists,
// or first-1. It reads no entry, and an index only where a segment has the ledger with holes. It
// passes over a segment that is known to be damaged.
func (s *Store) HeldThrough(t *env.Task, id meta.LedgerID, first, last meta.EntryID) meta.EntryID {
	r := reader{store: s, task: t, ledger: s.catalog.ledgers.Get(id), next: first, last: last, room: math.MaxInt}
	for from := first - 1; r.ledger != nil && r.next > from && r.next <= last; {
		from = r.next
		for _, x := range slices.Clone(r.ledger.extents) { // The list may change while we wait.
			if r.next <= last && x.spans(r.next) && !x.segment.flawed {
				r.passListed(x)
			}
		}
	}
	return min(r.next-1, last)
}

// passListed moves over entries that the extent lists from the next one on.
func (r *reader) passListed(x *extent) {
	if int64(x.count) == int64(x.last-x.first)+1 {
		r.next = x.last + 1
		return
	}
	if r.segment != x.segment {
		r.segment, r.page = x.segment, nil
	}
	if r.locate(x) != nil || x.segment.flawed {
		return
	}
	for _, s := range r.slots {
		if s.entry == r.next {
			r.next++
		}
	}
}

// HighestLedger returns the greatest id of a ledger that has an entry or a fence here, or 0.
func (s *Store) HighestLedger() meta.LedgerID {
	if all := s.catalog.ledgers.Values(); len(all) > 0 {
		return all[len(all)-1].id
	}
	return 0
}
