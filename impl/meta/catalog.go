package meta

import (
	"fmt"
	"hash/crc32"

	"geminga/impl/env"
)

const (
	// CatalogPrefix covers the Listing records.
	CatalogPrefix = "catalog/"
	// PoliciesPrefix covers the policies of namespaces and topics. Each of those keys is deleted only
	// with what it belongs to, so its revision only rises while that exists.
	PoliciesPrefix = "policies/"
	// PartitionsMax bounds the names that one Listing stands for.
	PartitionsMax = 1 << 16

	removalKeysCount = 256
)

// Listing says that a topic exists. A partitioned topic has one for all its partitions, under the
// same key as a plain topic of that name would, so the two cannot both exist.
type Listing struct {
	// ID tells this topic from others that have had, or will have, its name.
	ID         uint64            `json:"id"`
	Created    env.WallTime      `json:"created"`
	Partitions int               `json:"partitions,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	// GrownFrom is the first partition that another cluster's replicator has added, or zero.
	GrownFrom int `json:"grownFrom,omitempty"`
	// Transient topics are deleted when they go idle.
	Transient bool `json:"transient,omitempty"`
	// Deleted makes this a tombstone. The topic is gone, and whoever meets it finishes removing its data.
	Deleted bool   `json:"deleted,omitempty"`
	Nonce   uint64 `json:"nonce,omitempty"`
}

func (l Listing) wellFormed() bool {
	return min(l.Partitions, l.GrownFrom) >= 0 && l.Partitions <= PartitionsMax
}

// ListingKey holds the Listing.
func (k TopicKey) ListingKey() string { return CatalogPrefix + string(k) }

// CatalogPrefix covers the namespace's listings.
func (n NamespaceName) CatalogPrefix() string { return CatalogPrefix + string(n) + "/" }

// PoliciesKey holds the topic's policies.
func (k TopicKey) PoliciesKey() string { return PoliciesPrefix + string(k) }

// PoliciesKey holds the namespace's policies.
func (n NamespaceName) PoliciesKey() string { return PoliciesPrefix + string(n) }

// RemovalKey changes whenever the given key, or one of those that share this one, is removed.
// Creation is conditional on it, for the reason that RetirementKey gives.
func RemovalKey(key string) string {
	return fmt.Sprintf("removals/%02x", crc32.ChecksumIEEE([]byte(key))%removalKeysCount)
}

// Remove is the changes that delete a key for good: no late copy of its creation brings it back.
func Remove(key string) []env.Change { return []env.Change{Delete(key), Touch(RemovalKey(key))} }

// Touch is the change that only raises a key's revision.
func Touch(key string) env.Change { return Put(key, struct{}{}) }
