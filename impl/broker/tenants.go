package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"geminga/impl/auth"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
)

// checkLabel accepts the name of a tenant or a cluster.
func checkLabel(kind, name string) error {
	if _, err := ParseNamespace(name + "/n"); err != nil {
		return refusef(ErrInvalid, "%s name %.200q: write 1 to %d ASCII letters, digits or any of - _ = : . but not . or .. alone", kind, name, wire.NamespacePartBytesMax)
	}
	return nil
}

// keysUnder lists the keys that have a prefix, in order and without the trimmed part of it.
func (b *Broker) keysUnder(t *env.Task, prefix, trimmed string) []string {
	b.currentTenure(t)
	items, _ := b.store.List(t, prefix)
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = strings.TrimPrefix(item.Key, trimmed)
	}
	return names
}

func (b *Broker) decodeTenant(name string, stored env.KeyValue) (meta.Tenant, error) {
	if !stored.Exists() {
		return meta.Tenant{}, refusef(ErrNotFound, "tenant %s does not exist", name)
	}
	tenant, err := meta.Decode[meta.Tenant](stored)
	if len(tenant.AllowedClusters) == 0 {
		tenant.AllowedClusters = []string{b.clusterName()}
	}
	return tenant, err
}

func (b *Broker) checkTenantIsHere(name string, stored env.KeyValue) error {
	tenant, err := b.decodeTenant(name, stored)
	if err == nil && !slices.Contains(tenant.AllowedClusters, b.clusterName()) {
		err = refusef(ErrInvalid, "cluster %s is not among the allowed clusters of tenant %s", b.clusterName(), name)
	}
	return err
}

// Tenants returns their names, in order.
func (a *Admin) Tenants(t *env.Task) []string {
	return a.broker.keysUnder(t, meta.TenantsPrefix, meta.TenantsPrefix)
}

// Tenant reads one. Its allowed clusters are never empty.
func (a *Admin) Tenant(t *env.Task, name string) (meta.Tenant, error) {
	a.broker.currentTenure(t)
	return a.broker.decodeTenant(name, a.broker.store.Get(t, meta.TenantKey(name)))
}

// Namespaces returns the names of a tenant's namespaces, in order.
func (a *Admin) Namespaces(t *env.Task, tenant string) ([]meta.NamespaceName, error) {
	if _, err := a.Tenant(t, tenant); err != nil {
		return nil, err
	}
	names := []meta.NamespaceName{}
	for _, name := range a.broker.keysUnder(t, meta.NamespacesPrefix+tenant+"/", meta.NamespacesPrefix) {
		names = append(names, meta.NamespaceName(name))
	}
	return names, nil
}

// planTenant stores a tenant, provided that the clusters which it names still exist.
func (b *Broker) planTenant(t *env.Task, stored env.KeyValue, tenant meta.Tenant) (env.Txn, error) {
	if err := meta.CheckVersion(stored); err != nil {
		return env.Txn{}, err
	}
	for _, role := range tenant.AdminRoles {
		if err := auth.Role(role).Validate(); err != nil {
			return env.Txn{}, refusef(ErrInvalid, "admin role %.300q: %v", role, err)
		}
	}
	tenant.AdminRoles = slices.Compact(slices.Sorted(slices.Values(tenant.AdminRoles)))
	tenant.AllowedClusters = slices.Compact(slices.Sorted(slices.Values(tenant.AllowedClusters)))
	conditions, err := b.requireClusters(t, tenant.AllowedClusters)
	return env.Txn{If: append(conditions, stored.Unchanged()), Then: []env.Change{meta.Put(stored.Key, tenant)}}, err
}

// CreateTenant fails with ErrExists, or with ErrInvalid if it names a cluster that is not known.
func (a *Admin) CreateTenant(t *env.Task, name string, tenant meta.Tenant) error {
	b, key := a.broker, meta.TenantKey(name)
	if err := checkLabel("tenant", name); err != nil {
		return err
	}
	tenant.Nonce = b.env.Rand.Uint64()
	return b.update(t, func() (env.Txn, error) {
		read := b.store.GetAll(t, []string{key, meta.RemovalKey(key)})
		if read[0].Exists() {
			return env.Txn{}, refusef(ErrExists, "tenant %s already exists", name)
		}
		txn, err := b.planTenant(t, read[0], tenant)
		txn.If = append(txn.If, read[1].Unchanged())
		return txn, err
	})
}

// UpdateTenant replaces a tenant's roles and clusters. While it has namespaces, it must keep this cluster.
func (a *Admin) UpdateTenant(t *env.Task, name string, tenant meta.Tenant) error {
	b := a.broker
	tenant.Nonce = b.env.Rand.Uint64()
	leaves := len(tenant.AllowedClusters) > 0 && !slices.Contains(tenant.AllowedClusters, b.clusterName())
	return b.update(t, func() (env.Txn, error) {
		read := b.store.GetAll(t, []string{meta.TenantKey(name), meta.TenantCensusKey(name)})
		if _, err := b.decodeTenant(name, read[0]); err != nil {
			return env.Txn{}, err
		}
		txn, err := b.planTenant(t, read[0], tenant)
		if err == nil && leaves {
			txn.If, err = append(txn.If, read[1].Unchanged()), a.emptyTenant(t, name, false)
		}
		return txn, err
	})
}

// DeleteTenant fails with ErrNotEmpty if it has namespaces, unless it is forced to delete them and their topics too.
func (a *Admin) DeleteTenant(t *env.Task, name string, force bool) error {
	b, key := a.broker, meta.TenantKey(name)
	if name == meta.SystemNamespace.Tenant() {
		return refusef(ErrInUse, "tenant %s holds the transaction coordinators", name)
	}
	return b.update(t, func() (env.Txn, error) {
		read := b.store.GetAll(t, []string{key, meta.TenantCensusKey(name)})
		err := a.emptyTenant(t, name, force)
		return env.Txn{
			If:   []env.Condition{read[0].Unchanged(), read[1].Unchanged()},
			Then: append(meta.Remove(key), meta.Delete(read[1].Key)),
		}, err
	})
}

func (a *Admin) emptyTenant(t *env.Task, tenant string, force bool) error {
	namespaces, err := a.Namespaces(t, tenant)
	for _, namespace := range namespaces {
		if !force {
			return refusef(ErrNotEmpty, "tenant %s still has namespaces, such as %s", tenant, namespace)
		}
		if err := a.DeleteNamespace(t, namespace, true); err != nil && !errors.Is(err, ErrNotFound) {
			return fmt.Errorf("empty tenant %s: %w", tenant, err)
		}
	}
	return err
}
