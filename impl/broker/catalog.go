package broker

import (
	"errors"
	"maps"
	"strings"

	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/wire"
)

// view is what metadata said at one instant about a topic, or about the one that it is a partition of.
type view struct {
	name      wire.Topic
	namespace meta.Namespace
	listing   meta.Listing

	stored struct{ namespace, listing, removal, namespacePolicies, policies env.KeyValue }
}

// view fails with ErrNotFound only if the namespace does not exist.
func (b *Broker) view(t *env.Task, name wire.Topic) (v view, err error) {
	namespace, key := namespaceOf(name), keyOf(name.Base())
	read := b.store.GetAll(t, []string{
		namespace.Key(), key.ListingKey(), meta.RemovalKey(key.ListingKey()), namespace.PoliciesKey(), key.PoliciesKey(),
	})
	s := &v.stored
	v.name, s.namespace, s.listing, s.removal, s.namespacePolicies, s.policies = name, read[0], read[1], read[2], read[3], read[4]
	if v.namespace, err = decodeNamespace(namespace, s.namespace); err == nil && s.listing.Exists() {
		v.listing, err = meta.Decode[meta.Listing](s.listing)
	}
	return v, err
}

// viewExisting is view for a topic that must exist.
func (b *Broker) viewExisting(t *env.Task, name wire.Topic) (view, error) {
	v, err := b.view(t, name)
	if err == nil && !v.exists() {
		err = errNoTopic(name)
	}
	return v, err
}

func (v *view) exists() bool {
	return v.stored.listing.Exists() && !v.listing.Deleted && int(v.name.Partition()) < v.listing.Partitions
}

// partitions is zero for a plain topic, and for a partition.
func (v *view) partitions() int {
	if isPartition(v.name) {
		return 0
	}
	return v.listing.Partitions
}

func decodeListing(item env.KeyValue) (wire.Topic, meta.Listing, error) {
	name, err := nameOf(meta.TopicKey(strings.TrimPrefix(item.Key, meta.CatalogPrefix)))
	if err != nil {
		return name, meta.Listing{}, err
	}
	listing, err := meta.Decode[meta.Listing](item)
	return name, listing, err
}

// TopicDescription is what a topic was created as.
type TopicDescription struct {
	Partitions int // Zero for a plain topic, and for a partition.
	Properties map[string]string
	Created    env.WallTime // Zero if the topic is yet to be created by its first use.
}

// Describe fails with ErrNotFound for a missing topic, unless it is asked on behalf of a client for
// whom the policy would create it. A partitioned one is then created at once.
func (a *Admin) Describe(t *env.Task, name wire.Topic, mayCreate bool) (TopicDescription, error) {
	b := a.broker
	b.currentTenure(t)
	if name == coordinatorTopic() {
		return TopicDescription{Partitions: b.cluster.Coordinators}, nil
	}
	for {
		v, err := b.view(t, name)
		var auto policy.AutoTopicCreation
		if err == nil && !v.exists() {
			auto, err = b.autoCreation(v)
		}
		switch {
		case err != nil:
			return TopicDescription{}, err
		case v.exists():
			return TopicDescription{Partitions: v.partitions(), Properties: v.listing.Properties, Created: v.listing.Created}, nil
		case !mayCreate || !auto.Allowed:
			return TopicDescription{}, errNoTopic(name)
		case !auto.Partitioned:
			return TopicDescription{}, nil
		default:
			if err := b.create(t, name, meta.Listing{Partitions: auto.Partitions}); err != nil && !errors.Is(err, ErrExists) {
				return TopicDescription{}, err
			}
		}
	}
}

// autoCreation excludes partitions, which exist only as parts of their topic.
func (b *Broker) autoCreation(v view) (policy.AutoTopicCreation, error) {
	if isPartition(v.name) {
		return policy.AutoTopicCreation{}, nil
	}
	rules, err := b.rulesOf(v)
	return rules.AutoTopicCreation, err
}

// CreateTopic makes a plain topic. It fails with ErrExists if any kind of topic has the name.
func (a *Admin) CreateTopic(t *env.Task, name wire.Topic, properties map[string]string) error {
	return a.broker.create(t, name, meta.Listing{Properties: properties})
}

// CreatePartitionedTopic makes a topic and all its partitions in one write. It fails with ErrExists
// if any kind of topic has the name.
func (a *Admin) CreatePartitionedTopic(t *env.Task, name wire.Topic, partitions int, properties map[string]string) error {
	if err := a.broker.checkPartitions(partitions); err != nil {
		return err
	}
	return a.broker.create(t, name, meta.Listing{Partitions: partitions, Properties: properties})
}

func (b *Broker) checkPartitions(partitions int) error {
	if partitions < 1 || partitions > b.config.PartitionsMax {
		return refusef(ErrInvalid, "a partitioned topic has 1 to %d partitions, not %d", b.config.PartitionsMax, partitions)
	}
	return nil
}

func (b *Broker) create(t *env.Task, name wire.Topic, listing meta.Listing) error {
	if _, err := changedProperties(nil, func(all map[string]string) { maps.Copy(all, listing.Properties) }); err != nil {
		return err
	}
	listing.ID, listing.Created = b.env.Rand.Uint64(), b.env.Wall()
	return b.update(t, func() (env.Txn, error) {
		v, err := b.viewWithoutTombstone(t, name)
		switch {
		case err != nil || v.exists() && v.listing.ID == listing.ID:
			return env.Txn{}, err
		case v.exists():
			return env.Txn{}, refusef(ErrExists, "topic %s already exists", name)
		case isPartition(name):
			return env.Txn{}, refusef(ErrInvalid, "%s is the name of a partition: create or grow %s", name, name.Base())
		}
		txn, err := b.planTopics(t, v, listing, max(listing.Partitions, 1))
		txn.If = append(txn.If, v.stored.namespace.Unchanged(), v.stored.removal.Unchanged())
		return txn, err
	})
}

// GrowPartitionedTopic raises the number of partitions. Asking for the present number does nothing.
func (a *Admin) GrowPartitionedTopic(t *env.Task, name wire.Topic, partitions int) error {
	return a.broker.grow(t, name, partitions, false)
}

func (b *Broker) grow(t *env.Task, name wire.Topic, partitions int, byReplicator bool) error {
	if err := b.checkPartitions(partitions); err != nil {
		return err
	}
	return b.update(t, func() (env.Txn, error) {
		v, err := b.viewExisting(t, name)
		switch {
		case err != nil || v.partitions() == partitions:
			return env.Txn{}, err
		case v.partitions() == 0:
			return env.Txn{}, refusef(ErrWrongKind, "topic %s is not partitioned", name)
		case v.partitions() > partitions:
			return env.Txn{}, refusef(ErrInvalid, "topic %s has %d partitions, and cannot shrink to %d", name, v.partitions(), partitions)
		}
		added := partitions - v.listing.Partitions
		if byReplicator && v.listing.GrownFrom == 0 {
			v.listing.GrownFrom = v.listing.Partitions
		}
		v.listing.Partitions = partitions
		return b.planTopics(t, v, v.listing, added)
	})
}
