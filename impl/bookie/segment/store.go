// Package segment is a bookie's store. Entries, fences and deletions of all ledgers are appended
// once, with group commit, to checksummed segment files; each file gets its index when it is sealed
// and is unlinked when nothing in it is live, or rewritten by the mover when little is.
// It touches only disks and env.Cache.
package segment

import (
	"errors"
	"fmt"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/meta"
)

var (
	// ErrAbsent means that the store never confirmed the entry, or that its ledger was deleted.
	ErrAbsent = errors.New("no such entry")
	// ErrDamaged means that the store may have held the entry and cannot produce it.
	ErrDamaged = errors.New("stored data is damaged")
	// ErrDirectory means that the directories are not those of one store.
	ErrDirectory = errors.New("wrong set of directories")
	// ErrClosed means that the store has been closed.
	ErrClosed = errors.New("store closed")
)

// entryBytesMax bounds one entry. The caller checks it before Add.
const entryBytesMax = 64 << 20

// unmeasuredBytes is the size assumed of a disk that does not tell.
const unmeasuredBytes = 1 << 60

// Sequence numbers the submissions (adds, fences, deletions) of one life of a store. It rises from
// 1, with gaps where the store writes records of its own.
type Sequence uint64

// Handler hears from the store, never inside one of its methods, and may submit more.
type Handler interface {
	// OnSynced says that every submission up to and including this one is durable.
	OnSynced(through Sequence)
	// OnFailed says that a write or sync failed. Nothing is synced after it.
	OnFailed(err error)
	// OnDamaged says that a read or the scrub met entries that need repair. It is said each time.
	OnDamaged(damage Damage)
	// OnFullness says that Fullness may have changed.
	OnFullness(fullness Fullness)
}

// LedgerState reflects all that was submitted, synced or not: wait for Submitted before telling anyone.
type LedgerState struct {
	Known     bool // It has an entry or a fence here.
	Fenced    bool
	LastEntry meta.EntryID // The highest id held, or -1.
	// Doubtful means that its entries or its fence may have been lost to damage (Known may be
	// false too). Treat it as fenced, and LastEntry as a lower bound. Read never says ErrAbsent.
	Doubtful bool
}

// Store holds the entries and fences of one bookie.
type Store struct {
	env        *env.Env
	scope      *env.Scope
	background *env.Scope // Work that Close cuts short.
	config     Config
	handler    Handler

	home        *directory
	directories []*directory // The home, and then the ledger directories.

	catalog catalog
	writer  writer
	files   files
	passing passingBlocks
	space   space
	mover   mover
	doubt   doubt
	counts  Counts

	identity     *Identity
	identityGate env.Gate
	used         bool

	reclaimTimer     *env.Timer
	reclaiming       bool
	reclaimAgain     bool
	reclaimPostponed bool // For want of space.

	manifestStale bool
	manifestGate  env.Gate
	drafts        []*segment // Copies that are not complete.
	discards      []*segment // Out of use, and not yet unlinked.

	progress env.Signal // Something was synced, sealed or reclaimed, or the store failed.
	closing  bool
	failure  error
}

// Open recovers the store from e.Disk and e.LedgerDisks. The store lives in t.Scope().
func Open(t *env.Task, e *env.Env, config Config, handler Handler) (*Store, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	s := newStore(t, e, config, handler)
	if err := s.recover(t); err != nil {
		s.scope.Close()
		return nil, fmt.Errorf("open the segment store: %w", err)
	}
	s.reclaimTimer = s.scope.NewTimer(s.startReclaim)
	s.reclaimSoon()
	s.space.announce = s.scope.NewTrigger(s.space.onChanged)
	if s.Fullness() != Writable {
		s.space.announce.Fire()
	}
	s.scope.Go(s.sealInOrder)
	s.background.Go(s.space.watch)
	s.background.Go(s.scrubForever)
	for _, d := range s.directories {
		s.background.Go(func(t *env.Task) { s.mover.fill(t, d) })
	}
	return s, nil
}

func newStore(t *env.Task, e *env.Env, config Config, handler Handler) *Store {
	s := &Store{env: e, scope: t.Scope().Child(), config: config, handler: handler}
	for _, disk := range append([]env.Disk{e.Disk}, e.LedgerDisks...) {
		s.directories = append(s.directories, &directory{store: s, disk: disk, total: unmeasuredBytes, room: unmeasuredBytes})
	}
	s.home, s.background = s.directories[0], s.scope.Child()
	s.space = space{store: s}
	s.space.announce = s.scope.NewTrigger(func() {}) // Nobody listens until the store is open.
	s.mover = mover{store: s, pace: pacer{env: e, bytesPerSecond: config.MoveBytesPerSecond}}
	s.writer.init(s)
	s.files.init(s)
	s.passing = newPassingBlocks(config.ReadAheadBytes)
	return s
}

