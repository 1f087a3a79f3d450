package meta

import (
	"errors"
	"fmt"

	"geminga/impl/env"
)

// ClusterKey holds the Cluster record.
const ClusterKey = "cluster"

// ClusterID tells one cluster's metadata from another's, and from an empty store.
type ClusterID string

// Cluster is written by the first node to start. Every node reads it before it writes to metadata, so
// its version keeps a build that is too old out of the whole cluster.
type Cluster struct {
	ID ClusterID `json:"id"`
	// Coordinators is how many transaction coordinators there are. Transactions' ids name them.
	Coordinators int `json:"coordinators"`
	// PeerSecret tells brokers from clients, which cannot read metadata.
	PeerSecret string `json:"peerSecret"`
}

func (c Cluster) wellFormed() bool { return c.Coordinators >= 0 && c.Coordinators <= PartitionsMax }

// JoinCluster returns the cluster's record, and creates the cluster if the store has none.
func (s Store) JoinCluster(t *env.Task) (Cluster, error) {
	for {
		if stored := s.Get(t, ClusterKey); stored.Exists() {
			cluster, err := Decode[Cluster](stored)
			if err == nil && cluster.PeerSecret == "" { // Any client would pass for a broker.
				err = fmt.Errorf("the metadata record %s has no peer secret", ClusterKey)
			}
			return cluster, err
		}
		cluster := Cluster{ID: ClusterID(s.randomText()), PeerSecret: s.randomText(), Coordinators: coordinatorsDefault}
		_, err := s.Commit(t, env.Txn{
			If:   []env.Condition{Absent(ClusterKey)},
			Then: append([]env.Change{Put(ClusterKey, cluster)}, foundingRecords()...),
		})
		if !errors.Is(err, env.ErrConflict) {
			return cluster, err
		}
	}
}

func (s Store) randomText() string {
	return fmt.Sprintf("%016x%016x", s.env.Rand.Uint64(), s.env.Rand.Uint64())
}
