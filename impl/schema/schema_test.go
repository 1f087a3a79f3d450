package schema

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"pgregory.net/rapid"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

func of(kind pb.Schema_Type, definition string) wire.Schema {
	return wire.Schema{Type: kind, Definition: []byte(definition)}
}

func asAvro(definition string) wire.Schema { return of(pb.Schema_Avro, definition) }

func record(name string, fields ...string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func field(name, kind string) string { return fmt.Sprintf(`{"name":%q,"type":%s}`, name, kind) }

func pair(keyType, valueType, value string) wire.Schema {
	return wire.Schema{
		Type: pb.Schema_KeyValue, Definition: JoinPair(nil, []byte(value)),
		Properties: map[string]string{"key.schema.type": keyType, "value.schema.type": valueType},
	}
}

func native(root string, files ...string) wire.Schema {
	var set descriptorpb.FileDescriptorSet
	for _, name := range files {
		messages := []*descriptorpb.DescriptorProto{{Name: new("A"), NestedType: []*descriptorpb.DescriptorProto{{Name: new("B")}}}}
		set.File = append(set.File, &descriptorpb.FileDescriptorProto{Name: &name, Package: &name, MessageType: messages})
	}
	encoded, err := proto.Marshal(&set)
	if err != nil {
		panic(err)
	}
	const form = `{"fileDescriptorSet":%q,"rootMessageTypeName":%q,"rootFileDescriptorName":"p"}`
	return of(pb.Schema_ProtobufNative, fmt.Sprintf(form, base64.StdEncoding.EncodeToString(encoded), root))
}

func parsed(t require.TestingT, s wire.Schema) *Parsed {
	p, err := Parse(s)
	require.NoError(t, err, "%s", s.Definition)
	return p
}

func TestWhatClientsSendIsValid(t *testing.T) {
	for _, s := range []wire.Schema{
		asAvro(record("R", `{"name":"a","type":["string","null"],"default":null}`)),
		asAvro(`{"type":"record","name":"Größe","namespace":"my-app.Outer$","fields":[{"name":"$next","type":["null","my-app.Outer$.Größe"]}]}`),
		asAvro(record("R", `{"name":"a","type":{"type":"fixed","name":"F","size":2000000000},"default":""}`)),
		asAvro(record("R", field("a", `"int"`), `{"name":"self","type":"R","default":{}}`)),
		of(pb.Schema_Json, `{"type":"object","id":"urn:a"}`),
		of(pb.Schema_String, "null"),
		{Type: pb.Schema_KeyValue, Definition: []byte("\xff\xff\xff\xff\xff\xff\xff\xff")},
		native("p.A.B", "p"),
	} {
		parsed(t, s)
	}
}

// withAliases is a type with the longest namespace, within so many records.
func withAliases(alias string, count, depth int) string {
	definition := `{"type":"fixed","name":"F","size":1,"aliases":[` + strings.Repeat(`"`+alias+`",`, count) + `"z"]}`
	for level := range depth {
		definition = record(fmt.Sprint("R", level), field("x", definition))
	}
	return record(strings.Repeat("$", 250)+".Top", field("x", definition))
}

// withReferencesByAlias names a type of the longest name by a short one, within so many records.
func withReferencesByAlias(count, depth int) string {
	var fields []string
	for i := range count {
		fields = append(fields, field(fmt.Sprint("f", i), `"a.b"`))
	}
	definition := record("Inner", fields...)
	for level := range depth {
		definition = record(fmt.Sprint("R", level), field("x", definition))
	}
	named := `{"type":"fixed","size":1,"name":"` + strings.Repeat("$", 256) + `","aliases":["a.b"]}`
	return record("Top", field("named", named), field("x", definition))
}

func TestASchemaOfTheLargestSizeMayHaveLongNamesAndNest(t *testing.T) {
	var fields []string
	for i := range 4000 {
		fields = append(fields, field(fmt.Sprint("customerAttribute", i), `["null","string"]`))
	}
	definition := record("Inner", fields...)
	for level := range 5 {
		definition = record(fmt.Sprint("com.example.payments.settlement.events.version2.Level", level), field("inner", definition))
	}
	require.Greater(t, len(definition), BytesMax*3/4)
	parsed(t, asAvro(definition))
}

func TestBadSchemasAreRefusedWithAReason(t *testing.T) {
	parsed(t, asAvro(record("Defined")))
	parsed(t, asAvro(withAliases("a", 2000, 0)))
	parsed(t, asAvro(withReferencesByAlias(50, 40)))
	nested := pair("STRING", "KEY_VALUE", string(JoinPair(nil, []byte("x"))))
	nested.Properties["value.schema.properties"] = `{"value.schema.type":"INT8"}`
	for _, c := range []struct {
		schema wire.Schema
		reason string
	}{
		{asAvro(`"Defined"`), "unknown type"},
		{asAvro(""), "not JSON"},
		{asAvro("null"), "must be a string, an array or an object"},
		{asAvro(record("a-b")), "invalid name"},
		{asAvro(record("R", "null")), "name"},
		{asAvro(record(strings.Repeat("n", 257))), "at most 256"},
		{asAvro(`{"type":"fixed","name":"F","size":1e30}`), "whole number"},
		{asAvro(strings.Repeat(`{"type":"array","items":`, 101) + `"int"` + strings.Repeat("}", 101)), "100 deep"},
		{asAvro(strings.Repeat("[", BytesMax)), "not JSON"},
		{asAvro(withAliases("a", 20_000, 0)), "full names"},
		{asAvro(withAliases("int", 20_000, 0)), "full names"},
		{asAvro(withAliases("a", 200, 90)), "full names"},
		{asAvro(withReferencesByAlias(500, 40)), "full names"},
		{pair("STRING", "AVRO", withAliases("a", 2000, 0)), "full names"},
		{asAvro(strings.Repeat(" ", BytesMax) + `"int"`), "limit"},
		{of(pb.Schema_Json, `{"type":"record"}`), "name"},
		{of(pb.Schema_Int8, "x"), "takes no definition"},
		{of(pb.Schema_AutoConsume, ""), "cannot have"},
		{of(-1, ""), "cannot have"},
		{of(pb.Schema_KeyValue, "\x00\x00\x00\x09"), "length"},
		{pair("POEM", "STRING", ""), "its key"},
		{nested, "its value: its value: the type INT8"},
		{native("p.C", "p"), "no file"},
		{wire.Schema{Properties: map[string]string{"k": strings.Repeat("\x01", propertiesBytesMax)}}, "properties"},
	} {
		_, err := Parse(c.schema)
		require.ErrorIs(t, err, ErrInvalid, c.reason)
		require.ErrorContains(t, err, c.reason)
	}
}

func TestIdentityIgnoresSpelling(t *testing.T) {
	java := asAvro(`{"type":"record","name":"R","namespace":"n","doc":"x","fields":[{"name":"a","type":{"type":"int"},"default":1.0}]}`)
	withDefault := func(value string) string { return record("n.R", `{"default":`+value+`,"name":"a","type":"int"}`) }
	for i, c := range []struct {
		a, b wire.Schema
		same bool
	}{
		{java, asAvro(withDefault("1")), true},
		{java, asAvro(withDefault("2")), false},
		{java, of(pb.Schema_Json, withDefault("1")), false},
		{asAvro(`"int"`), asAvro(`{"type":"int","logicalType":"date"}`), false},
		{of(pb.Schema_String, "null"), of(pb.Schema_String, ""), true},
		{pair("STRING", "INT32", ""), pair("INT32", "STRING", ""), false},
		{native("p.A", "p", "q"), native("p.A", "q", "p"), true},
		{native("p.A", "p"), native("p.A.B", "p"), false},
	} {
		require.Equal(t, c.same, parsed(t, c.a).digest == parsed(t, c.b).digest, "case %d", i)
	}
}

func TestWhoCanReadWhom(t *testing.T) {
	list := func(kind string) string { return record("L", field("next", `["null","L"]`), field("v", kind)) }
	enum := func(rest string) wire.Schema { return asAvro(`{"type":"enum","name":"E",` + rest + `}`) }
	for i, c := range []struct {
		reader, writer wire.Schema
		reason         string // Empty if it can.
	}{
		{asAvro(list(`"long"`)), asAvro(list(`"int"`)), ""},
		{asAvro(list(`"int"`)), asAvro(list(`"long"`)), "in L.v, long cannot be read as int"},
		{asAvro(record("New", field("a", `"int"`))), asAvro(record("Old", field("a", `"int"`))), ""},
		{asAvro(record("R", field("a", `"int"`))), asAvro(record("R")), "R.a is not written"},
		{asAvro(record("R", `{"name":"a","type":"int","default":null}`)), asAvro(record("R")), ""},
		{asAvro(record("R", `{"name":"b","aliases":["a"],"type":"int"}`)), asAvro(record("R", field("a", `"int"`))), ""},
		{asAvro(`[` + record("A", field("a", `"int"`)) + `,` + record("B") + `]`), asAvro(record("B")), ""},
		{asAvro(`["null","int"]`), asAvro(`["null","string"]`), "no branch for string"},
		{enum(`"symbols":["A"]`), enum(`"symbols":["A","B"]`), "lacks the symbol B"},
		{enum(`"symbols":["A"],"default":"A"`), enum(`"symbols":["A","B"]`), ""},
		{of(pb.Schema_Json, `"int"`), asAvro(`"int"`), "AVRO cannot be read as JSON"},
		{of(pb.Schema_Json, `"int"`), of(pb.Schema_Json, `{"type":"object"}`), ""},
		{of(pb.Schema_Protobuf, `"int"`), of(pb.Schema_Protobuf, `"string"`), ""},
		{pair("STRING", "AVRO", `"long"`), pair("STRING", "AVRO", `"int"`), ""},
		{pair("STRING", "AVRO", `"int"`), pair("STRING", "AVRO", `"long"`), "in the value"},
		{pair("INT8", "BYTES", ""), pair("STRING", "BYTES", ""), "in the key"},
		{native("p.A", "p", "q"), native("p.A", "p"), ""},
		{native("p.A.B", "p"), native("p.A", "p"), "cannot be read as"},
	} {
		if err := parsed(t, c.reader).reads(parsed(t, c.writer)); c.reason == "" {
			require.NoError(t, err, "case %d", i)
		} else {
			require.ErrorContains(t, err, c.reason, "case %d", i)
		}
	}
}

func TestAComparisonIsBounded(t *testing.T) {
	branches := make([]string, 1500)
	for i := range branches {
		branches[i] = record(fmt.Sprintf("R%d", i))
	}
	union := strings.Join(branches, ",")
	require.ErrorIs(t, parsed(t, asAvro(`["null",`+union+`]`)).reads(parsed(t, asAvro(`[`+union+`]`))), errTooIntricate)
}

// drawType names each type after its place, so that two draws share names and none has one twice.
func drawType(t *rapid.T, place string, inUnion bool) string {
	kinds := 7
	if len(place) > 3 {
		kinds = 3
	} else if inUnion {
		kinds = 6
	}
	switch rapid.IntRange(0, kinds-1).Draw(t, "kind") {
	case 0:
		return rapid.SampledFrom([]string{`"int"`, `"long"`, `"float"`, `"double"`, `"string"`, `"bytes"`}).Draw(t, "primitive")
	case 1:
		return fmt.Sprintf(`{"type":"fixed","name":%q,"size":%d}`, place, rapid.IntRange(1, 2).Draw(t, "size"))
	case 2:
		return fmt.Sprintf(`{"type":"enum","name":%q,"symbols":%s}`, place, rapid.SampledFrom([]string{`["A"]`, `["A","B"]`, `["B"],"default":"B"`}).Draw(t, "symbols"))
	case 3:
		return `{"type":"array","items":` + drawType(t, place+"i", false) + `}`
	case 4:
		return `{"type":"map","values":` + drawType(t, place+"v", false) + `}`
	case 5:
		extra := rapid.SampledFrom([]string{field("b", `"int"`), `{"name":"b","type":"long","default":0}`, `{"name":"c","type":"int","default":0}`}).Draw(t, "extra")
		return record(place, field("a", drawType(t, place+"a", false)), extra)
	default:
		return `["null",` + drawType(t, place, true) + `]`
	}
}

func TestResolutionAgreesWithTheLibraryWhereNamesDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ours []*Parsed
		var theirs []avro.Schema
		for range 8 {
			definition := drawType(t, "T", false)
			s, err := avro.ParseWithCache(definition, "", &avro.SchemaCache{})
			require.NoError(t, err)
			ours, theirs = append(ours, parsed(t, asAvro(definition))), append(theirs, s)
		}
		for reader := range ours {
			for writer := range ours {
				want, got := avro.NewSchemaCompatibility().Compatible(theirs[reader], theirs[writer]), ours[reader].reads(ours[writer])
				require.Equal(t, want == nil, got == nil, "%v reading %v: %v, and we say %v", theirs[reader], theirs[writer], want, got)
			}
		}
	})
}
