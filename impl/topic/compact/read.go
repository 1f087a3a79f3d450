package compact

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"geminga/impl/log"
	"geminga/impl/meta"
)

// ReadStored parses all of a view that nobody has open, and returns the offsets of its survivors.
func ReadStored(record meta.CompactedView, scan func(visit func(log.Offset, []byte) error) error) (*roaring64.Bitmap, error) {
	var survivor Survivor
	var encoded []byte
	err := scan(func(place log.Offset, stored []byte) error {
		if place < log.Offset(record.Entries) {
			return survivor.parse(stored)
		}
		encoded = append(encoded, stored...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	v := &View{record: record}
	return &v.kept, v.takeIndex(encoded)
}
