package broker

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/tidwall/btree"

	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// tenure is all that the broker owns under one lease. It ends with that lease, so no belief about
// ownership outlives it.
type tenure struct {
	meta.Session
	broker  *Broker
	bundles btree.Map[meta.BundleName, *bundle]
}

// bundle is a part of a namespace that this broker owns.
type bundle struct {
	broker *Broker
	name   meta.BundleName
	scope  *env.Scope
	// owned holds for as long as the bundle is ours.
	owned  env.Condition
	topics btree.Map[string, *slot]
	agenda agenda

	acquired env.Instant
	leaving  bool // It is being handed over, and loads nothing more.
	gone     env.Signal
}

func (b *Broker) beginTenure(t *env.Task, session meta.Session) {
	// A session also ends when the store is swapped for another.
	stored := b.store.Get(t, meta.ClusterKey)
	if cluster, err := meta.Decode[meta.Cluster](stored); err != nil || cluster.ID != b.cluster.ID {
		b.failed(cmp.Or(meta.CheckVersion(stored), fmt.Errorf("the metadata store no longer holds cluster %s; check the metadata address", b.cluster.ID)))
		return
	}
	if b.stopping || b.store.Announce(t, session, b.self.Key(), meta.Encode(b.presence())) != nil {
		return
	}
	b.tenure = &tenure{Session: session, broker: b}
	session.Scope.OnClose(func() { b.tenure = nil })
	b.tenured.Broadcast()
	session.Scope.Go(b.tenure.balance)
	if b.config.Heals {
		b.healer.Stand(session)
	}
	b.tenure.adoptOrphans(t)
}

func (b *Broker) currentTenure(t *env.Task) *tenure {
	for b.tenure == nil {
		b.tenured.Wait(t)
	}
	return b.tenure
}

// route is where a topic is served.
type route struct {
	broker meta.Broker
	// bundle is set if that broker is this one.
	bundle *bundle
	// vacant means that nobody owns the topic yet, and that broker should.
	vacant bool
}

// route finds a topic's owner, from metadata and never from memory. This broker takes a vacant
// bundle if it is the one to, or if it is told to claim it.
func (b *Broker) route(t *env.Task, name wire.Topic, claim bool) (route, error) {
	for {
		held := b.currentTenure(t)
		namespace := namespaceOf(name)
		record, err := decodeNamespace(namespace, b.store.Get(t, namespace.Key()))
		if err != nil {
			return route{}, err
		}
		found, err := env.RunIn(t, held.Scope, func(t *env.Task) (route, error) { return held.route(t, bundleOf(name, record), claim) })
		if !errors.Is(err, env.ErrConflict) && !errors.Is(err, env.ErrScopeClosed) {
			return found, err
		}
	}
}

func bundleOf(name wire.Topic, namespace meta.Namespace) meta.BundleName {
	hash := uint64(crc32.ChecksumIEEE([]byte(name.String())))
	return namespaceOf(name).Bundle(uint32(hash * uint64(namespace.Bundles) >> 32))
}

func (held *tenure) route(t *env.Task, name meta.BundleName, claim bool) (route, error) {
	b, key := held.broker, name.Key()
	if known, exists := held.bundles.Get(name); exists && known.leaving {
		known.awaitGone(t)
	}
	stored := b.store.Get(t, key)
	if stored.Exists() {
		owner, err := meta.Decode[meta.Broker](stored)
		switch {
		case err != nil || owner != b.self:
			return route{broker: owner}, err
		case stored.Lease == held.Lease:
			return held.adopt(name, stored.Unchanged())
		}
		// Clients that are sent to this address reach us, so there is no use in waiting for that lease.
		b.env.Mark("broker: bundle taken over from an earlier life")
	} else if chosen := b.choose(name); (!claim || b.stopping) && chosen != b.self {
		return route{broker: chosen, vacant: true}, nil
	}
	if b.stopping {
		return route{}, errStopping()
	}
	revision, err := b.store.Commit(t, env.Txn{
		If:   []env.Condition{stored.Unchanged()},
		Then: []env.Change{{Key: key, Value: meta.Encode(b.self), Lease: held.Lease}},
	})
	if err != nil {
		return route{}, fmt.Errorf("acquire %s: %w", key, err)
	}
	b.env.Log.Info("bundle acquired", "bundle", key)
	return held.adopt(name, env.Condition{Key: key, Revision: revision})
}

// adopt returns the route to a bundle that metadata showed to be ours.
func (held *tenure) adopt(name meta.BundleName, owned env.Condition) (route, error) {
	b := held.broker
	known, exists := held.bundles.Get(name)
	if exists && known.leaving {
		return route{}, env.ErrConflict
	}
	if b.stopping {
		return route{}, errStopping()
	}
	if exists && known.owned.Revision < owned.Revision {
		known.scope.Close() // It was another's in between.
		exists = false
	}
	if !exists {
		known = &bundle{broker: b, name: name, scope: held.Scope.Child(), owned: owned, acquired: b.env.Now()}
		held.bundles.Set(name, known)
		known.scope.OnClose(func() {
			held.bundles.Delete(name)
			known.gone.Broadcast()
		})
		known.followWakeIndex()
	}
	return route{broker: b.self, bundle: known}, nil
}

func errStopping() error {
	return wire.Errorf(pb.ServerError_ServiceNotReady, "this broker is stopping")
}

// bundlesOf returns our bundles of a namespace, or of all if its name is empty.
func (b *Broker) bundlesOf(namespace meta.NamespaceName) (bundles []*bundle) {
	if b.tenure == nil {
		return nil
	}
	b.tenure.bundles.Ascend(meta.BundleName(namespace), func(name meta.BundleName, bu *bundle) bool {
		if namespace == "" || name.Namespace() == namespace {
			bundles = append(bundles, bu)
		}
		return strings.HasPrefix(string(name), string(namespace))
	})
	return bundles
}

// slotsUnder returns the topics here whose full name has a prefix.
func (b *Broker) slotsUnder(namespace meta.NamespaceName, prefix string) []*slot {
	var slots []*slot
	for _, bu := range b.bundlesOf(namespace) {
		bu.topics.Ascend(prefix, func(name string, s *slot) bool {
			under := strings.HasPrefix(name, prefix)
			if under {
				slots = append(slots, s)
			}
			return under
		})
	}
	return slots
}
