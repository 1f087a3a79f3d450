package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/host"
	"geminga/impl/meta"
)

// metadata is a standalone's keys, in order. Of an env.Metadata it has only the reads.
type metadata struct {
	env.Metadata
	path string
	keys []host.StoredKey
	bad  map[string]bool // Those whose problem has been reported.
}

func (m *metadata) search(key string) (position int, found bool) {
	return slices.BinarySearchFunc(m.keys, key, func(k host.StoredKey, key string) int { return cmp.Compare(k.Key, key) })
}

func (m *metadata) get(key string) host.StoredKey {
	if i, found := m.search(key); found {
		return m.keys[i]
	}
	return host.StoredKey{KeyValue: env.KeyValue{Key: key}}
}

func (m *metadata) under(prefix string) []host.StoredKey {
	first, _ := m.search(prefix)
	end := first
	for end < len(m.keys) && strings.HasPrefix(m.keys[end].Key, prefix) {
		end++
	}
	return m.keys[first:end]
}

func (m *metadata) Get(scope *env.Scope, keys []string, done func([]env.KeyValue, error)) {
	values := make([]env.KeyValue, len(keys))
	for i, key := range keys {
		values[i] = m.get(key).KeyValue
	}
	answer(scope, done, values, nil)
}

func (m *metadata) List(scope *env.Scope, prefix, after string, limit int, done func(env.Page, error)) {
	var page env.Page
	for _, stored := range m.under(prefix) {
		if stored.Key > after {
			if page.More = len(page.Items) == limit; page.More {
				break
			}
			page.Items = append(page.Items, stored.KeyValue)
		}
	}
	answer(scope, done, page, nil)
}

// readMetadata leaves in.metadata nil if damage hides all of it.
func (in *inspection) readMetadata() error {
	path := filepath.Join(in.Directory, host.MetadataFileName)
	keys, flaws, err := host.AuditMetadataFile(path)
	if errors.Is(err, format.ErrUnknown) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s: %w", host.MetadataFileName, err)
	}
	for _, flaw := range flaws {
		in.report(path, flaw.Offset, errors.New(flaw.What))
	}
	if err != nil {
		in.report(path, 0, err)
		return nil
	}
	slices.SortStableFunc(keys, func(a, b host.StoredKey) int { return cmp.Compare(a.Key, b.Key) })
	in.metadata = &metadata{path: path, keys: keys, bad: map[string]bool{}}
	in.env.Meta, in.Formats["metadata file"] = in.metadata, host.MetadataFileVersion
	if err := meta.CheckVersion(in.metadata.get(meta.ClusterKey).KeyValue); err != nil {
		return err
	}
	for _, stored := range keys {
		if stored.Value == nil { // It is among the flaws.
			in.metadata.bad[stored.Key] = true
		} else if _, ok := decode[struct{}](in, stored); ok {
			in.Formats["metadata record"] = meta.FormatVersion
		}
	}
	return nil
}

// blame reports a problem at a key.
func (in *inspection) blame(key string, err error) {
	in.report(in.metadata.path, in.metadata.get(key).Offset, err)
}

// decode reports a record that cannot be read, once. An absent one is only not ok.
func decode[Record any](in *inspection, stored host.StoredKey) (record Record, ok bool) {
	if !stored.Exists() || in.metadata.bad[stored.Key] {
		return record, false
	}
	record, err := meta.Decode[Record](stored.KeyValue)
	if err != nil {
		in.metadata.bad[stored.Key] = true
		in.blame(stored.Key, err)
	}
	return record, err == nil
}

// follow returns a key that another needs.
func (in *inspection) follow(from, to string) host.StoredKey {
	stored := in.metadata.get(to)
	if !stored.Exists() {
		in.blame(from, fmt.Errorf("the key %q needs the key %q, which is missing", from, to))
	}
	return stored
}

// checkIdentity finds halves that do not belong together, as a bookie's start does.
func (in *inspection) checkIdentity() {
	for _, stored := range in.metadata.under(meta.BookiesPrefix) {
		if id, leased, ok := meta.ParseBookieKey(stored.Key); ok && !leased && string(id) != in.Bookie {
			in.blame(stored.Key, fmt.Errorf("the messages are on bookie %q, which is not in this directory", id))
		}
	}
	if in.Bookie == "" {
		return
	}
	if cluster, _ := decode[meta.Cluster](in, in.metadata.get(meta.ClusterKey)); string(cluster.ID) != in.Cluster && !in.metadata.bad[meta.ClusterKey] {
		in.blame(meta.ClusterKey, fmt.Errorf("the metadata is of cluster %q, and the bookie's files are of %q", cluster.ID, in.Cluster))
	}
	key := meta.HorizonKey(meta.BookieID(in.Bookie))
	if horizon, err := meta.DecodeHorizon(in.metadata.get(key).KeyValue); err == nil && horizon < in.store.HighestLedger() {
		in.blame(key, fmt.Errorf("the metadata is older than the bookie's files: it knows of ledgers up to %d, and they have ledger %d", horizon, in.store.HighestLedger()))
	}
}
