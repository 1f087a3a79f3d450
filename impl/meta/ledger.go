package meta

import (
	"errors"
	"slices"

	"geminga/impl/env"
)

// LedgerID names a ledger. Ids start at 1 and never repeat.
type LedgerID int64

// EntryID is an entry's position in its ledger, from 0.
type EntryID int64

// LedgerState only moves forward: open, perhaps in recovery, closed.
type LedgerState string

// The states of a ledger.
const (
	LedgerOpen       LedgerState = "open"
	LedgerInRecovery LedgerState = "in-recovery"
	LedgerClosed     LedgerState = "closed"
)

// Bounds of a ledger's record. One transaction has room to queue a deletion for every holder.
const (
	WriteQuorumMax = 16
	FragmentsMax   = 64
	HoldersMax     = 96
)

const (
	ledgerIDsKey        = "ledger-ids/next"
	retirementKeysCount = 256
)

// Ledger says where a ledger's entries are, and once it is closed, where it ends.
//
// Every confirmed entry is on an ack quorum of its fragment's bookies. It may have fewer copies than
// the write quorum in just three cases: its fragment is that short, it is in a Gap, or the ledger
// is Recovered: it was not closed by its writer, and its bookies have not been checked since.
type Ledger struct {
	State       LedgerState `json:"state"`
	WriteQuorum int         `json:"writeQuorum"`
	AckQuorum   int         `json:"ackQuorum"`
	Affinity    Affinity    `json:"affinity,omitzero"`
	Fragments   []Fragment  `json:"fragments"`
	Gaps        []Gap       `json:"gaps,omitempty"`
	// Holders is every bookie that was ever sent anything of this ledger, and has not been removed.
	Holders   []BookieID `json:"holders"`
	Recovered bool       `json:"recovered,omitempty"`
	Entries   int64      `json:"entries,omitempty"` // Set when closed.
	Bytes     int64      `json:"bytes,omitempty"`   // Set when closed.
}

// Affinity names the groups of bookies that a ledger's copies belong on, with commas between the names.
// The zero value allows every bookie.
type Affinity struct {
	Primary   string `json:"primary"`
	Secondary string `json:"secondary,omitempty"`
}

// Fragment names the bookies of the entries from First up to the next fragment.
type Fragment struct {
	First       EntryID    `json:"first"`
	BytesBefore int64      `json:"bytesBefore"`
	Bookies     []BookieID `json:"bookies"`
}

// Gap is a run of entries that a bookie is named for and never said it had stored.
type Gap struct {
	Bookie BookieID `json:"bookie"`
	First  EntryID  `json:"first"`
	Last   EntryID  `json:"last"`
}

// LedgersPrefix covers every Ledger record.
const LedgersPrefix = "ledgers/"

// LedgerKey holds a Ledger record.
func LedgerKey(id LedgerID) string { return numbered(LedgersPrefix, int64(id), 16, 16) }

// RetirementKey changes whenever the ledger, or one of those that share the key, is deleted.
// Creation is conditional on it. The ledger's absence would not do: a late copy of the creating
// transaction would find a deleted ledger absent, and bring it back.
func RetirementKey(id LedgerID) string {
	return numbered("ledger-ids/retired/", int64(id)%retirementKeysCount, 16, 2)
}

// DecodeLedger parses a ledger's record and checks that it makes sense.
func DecodeLedger(kv env.KeyValue) (Ledger, error) { return Decode[Ledger](kv) }

func (l Ledger) wellFormed() bool {
	if l.AckQuorum < 1 || l.WriteQuorum < l.AckQuorum || l.WriteQuorum > WriteQuorumMax || !areCounts(l.Entries, l.Bytes) ||
		len(l.Fragments) == 0 || l.Fragments[0].First != 0 {
		return false
	}
	for i, fragment := range l.Fragments {
		if len(fragment.Bookies) < l.AckQuorum || !areCounts(int64(fragment.First), fragment.BytesBefore) || i > 0 && fragment.First <= l.Fragments[i-1].First {
			return false
		}
	}
	return l.State == LedgerOpen || l.State == LedgerInRecovery || l.State == LedgerClosed
}

// LastFragment is the one that is, or was last, written to.
func (l Ledger) LastFragment() Fragment { return l.Fragments[len(l.Fragments)-1] }

// WithFragment returns a copy that ends in the fragment. One that began at the same entry is replaced.
func (l Ledger) WithFragment(fragment Fragment) Ledger {
	earlier := l.Fragments
	if len(earlier) > 0 && l.LastFragment().First == fragment.First {
		earlier = earlier[:len(earlier)-1]
	}
	l.Fragments = append(slices.Clone(earlier), fragment)
	return l.WithHolders(fragment.Bookies)
}

// WithHolders returns a copy that counts the bookies among its holders.
func (l Ledger) WithHolders(bookies []BookieID) Ledger {
	l.Holders = slices.Concat(l.Holders, bookies)
	slices.Sort(l.Holders)
	l.Holders = slices.Compact(l.Holders)
	return l
}

// Removal is the changes that delete the ledger's record and have every holder drop its entries.
func (l Ledger) Removal(id LedgerID) []env.Change {
	changes := []env.Change{Delete(LedgerKey(id)), Put(RetirementKey(id), Deletion{Ledger: id}), Delete(RepairKey(id))}
	for _, bookie := range l.Holders {
		changes = append(changes, Put(DeletionKey(bookie, id), Deletion{Ledger: id}))
	}
	return changes
}

type ledgerIDs struct {
	Next  LedgerID `json:"next"`
	Nonce uint64   `json:"nonce"` // Tells this reservation from a rival's of the same block.
}

func (ids ledgerIDs) wellFormed() bool { return areCounts(int64(ids.Next)) }

// ReserveLedgerIDs takes count consecutive ids, all greater than above, and returns the first.
func (s Store) ReserveLedgerIDs(t *env.Task, above LedgerID, count int) (LedgerID, error) {
	for {
		stored, first := s.Get(t, ledgerIDsKey), max(above+1, 1)
		if stored.Exists() {
			ids, err := Decode[ledgerIDs](stored)
			if err != nil {
				return 0, err
			}
			first = max(first, ids.Next)
		}
		_, err := s.Commit(t, env.Txn{
			If:   []env.Condition{stored.Unchanged()},
			Then: []env.Change{Put(ledgerIDsKey, ledgerIDs{Next: first + LedgerID(count), Nonce: s.env.Rand.Uint64()})},
		})
		if !errors.Is(err, env.ErrConflict) {
			return first, err
		}
	}
}
