package segment

import (
	"errors"
	"fmt"

	"geminga/impl/env"
	"geminga/impl/meta"
)

func (s *Store) reclaimSoon() { s.reclaimTimer.Within(s.config.ReclaimDelay) }

func (s *Store) startReclaim() {
	if s.stopped() {
		return
	}
	if s.reclaiming {
		s.reclaimAgain = true
		return
	}
	s.reclaiming, s.reclaimAgain, s.reclaimPostponed = true, false, false
	s.scope.Go(func(t *env.Task) {
		if err := s.reclaim(t); errors.Is(err, env.ErrDiskFull) {
			s.reclaimPostponed = true
		} else if err != nil {
			s.fail(fmt.Errorf("reclaim segments: %w", err))
		}
		s.reclaiming = false
		if s.reclaimAgain {
			s.reclaimSoon()
		}
		s.progress.Broadcast()
		s.mover.wake.Broadcast()
	})
}

// reclaim unlinks the sealed segments that hold no live entry, and brings the manifest up to date.
func (s *Store) reclaim(t *env.Task) error {
	if s.stopped() {
		return nil
	}
	victims := s.evacuate()
	if len(victims) > 0 {
		// The deletions that emptied them and the copies of what they still held come first.
		if err := s.awaitSynced(t, s.writer.accepted); err != nil {
			return err
		}
		s.discard(victims...)
	}
	if active := s.writer.active; active != nil && s.mostlyDead(active) {
		s.env.Mark("segment: retired an active segment with no live entry")
		s.writer.retire()
	} else if active != nil && s.Fullness() != Writable && active.end > s.home.floor() && 2*s.copyBytes(active) < active.end {
		s.writer.retire() // For the mover.
	}
	if err := s.settle(t); err != nil {
		return err
	}
	return s.saveDoubt(t)
}

// evacuate picks the segments to unlink, and submits again the fences and tombstones that they hold.
func (s *Store) evacuate() (victims []*segment) {
	limit := s.writer.pendingBytes + s.config.GroupBytes
	for _, seg := range s.catalog.segments {
		if seg.stage != stageSealed || seg.liveBytes > 0 || s.pinned(seg) {
			continue
		}
		// Restarts leave short segments, which are worth merging whatever they hold.
		if short := 2*seg.end <= s.segmentBytes(); short || s.mostlyDead(seg) {
			seg.moving = true
			s.carryForward(seg)
			victims = append(victims, seg)
		}
		if s.writer.pendingBytes > limit {
			break
		}
	}
	return victims
}

// mostlyDead reports whether a segment has no live entry, and at most half of it would have to be
// carried forward. Without that bound, a segment full of fences would be copied for ever.
func (s *Store) mostlyDead(seg *segment) bool {
	if seg.liveBytes > 0 {
		return false
	}
	var carried int64
	for _, x := range seg.extents {
		if s.holdsFence(x) {
			carried += headBytes
		}
	}
	for _, t := range seg.tombstones {
		if t.needed() {
			carried += headBytes
		}
	}
	return 2*carried <= seg.recordBytes
}

func (s *Store) holdsFence(x *extent) bool {
	return x.fenced && !x.deleted && s.catalog.ledgers.Get(x.ledger).fence == x
}

func (s *Store) carryForward(seg *segment) {
	for _, x := range seg.extents {
		if s.holdsFence(x) {
			s.env.Mark("segment: carried a fence forward")
			s.appendFence(s.catalog.ledgers.Get(x.ledger))
		}
	}
	for _, t := range seg.tombstones {
		if t.needed() {
			s.env.Mark("segment: carried a deletion forward")
			home, _ := s.writer.append(record{kind: kindDeletion, ledger: t.ledger, entry: meta.EntryID(t.before)}, nil, nil)
			home.tombstones = append(home.tombstones, t)
		}
	}
}
