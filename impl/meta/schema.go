package meta

import "geminga/impl/env"

// Schemas says which versions of its schema a topic has. Every change to them is conditional on it.
// It outlives them, and the topic too, so that a number is never given out again.
type Schemas struct {
	// Next is the number of the next version.
	Next int64 `json:"next"`
	// Digests are those of the versions just below Next, oldest first. Any earlier one is deleted.
	Digests []string `json:"digests,omitempty"`
	// Bytes is the size of those versions together.
	Bytes int `json:"bytes,omitempty"`
	// Swept is the lowest number that may still have a Schema record.
	Swept int64  `json:"swept,omitempty"`
	Nonce uint64 `json:"nonce"`
}

func (s Schemas) wellFormed() bool { return areCounts(s.Next, s.First(), s.Swept, int64(s.Bytes)) }

// First is the number of the oldest version, or Next if there is none.
func (s Schemas) First() int64 { return s.Next - int64(len(s.Digests)) }

// Schema is one version. It never changes.
type Schema struct {
	Type       int32             `json:"type"` // As on the wire.
	Definition []byte            `json:"definition,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Created    env.WallTime      `json:"created"`
}

// SchemasPrefix covers the Schemas records.
const SchemasPrefix = "schemas/"

// SchemasPrefix covers those of the namespace's topics.
func (n NamespaceName) SchemasPrefix() string { return SchemasPrefix + string(n) + "/" }

// SchemasKey holds the topic's Schemas.
func (k TopicKey) SchemasKey() string { return SchemasPrefix + string(k) }

// SchemaKey holds one Schema.
func (k TopicKey) SchemaKey(version int64) string {
	return numbered("schema-versions/"+string(k)+"/", version, 10, 6)
}
