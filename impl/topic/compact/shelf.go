package compact

import (
	"errors"
	"fmt"
	"time"

	"geminga/impl/env"
	"geminga/impl/ledger"
	"geminga/impl/log"
	"geminga/impl/meta"
)

// Shelf is a topic's views under one ownership: the one in force, those that readers still hold, and
// those that are to be deleted.
//
// One metadata write puts a view in force, after its log is sealed. So wherever an owner dies, the
// next finds one whole view at most, and deletes every other log under the topic's prefix.
type Shelf struct {
	log.Owner
	key    meta.TopicKey
	config log.Config
	scope  *env.Scope
	failed func(error)

	current   *View
	unchanged env.Condition // That of the record which names it.
	begun     int
	// spare counts the generations that are not in force and not yet deleted.
	spare   int
	garbage []meta.Generation
}

// Open finds the view in force, and starts to delete any other. The shelf lives until Close, or the
// end of the task's scope. After failed, the caller must close that scope.
func Open(t *env.Task, owner log.Owner, key meta.TopicKey, config log.Config, failed func(error)) (*Shelf, error) {
	s := &Shelf{Owner: owner, key: key, config: config, scope: t.Scope().Child(), failed: failed}
	if config.Volatile {
		return s, nil
	}
	stored, generations := meta.NewStore(s.Env).ReadCompacted(t, key)
	s.unchanged = stored.Unchanged()
	var record meta.CompactedView
	var err error
	if stored.Exists() {
		record, err = meta.Decode[meta.CompactedView](stored)
	}
	if err == nil && record.Generation != "" {
		s.current, err = s.load(t, record)
	}
	if err != nil {
		return nil, fmt.Errorf("open the compacted view: %w", err)
	}
	for _, generation := range generations {
		if generation != record.Generation {
			s.Env.Mark("compact: an earlier owner left a view to delete")
			s.spare++
			s.discard(generation)
		}
	}
	return s, nil
}

func (s *Shelf) open(t *env.Task, record meta.CompactedView, config log.Config, handler log.Handler) (*View, error) {
	v := &View{shelf: s, record: record, scope: s.scope.Child(), holds: 1}
	return v, env.DoIn(t, v.scope, func(t *env.Task) (err error) {
		v.log, err = log.Open(t, s.Owner, s.key.CompactedLog(record.Generation), config, nil, handler)
		return err
	})
}

func (s *Shelf) load(t *env.Task, record meta.CompactedView) (*View, error) {
	v, err := s.open(t, record, s.config, nil)
	if err != nil {
		return nil, err
	}
	var encoded []byte
	err = v.log.Scan(t, log.Offset(record.Entries), func(_ log.Offset, part []byte) error {
		encoded = append(encoded, part...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := v.takeIndex(encoded); err != nil {
		return nil, err
	}
	return v, nil
}

func (v *View) takeIndex(encoded []byte) error {
	if err := v.decode(encoded); err != nil {
		return err
	}
	if indexed := int64(v.kept.GetCardinality()); indexed != v.record.Entries {
		return fmt.Errorf("it has %d entries, and its index has %d", v.record.Entries, indexed)
	}
	hasLast := v.record.Last < 0 || v.Has(log.Offset(v.record.Last))
	hasUnfinished := v.unfinished.AndCardinality(&v.kept) == v.unfinished.GetCardinality()
	if !hasLast || !hasUnfinished || v.countBelow(v.Horizon()) != log.Offset(v.record.Entries) || !v.spansCoverKept() {
		return errors.New("its index does not fit its entries")
	}
	return nil
}

// Current is the view in force, or nil.
func (s *Shelf) Current() *View { return s.current }

// Go starts a task that ends with the shelf. Compact and Drop run in one, and one at a time.
func (s *Shelf) Go(body func(*env.Task)) { s.scope.Go(body) }

// Close stops all work, which is as safe as a crash.
func (s *Shelf) Close() { s.scope.Close() }

// Sweeping reports whether views are being deleted.
func (s *Shelf) Sweeping() bool { return len(s.garbage) > 0 }

// Tidy reports whether nothing is stored but the view in force.
func (s *Shelf) Tidy() bool { return s.spare == 0 }

// Drop leaves the topic with no view.
func (s *Shelf) Drop(t *env.Task) error {
	s.spare++
	return s.install(t, nil)
}

// install cleans nothing up after a failure, since the write may have been applied.
func (s *Shelf) install(t *env.Task, next *View) error {
	var record meta.CompactedView
	if next != nil {
		record = next.record
	}
	revision, err := meta.NewStore(s.Env).Commit(t, env.Txn{
		If: []env.Condition{s.Guard, s.unchanged}, Then: []env.Change{meta.Put(s.unchanged.Key, record)},
	})
	if err != nil {
		err = fmt.Errorf("replace the compacted view: %w", err)
		s.failed(err)
		return err
	}
	former := s.current
	s.current, s.unchanged.Revision = next, revision
	if former == nil {
		s.spare--
	} else {
		s.Env.Mark("compact: a view was replaced")
		former.release()
	}
	return nil
}

func (s *Shelf) discard(generation meta.Generation) {
	if s.garbage = append(s.garbage, generation); len(s.garbage) == 1 {
		s.scope.Go(s.sweep)
	}
}

func (s *Shelf) sweep(t *env.Task) {
	backoff := env.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}
	for len(s.garbage) > 0 {
		switch err := destroy(t, s.Owner, s.key.CompactedLog(s.garbage[0])); {
		case err == nil:
			s.garbage, s.spare = s.garbage[1:], s.spare-1
		case errors.Is(err, ledger.ErrFenced), errors.Is(err, ledger.ErrNoLedger), errors.Is(err, env.ErrConflict):
			s.failed(err) // Another owner is at work here.
			return
		default:
			s.Env.Log.Warn("the deletion of a compacted view is put off", "topic", string(s.key), "error", err)
			t.Sleep(backoff.Next(s.Env))
		}
	}
}

// destroy can delete the log's floor under the same guard, because its name is never used again.
func destroy(t *env.Task, owner log.Owner, name meta.LogName) error {
	scope := t.Scope().Child()
	defer scope.Close()
	if err := env.DoIn(t, scope, func(t *env.Task) error { return log.Destroy(t, owner, name) }); err != nil {
		return err
	}
	_, err := meta.NewStore(owner.Env).Commit(t, env.Txn{If: []env.Condition{owner.Guard}, Then: []env.Change{meta.Delete(name.FloorKey())}})
	return err
}

// DestroyAll deletes the views of a topic that will not load again. It may be cut short and run
// again. The caller deletes the topic's CompactedViewKey.
func DestroyAll(t *env.Task, owner log.Owner, key meta.TopicKey) error {
	_, generations := meta.NewStore(owner.Env).ReadCompacted(t, key)
	for _, generation := range generations {
		if err := destroy(t, owner, key.CompactedLog(generation)); err != nil {
			return err
		}
	}
	return nil
}
