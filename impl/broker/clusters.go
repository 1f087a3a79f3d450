package broker

import (
	"slices"
	"strings"

	"geminga/impl/env"
	"geminga/impl/meta"
)

// allowedClustersMax lets one transaction be conditional on all the clusters of a tenant.
const allowedClustersMax = 100

func (b *Broker) clusterName() string { return b.config.Topic.ClusterName }

// ClusterName is this cluster's.
func (a *Admin) ClusterName() string { return a.broker.clusterName() }

// Clusters returns the names of this cluster and of those that were registered, in order.
func (a *Admin) Clusters(t *env.Task) []string {
	names := append(a.broker.keysUnder(t, meta.KnownClustersPrefix, meta.KnownClustersPrefix), a.ClusterName())
	slices.Sort(names)
	return slices.Compact(names)
}

// Cluster says where a cluster is reached. For this one that is this broker, until it is updated.
func (a *Admin) Cluster(t *env.Task, name string) (meta.KnownCluster, error) {
	b := a.broker
	switch stored := b.store.Get(t, meta.KnownClusterKey(name)); {
	case stored.Exists():
		return meta.Decode[meta.KnownCluster](stored)
	case name == b.clusterName():
		return meta.KnownCluster{ServiceURL: "http://" + b.config.HTTPAddress, BrokerServiceURL: "pulsar://" + b.self.Address}, nil
	}
	return meta.KnownCluster{}, errNoCluster(name)
}

func errNoCluster(name string) error {
	return refusef(ErrNotFound, "cluster %.200s does not exist", name)
}

// CreateCluster registers another cluster, and never contacts it. It fails with ErrExists.
func (a *Admin) CreateCluster(t *env.Task, name string, cluster meta.KnownCluster) error {
	if err := checkLabel("cluster", name); err != nil {
		return err
	}
	return a.broker.storeCluster(t, name, cluster, false)
}

// UpdateCluster replaces what is known of a cluster, which may be this one.
func (a *Admin) UpdateCluster(t *env.Task, name string, cluster meta.KnownCluster) error {
	return a.broker.storeCluster(t, name, cluster, true)
}

func (b *Broker) storeCluster(t *env.Task, name string, cluster meta.KnownCluster, replaces bool) error {
	key := meta.KnownClusterKey(name)
	cluster.Nonce = b.env.Rand.Uint64()
	return b.update(t, func() (env.Txn, error) {
		read := b.store.GetAll(t, []string{key, meta.RemovalKey(key)})
		switch exists := read[0].Exists() || name == b.clusterName(); {
		case exists && !replaces:
			return env.Txn{}, refusef(ErrExists, "cluster %s already exists", name)
		case !exists && replaces:
			return env.Txn{}, errNoCluster(name)
		}
		return env.Txn{If: []env.Condition{read[0].Unchanged(), read[1].Unchanged()}, Then: []env.Change{meta.Put(key, cluster)}}, meta.CheckVersion(read[0])
	})
}

// DeleteCluster forgets another cluster. It fails with ErrInUse if it finds a tenant that is allowed there.
func (a *Admin) DeleteCluster(t *env.Task, name string) error {
	b := a.broker
	if name == b.clusterName() {
		return refusef(ErrInUse, "cluster %s is this one", name)
	}
	return b.update(t, func() (env.Txn, error) {
		stored := b.store.Get(t, meta.KnownClusterKey(name))
		if !stored.Exists() {
			return env.Txn{}, errNoCluster(name)
		}
		tenants, _ := b.store.List(t, meta.TenantsPrefix)
		for _, item := range tenants {
			if tenant, err := meta.Decode[meta.Tenant](item); err != nil {
				return env.Txn{}, err
			} else if slices.Contains(tenant.AllowedClusters, name) {
				return env.Txn{}, refusef(ErrInUse, "cluster %s is still allowed to tenant %s", name, strings.TrimPrefix(item.Key, meta.TenantsPrefix))
			}
		}
		return env.Txn{If: []env.Condition{stored.Unchanged()}, Then: meta.Remove(stored.Key)}, nil
	})
}

// requireClusters returns the conditions that the named clusters exist, or ErrInvalid if one does not.
func (b *Broker) requireClusters(t *env.Task, names []string) (conditions []env.Condition, err error) {
	if len(names) > allowedClustersMax {
		return nil, refusef(ErrInvalid, "at most %d clusters can be named", allowedClustersMax)
	}
	for _, name := range names {
		if name == b.clusterName() {
			continue
		}
		stored := b.store.Get(t, meta.KnownClusterKey(name))
		if !stored.Exists() {
			return nil, refusef(ErrInvalid, "cluster %.200q does not exist", name)
		}
		conditions = append(conditions, stored.Unchanged())
	}
	return conditions, nil
}
