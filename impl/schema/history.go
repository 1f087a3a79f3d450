package schema

import (
	"errors"
	"fmt"
	"slices"

	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	// versionsMax bounds the versions that a topic has at one time, and so the record that lists them.
	versionsMax = 1000
	// historyBytesMax bounds their size together.
	historyBytesMax = 16 << 20

	sweepRecordsMax = 100 // In one transaction.
)

// ErrNotFound means that a topic does not have a version, or no longer.
var ErrNotFound = errors.New("no such schema")

// History is a topic's versions as they were at one instant. A method that takes a task fails with
// env.ErrConflict if they may have changed since, or a guard has failed: read them again, and start over.
type History struct {
	env    *env.Env
	store  meta.Store
	key    meta.TopicKey
	stored env.Condition
	head   meta.Schemas
	// comparing is passed for each version that a check reads.
	comparing *env.Gate
}

// Version is one of a topic's schemas, just as it was first registered.
type Version struct {
	wire.Schema
	Number  wire.SchemaVersion
	Created env.WallTime
}

// Read returns the history of a topic, which need not exist.
func Read(t *env.Task, e *env.Env, key meta.TopicKey) (h *History, err error) {
	h = &History{env: e, store: meta.NewStore(e), key: key, comparing: new(env.Gate)}
	stored := h.store.Get(t, key.SchemasKey())
	if h.stored = stored.Unchanged(); stored.Exists() {
		h.head, err = meta.Decode[meta.Schemas](stored)
	}
	return h, err
}

// CompareWithin has its checks take turns with all others that share the gate, so that a turn of the loop has one.
func (h *History) CompareWithin(gate *env.Gate) { h.comparing = gate }

// Empty reports whether the topic has no schema.
func (h *History) Empty() bool { return len(h.head.Digests) == 0 }

// First is the number of the oldest version. It is above Latest if there is none.
func (h *History) First() wire.SchemaVersion { return wire.SchemaVersion(h.head.First()) }

// Latest is the last number that was given out, even if that version is deleted, or NoSchemaVersion.
func (h *History) Latest() wire.SchemaVersion { return wire.SchemaVersion(h.head.Next - 1) }

// Find returns the number of a schema, or NoSchemaVersion.
func (h *History) Find(s *Parsed) wire.SchemaVersion {
	if index := slices.Index(h.head.Digests, s.digest); index >= 0 {
		return h.First() + wire.SchemaVersion(index)
	}
	return wire.NoSchemaVersion
}

// Get fails with ErrNotFound.
func (h *History) Get(t *env.Task, number wire.SchemaVersion) (Version, error) {
	if number < h.First() || number > h.Latest() {
		return Version{}, ErrNotFound
	}
	return h.read(t, number)
}

func (h *History) read(t *env.Task, number wire.SchemaVersion) (Version, error) {
	read := h.store.GetAll(t, []string{h.stored.Key, h.key.SchemaKey(int64(number))})
	if read[0].Unchanged() != h.stored {
		return Version{}, env.ErrConflict
	}
	record, err := meta.Decode[meta.Schema](read[1])
	s := wire.Schema{Type: pb.Schema_Type(record.Type), Definition: record.Definition, Properties: record.Properties}
	return Version{Schema: s, Number: number, Created: record.Created}, err
}

// Add makes a schema the next version, in one write with the given transaction. The caller has found
// that it is new, and has passed CheckWriter. After a conflict, Find tells whether it was added.
func (h *History) Add(t *env.Task, s *Parsed, with env.Txn) (wire.SchemaVersion, error) {
	head := h.head
	head.Next, head.Bytes, head.Digests = head.Next+1, head.Bytes+Size(s.source), append(slices.Clip(head.Digests), s.digest)
	if len(head.Digests) > versionsMax || head.Bytes > historyBytesMax {
		return wire.NoSchemaVersion, fmt.Errorf("%w: a topic keeps at most %d versions, of %d bytes together", ErrIncompatible, versionsMax, historyBytesMax)
	}
	record := meta.Schema{Type: int32(s.source.Type), Definition: s.source.Definition, Properties: s.source.Properties, Created: h.env.Wall()}
	if err := h.commit(t, head, with.If, append(slices.Clip(with.Then), meta.Put(h.key.SchemaKey(h.head.Next), record))); err != nil {
		return wire.NoSchemaVersion, err
	}
	return h.Latest(), nil
}

// Delete removes every version with its first write. Their numbers stay used, since messages may carry them.
func (h *History) Delete(t *env.Task, guards ...env.Condition) error {
	head := h.head
	head.Digests, head.Bytes = nil, 0
	return h.sweep(t, head, guards)
}

// Sweep removes the records that a deletion has left because it was cut short.
func (h *History) Sweep(t *env.Task) error { return h.sweep(t, h.head, nil) }

func (h *History) sweep(t *env.Task, head meta.Schemas, guards []env.Condition) error {
	for head.Swept < head.First() {
		count := int64(sweepRecordsMax)
		if h.env.Buggify("schema: tiny sweep") {
			count = 1
		}
		var changes []env.Change
		for end := min(head.Swept+count, head.First()); head.Swept < end; head.Swept++ {
			changes = append(changes, meta.Delete(h.key.SchemaKey(head.Swept)))
		}
		if err := h.commit(t, head, guards, changes); err != nil {
			return err
		}
	}
	return nil
}

// Erase is Delete, and then forgets which numbers were used. The guards must show that no message is left.
func (h *History) Erase(t *env.Task, guards ...env.Condition) error {
	if err := h.Delete(t, guards...); err != nil {
		return err
	}
	_, err := h.store.Commit(t, env.Txn{If: append(slices.Clip(guards), h.stored), Then: []env.Change{meta.Delete(h.stored.Key)}})
	return err
}

func (h *History) commit(t *env.Task, head meta.Schemas, guards []env.Condition, changes []env.Change) error {
	head.Nonce = h.env.Rand.Uint64()
	revision, err := h.store.Commit(t, env.Txn{
		If:   append(slices.Clip(guards), h.stored),
		Then: append([]env.Change{meta.Put(h.stored.Key, head)}, changes...),
	})
	if err == nil {
		h.head, h.stored.Revision = head, revision
	}
	return err
}
