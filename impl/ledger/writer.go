package ledger

import (
	"errors"
	"fmt"
	"slices"

	"geminga/impl/assert"
	"geminga/impl/bookie/protocol"
	"geminga/impl/env"
	"geminga/impl/meta"
)

var errWriterClosed = errors.New("the ledger's writer is closed")

// Handler hears what becomes of a Writer's entries. It is never called inside Append.
type Handler interface {
	// OnConfirmed says that every entry up to this one is synced on an ack quorum.
	OnConfirmed(through meta.EntryID)
	// OnFailed is the last call. Entries that were not confirmed may or may not be in the ledger.
	OnFailed(err error)
}

// Writer appends to one ledger. While too few bookies answer it waits, so the caller must bound
// what it has appended and not yet seen confirmed.
type Writer struct {
	client  *Client
	ledger  *Ledger
	guard   env.Condition
	handler Handler
	owner   *env.Scope
	scope   *env.Scope // Closes when the writer is sealed or fails.

	window    window
	confirmed meta.EntryID
	replicas  []*replica
	confirm   env.Trigger
	review    env.Trigger // Waiting while a replica is behind.

	changing   bool     // A change of ensemble is under way.
	recording  env.Gate // Held while the record is being changed.
	sealing    bool
	essential  bool
	ordinary   meta.EntryID // Entries from it on are essential, even if the ledger is not.
	roll       func()
	progressed env.Signal
	err        error
}

func newWriter(owner *env.Scope, l *Ledger, guard env.Condition, ensemble []*peer, essential bool, h Handler) *Writer {
	w := &Writer{client: l.client, ledger: l, guard: guard, handler: h, owner: owner, scope: owner.Child(), confirmed: -1, essential: essential}
	w.confirm.InitScattered(w.scope, (*confirmJob)(w), (*confirmJob)(w))
	w.review.InitDelayed(w.scope, w.client.config.ReconnectGrace, (*reviewJob)(w), (*reviewJob)(w))
	for _, p := range ensemble {
		w.replicas = append(w.replicas, newReplica(w, p, streaming))
	}
	w.client.writers.Set(l.id, w)
	w.scope.OnClose(w.release)
	if w.wanting() {
		w.reviewSoon()
	}
	return w
}

// Ledger is the ledger being written.
func (w *Writer) Ledger() *Ledger { return w.ledger }

// Append adds an entry, which must not be changed afterwards. It is sent when the turn ends.
func (w *Writer) Append(entry []byte) meta.EntryID {
	w.ordinary = w.window.last() + 2
	return w.AppendEssential(entry)
}

// essentialAfter reports whether entries follow this one, and read-only bookies should take them all.
func (w *Writer) essentialAfter(id meta.EntryID) bool {
	return w.essential || id+1 >= w.ordinary && id < w.window.last()
}

// AppendEssential is Append for an entry that helps to free space.
func (w *Writer) AppendEssential(entry []byte) meta.EntryID {
	assert.That(!w.sealing, "append to a sealed ledger")
	if len(entry) > protocol.PayloadBytesMax {
		w.fail(fmt.Errorf("an entry has %d bytes, and the limit is %d", len(entry), protocol.PayloadBytesMax))
	}
	if w.err != nil {
		return w.window.skip()
	}
	id := w.window.push(w.ledger.id, w.confirmed, entry)
	for _, r := range w.replicas {
		if r.stored == id-1 {
			r.waitingSince = w.client.env.Now()
		}
		r.schedule()
	}
	w.reviewSoon()
	return id
}

type confirmJob Writer

func (j *confirmJob) Run() { (*Writer)(j).confirmInOrder() }

func (w *Writer) confirmInOrder() {
	through := w.storedOnAckQuorum()
	advanced := through > w.confirmed
	if advanced {
		w.confirmed = through
		w.ledger.entries, w.ledger.bytes = int64(through)+1, w.window.bytesThrough(through)
	}
	w.forgetStored()
	w.progressed.Broadcast()
	if advanced {
		w.handler.OnConfirmed(through)
	}
}

func (w *Writer) storedOnAckQuorum() meta.EntryID {
	through := w.confirmed
	for _, candidate := range w.replicas {
		copies := 0
		for _, r := range w.replicas {
			if r.stored >= candidate.stored {
				copies++
			}
		}
		if copies >= w.ledger.record.AckQuorum {
			through = max(through, candidate.stored)
		}
	}
	return through
}

