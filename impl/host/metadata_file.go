package host

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/meta"
)

// MetadataFileVersion is the format of a MetadataStore's file.
const MetadataFileVersion = 1

// The file has three buckets. Numbers are 8 bytes, big-endian. The key "format" stays in every version.
//
//	header   "format", "revision", "lease", "keys"  ->  the version, the last of each given out, and a count
//	keys     key                                    ->  revision | lease | value | checksum (4)
//	leased   lease | key                            ->  nothing
//
// bbolt checks only its two root pages. The CRC-32C covers the key too, and the count shows a key
// that has vanished.
const (
	headerBucket = "header"
	keysBucket   = "keys"
	leasedBucket = "leased"

	formatField   = "format"
	revisionField = "revision"
	leaseField    = "lease"
	keysField     = "keys"

	numberBytes = 8
	keyBytesMax = bbolt.MaxKeySize - numberBytes

	// foundingRevision is that of an empty store, and so of no write. Zero means "absent".
	foundingRevision env.Revision = 1
)

var (
	errNotMetadata   = errors.New("it is not a Geminga metadata store")
	errDamagedHeader = errors.New("its header is damaged")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// openMetadataFile ends the last process's leases. It always commits, because that process may have
// been killed between a write and its sync, and what it wrote must be durable before it is shown.
func openMetadataFile(path string) (*bbolt.DB, env.Revision, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = createMetadataFile(path)
	case err == nil && info.Size() == 0:
		err = errors.New("the file is empty")
	case err == nil:
		err = checkMetadataFile(path)
	}
	if err == nil {
		err = syncDirectory(filepath.Dir(path))
	}
	if err != nil {
		return nil, 0, err
	}
	db, err := openBolt(path)
	if err != nil {
		return nil, 0, err
	}
	var revision env.Revision
	err = db.Update(func(raw *bbolt.Tx) error {
		tx := newMetadataTx(raw, nil)
		tx.deleteLeased(nil)
		revision = tx.revision
		return tx.err
	})
	if err != nil {
		return nil, 0, errors.Join(err, db.Close())
	}
	return db, revision, nil
}

// createMetadataFile builds the file under another name, so that a crash cannot leave half of one.
func createMetadataFile(path string) error {
	draft := path + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := openBolt(draft)
	if err != nil {
		return err
	}
	err = db.Update(func(raw *bbolt.Tx) error {
		for _, name := range []string{headerBucket, keysBucket, leasedBucket} {
			if _, err := raw.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		header := raw.Bucket([]byte(headerBucket))
		return errors.Join(
			header.Put([]byte(formatField), appendNumber(nil, int64(MetadataFileVersion))),
			header.Put([]byte(revisionField), appendNumber(nil, foundingRevision)),
			header.Put([]byte(leaseField), appendNumber(nil, env.LeaseID(0))),
			header.Put([]byte(keysField), appendNumber(nil, int64(0))),
		)
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func openBolt(path string) (*bbolt.DB, error) {
	return bbolt.Open(path, fileMode, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
}

// checkMetadataFile only reads, because bbolt may write to a file just by opening it for writing.
func checkMetadataFile(path string) error {
	db, err := bbolt.Open(path, fileMode, &bbolt.Options{Timeout: time.Second, ReadOnly: true})
	if err != nil {
		return err
	}
	err = db.View(func(raw *bbolt.Tx) error {
		header, keys := raw.Bucket([]byte(headerBucket)), raw.Bucket([]byte(keysBucket))
		if header == nil {
			return errNotMetadata
		}
		if err := checkHeader(func(field string) []byte { return header.Get([]byte(field)) }); err != nil {
			return err
		}
		if keys == nil || raw.Bucket([]byte(leasedBucket)) == nil {
			return errDamagedHeader
		}
		cluster, _ := decodeStored(meta.ClusterKey, keys.Get([]byte(meta.ClusterKey)))
		return meta.CheckVersion(cluster)
	})
	return errors.Join(err, db.Close())
}

func checkHeader(get func(field string) []byte) error {
	if len(get(formatField)) != numberBytes {
		return errNotMetadata
	}
	if version := number[int64](get(formatField)); version != MetadataFileVersion {
		return format.Refuse("the file", version, MetadataFileVersion)
	}
	for _, field := range []string{revisionField, leaseField, keysField} {
		if len(get(field)) != numberBytes {
			return errDamagedHeader
		}
	}
	return nil
}

func encodeStored(kv env.KeyValue) []byte {
	stored := make([]byte, 0, 2*numberBytes+len(kv.Value)+crc32.Size)
	stored = append(appendNumber(appendNumber(stored, kv.Revision), kv.Lease), kv.Value...)
	return binary.BigEndian.AppendUint32(stored, storedChecksum(kv.Key, stored))
}

// decodeStored gives a damaged key no value. No reader takes that for a record, so only what needs
// this key fails. The value points into stored, which is nil for an absent key.
func decodeStored(key string, stored []byte) (kv env.KeyValue, intact bool) {
	kv.Key = key
	end := len(stored) - crc32.Size
	switch {
	case stored == nil:
		return kv, true
	case end < 2*numberBytes || binary.BigEndian.Uint32(stored[end:]) != storedChecksum(key, stored[:end]):
		kv.Revision = foundingRevision
		return kv, false
	}
	kv.Revision, kv.Lease, kv.Value = number[env.Revision](stored), number[env.LeaseID](stored[numberBytes:]), stored[2*numberBytes:end]
	return kv, true
}

func storedChecksum(key string, fields []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, fields)
}

func appendNumber[N ~int64](to []byte, n N) []byte {
	return binary.BigEndian.AppendUint64(to, uint64(n))
}

func number[N ~int64](from []byte) N { return N(binary.BigEndian.Uint64(from)) }
