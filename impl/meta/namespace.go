package meta

import (
	"strconv"
	"strings"

	"geminga/impl/env"
)

const (
	// BundlesDefault is how many bundles a namespace has unless it asks for another number.
	BundlesDefault = 4
	// BundlesMax lets one transaction change a key of every bundle.
	BundlesMax = 120
	// NamespacesPrefix covers the Namespace records.
	NamespacesPrefix = "namespaces/"
)

// NamespaceName is TENANT/NAMESPACE. Neither part holds a slash.
type NamespaceName string

// Namespace is a group of topics.
type Namespace struct {
	// Bundles is how many parts its topics are divided into for ownership. It never changes.
	Bundles uint32 `json:"bundles"`
	Nonce   uint64 `json:"nonce,omitempty"`
}

func (n Namespace) wellFormed() bool { return n.Bundles >= 1 && n.Bundles <= BundlesMax }

// Key holds the Namespace.
func (n NamespaceName) Key() string { return NamespacesPrefix + string(n) }

// Tenant is the one that the namespace belongs to.
func (n NamespaceName) Tenant() string {
	tenant, _, _ := strings.Cut(string(n), "/")
	return tenant
}

// PropertiesKey holds the namespace's Properties, apart from what every lookup reads.
func (n NamespaceName) PropertiesKey() string { return "properties/" + string(n) }

// CensusKey changes whenever a topic is created in the namespace. Deletion of the namespace is
// conditional on it, which is how it knows that what it found empty still is.
func (n NamespaceName) CensusKey() string { return "census/" + string(n) }

// Bundle names one of the namespace's bundles.
func (n NamespaceName) Bundle(index uint32) BundleName {
	return BundleName(string(n) + "/" + strconv.FormatUint(uint64(index), 10))
}

// BundleName is TENANT/NAMESPACE/INDEX.
type BundleName string

// Key holds the Broker that owns the bundle, under that broker's lease.
func (b BundleName) Key() string { return "bundles/" + string(b) }

// Namespace is the one that the bundle is a part of.
func (b BundleName) Namespace() NamespaceName {
	return NamespaceName(b[:strings.LastIndex(string(b), "/")])
}

func foundingRecords() []env.Change {
	return []env.Change{
		Put(TenantKey("pulsar"), Tenant{}),
		Put(SystemNamespace.Key(), Namespace{Bundles: systemBundles}),
		Put(SystemNamespace.PoliciesKey(), struct{}{}),
		Put(TenantKey("public"), Tenant{}),
		Put(NamespaceName("public/default").Key(), Namespace{Bundles: BundlesDefault}),
		Put(NamespaceName("public/default").PoliciesKey(), struct{}{}),
	}
}
