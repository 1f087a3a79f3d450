package broker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/topic/compact"
	"geminga/impl/wire"
)

// A deletion takes effect with one write, which turns the listing into a tombstone: no load raises an
// epoch after that. The rest needs no owner and can be repeated. For each partition, raise the epoch,
// destroy the logs and remove the record; then delete the schemas and remove the tombstone.

// DeleteTopic deletes a plain or partitioned topic, with its data and policies. Without force it
// needs the owner of every partition, and fails with ErrInUse while clients are attached.
func (a *Admin) DeleteTopic(t *env.Task, name wire.Topic, force bool) error {
	b := a.broker
	if !force {
		if err := b.loadIfReplicated(t, name); err != nil {
			return err
		}
	}
	defer b.beginDeletion(t, name)()
	var target *meta.Listing
	err := b.update(t, func() (env.Txn, error) {
		v, err := b.view(t, name)
		switch {
		case err != nil:
			return env.Txn{}, err
		case !v.exists() || target != nil && v.listing.ID != target.ID:
			return env.Txn{}, nil
		case isPartition(name):
			return env.Txn{}, refusef(ErrWrongKind, "a partition cannot be deleted alone: delete %s", name.Base())
		case !force:
			err = b.checkUnused(t, Members(name, v.partitions()))
		}
		target = &v.listing
		return b.tombstone(v), err
	})
	if err == nil && !isPartition(name) {
		err = b.clearTombstone(t, name)
	}
	if err == nil && target == nil {
		return errNoTopic(name)
	}
	return err
}

// beginDeletion keeps this broker's deletions of one topic from fencing each other, and its clients
// from attaching to what was just found unused.
func (b *Broker) beginDeletion(t *env.Task, name wire.Topic) (end func()) {
	b.awaitDeletion(t, name)
	ended := new(env.Signal)
	b.deletions[name] = ended
	return func() {
		delete(b.deletions, name)
		ended.Broadcast()
	}
}

func (b *Broker) awaitDeletion(t *env.Task, name wire.Topic) {
	for b.deletions[name] != nil {
		b.deletions[name].Wait(t)
	}
}

