// Package txn is what a topic knows of transactions: which of its entries they have sent, and which
// they have acked. It is pure data.
package txn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"geminga/impl/bitmap"
	"geminga/impl/log"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
)

// Buffer says which entries readers may see. It follows from the message log alone. The zero value
// is empty.
type Buffer struct {
	open    Index[[]uint64] // The offsets that each has sent.
	byFirst btree.Map[log.Offset, wire.TxnID]
	// hidden has the markers and the entries of aborted transactions, until they are trimmed.
	hidden roaring64.Bitmap
}

// Apply takes in the next confirmed entry. A marker may come twice.
func (b *Buffer) Apply(offset log.Offset, h *entry.Header) {
	switch {
	case h.IsMarker():
		b.hidden.Add(uint64(offset))
		sent := b.open.Get(h.Txn)
		if len(sent) == 0 {
			return
		}
		if h.Is(entry.Abort) {
			b.hidden.AddMany(sent)
		}
		b.open.Delete(h.Txn)
		b.byFirst.Delete(log.Offset(sent[0]))
	case h.Is(entry.InTxn):
		b.add(h.Txn, offset)
	}
}

func (b *Buffer) add(id wire.TxnID, offset log.Offset) {
	if !b.IsOpen(id) {
		b.byFirst.Set(offset, id)
	}
	b.open.Set(id, append(b.open.Get(id), uint64(offset)))
}

// IsOpen reports whether a transaction has entries here, and no marker yet.
func (b *Buffer) IsOpen(id wire.TxnID) bool { return len(b.open.Get(id)) > 0 }

// Stable is the first entry of the oldest open transaction, or else end. Readers stop there.
func (b *Buffer) Stable(end log.Offset) log.Offset {
	if first, _, exists := b.byFirst.Min(); exists {
		return first
	}
	return end
}

// Hidden reports whether an entry is a marker or was aborted.
func (b *Buffer) Hidden(offset log.Offset) bool { return b.hidden.Contains(uint64(offset)) }

// PastHidden returns the first entry at or after an offset that is not hidden.
func (b *Buffer) PastHidden(offset log.Offset) log.Offset {
	return log.Offset(bitmap.EndOfRun(&b.hidden, uint64(offset)))
}

// BeforeHidden returns the last entry below end that is not hidden, or -1.
func (b *Buffer) BeforeHidden(end log.Offset) log.Offset {
	return log.Offset(bitmap.StartOfRun(&b.hidden, uint64(end))) - 1
}

// CountHidden is how many entries are hidden.
func (b *Buffer) CountHidden() int64 { return int64(b.hidden.GetCardinality()) }

// HiddenFrom returns the hidden entries at or after an offset, in a bitmap of the caller's own.
func (b *Buffer) HiddenFrom(offset log.Offset) *roaring64.Bitmap {
	hidden := b.hidden.Clone()
	hidden.RemoveRange(0, uint64(offset))
	return hidden
}

// ForgetBelow drops what is known of trimmed entries.
func (b *Buffer) ForgetBelow(start log.Offset) { b.hidden.RemoveRange(0, uint64(start)) }

// Open yields the open transactions by their first entries, oldest first.
func (b *Buffer) Open() iter.Seq2[log.Offset, wire.TxnID] { return b.byFirst.Scan }

// EncodeOpen returns an open transaction's id, and then the distances between its entries as varints.
func (b *Buffer) EncodeOpen(id wire.TxnID) []byte {
	encoded, last := id.AppendTo(nil), uint64(0)
	for _, offset := range b.open.Get(id) {
		encoded, last = binary.AppendUvarint(encoded, offset-last), offset
	}
	return encoded
}

// RestoreOpen adds what EncodeOpen returned.
func (b *Buffer) RestoreOpen(encoded []byte) error {
	id, distances, err := wire.CutTxnID(encoded)
	for offset := log.Offset(0); len(distances) > 0; {
		distance, width := binary.Uvarint(distances)
		if width <= 0 {
			return errors.New("the entries of an open transaction are cut short")
		}
		offset, distances = offset+log.Offset(distance), distances[width:]
		b.add(id, offset)
	}
	return err
}

// EncodeHidden returns the hidden entries as a compressed bitmap, or nil if there is none.
func (b *Buffer) EncodeHidden() []byte {
	if b.hidden.IsEmpty() {
		return nil
	}
	return bitmap.Encode(&b.hidden)
}

// RestoreHidden takes what EncodeHidden returned.
func (b *Buffer) RestoreHidden(encoded []byte) error {
	if err := bitmap.Decode(&b.hidden, encoded); err != nil {
		return fmt.Errorf("bitmap of aborted entries: %w", err)
	}
	return nil
}
