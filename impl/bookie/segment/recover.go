package segment

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"geminga/impl/env"
	"geminga/impl/format"
)

// recovery is one start of a store. It reads everything that it needs before it changes a file, so
// a directory of another version is left as it was. Each change is safe to repeat after a crash.
type recovery struct {
	store   *Store
	listed  map[segmentID]witness
	scanned []*segment
	lost    bool

	fresh           []*directory
	unsoundIdentity []string
}

func (s *Store) recover(t *env.Task) error {
	r := recovery{store: s, listed: map[segmentID]witness{}}
	if err := r.load(t); err != nil {
		return err
	}
	if err := r.repair(t); err != nil {
		return err
	}
	for _, d := range s.directories {
		d.found = nil
	}
	return nil
}

func (r *recovery) load(t *env.Task) (err error) {
	s := r.store
	if r.fresh, err = s.surveyDirectories(t); err != nil {
		return err
	}
	if r.unsoundIdentity, err = s.loadIdentity(t); err != nil {
		return err
	}
	if err := s.loadDoubt(t); err != nil {
		return err
	}
	segments := s.findSegments()
	if err := r.loadManifest(t, segments); err != nil {
		return err
	}
	for _, seg := range segments {
		if err := r.loadSegment(t, seg); err != nil {
			return fmt.Errorf("read segment %s: %w", seg.name(), err)
		}
	}
	_, listed := findFile(s.home.found, manifestName)
	s.used = listed || s.Damaged() || len(segments) > 0
	return nil
}

func (r *recovery) repair(t *env.Task) error {
	s := r.store
	ballast, _ := findFile(s.home.found, ballastName)
	s.space.ballast = ballast.Size
	if err := s.space.refresh(t); err != nil {
		return err
	}
	// The verdict is durable before sealing covers up the evidence.
	if r.lost {
		if err := s.doubtEverything(t); err != nil {
			return fmt.Errorf("record damage: %w", err)
		}
	}
	if len(r.unsoundIdentity) > 0 {
		s.env.Mark("segment: restored a copy of the identity")
		s.env.Log.Warn("a copy of the bookie's identity is missing or damaged; restoring it", "file", r.unsoundIdentity[0])
		if err := s.writeIdentity(t, *s.identity, r.unsoundIdentity...); err != nil && !errors.Is(err, env.ErrDiskFull) {
			return err
		}
	}
	for _, seg := range r.scanned {
		if err := r.reseal(t, seg); err != nil {
			return fmt.Errorf("seal segment %s: %w", seg.name(), err)
		}
	}
	if r.lost { // Or the next start would find the same loss, and doubt the ledgers made since.
		if err := s.writeSidecar(t, manifestName, s.encodeManifest()); err != nil && !errors.Is(err, env.ErrDiskFull) {
			return err
		}
	}
	if len(r.fresh) > 0 {
		return s.enrol(t, r.fresh)
	}
	return nil
}

func findFile(files []env.FileInfo, name string) (env.FileInfo, bool) {
	i, found := slices.BinarySearchFunc(files, name, func(f env.FileInfo, name string) int {
		return cmp.Compare(f.Name, name)
	})
	if !found {
		return env.FileInfo{}, false
	}
	return files[i], true
}

// findSegments returns those of all directories, in the order of writing.
func (s *Store) findSegments() (segments []*segment) {
	for _, d := range s.directories {
		for _, file := range d.found {
			if id, valid := parseSegmentName(file.Name); valid {
				seg := s.newSegment(d, id)
				seg.size = file.Size
				segments = append(segments, seg)
			}
		}
	}
	slices.SortStableFunc(segments, func(a, b *segment) int { return a.compare(b.segmentID) })
	return segments
}

func (r *recovery) loadManifest(t *env.Task, segments []*segment) error {
	s := r.store
	listings, err := s.readManifest(t)
	if err != nil {
		return err
	}
	for _, l := range listings {
		r.listed[l.segmentID] = l.witness
		s.catalog.lastNumber = max(s.catalog.lastNumber, l.number)
		_, found := slices.BinarySearchFunc(segments, l.segmentID, (*segment).compare)
		if !found && l.witness != discarded {
			s.env.Mark("segment: a listed segment is missing")
			s.env.Log.Error("a segment file is missing; its entries and fences are lost", "file", l.name())
			r.lost, s.manifestStale = true, true
		}
	}
	return nil
}

