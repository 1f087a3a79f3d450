// Package schema is the schema registry: what makes a schema valid, which may follow which, and a
// topic's versions in metadata. It never looks at a message.
package schema

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	// BytesMax bounds a schema's definition and properties together.
	BytesMax = 256 << 10
	// propertiesBytesMax keeps a record within one request, though JSON may take six bytes for one.
	propertiesBytesMax = 64 << 10
	// propertyOverheadBytes is counted for each property, so that empty ones are not free.
	propertyOverheadBytes = 8
)

// The kinds of refusal, for errors.Is.
var (
	ErrInvalid      = errors.New("the schema is not valid")
	ErrIncompatible = errors.New("the schema does not fit the topic")
)

// Parsed is a schema that has been found valid.
type Parsed struct {
	source wire.Schema
	shape  shape
	// digest is the same for two ways to write one schema.
	digest string
}

// shape is what a definition means.
type shape interface {
	// identity leaves out whatever differs between two ways to write it.
	identity() []byte
	// reads says why it cannot decode all that was written with a schema of the same type, or gives nil.
	reads(written shape) error
}

// Parse fails with ErrInvalid.
func Parse(s wire.Schema) (*Parsed, error) {
	var parsed *Parsed
	err := checkBounds(s)
	if err == nil {
		parsed, err = parse(s, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %.400s", ErrInvalid, err.Error())
	}
	return parsed, nil
}

// Size is what counts against BytesMax.
func Size(s wire.Schema) int {
	bytes := len(s.Definition)
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		bytes += len(key) + len(s.Properties[key]) + propertyOverheadBytes
	}
	return bytes
}

func checkBounds(s wire.Schema) error {
	switch size := Size(s); {
	case size > BytesMax:
		return fmt.Errorf("it takes %d bytes, and the limit is %d", size, BytesMax)
	case size-len(s.Definition) > propertiesBytesMax:
		return fmt.Errorf("its properties take more than %d bytes", propertiesBytesMax)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		if !utf8.ValidString(key) || !utf8.ValidString(s.Properties[key]) {
			return fmt.Errorf("its property %.40q is not UTF-8", key)
		}
	}
	return nil
}

// parse is told how many key-value schemas this one lies within.
func parse(s wire.Schema, nesting int) (*Parsed, error) {
	meaning, err := shapeOf(s, nesting)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(append([]byte{byte(s.Type)}, meaning.identity()...))
	return &Parsed{source: s, shape: meaning, digest: base64.RawStdEncoding.EncodeToString(digest[:])}, nil
}

func shapeOf(s wire.Schema, nesting int) (shape, error) {
	switch s.Type {
	case pb.Schema_Avro:
		return parseAvro(s.Definition, nesting)
	case pb.Schema_Json:
		return parseJSON(s.Definition, nesting)
	case pb.Schema_Protobuf: // Written as Avro, which has no place for the field numbers that decide what can be read.
		described, err := parseAvro(s.Definition, nesting)
		return opaque(described.canonical), err
	case pb.Schema_ProtobufNative:
		return parseDescriptors(s.Definition)
	case pb.Schema_KeyValue:
		return parsePair(s, nesting)
	case pb.Schema_None:
		return opaque(s.Definition), nil
	}
	switch {
	case TypeName(s.Type) == "":
		return nil, fmt.Errorf("a topic cannot have the type %v", s.Type)
	case s.Type == pb.Schema_String && string(s.Definition) == "null": // From the Python client.
	case len(s.Definition) > 0:
		return nil, fmt.Errorf("the type %s takes no definition", TypeName(s.Type))
	}
	return opaque(nil), nil
}

// opaque is the shape of a type whose versions can all read each other.
type opaque []byte

func (o opaque) identity() []byte { return o }

func (opaque) reads(shape) error { return nil }

func (p *Parsed) reads(written *Parsed) error {
	switch {
	case p.digest == written.digest:
		return nil
	case p.source.Type != written.source.Type:
		return fmt.Errorf("%s cannot be read as %s", TypeName(written.source.Type), TypeName(p.source.Type))
	}
	return p.shape.reads(written.shape)
}

// typeNames is in the order of the types' numbers.
var typeNames = []string{
	"NONE", "STRING", "JSON", "PROTOBUF", "AVRO", "BOOLEAN", "INT8", "INT16", "INT32", "INT64", "FLOAT", "DOUBLE",
	"DATE", "TIME", "TIMESTAMP", "KEY_VALUE", "INSTANT", "LOCAL_DATE", "LOCAL_TIME", "LOCAL_DATE_TIME", "PROTOBUF_NATIVE",
}

// TypeName is what Pulsar's admin API calls a type. It is empty for one that no topic can have.
func TypeName(t pb.Schema_Type) string {
	if t < 0 || int(t) >= len(typeNames) {
		return ""
	}
	return typeNames[t]
}

// ParseType undoes TypeName. BYTES is another name for NONE.
func ParseType(name string) (pb.Schema_Type, error) {
	if index := slices.Index(typeNames, name); index >= 0 || name == "BYTES" {
		return pb.Schema_Type(max(index, 0)), nil
	}
	return 0, fmt.Errorf("the type %.40q is none of %v", name, typeNames)
}
