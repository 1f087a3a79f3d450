package pulsar

import (
	"context"
	"maps"

	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// SchemaType is a family of encodings.
type SchemaType int32

// The types that have a definition, and then the primitive ones.
const (
	AvroSchema           = SchemaType(pb.Schema_Avro)
	JSONSchema           = SchemaType(pb.Schema_Json)
	ProtobufSchema       = SchemaType(pb.Schema_Protobuf)
	ProtobufNativeSchema = SchemaType(pb.Schema_ProtobufNative)
	KeyValueSchema       = SchemaType(pb.Schema_KeyValue)

	BytesSchema         = SchemaType(pb.Schema_None)
	StringSchema        = SchemaType(pb.Schema_String)
	BoolSchema          = SchemaType(pb.Schema_Bool)
	Int8Schema          = SchemaType(pb.Schema_Int8)
	Int16Schema         = SchemaType(pb.Schema_Int16)
	Int32Schema         = SchemaType(pb.Schema_Int32)
	Int64Schema         = SchemaType(pb.Schema_Int64)
	FloatSchema         = SchemaType(pb.Schema_Float)
	DoubleSchema        = SchemaType(pb.Schema_Double)
	DateSchema          = SchemaType(pb.Schema_Date)
	TimeSchema          = SchemaType(pb.Schema_Time)
	TimestampSchema     = SchemaType(pb.Schema_Timestamp)
	InstantSchema       = SchemaType(pb.Schema_Instant)
	LocalDateSchema     = SchemaType(pb.Schema_LocalDate)
	LocalTimeSchema     = SchemaType(pb.Schema_LocalTime)
	LocalDateTimeSchema = SchemaType(pb.Schema_LocalDateTime)
)

// Schema says how values are encoded. The encoding itself is left to the program.
type Schema struct {
	Type SchemaType
	// Definition is in Avro's schema language for Avro and JSON, and empty for a primitive type.
	Definition string
	Properties map[string]string
}

// SchemaVersion numbers a topic's schemas from zero.
type SchemaVersion int64

// NoSchemaVersion is that of a message whose producer declared no schema.
const NoSchemaVersion = SchemaVersion(wire.NoSchemaVersion)

func (s *Schema) inner() *wire.Schema {
	if s == nil {
		return nil
	}
	return &wire.Schema{Type: pb.Schema_Type(s.Type), Definition: []byte(s.Definition), Properties: maps.Clone(s.Properties)}
}

func (s *session) Schema(ctx context.Context, topic string, version SchemaVersion) (Schema, error) {
	if version < 0 {
		return Schema{}, ErrNotFound
	}
	found, _, err := s.fetchSchema(ctx, topic, version)
	return found, err
}

func (s *session) LatestSchema(ctx context.Context, topic string) (Schema, SchemaVersion, error) {
	return s.fetchSchema(ctx, topic, NoSchemaVersion)
}

func (s *session) fetchSchema(ctx context.Context, topic string, asked SchemaVersion) (Schema, SchemaVersion, error) {
	var found *wire.Schema
	var version wire.SchemaVersion
	err := s.run(ctx, func(t *env.Task) (err error) {
		found, version, err = s.inner.Schema(t, topic, wire.SchemaVersion(asked))
		return err
	})
	if err != nil {
		return Schema{}, NoSchemaVersion, err
	}
	return Schema{Type: SchemaType(found.Type), Definition: string(found.Definition), Properties: found.Properties}, SchemaVersion(version), nil
}
