package segment

import (
	"cmp"
	"slices"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// Damage is a run of entries of which the store has no copy that it can read. Adding them again
// repairs it. If an index was lost with them, the run may include entries that the store never had.
type Damage struct {
	Ledger      meta.LedgerID
	First, Last meta.EntryID
}

func (s *Store) report(damage Damage) {
	s.env.Mark("segment: reported damage")
	s.counts.DamageReports++
	s.scope.Post(func() { s.handler.OnDamaged(damage) })
}

// scrubForever starts early and anywhere, so that a store that restarts often is covered too.
func (s *Store) scrubForever(t *env.Task) {
	pace := &pacer{env: s.env, bytesPerSecond: s.config.ScrubBytesPerSecond}
	for t.Sleep(s.config.ScrubInterval / 100); !s.stopped(); t.Sleep(s.config.ScrubInterval) {
		all := s.catalog.segments
		start := s.env.Rand.IntN(len(all) + 1)
		for _, seg := range slices.Concat(all[start:], all[:start]) {
			switch seg.stage {
			case stageSealed:
				s.counts.ScrubbedBytes += seg.liveBytes
				s.scrub(t, pace, seg)
			case stageCreated:
				s.scrubOpen(t, pace, seg)
			}
		}
		s.counts.ScrubPasses++
		s.mover.wake.Broadcast()
	}
}

// scrub verifies a sealed segment's summary, index and live entries. It marks the segment as flawed
// if any is bad, and reports whether some copy of every entry is intact.
func (s *Store) scrub(t *env.Task, pace *pacer, seg *segment) (whole bool) {
	if summary, err := s.readSummary(t, seg); err != nil || summary == nil {
		seg.flawed = true
	}
	pieces, damage, err := s.inventory(t, pace, seg)
	if err == nil {
		damage, err = s.findDamage(t, pace, pieces, damage)
	}
	if seg.stage != stageSealed || s.stopped() {
		return false
	}
	if err != nil {
		s.env.Log.Error("a segment cannot be verified", "file", seg.name(), "error", err)
		for _, x := range seg.extents {
			if x.count > 0 {
				damage = append(damage, Damage{Ledger: x.ledger, First: x.first, Last: x.last})
			}
		}
	}
	s.reportRuns(damage)
	return err == nil && len(damage) == 0
}

// scrubOpen verifies the synced entries of a segment that is not sealed. On a quiet bookie it never is.
func (s *Store) scrubOpen(t *env.Task, pace *pacer, seg *segment) {
	var pieces []piece
	for _, x := range seg.extents {
		for _, found := range x.slots {
			if !x.deleted && found.end() <= seg.synced {
				pieces = append(pieces, piece{slot: found, extent: x})
				s.counts.ScrubbedBytes += found.size()
			}
		}
	}
	damage, err := s.findDamage(t, pace, pieces, nil)
	if err != nil || s.stopped() {
		return
	}
	s.reportRuns(damage)
	if seg.flawed && seg == s.writer.active { // For the mover.
		s.env.Mark("segment: retired a flawed segment")
		s.writer.retire()
	}
}

// findDamage adds the pieces of which no copy is intact.
func (s *Store) findDamage(t *env.Task, pace *pacer, pieces []piece, damage []Damage) ([]Damage, error) {
	err := s.sweep(t, pace, pieces, func(p piece, _ []byte, err error) error {
		if err != nil && !p.extent.deleted {
			damage = append(damage, Damage{Ledger: p.extent.ledger, First: p.entry, Last: p.entry})
		}
		return nil
	})
	return damage, err
}

func (s *Store) reportRuns(damage []Damage) {
	for _, run := range joinRuns(damage) {
		if s.catalog.ledgers.Get(run.Ledger) != nil {
			s.report(run)
		}
	}
}

func joinRuns(damage []Damage) (runs []Damage) {
	slices.SortFunc(damage, func(a, b Damage) int {
		return cmp.Or(cmp.Compare(a.Ledger, b.Ledger), cmp.Compare(a.First, b.First))
	})
	for _, d := range damage {
		if n := len(runs) - 1; n >= 0 && runs[n].Ledger == d.Ledger && d.First <= runs[n].Last+1 {
			runs[n].Last = max(runs[n].Last, d.Last)
		} else {
			runs = append(runs, d)
		}
	}
	return runs
}