// forgetStored frees the entries that no replica needs, and gives up on one that needs too many.
func (w *Writer) forgetStored() {
	through := w.confirmed
	for _, r := range w.replicas {
		if r.state == abandoned {
			continue
		}
		r.setLag(max(w.ledger.bytes-w.window.bytesThrough(r.stored), 0))
		if r.lagBytes > 0 && r.peer.lagBytes > int64(w.client.config.LagBytesMax) {
			w.client.env.Mark("ledger: a bookie fell too far behind")
			r.abandon()
			continue
		}
		through = min(through, r.stored)
	}
	w.window.forget(through)
}

// FirstKept is the first entry whose bytes the writer may still read.
func (w *Writer) FirstKept() meta.EntryID { return w.window.first }

// Slim gives back the memory that a burst has left behind.
func (w *Writer) Slim() { w.window.slots.Slim() }

// WhenShortOfSpace has roll called once, if the ledger has entries and one of its bookies runs out
// of space. Only a closed ledger can be deleted, so one that stays open could keep the disk full.
func (w *Writer) WhenShortOfSpace(roll func()) { w.roll = roll }

func (w *Writer) noteShortOfSpace() {
	if roll := w.roll; roll != nil && w.confirmed >= 0 && !w.essential {
		w.client.env.Mark("ledger: asked to roll, for want of space")
		w.roll = nil
		w.scope.Post(roll)
	}
}

// Seal waits until every entry is confirmed, and closes the ledger there. If a bookie has no space,
// it closes a ledger that is not empty at the last confirmed entry, and the rest are not in it.
func (w *Writer) Seal(t *env.Task) error {
	w.sealing = true
	refused := func(r *replica) bool { return r.refused }
	for w.err == nil && w.confirmed < w.window.last() {
		if w.confirmed >= 0 && slices.ContainsFunc(w.replicas, refused) {
			w.client.env.Mark("ledger: closed before entries that found no space")
			break
		}
		w.progressed.Wait(t)
	}
	w.lingerForAllCopies(t)
	w.recording.Enter(t)
	defer w.recording.Leave()
	if w.ledger.Info().Closed {
		return nil
	}
	if w.err != nil {
		return w.err
	}
	gaps := w.gapsOf(w.replicas)
	w.scope.Close()
	if err := w.close(t, gaps); err != nil {
		w.err = fmt.Errorf("close ledger %d: %w", w.ledger.id, err)
		return w.err
	}
	return nil
}

// lingerForAllCopies spares most ledgers a repair: the last copy is usually a moment behind.
func (w *Writer) lingerForAllCopies(t *env.Task) {
	deadline := w.client.env.Now().Add(w.client.config.SealLinger)
	expected := func(r *replica) bool { return r.state != abandoned && r.behind() && !r.peer.failing && !r.refused }
	for w.err == nil && slices.ContainsFunc(w.replicas, expected) {
		if !w.progressed.WaitWithin(t, deadline.Sub(w.client.env.Now())) {
			return
		}
	}
}

// close also accepts a ledger that is closed at this very entry. That is this write, with its reply
// lost and the record repaired since, or a recovery by the healer, which found the same end.
func (w *Writer) close(t *env.Task, gaps []meta.Gap) error {
	l := w.ledger
	return asWriter(l.update(t, w.guard, func(record meta.Ledger) (meta.Ledger, error) {
		switch {
		case record.State == meta.LedgerOpen:
			record.State, record.Entries, record.Bytes = meta.LedgerClosed, l.entries, l.bytes
			return record.WithGaps(gaps), nil
		case record.State == meta.LedgerClosed && record.Entries == l.entries:
			return record, nil
		}
		return record, ErrFenced
	}))
}

// asWriter says what an error about the record means to its writer.
func asWriter(err error) error {
	if errors.Is(err, ErrNoLedger) {
		return ErrFenced
	}
	return err
}

func (w *Writer) fail(cause error) {
	if w.err != nil {
		return
	}
	w.err = fmt.Errorf("write to ledger %d: %w", w.ledger.id, cause)
	w.owner.Post(func() { w.handler.OnFailed(w.err) })
	w.scope.Close()
}

func (w *Writer) release() {
	if w.err == nil {
		w.err = errWriterClosed
	}
	w.client.writers.Delete(w.ledger.id)
	for _, r := range w.replicas {
		r.detach()
	}
	w.replicas, w.window = nil, window{first: w.window.last() + 1}
	w.progressed.Broadcast()
}
