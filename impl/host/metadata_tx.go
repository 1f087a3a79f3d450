package host

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"

	"geminga/impl/env"
)

// metadataTx is the store's state as one group of requests sees and changes it. Nothing in it
// counts until finish has succeeded.
type metadataTx struct {
	raw                  *bbolt.Tx
	header, keys, leased *bbolt.Bucket
	finder               *bbolt.Cursor // Over keys. Bucket.Get would make one for each call.
	revision             env.Revision
	keyCount             int64
	leases               map[env.LeaseID]lease
	events               []env.Event
	dirty                bool
	err                  error // The first failure of the file, which fails the whole group.
}

func newMetadataTx(raw *bbolt.Tx, leases map[env.LeaseID]lease) *metadataTx {
	tx := &metadataTx{
		raw:    raw,
		header: raw.Bucket([]byte(headerBucket)),
		keys:   raw.Bucket([]byte(keysBucket)),
		leased: raw.Bucket([]byte(leasedBucket)),
		leases: leases,
	}
	tx.finder = tx.keys.Cursor()
	tx.revision = number[env.Revision](tx.header.Get([]byte(revisionField)))
	tx.keyCount = number[int64](tx.header.Get([]byte(keysField)))
	return tx
}

func (tx *metadataTx) finish() error {
	if tx.err != nil || !tx.dirty {
		return errors.Join(tx.err, tx.raw.Rollback())
	}
	return tx.raw.Commit()
}

// wrote notes a change to the file and its result.
func (tx *metadataTx) wrote(err error) { tx.dirty, tx.err = true, cmp.Or(tx.err, err) }

func (tx *metadataTx) get(key string) env.KeyValue {
	found, stored := tx.finder.Seek([]byte(key))
	if string(found) != key {
		stored = nil
	}
	return copyStored(key, stored)
}

func copyStored(key string, stored []byte) env.KeyValue {
	kv, _ := decodeStored(key, stored)
	kv.Value = bytes.Clone(kv.Value)
	return kv
}

func (tx *metadataTx) getAll(keys []string) []env.KeyValue {
	values := make([]env.KeyValue, len(keys))
	for i, key := range keys {
		values[i] = tx.get(key)
	}
	return values
}

func (tx *metadataTx) list(prefix, after string, limit int) env.Page {
	page := env.Page{Revision: tx.revision}
	cursor := tx.keys.Cursor()
	key, stored := cursor.Seek([]byte(max(prefix, after+"\x00")))
	for ; key != nil && bytes.HasPrefix(key, []byte(prefix)); key, stored = cursor.Next() {
		if len(page.Items) == limit {
			page.More = true
			break
		}
		page.Items = append(page.Items, copyStored(string(key), stored))
	}
	return page
}

func (tx *metadataTx) apply(txn env.Txn) (env.Revision, error) {
	for _, condition := range txn.If {
		if tx.get(condition.Key).Revision != condition.Revision {
			return 0, fmt.Errorf("%w: key %q", env.ErrConflict, condition.Key)
		}
	}
	for _, change := range txn.Then {
		if _, alive := tx.leases[change.Lease]; !change.Delete && change.Lease != 0 && !alive {
			return 0, env.ErrLeaseExpired
		}
	}
	tx.changeAll(txn.Then)
	return tx.revision, nil
}

// changeAll takes a new revision only if something changes, as etcd does.
func (tx *metadataTx) changeAll(changes []env.Change) {
	eventsBefore := len(tx.events)
	for _, change := range changes {
		tx.change(change, tx.revision+1)
	}
	if len(tx.events) > eventsBefore {
		tx.revision++
		tx.wrote(tx.header.Put([]byte(revisionField), appendNumber(nil, tx.revision)))
		tx.wrote(tx.header.Put([]byte(keysField), appendNumber(nil, tx.keyCount)))
	}
}

func (tx *metadataTx) change(change env.Change, revision env.Revision) {
	old := tx.get(change.Key)
	if old.Lease != 0 {
		tx.wrote(tx.leased.Delete(leasedKey(old.Lease, old.Key)))
	}
	event := env.Event{KeyValue: env.KeyValue{Key: change.Key, Revision: revision}, Deleted: change.Delete}
	switch {
	case change.Delete && !old.Exists():
		return
	case change.Delete:
		tx.wrote(tx.keys.Delete([]byte(change.Key)))
		tx.keyCount--
	default:
		event.Value, event.Lease = change.Value, change.Lease
		tx.wrote(tx.keys.Put([]byte(change.Key), encodeStored(event.KeyValue)))
		if !old.Exists() {
			tx.keyCount++
		}
		if change.Lease != 0 {
			tx.wrote(tx.leased.Put(leasedKey(change.Lease, change.Key), nil))
		}
	}
	tx.events = append(tx.events, event)
}

func leasedKey(id env.LeaseID, key string) []byte { return append(appendNumber(nil, id), key...) }

func (tx *metadataTx) grant(ttl time.Duration) env.LeaseID {
	id := number[env.LeaseID](tx.header.Get([]byte(leaseField))) + 1
	tx.wrote(tx.header.Put([]byte(leaseField), appendNumber(nil, id)))
	tx.leases[id] = lease{ttl: ttl, expiry: time.Now().Add(ttl)}
	return id
}

func (tx *metadataTx) renew(id env.LeaseID) error {
	l, alive := tx.leases[id]
	if !alive {
		return env.ErrLeaseExpired
	}
	l.expiry = time.Now().Add(l.ttl)
	tx.leases[id] = l
	return nil
}

func (tx *metadataTx) endExpiredLeases() {
	for id, l := range tx.leases {
		if time.Now().After(l.expiry) {
			tx.endLease(id)
		}
	}
}

func (tx *metadataTx) endLease(id env.LeaseID) {
	delete(tx.leases, id)
	tx.deleteLeased(appendNumber(nil, id))
}

// deleteLeased deletes the keys of one lease, given as a number, or with nil those of all leases.
func (tx *metadataTx) deleteLeased(prefix []byte) {
	var changes []env.Change
	cursor := tx.leased.Cursor()
	for key, _ := cursor.Seek(prefix); len(key) > numberBytes && bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		changes = append(changes, env.Change{Key: string(key[numberBytes:]), Delete: true})
	}
	tx.changeAll(changes)
}
