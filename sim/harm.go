package sim

import (
	"errors"
	"slices"

	"geminga/impl/bookie/segment"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/sim/draw"
	"geminga/sim/world"
)

// diskRecord is what has been done to a server's disks.
type diskRecord struct {
	failedSyncs  []*world.Fault // Each excuses one exit, once it has fired.
	failingReads []*world.Fault
	harmed       bool // Data on its present disks may have been destroyed.
	// leaving is the ids that it had when it was to be decommissioned.
	leaving []meta.BookieID
}

// excuses reports whether an injected fault explains why the server gave up.
func (p *process) excuses(cause error) bool {
	r := &p.record
	switch {
	case errors.Is(cause, meta.ErrBookieRemoved):
		return slices.Contains(r.leaving, p.bookieID())
	case errors.Is(cause, env.ErrDiskFull): // A bookie cannot be founded on a full disk. It must restart on one.
		return !p.hasFile(identityCopyFile)
	case !errors.Is(cause, world.ErrMedium):
		return false
	}
	if i := slices.IndexFunc(r.failedSyncs, (*world.Fault).Fired); i >= 0 {
		r.failedSyncs = slices.Delete(r.failedSyncs, i, i+1)
		return true
	}
	// It may refuse to start if it cannot read who it is.
	return p.readyNodes == 0 && errors.Is(cause, segment.ErrDamaged) && slices.ContainsFunc(r.failingReads, (*world.Fault).Fired)
}

// wound is the loss, or possible loss, of what one bookie holds. Until it has healed that bookie
// counts as one lost copy of everything, and may suffer more.
type wound struct {
	// bookie is nil once the disks are gone. Whatever starts on that machine next is another bookie,
	// and one ledger can name both.
	bookie *process
	id     meta.BookieID
	faults []*world.Fault // That last.
	files  []string       // A restart may find the damage in them, and doubt any ledger.

	lostFile bool
}

// admit returns the bookie's wound, or nil if the quorums do not promise to survive another.
func (n *nemesis) admit(target *process) *wound {
	if !slices.Contains(n.bookies, target) || target.absent {
		return nil
	}
	if i := slices.IndexFunc(n.wounds, func(w *wound) bool { return w.bookie == target }); i >= 0 {
		return n.wounds[i]
	}
	survivable := countOf(n.settings, ackQuorumKey) - 1
	if survivable > 0 && len(n.wounds) == survivable {
		n.wounds = slices.DeleteFunc(n.wounds, n.healed)
	}
	if len(n.wounds) >= survivable {
		return nil
	}
	n.wounds = append(n.wounds, &wound{bookie: target})
	return n.wounds[len(n.wounds)-1]
}

func (n *nemesis) healed(w *wound) bool {
	if p := w.bookie; p != nil {
		w.id = p.bookieID()
		lasting := slices.ContainsFunc(w.faults, func(f *world.Fault) bool { return !f.Ended() })
		if !p.absent && (lasting || !p.ready() || p.hasFile(doubtFile) || slices.ContainsFunc(w.files, p.hasFile)) {
			return false
		}
	} else if n.servers[0].machine.Metadata().Get(meta.LiveBookieKey(w.id)).Exists() { // It may still be chosen.
		return false
	}
	c, err := n.takeCensus()
	return err == nil && c.checkCopies(slices.DeleteFunc(c.ids, func(id meta.LedgerID) bool { return !c.ledgers[id].Names(w.id) })) == nil
}

// harm plays a fault that can destroy data. It falls on a bookie that is wounded already if no other
// can be spared, and on none if there is no second copy.
func (n *nemesis) harm(target *process, step Step) {
	w := n.admit(target)
	if w == nil {
		i := slices.IndexFunc(n.wounds, func(w *wound) bool { return w.bookie != nil && !w.bookie.absent })
		if i < 0 {
			return
		}
		w, target = n.wounds[i], n.wounds[i].bookie
	}
	if w.lostFile && !target.ready() { // The manifest must last until a restart has read it.
		return
	}
	target.record.harmed = true
	switch step.Kind {
	case world.BitRot:
		n.rot(w, max(step.Bytes, 1))
	case world.MisdirectedWrite:
		disk := n.someDisk(target)
		w.faults = append(w.faults, disk.MisdirectNextWrite(func(name string) { w.touch(name) }))
		n.endLater(step, w.faults[len(w.faults)-1])
	case world.ReadError:
		n.failReads(w, step)
	case world.LostFile:
		n.loseFile(w, step)
	case world.Wipe, BookieLost:
		n.takeDisks(w, step)
	}
}

func (w *wound) touch(name string) {
	if segment.IsSegment(name) {
		w.files = append(w.files, name)
	}
}

