package broker

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"geminga/impl/env"
	"geminga/impl/ledger"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// reloadDelay spaces out the loads of a topic that meet passing trouble.
const reloadDelay = 100 * time.Millisecond

func (bu *bundle) startLoad(name wire.Topic, why purpose) *slot {
	b := bu.broker
	s := &slot{bundle: bu, name: name, scope: bu.scope.Child()}
	bu.topics.Set(name.String(), s)
	b.loadedTopics++
	s.scope.OnClose(func() {
		b.loadedTopics--
		bu.topics.Delete(name.String())
		s.changed.Broadcast()
		bu.reviewLater(s)
	})
	s.scope.Go(func(t *env.Task) {
		switch err := s.load(t, why); {
		case err == nil:
			s.changed.Broadcast()
			return
		case isPassing(err):
			b.env.Mark("broker: a load met passing trouble")
			b.env.Log.Info("topic will load again", "topic", name.String(), "error", err)
			t.Sleep(reloadDelay)
		case errors.As(err, new(*refusal)):
			s.failure = err
		default:
			b.env.Log.Warn("topic did not load", "topic", name.String(), "error", err)
			s.failure = wire.Errorf(pb.ServerError_PersistenceError, "load %s: %v", name, err)
		}
		s.scope.Close()
	})
	return s
}

func isPassing(err error) bool {
	return errors.Is(err, env.ErrConflict) || errors.Is(err, ledger.ErrFenced) || errors.Is(err, ledger.ErrUnavailable)
}

// blameRival turns a failure into passing trouble if the epoch has been raised meanwhile. The rival
// may have changed the logs while we read them, which looks like damage.
func (b *Broker) blameRival(t *env.Task, guard env.Condition, cause error) error {
	if isPassing(cause) || b.prover.Holds(t, guard) {
		return cause
	}
	return fmt.Errorf("%w, and so: %w", ledger.ErrFenced, cause)
}

func (s *slot) load(t *env.Task, why purpose) error {
	b := s.bundle.broker
	if why != toTidy {
		b.askedLoads++
		defer func() { b.askedLoads-- }()
	}
	guard, err := s.raiseEpoch(t, why)
	if err != nil {
		return err
	}
	host := topic.Host{
		Owner:  log.Owner{Env: b.env, Ledgers: b.ledgers, Guard: guard},
		Config: &b.config.Topic,
		Cache:  b.cache,
		Prover: b.prover,

		Inspector:    &b.inspector,
		Workshop:     &b.workshop,
		Scratch:      &b.forwarded,
		Coordinators: (*coordinators)(b),
		Remotes:      (*remotes)(b),
		Crowded:      b.crowded,
		Rest:         func(t *env.Task, deadline env.WallTime) { s.rest(t, guard, deadline) },
		Discard:      func(t *env.Task) { s.discard(t, guard) },
	}
	if s.topic, err = topic.Load(t, host, s.name, keyOf(s.name), s.rules); err != nil {
		return b.blameRival(t, guard, err)
	}
	b.logLoad("topic loaded", s.name, guard, s.topic.Replayed())
	return nil
}

func (b *Broker) crowded() bool { return b.loadedTopics > b.config.LoadedTopicsMax }

func (b *Broker) logLoad(what string, name wire.Topic, guard env.Condition, replayed log.Volume) {
	b.env.Log.Debug(what, "topic", name.String(), "epoch", guard.Revision, "replayed_entries", replayed.Entries, "replayed_bytes", replayed.Bytes)
}

// raiseEpoch stops every earlier owner from writing the topic's metadata, and returns the condition
// under which we may. The same write enters the topic in the wake index, before it can open a ledger.
func (s *slot) raiseEpoch(t *env.Task, why purpose) (env.Condition, error) {
	bu, b, key := s.bundle, s.bundle.broker, keyOf(s.name)
	for {
		v, err := b.findOrCreate(t, s.name, why)
		if err != nil {
			return env.Condition{}, err
		}
		read := b.store.GetAll(t, []string{key.RecordKey(), bu.owned.Key})
		stored, owner := read[0], read[1]
		if owner.Unchanged() != bu.owned || bundleOf(s.name, v.namespace) != bu.name {
			b.env.Mark("broker: bundle lost before a load")
			bu.scope.Close()
			return env.Condition{}, env.ErrConflict
		}
		if err := meta.CheckVersion(stored); err != nil {
			return env.Condition{}, err
		}
		epoch, err := b.store.Commit(t, env.Txn{
			If: []env.Condition{stored.Unchanged(), bu.owned, v.stored.listing.Unchanged()},
			Then: []env.Change{
				meta.Put(stored.Key, meta.Topic{Load: b.env.Rand.Uint64()}),
				meta.Wake{Chore: meta.ChoreLoad, Topic: key}.Put(bu.name),
			},
		})
		if err == nil {
			s.id, s.transient = v.listing.ID, v.listing.Transient
			return env.Condition{Key: stored.Key, Revision: epoch}, s.obey(v)
		}
		if !errors.Is(err, env.ErrConflict) {
			return env.Condition{}, fmt.Errorf("raise the epoch: %w", err)
		}
	}
}

func (b *Broker) findOrCreate(t *env.Task, name wire.Topic, why purpose) (view, error) {
	for {
		v, err := b.viewWithoutTombstone(t, name)
		switch {
		case err != nil:
			return v, err
		case v.partitions() > 0:
			return v, refusef(ErrWrongKind, "topic %s is partitioned: name one of its partitions", name)
		case v.exists():
			return v, nil
		case why != toAttachOrCreate:
			return v, errNoTopic(name)
		}
		if auto, err := b.autoCreation(v); err != nil || !auto.Allowed {
			return v, cmp.Or(err, errNoTopic(name))
		}
		if err := b.create(t, name, meta.Listing{Transient: !name.Persistent()}); err != nil && !errors.Is(err, ErrExists) {
			return v, err
		}
	}
}
