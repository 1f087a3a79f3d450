package broker

import (
	"errors"
	"fmt"

	"geminga/impl/assert"
	"geminga/impl/coordinator"
	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// seat is one ownership of a transaction coordinator, from the start of its load until its scope
// closes. A coordinator is owned and fenced like the topic that names it, but never goes idle.
type seat struct {
	scope       *env.Scope
	coordinator *coordinator.Coordinator // Nil while it loads.
	failure     error                    // Why it did not load, unless another attempt may do better.
	changed     env.Signal
}

func coordinatorTopic() wire.Topic {
	name, err := wire.ParseTopic(wire.CoordinatorTopic)
	assert.That(err == nil, "the coordinators' topic has a bad name")
	return name
}

// Coordinators is how many there are. It is fixed when the cluster is created.
func (a *Admin) Coordinators(t *env.Task) int {
	a.broker.currentTenure(t)
	return a.broker.cluster.Coordinators
}

// LookupCoordinator returns the HOST:PORT of the broker that serves one.
func (a *Admin) LookupCoordinator(t *env.Task, index uint64) (address string, err error) {
	name, err := a.broker.coordinatorName(t, index)
	if err == nil {
		address, _, err = a.Lookup(t, name)
	}
	return address, err
}

func (b *Broker) coordinatorName(t *env.Task, index uint64) (wire.Topic, error) {
	if count := b.Admin().Coordinators(t); index >= uint64(count) {
		return wire.Topic{}, refusef(ErrInvalid, "there is no transaction coordinator %d: the cluster has %d", index, count)
	}
	return coordinatorTopic().WithPartition(int32(index)), nil
}

// withCoordinator runs a request, and again on the next load if that one closes under it. It fails
// with a *NotOwnerError if the coordinator is another broker's or, unless told to claim it, should be.
func (b *Broker) withCoordinator(t *env.Task, index uint64, claim bool, request func(*coordinator.Coordinator) error) error {
	name, err := b.coordinatorName(t, index)
	if err != nil {
		return err
	}
	for {
		// One that is loaded needs no look at metadata: each of its answers is proved by a write.
		s := b.seats[index]
		if s == nil {
			found, err := b.route(t, name, claim)
			if err != nil {
				return err
			}
			if found.bundle == nil {
				return &NotOwnerError{Topic: name, Owner: found.broker.Address}
			}
			s = found.bundle.seat(name)
		}
		for s.coordinator == nil && !s.scope.Closed() {
			s.changed.Wait(t)
		}
		if s.failure != nil {
			return s.failure
		}
		if !s.scope.Closed() {
			if err := request(s.coordinator); !errors.Is(err, coordinator.ErrClosed) {
				return err
			}
			b.env.Mark("broker: a request outlived its coordinator's load")
		}
	}
}

func (bu *bundle) seat(name wire.Topic) *seat {
	b, index := bu.broker, uint64(name.Partition())
	if known := b.seats[index]; known != nil {
		return known
	}
	s := &seat{scope: bu.scope.Child()}
	b.seats[index] = s
	wake := meta.Wake{Chore: meta.ChoreCoordinate, Topic: keyOf(name)}
	s.scope.OnClose(func() {
		delete(b.seats, index)
		s.changed.Broadcast()
		if s.failure == nil {
			bu.lookAgain(wake.Key(bu.name), reloadDelay)
		} else {
			bu.lookAgain(wake.Key(bu.name), choreRetryDelay)
		}
	})
	s.scope.Go(func(t *env.Task) {
		loaded, err := bu.loadCoordinator(t, index, wake)
		switch {
		case err == nil:
			s.coordinator = loaded
			s.changed.Broadcast()
			return
		case isPassing(err):
			t.Sleep(reloadDelay)
		default:
			b.env.Log.Warn("transaction coordinator did not load", "coordinator", index, "error", err)
			s.failure = wire.Errorf(pb.ServerError_PersistenceError, "load transaction coordinator %d: %v", index, err)
		}
		s.scope.Close()
	})
	return s
}

// loadCoordinator enters it in the wake index for good, so that each later owner of the bundle ends
// its transactions although no client asks.
func (bu *bundle) loadCoordinator(t *env.Task, index uint64, wake meta.Wake) (*coordinator.Coordinator, error) {
	b := bu.broker
	read := b.store.GetAll(t, []string{meta.CoordinatorKey(index), bu.owned.Key})
	stored, owner := read[0], read[1]
	if owner.Unchanged() != bu.owned {
		bu.scope.Close()
		return nil, env.ErrConflict
	}
	if err := meta.CheckVersion(stored); err != nil {
		return nil, err
	}
	epoch, err := b.store.Commit(t, env.Txn{
		If:   []env.Condition{stored.Unchanged(), bu.owned},
		Then: []env.Change{meta.Put(stored.Key, meta.Topic{Load: b.env.Rand.Uint64()}), wake.Put(bu.name)},
	})
	if err != nil {
		return nil, fmt.Errorf("raise the epoch: %w", err)
	}
	guard := env.Condition{Key: stored.Key, Revision: epoch}
	host := coordinator.Host{
		Owner:        log.Owner{Env: b.env, Ledgers: b.ledgers, Guard: guard},
		Config:       &b.config.Coordinator,
		Participants: (*participants)(b),
	}
	loaded, err := coordinator.Load(t, host, index, meta.CoordinatorLog(index))
	if err != nil {
		return nil, b.blameRival(t, guard, err)
	}
	b.logLoad("coordinator loaded", coordinatorTopic().WithPartition(int32(index)), guard, loaded.Replayed())
	return loaded, nil
}