// Add copies header and body, which together are the entry. It does not look at fences: recovery
// writes to fenced ledgers. Entry ids are not negative, and a repeat has the same bytes,
// unless it stands in for a damaged entry that nobody needs.
func (s *Store) Add(id meta.LedgerID, entry meta.EntryID, header, body []byte) Sequence {
	length := len(header) + len(body)
	assert.That(entry >= 0 && length <= entryBytesMax, "segment: entry out of range")
	if s.stopped() {
		return s.writer.drop()
	}
	seg, offset := s.writer.append(record{kind: kindEntry, ledger: id, entry: entry}, header, body)
	l := s.catalog.ledgers.obtain(id)
	s.counts.AddedEntries++
	l.addEntry(seg, slot{entry: entry, offset: uint32(offset), length: uint32(length)})
	l.submitted = s.writer.submitted
	return l.submitted
}

// Fence records a fence, which shows in Ledger at once. Fencing again writes nothing, and returns
// a Sequence that may be synced already: compare it with Synced.
func (s *Store) Fence(id meta.LedgerID) Sequence {
	if s.stopped() {
		return s.writer.drop()
	}
	l := s.catalog.ledgers.obtain(id)
	if l.fence == nil {
		s.appendFence(l)
		l.submitted = s.writer.submitted
	}
	return l.submitted
}

func (s *Store) appendFence(l *ledger) {
	seg, _ := s.writer.append(record{kind: kindFence, ledger: l.id}, nil, nil)
	l.fence = l.extentIn(seg)
	l.fence.fenced = true
}

// Delete forgets a ledger's entries, fence and doubt. The Sequence may be synced already, as for Fence.
func (s *Store) Delete(id meta.LedgerID) Sequence {
	if s.stopped() {
		return s.writer.drop()
	}
	s.doubt.drop(id)
	s.reclaimSoon()
	l := s.catalog.ledgers.Get(id)
	if l == nil {
		return s.writer.submitted // An earlier deletion may still be on its way to the disk.
	}
	seg := s.writer.segmentWithRoom()
	s.writer.append(record{kind: kindDeletion, ledger: id, entry: meta.EntryID(seg.number)}, nil, nil)
	s.catalog.delete(l, seg)
	return s.writer.submitted
}

// Submitted is the newest submission.
func (s *Store) Submitted() Sequence { return s.writer.submitted }

// Synced is the newest durable submission.
func (s *Store) Synced() Sequence { return s.writer.synced }

// PendingBytes is how much is submitted and not yet synced. The caller pushes back on it.
func (s *Store) PendingBytes() int { return s.writer.pendingBytes }

// Ledger returns what the store knows of a ledger. It does not allocate.
func (s *Store) Ledger(id meta.LedgerID) LedgerState {
	l := s.catalog.ledgers.Get(id)
	if l == nil {
		return LedgerState{LastEntry: -1, Doubtful: s.doubt.covers(id)}
	}
	return LedgerState{Known: true, Fenced: l.fence != nil, LastEntry: l.last, Doubtful: s.doubt.covers(id)}
}

// Used reports whether Open found signs that the store has held records.
func (s *Store) Used() bool { return s.used }

// Close syncs what was submitted, seals the active segment and releases the files. Submissions
// after it begins are dropped and never synced.
func (s *Store) Close(t *env.Task) error {
	if s.closing {
		return ErrClosed
	}
	s.closing = true
	defer s.scope.Close()
	s.background.Close()
	s.writer.retire()
	for s.failure == nil && (s.reclaiming || len(s.writer.unsealed) > 0) {
		s.progress.Wait(t)
	}
	s.files.drain(t)
	if s.failure != nil {
		return s.failure
	}
	if err := s.settle(t); !errors.Is(err, env.ErrDiskFull) {
		return err
	}
	return nil // The manifest is only a witness.
}

func (s *Store) stopped() bool { return s.closing || s.failure != nil }

func (s *Store) awaitSynced(t *env.Task, through Sequence) error {
	for s.writer.synced < through {
		if s.failure != nil {
			return s.failure
		}
		s.progress.Wait(t)
	}
	return nil
}

// fail stops all writing. A retry would prove nothing: the kernel reports a lost page only once.
func (s *Store) fail(err error) {
	if s.failure != nil {
		return
	}
	s.env.Mark("segment: a failed write stopped the store")
	s.failure = err
	s.progress.Broadcast()
	s.handler.OnFailed(err)
}