// loadIfReplicated comes before checkUnused, since only a loaded topic knows what it has yet to send.
func (b *Broker) loadIfReplicated(t *env.Task, name wire.Topic) error {
	v, err := b.view(t, name)
	if err != nil || !v.exists() || !name.Persistent() {
		return nil // The deletion says what is wrong.
	}
	if rules, err := b.rulesOf(v); err != nil || len(rules.RemoteClusters(b.clusterName())) == 0 {
		return err
	}
	for _, member := range Members(name, v.partitions()) {
		if _, err := b.Admin().Stats(t, member); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) checkUnused(t *env.Task, members []wire.Topic) error {
	slots, err := b.slotsOf(t, members)
	for _, s := range slots {
		if s.hasClients() {
			return refusef(ErrInUse, "%s has producers or consumers: close them, or delete it with force", s.name)
		}
		if s.hasUnreplicated() {
			return refusef(ErrInUse, "%s has messages that another cluster has yet to get: wait, or delete it with force", s.name)
		}
	}
	return err
}

func (b *Broker) tombstone(v view) env.Txn {
	v.listing.Deleted, v.listing.Nonce = true, b.env.Rand.Uint64()
	finish := meta.Wake{Chore: meta.ChoreDelete, Topic: keyOf(v.name), Due: b.env.Wall().Add(choreRetryDelay)}
	return env.Txn{If: []env.Condition{v.stored.listing.Unchanged()}, Then: []env.Change{
		meta.Put(v.stored.listing.Key, v.listing),
		meta.Touch(v.stored.policies.Key), // Owners watch this key.
		finish.Put(bundleOf(v.name, v.namespace)),
	}}
}

// viewWithoutTombstone is view, after finishing any deletion that was cut short.
func (b *Broker) viewWithoutTombstone(t *env.Task, name wire.Topic) (view, error) {
	for {
		v, err := b.view(t, name)
		if err != nil || !v.listing.Deleted {
			return v, err
		}
		b.env.Mark("broker: a tombstone was met")
		if err := b.finishDeletion(t, name.Base()); err != nil {
			return v, err
		}
	}
}

func (b *Broker) finishDeletion(t *env.Task, name wire.Topic) error {
	defer b.beginDeletion(t, name)()
	return b.clearTombstone(t, name)
}

func (b *Broker) clearTombstone(t *env.Task, name wire.Topic) error {
	backoff := env.Backoff{First: 50 * time.Millisecond, Longest: 5 * time.Second}
	for {
		v, err := b.view(t, name)
		if errors.Is(err, ErrNotFound) {
			return nil // Its namespace could go only once it had.
		}
		if err != nil || !v.listing.Deleted {
			return err
		}
		if err = b.destroyAll(t, v); err == nil {
			return nil
		} else if !isPassing(err) {
			return fmt.Errorf("delete %s: %w", name, err)
		}
		t.Sleep(backoff.Next(b.env))
	}
}

func (b *Broker) destroyAll(t *env.Task, v view) error {
	for _, s := range b.slotsUnder(namespaceOf(v.name), v.name.String()) {
		if s.topic != nil && s.id == v.listing.ID {
			s.scope.Close()
		}
	}
	members := Members(v.name, v.partitions())
	var keys []string
	for _, member := range members {
		keys = append(keys, keyOf(member).RecordKey())
	}
	for i, record := range b.store.GetAll(t, keys) {
		if !record.Exists() {
			continue
		}
		if err := b.destroy(t, v, members[i], record); err != nil {
			return err
		}
	}
	if err := b.deleteSchemasWith(t, v); err != nil {
		return err
	}
	finish := meta.Wake{Chore: meta.ChoreDelete, Topic: keyOf(v.name)}
	first := meta.Wake{Chore: meta.ChoreLoad, Topic: keyOf(v.name)} // Its creation may have asked for one.
	bundle := bundleOf(v.name, v.namespace)
	_, err := b.store.Commit(t, env.Txn{
		If:   []env.Condition{v.stored.listing.Unchanged()},
		Then: append(v.listingRemoval(), meta.Delete(finish.Key(bundle)), meta.Delete(first.Key(bundle))),
	})
	return err
}

func (b *Broker) destroy(t *env.Task, v view, member wire.Topic, record env.KeyValue) error {
	if err := meta.CheckVersion(record); err != nil {
		return err
	}
	epoch, err := b.store.Commit(t, env.Txn{
		If:   []env.Condition{record.Unchanged(), v.stored.listing.Unchanged()},
		Then: []env.Change{meta.Put(record.Key, meta.Topic{Load: b.env.Rand.Uint64()})},
	})
	if err != nil {
		return err
	}
	key := keyOf(member)
	owner := log.Owner{Env: b.env, Ledgers: b.ledgers, Guard: env.Condition{Key: record.Key, Revision: epoch}}
	changes := recordRemoval(key, bundleOf(member, v.namespace))
	scope := t.Scope().Child() // For the logs, which must not last as long as the caller.
	defer scope.Close()
	for _, name := range []meta.LogName{key.MessageLog(), key.StateLog()} {
		if err := env.DoIn(t, scope, func(t *env.Task) error { return log.Destroy(t, owner, name) }); err != nil {
			return b.blameRival(t, owner.Guard, err)
		}
		changes = append(changes, meta.Delete(name.FloorKey()))
	}
	if err := compact.DestroyAll(t, owner, key); err != nil {
		return b.blameRival(t, owner.Guard, err)
	}
	changes = append(changes, meta.Delete(key.CompactedViewKey()))
	_, err = b.store.Commit(t, env.Txn{If: []env.Condition{owner.Guard}, Then: changes})
	return err
}

func recordRemoval(key meta.TopicKey, bundle meta.BundleName) []env.Change {
	return []env.Change{meta.Delete(key.RecordKey()), meta.Delete(meta.Wake{Chore: meta.ChoreLoad, Topic: key}.Key(bundle))}
}

func (v *view) listingRemoval() []env.Change {
	return append(meta.Remove(v.stored.listing.Key), meta.Delete(v.stored.policies.Key), meta.Delete(topicGrantsKey(v.name)))
}

// vanish deletes a transient topic as it unloads. It has no data, so one write does it.
func (s *slot) vanish(t *env.Task, guard env.Condition) error {
	b := s.bundle.broker
	v, err := b.viewExisting(t, s.name)
	if err != nil {
		return err
	}
	_, err = b.store.Commit(t, env.Txn{
		If:   []env.Condition{guard, v.stored.listing.Unchanged()},
		Then: slices.Concat(v.listingRemoval(), recordRemoval(keyOf(s.name), s.bundle.name)),
	})
	return err
}
