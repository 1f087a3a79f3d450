package fuzz

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/schema"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim/world"
)

// A schema is refused by name, or can be stored and found again. Whether one may follow another, backward, is whether
// the other may follow it, forward.
func FuzzSchemas(f *testing.F) {
	list := []byte(`{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"],"default":null},{"name":"n","type":"int"}]}`)
	mixed := []byte(`{"type":"record","name":"L","namespace":"n","aliases":["M"],"fields":[` +
		`{"name":"n","aliases":["m"],"type":{"type":"long","logicalType":"timestamp-millis"}},` +
		`{"name":"e","type":{"type":"enum","name":"E","symbols":["A","B"],"default":"A"},"default":"A"},` +
		`{"name":"m","type":{"type":"map","values":{"type":"array","items":{"type":"fixed","name":"F","size":2}}},"default":{}}]}`)
	descriptors := must(proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{{
		Name: new("p"), Package: new("p"), MessageType: []*descriptorpb.DescriptorProto{{Name: new("A"), NestedType: []*descriptorpb.DescriptorProto{{Name: new("B")}}}},
	}}}))
	native := func(root string) []byte {
		return fmt.Appendf(nil, `{"fileDescriptorSet":%q,"rootMessageTypeName":%q,"rootFileDescriptorName":"p"}`, base64.StdEncoding.EncodeToString(descriptors), root)
	}
	f.Add(uint8(pb.Schema_Avro), list, mixed)
	f.Add(uint8(pb.Schema_Avro), mixed, mixed)
	f.Add(uint8(pb.Schema_Json), []byte(`{"type":"object","id":"urn:a"}`), list)
	f.Add(uint8(pb.Schema_ProtobufNative), native("p.A"), native("p.A.B"))
	f.Add(uint8(pb.Schema_KeyValue), schema.JoinPair(list, list), schema.JoinPair(mixed, list))
	f.Fuzz(func(t *testing.T, kind uint8, first, second []byte) {
		var parsed []*schema.Parsed
		for _, definition := range [][]byte{first, second} {
			requireAllocatesAtMost(t, 2000*len(definition), func() {
				p, err := schema.Parse(wire.Schema{
					Type: pb.Schema_Type(kind), Definition: definition,
					Properties: map[string]string{"key.schema.type": "AVRO", "value.schema.type": "JSON"},
				})
				if err == nil {
					parsed = append(parsed, p)
				} else {
					require.ErrorIs(t, err, schema.ErrInvalid)
				}
			})
		}
		if len(parsed) == 2 {
			backward := mayFollow(t, parsed[0], parsed[1], policy.Backward)
			require.Equal(t, backward, mayFollow(t, parsed[1], parsed[0], policy.Forward))
		}
	})
}

func mayFollow(t *testing.T, earlier, later *schema.Parsed, strategy policy.Compatibility) bool {
	w := world.New(1, world.Options{})
	defer w.Close()
	node := w.AddMachine("broker").Boot(nil)
	var itself, verdict error
	require.NoError(t, node.RunTask(time.Minute, func(task *env.Task) {
		read := func() *schema.History { return must(schema.Read(task, node.Env, "public/default/t")) }
		must(read().Add(task, earlier, env.Txn{}))
		itself, verdict = read().CheckReader(task, earlier, policy.Full), read().CheckWriter(task, later, strategy)
	}))
	require.NoError(t, itself)
	if verdict != nil {
		require.ErrorIs(t, verdict, schema.ErrIncompatible)
	}
	return verdict == nil
}
