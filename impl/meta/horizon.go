package meta

import (
	"errors"

	"geminga/impl/env"
)

// horizon is the highest ledger id that a bookie may have stored anything of. Only that bookie raises
// it, before it stores. So metadata whose horizon is below what the disk holds is older than the disk.
type horizon struct {
	Ledger LedgerID `json:"ledger"`
}

// HorizonKey holds a bookie's horizon. It goes with the bookie's record.
func HorizonKey(bookie BookieID) string { return "horizons/" + string(bookie) }

// DecodeHorizon returns zero for an absent key.
func DecodeHorizon(stored env.KeyValue) (LedgerID, error) {
	if !stored.Exists() {
		return 0, nil
	}
	found, err := Decode[horizon](stored)
	return found.Ledger, err
}

// RaiseHorizon moves a bookie's horizon up to a ledger, and returns where it was. It moves nothing if
// that is below least. It fails with ErrBookieRemoved if the bookie has no record.
func (s Store) RaiseHorizon(t *env.Task, bookie BookieID, least, to LedgerID) (was LedgerID, err error) {
	for {
		stored := s.GetAll(t, []string{HorizonKey(bookie), BookieKey(bookie)})
		if !stored[1].Exists() {
			return 0, ErrBookieRemoved
		}
		if was, err = DecodeHorizon(stored[0]); err != nil || was < least || was >= to {
			return was, err
		}
		_, err := s.Commit(t, env.Txn{
			If:   []env.Condition{stored[0].Unchanged(), stored[1].Unchanged()},
			Then: []env.Change{Put(stored[0].Key, horizon{Ledger: to})},
		})
		if !errors.Is(err, env.ErrConflict) {
			return was, err
		}
	}
}
