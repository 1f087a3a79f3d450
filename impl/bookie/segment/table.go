package segment

import (
	"geminga/impl/idtable"
	"geminga/impl/meta"
)

// ledgerTable has the ledgers that have a record here.
type ledgerTable struct {
	idtable.Table[meta.LedgerID, ledger]
}

// obtain returns the ledger of that id, new if need be.
func (t *ledgerTable) obtain(id meta.LedgerID) *ledger {
	l := t.Get(id)
	if l == nil {
		l = &ledger{id: id, last: -1}
		l.extents = l.lone[:0]
		t.Set(id, l)
	}
	return l
}
