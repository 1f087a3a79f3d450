package host

import (
	"fmt"
	"os"

	"geminga/impl/env"
	"geminga/impl/host/boltfile"
)

// StoredKey is a key of a MetadataStore's file. One that is damaged has no value.
type StoredKey struct {
	env.KeyValue
	Offset int64
}

// AuditMetadataFile reads and verifies a file that no store has open. It fails if it can read no key.
func AuditMetadataFile(path string) (keys []StoredKey, flaws []boltfile.Flaw, err error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	contents, err := boltfile.Read(file)
	if err != nil {
		return nil, nil, err
	}
	flaws = contents.Flaws
	header := map[string]boltfile.Pair{}
	for _, pair := range contents.Buckets[headerBucket] {
		header[string(pair.Key)] = pair
	}
	if err := checkHeader(func(field string) []byte { return header[field].Value }); err != nil {
		return nil, flaws, err
	}
	if _, exists := contents.Buckets[leasedBucket]; !exists {
		return nil, flaws, errDamagedHeader
	}
	var newest env.Revision
	for _, pair := range contents.Buckets[keysBucket] {
		kv, intact := decodeStored(string(pair.Key), pair.Value)
		if !intact {
			flaws = append(flaws, boltfile.Flaw{Offset: pair.Offset, What: fmt.Sprintf("the key %.200q fails its checksum", kv.Key)})
		}
		keys, newest = append(keys, StoredKey{KeyValue: kv, Offset: pair.Offset}), max(newest, kv.Revision)
	}
	if count := header[keysField]; number[int64](count.Value) != int64(len(keys)) {
		what := fmt.Sprintf("the header counts %d keys, and there are %d", number[int64](count.Value), len(keys))
		flaws = append(flaws, boltfile.Flaw{Offset: count.Offset, What: what})
	}
	if last := header[revisionField]; number[env.Revision](last.Value) < newest {
		flaws = append(flaws, boltfile.Flaw{Offset: last.Offset, What: "the header's revision is below that of a key"})
	}
	return keys, flaws, nil
}