func (r *recovery) loadSegment(t *env.Task, seg *segment) error {
	s, listed := r.store, r.listed[seg.segmentID]
	if listed == discarded {
		s.env.Mark("segment: a crash left a discarded segment behind")
		s.discard(seg)
		return nil
	}
	if !listed.sealed() {
		if err := s.reload(t, seg); err != nil {
			return err
		}
	}
	// A summary that cannot be read is no worse than a damaged one.
	if summary, err := s.readSummary(t, seg); errors.Is(err, format.ErrUnknown) {
		return err
	} else if err == nil && summary != nil {
		seg.contents, seg.pageEntries, seg.stage = summary.contents, summary.pageEntries, stageSealed
	} else if err := r.scanSegment(t, seg, listed); err != nil {
		return err
	}
	seg.synced = seg.end
	s.catalog.add(seg)
	s.manifestStale = s.manifestStale || seg.stage == stageSealed && !listed.sealed()
	return nil
}

// reload makes what we are about to read durable. Otherwise: (1) a process is killed between a write
// and its sync, (2) our sync of those bytes fails, (3) the next start still reads them, and its own
// sync succeeds with nothing to do, (4) it serves entries that the disk never got.
func (s *Store) reload(t *env.Task, seg *segment) error {
	if s.files.acquire(t, seg) != nil {
		seg.reloadDue = true // The error may pass. If not, the scan deals with a file that cannot be read.
		return nil
	}
	defer s.files.release(seg)
	return env.AwaitDone(t, func(done func(error)) { seg.file.Reload(s.scope, done) })
}

func (r *recovery) scanSegment(t *env.Task, seg *segment, listed witness) error {
	s, proven := r.store, listed.proven()
	found, err := s.scan(t, seg, seg.size, proven)
	if err != nil {
		return err
	}
	if listed.sealed() {
		s.env.Mark("segment: a damaged summary forced a scan")
		s.env.Log.Warn("a segment's summary is damaged; rebuilding it", "file", seg.name())
	} else if found.unreadableEnd > found.end { // There is no telling it from confirmed records.
		found.lost = true
	} else if found.end < seg.size {
		s.env.Mark("segment: cut a torn tail")
	}
	if found.lost || found.badEntries > 0 {
		s.env.Mark("segment: recovery found damage to synced data")
		s.env.Log.Error("synced data is damaged", "file", seg.name(),
			"damagedEntries", found.badEntries, "unidentifiedLoss", found.lost)
		seg.flawed = true
	}
	r.lost = r.lost || found.lost
	if found.unreadableEnd > 0 { // The error may pass, so the file is not touched.
		s.env.Mark("segment: recovery could not read part of a segment")
		seg.contents, seg.unaccounted = found.contents, found.lost
		seg.leaveUnindexed(listed)
		return nil
	}
	// Sealing writes the final mark afresh. The old one stays only where it is the evidence that a
	// bad entry was once synced.
	if found.endsInMark && found.badEntries == 0 && found.end > proven {
		found.end -= headBytes
	}
	seg.contents, seg.stage = found.contents, stageCreated
	r.scanned = append(r.scanned, seg)
	return nil
}

// reseal cuts a scanned segment back to its records and seals it. It rewrites none of them, because
// a power loss could then tear what had been confirmed.
func (r *recovery) reseal(t *env.Task, seg *segment) error {
	s := r.store
	if err := s.files.acquire(t, seg); err != nil {
		return err
	}
	defer s.files.release(seg)
	keep, opening := seg.end, []byte(nil)
	if seg.end == preambleBytes { // No record survived, and perhaps no preamble.
		keep, opening = 0, appendPreamble(nil)
	}
	if err := env.AwaitDone(t, func(done func(error)) { seg.file.Truncate(s.scope, keep, done) }); err != nil {
		return err
	}
	if err := env.AwaitDone(t, func(done func(error)) { seg.file.Sync(s.scope, done) }); err != nil {
		return err
	}
	err := write(t, seg.file, seg.salt.appendMark(opening, seg.end), keep)
	if err != nil && !errors.Is(err, env.ErrDiskFull) {
		return err
	}
	return s.sealIfRoom(t, seg)
}
