package broker

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
)

// Bundle is one of a namespace's bundles, by its index.
type Bundle struct {
	Namespace meta.NamespaceName
	Index     uint32
}

func (bu Bundle) name() meta.BundleName { return bu.Namespace.Bundle(bu.Index) }

func (b *Broker) namespace(t *env.Task, name meta.NamespaceName) (meta.Namespace, error) {
	b.currentTenure(t)
	return decodeNamespace(name, b.store.Get(t, name.Key()))
}

// CountBundles says how many a namespace has. They divide the CRC-32 of topics' full names evenly.
func (a *Admin) CountBundles(t *env.Task, name meta.NamespaceName) (uint32, error) {
	record, err := a.broker.namespace(t, name)
	return record.Bundles, err
}

// BundleOf names the bundle that a topic is in, or would be in.
func (a *Admin) BundleOf(t *env.Task, name wire.Topic) (Bundle, error) {
	record, err := a.broker.namespace(t, namespaceOf(name))
	if err != nil {
		return Bundle{}, err
	}
	return parseBundle(bundleOf(name, record))
}

func parseBundle(name meta.BundleName) (Bundle, error) {
	namespace := name.Namespace()
	index, err := strconv.ParseUint(string(name)[len(namespace)+1:], 10, 32)
	return Bundle{Namespace: namespace, Index: uint32(index)}, err
}

// BundlesOwnedBy lists those of the broker at a HOST:PORT of the binary protocol.
func (a *Admin) BundlesOwnedBy(t *env.Task, address string) (owned []Bundle, err error) {
	prefix := meta.BundleName("").Key()
	items, _ := a.broker.store.List(t, prefix)
	for _, item := range items {
		owner, err := meta.Decode[meta.Broker](item)
		if err != nil {
			return nil, err
		}
		if owner.Address != address {
			continue
		}
		found, err := parseBundle(meta.BundleName(strings.TrimPrefix(item.Key, prefix)))
		if err != nil {
			return nil, err
		}
		owned = append(owned, found)
	}
	return owned, nil
}

// UnloadBundle closes a bundle's topics and gives it up: to the broker at a HOST:PORT of the binary
// protocol, or to whichever comes to need it if that is empty. It needs the owner, if there is one.
func (a *Admin) UnloadBundle(t *env.Task, which Bundle, heir string) error {
	b, name := a.broker, which.name()
	for {
		held := b.currentTenure(t)
		if !b.store.Get(t, name.Key()).Exists() {
			return nil
		}
		found, err := env.RunIn(t, held.Scope, func(t *env.Task) (route, error) { return held.route(t, name, false) })
		switch {
		case errors.Is(err, env.ErrConflict), errors.Is(err, env.ErrScopeClosed):
		case err != nil || found.vacant:
			return err
		case found.bundle == nil:
			return &NotOwnerError{Owner: found.broker.Address}
		case heir == b.self.Address:
			unloadSlots(t, found.bundle.topics.Values())
			return nil
		case !found.bundle.scope.Closed():
			found.bundle.handOver(t, meta.Broker{Address: heir})
			return nil
		}
	}
}

// ClearBundleBacklog is ClearBacklog on each persistent topic of a bundle that has the subscription.
func (a *Admin) ClearBundleBacklog(t *env.Task, which Bundle, subscription string) error {
	return a.eachTopicOf(t, which, func(name wire.Topic) error { return a.ClearBacklog(t, name, subscription) })
}

// UnsubscribeBundle is DeleteSubscription, without force, on each persistent topic of a bundle that has it.
func (a *Admin) UnsubscribeBundle(t *env.Task, which Bundle, subscription string) error {
	return a.eachTopicOf(t, which, func(name wire.Topic) error { return a.DeleteSubscription(t, name, subscription, false) })
}

// eachTopicOf needs the owner, and stops at the first failure but ErrNotFound.
func (a *Admin) eachTopicOf(t *env.Task, which Bundle, visit func(wire.Topic) error) error {
	record, err := a.broker.namespace(t, which.Namespace)
	if err != nil {
		return err
	}
	names, err := a.Topics(t, which.Namespace, Persistent)
	for _, text := range names {
		name, err := wire.ParseTopic(text)
		if err == nil && bundleOf(name, record) == which.name() {
			err = visit(name)
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return err
}

// PartitionedTopics returns the full names of a namespace's partitioned topics, in order.
func (a *Admin) PartitionedTopics(t *env.Task, namespace meta.NamespaceName, domain Domain) ([]string, error) {
	if _, err := a.broker.namespace(t, namespace); err != nil {
		return nil, err
	}
	names := []string{}
	items, _ := a.broker.store.List(t, namespace.CatalogPrefix())
	for _, item := range items {
		name, listing, err := decodeListing(item)
		if err != nil {
			return nil, err
		}
		if listing.Partitions > 0 && !listing.Deleted && (filter{domain: domain}).matches(t, name) {
			names = append(names, name.String())
		}
	}
	slices.Sort(names)
	return names, nil
}