func (n *nemesis) someDisk(p *process) *world.Disk {
	return draw.Pick(n.rand, append(p.machine.Disks(), p.machine.Disk())...)
}

// someFile picks a file that has content, mostly a segment. The identity's second copy is spared.
func (n *nemesis) someFile(p *process) (disk *world.Disk, name string, content []byte) {
	disk = n.someDisk(p)
	if len(segmentsOf(disk)) == 0 {
		disk = p.machine.Disk()
	}
	names := segmentsOf(disk)
	if len(names) == 0 || n.rand.IntN(8) == 0 {
		disk, names = p.machine.Disk(), []string{identityFile, manifestFile, doubtFile}
	}
	name = draw.Pick(n.rand, names...)
	return disk, name, disk.ReadSynced(name)
}

// rot spares a segment's last mark and the records after it: no store can tell that from a torn write.
func (n *nemesis) rot(w *wound, length int64) {
	if n.rand.IntN(3) == 0 && rotNewest(w) {
		return
	}
	disk, name, content := n.someFile(w.bookie)
	from, to := int64(0), int64(len(content))
	if segment.IsSegment(name) {
		survey := segment.Inspect(name, content)
		mark := survey.LastMark
		follows := func(found segment.Found) bool { return found.Offset > mark.Offset }
		if mark.Bytes > 0 && n.rand.IntN(4) == 0 && !slices.ContainsFunc(slices.Concat(survey.Entries, survey.Fences, survey.Deletions), follows) {
			from = mark.Offset + mark.Bytes // The index and the summary.
		} else {
			to = mark.Offset
		}
	}
	if from < to {
		offset := from + n.rand.Int64N(to-from)
		disk.Rot(name, offset, min(length, to-offset))
		w.touch(name)
	}
}

// rotNewest strikes the last entry that is known to be synced, which other bookies may not have yet.
func rotNewest(w *wound) bool {
	disk := w.bookie.machine.Disk()
	name := newestSegment(disk)
	if name == "" {
		return false
	}
	survey := segment.Inspect(name, disk.ReadSynced(name))
	for _, found := range slices.Backward(survey.Entries) {
		if found.Offset < survey.LastMark.Offset {
			disk.Rot(name, found.Offset+found.Bytes-1, 1)
			w.touch(name)
			return true
		}
	}
	return false
}

// failReads breaks one sector if the step has Bytes, and otherwise fails reads at random.
func (n *nemesis) failReads(w *wound, step Step) {
	var fault *world.Fault
	if step.Bytes == 0 {
		fault = n.someDisk(w.bookie).FailReads()
	} else if disk, name, content := n.someFile(w.bookie); len(content) > 0 {
		fault = disk.BreakSector(name, n.rand.Int64N(int64(len(content))))
	} else {
		return
	}
	w.faults, w.bookie.record.failingReads = append(w.faults, fault), append(w.bookie.record.failingReads, fault)
	n.endLater(step, fault)
}

// loseFile removes a sealed segment during a power cut. It spares a bookie that cannot trust its disk, and
// a segment that the manifest does not list: without that witness no store can tell that a file is gone.
func (n *nemesis) loseFile(w *wound, step Step) {
	p := w.bookie
	if len(w.faults) > 0 {
		return
	}
	p.crash(world.PowerLoss)
	n.later(step.For, p.start)
	disk := n.someDisk(p)
	names := slices.DeleteFunc(segment.InspectSealed(p.machine.Disk().ReadSynced), func(name string) bool { return !slices.Contains(disk.Files(), name) })
	if len(names) > 0 {
		disk.RemoveFile(draw.Pick(n.rand, names...))
		w.lostFile = true
		n.world.Count(world.LostFile, p.machine.Name())
	}
}

func (n *nemesis) takeDisks(w *wound, step Step) {
	p := w.bookie
	p.crash(world.PowerLoss)
	w.bookie, w.id = nil, p.bookieID()
	for _, fault := range w.faults { // They go with the disks.
		fault.End()
	}
	if step.Kind == BookieLost {
		p.absent = true
		n.world.Count(BookieLost, p.machine.Name())
		return
	}
	p.machine.WipeDisks()
	p.record.harmed = false
	n.later(step.For, p.start)
}

// failDisks plays the disk faults that destroy nothing that was synced.
func (n *nemesis) failDisks(target *process, step Step) {
	if step.Kind == world.FailedSync {
		fault := n.someDisk(target).FailNextSync()
		target.record.failedSyncs = append(target.record.failedSyncs, fault)
		n.endLater(step, fault)
		return
	}
	for i, disk := range target.machine.Disks() {
		if i == 0 || n.rand.IntN(3) != 0 {
			n.endLater(step, disk.Fill(step.Bytes))
		}
	}
}
