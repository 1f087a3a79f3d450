package topic

import (
	"errors"

	"geminga/impl/topic/entry"
	"geminga/impl/wire"
)

var errMarkerHeldUp = errors.New("a transaction's marker is behind sends that have no space")

// AwaitsMarker reports whether consumers stop at a transaction that has not ended here.
func (p *Producer) AwaitsMarker() bool { return p.topic.awaitsMarker() }

func (tp *Topic) awaitsMarker() bool { return tp.visibleEnd() < tp.messages.End() }

// appendMarker makes it essential: until it is stored, nothing from the transaction's first entry on
// can be consumed or deleted.
func (tp *Topic) appendMarker(id wire.TxnID, commit bool) {
	marker := tp.lastTaken
	marker.Flags, marker.Messages, marker.Txn = entry.InTxn|entry.Abort, 0, id
	if commit {
		marker.Flags = entry.InTxn | entry.Commit
	}
	tp.markersEnd = tp.messages.AppendEssential(marker.AppendTo(make([]byte, 0, marker.Size()))) + 1
}

// clearWayForMarkers gives up the sends ahead of a marker, which could use up the bookies' reserve if
// they went with it. The next load takes no sends until the coordinator has told it the end again.
func (tp *Topic) clearWayForMarkers() {
	if tp.messages.End() < tp.markersEnd && tp.pending.Len() > 0 && tp.awaitsMarker() && tp.Ledgers.ShortOfSpace(tp.Config.Messages.Quorum) {
		tp.fail(errMarkerHeldUp)
	}
}
