package ledger

import (
	"errors"
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// reviewPause spreads out the changes that idle writers make when a bookie comes or goes.
const reviewPause = time.Millisecond

// change is a plan for a writer's next ensemble.
type change struct {
	stay, leave []*replica
	join        []*peer
}

// reviewWriters lets a writer that appends nothing grow back, or move off a bookie that is leaving.
func (c *Client) reviewWriters(t *env.Task) {
	for seen := c.changes; ; {
		for seen == c.changes {
			c.changed.Wait(t)
		}
		seen = c.changes
		for _, w := range c.writers.Values() {
			cramped := w.roll != nil && !w.essential && slices.ContainsFunc(w.replicas, func(r *replica) bool { return !r.peer.hasRoom(false) })
			if w.scope.Closed() || !cramped && !w.wanting() {
				continue
			}
			if w.reviewSoon(); cramped {
				w.noteShortOfSpace()
			}
			t.Sleep(reviewPause)
		}
	}
}

// wanting reports whether a spare would be of use even if no bookie has stalled.
func (w *Writer) wanting() bool {
	return len(w.replicas) < w.ledger.record.WriteQuorum ||
		slices.ContainsFunc(w.replicas, func(r *replica) bool { return r.state == abandoned || r.peer.leaving() })
}

func (w *Writer) reviewSoon() { w.review.Fire() }

type reviewJob Writer

func (j *reviewJob) Run() { (*Writer)(j).reviewEnsemble() }

func (w *Writer) reviewEnsemble() {
	if w.changing {
		return
	}
	if _, worthwhile := w.planChange(); worthwhile {
		w.changing = true
		w.scope.Go(func(t *env.Task) {
			w.recording.Enter(t)
			defer w.recording.Leave()
			if err := w.changeEnsemble(t); err != nil {
				w.fail(err)
			}
			w.changing = false
			w.reviewSoon()
		})
		return
	}
	waiting := func(r *replica) bool { return r.state == streaming && r.behind() }
	if w.confirmed < w.window.last() || slices.ContainsFunc(w.replicas, waiting) {
		w.reviewSoon()
	}
}

// planChange drops the replicas that have stalled and fills up with spares, provided that leaves an
// ack quorum. If not, the writer keeps trying the bookies that it has. A bookie that is leaving the
// cluster goes only if a spare takes its place.
func (w *Writer) planChange() (c change, worthwhile bool) {
	record := &w.ledger.record
	if !w.wanting() && !slices.ContainsFunc(w.replicas, (*replica).stalled) {
		return c, false
	}
	var retiring []*replica
	var beside []*peer
	for _, r := range w.replicas {
		switch {
		case r.state == abandoned || r.stalled():
			c.leave = append(c.leave, r)
		case r.peer.leaving():
			retiring = append(retiring, r)
		default:
			c.stay, beside = append(c.stay, r), append(beside, r.peer)
		}
	}
	needed := len(c.stay)+len(retiring) < record.AckQuorum
	if !needed && w.recordFull() {
		w.abandonAll(c.leave)
		return c, false
	}
	c.join = w.client.choose(placement{count: record.WriteQuorum - len(c.stay), beside: beside, affinity: record.Affinity, acceptable: func(p *peer) bool {
		inUse := slices.ContainsFunc(w.replicas, func(r *replica) bool { return r.peer == p && r.state != abandoned })
		return !inUse && p.hasRoom(w.essentialAfter(w.confirmed)) && (needed || !p.avoided())
	}})
	kept := min(len(retiring), record.WriteQuorum-len(c.stay)-len(c.join))
	c.stay, c.leave = append(c.stay, retiring[:kept]...), append(c.leave, retiring[kept:]...)
	return c, len(c.stay)+len(c.join) >= record.AckQuorum && len(c.leave)+len(c.join) > 0
}

// recordFull leaves room for the fragment and the holders that a recovery may add.
func (w *Writer) recordFull() bool {
	record := &w.ledger.record
	return len(record.Fragments) >= meta.FragmentsMax-1 || len(record.Holders) > meta.HoldersMax-2*meta.WriteQuorumMax
}

func (w *Writer) abandonAll(replicas []*replica) {
	for _, r := range replicas {
		if r.state != abandoned {
			r.abandon()
		}
	}
	w.confirm.Fire()
}

// changeEnsemble starts a fragment after the last confirmed entry.
//
// Until the write is answered, a recovery may find either the old record or the new. So meanwhile
// only the bookies that are in both count: those that leave are forgotten first, with all that they
// have stored, and those that join are sent nothing. Confirmations pause unless those that stay are
// an ack quorum by themselves.
func (w *Writer) changeEnsemble(t *env.Task) error {
	// Nothing is given up while the metadata store is away.
	if _, _, err := w.ledger.load(t, w.guard); err != nil {
		return asWriter(err)
	}
	c, worthwhile := w.planChange()
	if !worthwhile {
		return nil
	}
	if w.recordFull() || len(w.ledger.record.Fragments) > 1 && w.client.env.Buggify("ledger: a record of two fragments is full") {
		w.client.env.Mark("ledger: no room for another fragment")
		return ErrRecordFull
	}
	w.client.env.Mark("ledger: ensemble change")
	gaps := w.gapsOf(c.leave)
	w.abandonAll(c.leave)
	w.replicas = c.stay
	for _, p := range c.join {
		w.replicas = append(w.replicas, newReplica(w, p, joining))
	}
	fragment := meta.Fragment{First: w.confirmed + 1, BytesBefore: w.ledger.bytes}
	for _, r := range w.replicas {
		fragment.Bookies = append(fragment.Bookies, r.peer.id)
	}
	switch err := w.addFragment(t, fragment, gaps); {
	case errors.Is(err, errLeaving):
		w.undoChange(c)
		return nil
	case err != nil:
		return err
	}
	w.client.env.Log.Info("ledger moved to other bookies", "ledger", w.ledger.id, "entry", fragment.First, "bookies", fragment.Bookies)
	for _, r := range w.replicas {
		if r.state == joining {
			r.state, r.waitingSince = streaming, w.client.env.Now()
			r.schedule()
		}
	}
	return nil
}

func (w *Writer) addFragment(t *env.Task, fragment meta.Fragment, gaps []meta.Gap) error {
	return asWriter(w.ledger.update(t, w.guard, func(record meta.Ledger) (meta.Ledger, error) {
		if record = record.WithGaps(gaps).WithFragment(fragment); record.State != meta.LedgerOpen {
			return record, ErrFenced
		}
		if len(record.Holders) > meta.HoldersMax {
			return record, ErrRecordFull
		}
		return record, nil
	}))
}

// undoChange follows a fragment that was never recorded, so metadata still names those that left.
func (w *Writer) undoChange(c change) {
	for _, r := range w.replicas[len(c.stay):] {
		r.detach()
	}
	w.replicas = slices.Concat(c.stay, c.leave)
}

// gapsOf lists the confirmed entries that the replicas have not stored.
func (w *Writer) gapsOf(replicas []*replica) []meta.Gap {
	var gaps []meta.Gap
	for _, r := range replicas {
		if r.stored < w.confirmed {
			gaps = append(gaps, meta.Gap{Bookie: r.peer.id, First: r.stored + 1, Last: w.confirmed})
		}
	}
	return gaps
}
