package fuzz

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	sharedNamespace = "public/default"
	clusterName     = "here"
)

// sharedTopics are used by the stranger, and each has a subscription that it cannot name.
var sharedTopics = []string{"persistent://public/default/a", "persistent://public/default/wide-partition-1"}

// usualCommands repeats those that make state for the rest to meet.
var usualCommands = []pb.BaseCommand_Type{
	pb.BaseCommand_SEND, pb.BaseCommand_SEND, pb.BaseCommand_SEND, pb.BaseCommand_SEND, pb.BaseCommand_SEND, pb.BaseCommand_SEND,
	pb.BaseCommand_ACK, pb.BaseCommand_ACK, pb.BaseCommand_ACK, pb.BaseCommand_ACK, pb.BaseCommand_FLOW, pb.BaseCommand_FLOW,
	pb.BaseCommand_PRODUCER, pb.BaseCommand_PRODUCER, pb.BaseCommand_SUBSCRIBE, pb.BaseCommand_SUBSCRIBE, pb.BaseCommand_SUBSCRIBE,
	pb.BaseCommand_CLOSE_PRODUCER, pb.BaseCommand_CLOSE_CONSUMER, pb.BaseCommand_UNSUBSCRIBE, pb.BaseCommand_SEEK,
	pb.BaseCommand_REDELIVER_UNACKNOWLEDGED_MESSAGES, pb.BaseCommand_GET_LAST_MESSAGE_ID, pb.BaseCommand_CONSUMER_STATS,
	pb.BaseCommand_NEW_TXN, pb.BaseCommand_ADD_PARTITION_TO_TXN, pb.BaseCommand_ADD_SUBSCRIPTION_TO_TXN, pb.BaseCommand_END_TXN,
	pb.BaseCommand_REPLICATED_ACKS,
}

// memory is what the broker has told the stranger, from which later commands take their ids.
type memory struct {
	ids      []wire.MessageID
	txns     []wire.TxnID
	requests uint64
	sequence uint64
	now      int64 // In milliseconds since the Unix epoch.
}

// composer makes one valid command from its descriptor, so a new command or field is tried without a change here.
// Values come from small pools, so that commands meet.
type composer struct {
	*choices
	*memory
	txn *wire.TxnID // Nil if the command names none.
}

func (c *composer) anyCommandType() pb.BaseCommand_Type {
	if !c.oneIn(6) {
		return pick(c.choices, usualCommands...)
	}
	all := pb.BaseCommand_SEND.Descriptor().Values()
	return pb.BaseCommand_Type(all.Get(c.below(all.Len())).Number())
}

func (c *composer) command(kind pb.BaseCommand_Type) proto.Message {
	if strings.Contains(kind.String(), "TXN") || len(c.txns) > 0 && c.oneIn(3) {
		c.txn = new(recent(c.choices, c.txns))
		if c.oneIn(16) {
			c.txn = &wire.TxnID{Most: uint64(c.number()), Least: uint64(c.number())}
		}
	}
	envelope := new(pb.BaseCommand).ProtoReflect()
	body := envelope.NewField(envelope.Descriptor().Fields().ByNumber(protoreflect.FieldNumber(kind))).Message()
	c.fill(body)
	if producer, is := body.Interface().(*pb.CommandProducer); is && c.oneIn(6) {
		producer.ProducerName = new(wire.ReplicatorPrefix + "there")
		producer.Metadata = wire.Passport{From: "there", To: clusterName, Partitions: mostly(c.choices, 0, 2, 3, -1)}.Pairs()
	}
	return body.Interface()
}

func recent[T any](c *choices, all []T) (one T) {
	if len(all) == 0 {
		return one
	}
	return all[len(all)-1-c.below(mostly(c, min(len(all), 3), len(all)))]
}

func (c *composer) fill(message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case !c.wants(field):
		case field.IsList():
			for range mostly(c.choices, 1, 2, 4) {
				message.Mutable(field).List().Append(c.value(field, message.NewField(field).List().NewElement()))
			}
		default:
			message.Set(field, c.value(field, message.NewField(field)))
		}
	}
}

func (c *composer) wants(field protoreflect.FieldDescriptor) bool {
	if field.Cardinality() == protoreflect.Required {
		return true
	}
	switch field.Name() {
	case "txnid_least_bits", "txnid_most_bits":
		return c.txn != nil
	case "message_id", "txn_action", "partitions", "subscription", "topic", "origins", "runs", "initialPosition":
		return !c.oneIn(8)
	case "request_id", "num_messages_in_batch", "partition_key", "message_ids", "message_publish_time", "sequence_id",
		"producer_name", "keySharedMeta", "hashRanges", "force", "ack_set":
		return c.oneIn(2)
	case "first_chunk_message_id":
		return c.oneIn(32)
	}
	return c.oneIn(10)
}

func (c *composer) value(field protoreflect.FieldDescriptor, blank protoreflect.Value) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		c.fill(blank.Message())
		c.makePlausible(blank.Message().Interface())
		return blank
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(field.Enum().Values().Get(c.below(field.Enum().Values().Len())).Number())
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(c.oneIn(2))
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(c.text(field.Name()))
	case protoreflect.BytesKind:
		return protoreflect.ValueOfBytes(wire.SchemaVersion(c.number()).Bytes())
	case protoreflect.DoubleKind:
		return protoreflect.ValueOfFloat64(float64(c.number()))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(c.integer(field.Name())))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32(uint32(c.integer(field.Name())))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(c.integer(field.Name()))
	default:
		return protoreflect.ValueOfUint64(uint64(c.integer(field.Name())))
	}
}

func (c *composer) makePlausible(message proto.Message) {
	switch m := message.(type) {
	case *pb.MessageIdData:
		id := recent(c.choices, c.ids)
		id = mostly(c.choices, id, wire.Earliest(), wire.Latest(), wire.MessageIDOf(m),
			wire.MessageID{Ledger: id.Ledger, Entry: c.number()}, wire.MessageID{Ledger: id.Ledger + 1, Entry: -1})
		m.LedgerId, m.EntryId = new(uint64(id.Ledger)), new(uint64(id.Entry))
	case *pb.Schema:
		if !c.oneIn(4) {
			m.Type = pick(c.choices, pb.Schema_Avro, pb.Schema_Json).Enum()
			m.SchemaData = fmt.Appendf(nil, `{"type":"record","name":"R","fields":[%s]}`,
				pick(c.choices, ``, `{"name":"n","type":"int","default":0}`, `{"name":"n","type":"string"}`))
		}
	}
}

func (c *composer) text(name protoreflect.Name) string {
	switch name {
	case "topic", "partitions", "enlist_topic":
		return mostly(c.choices, sharedTopics[0], sharedTopics[1], sharedTopics[1], "wide", "wide-partition-2", "fresh", "fresh-partition-0",
			"non-persistent://public/default/a", "no/such/topic", wire.CoordinatorTopic, wire.CoordinatorTopic+"-partition-0", "")
	case "namespace":
		return mostly(c.choices, sharedNamespace, "pulsar/system", "no/such", "")
	case "topics_pattern":
		return mostly(c.choices, "persistent://public/default/.*", "non-persistent://.*", "(", "")
	case "origin", "replicated_from", "replicate_to":
		return mostly(c.choices, "there", clusterName, "there/1", wire.LocalOnly, "")
	case "producer_name":
		return mostly(c.choices, "p", "q", wire.ConnectorPrefix+"p", wire.ReplicatorPrefix+"there", "")
	}
	return mostly(c.choices, pick(c.choices, "x", "y"), "z", "a2V5", "é/../%2F", "\xff\n", "")
}

func (c *composer) integer(name protoreflect.Name) int64 {
	switch name {
	case "request_id":
		c.requests++
		return int64(c.requests)
	case "producer_id", "consumer_id", "watcher_id":
		return mostly[int64](c.choices, 0, 1, 1, 2)
	case "txnid_least_bits", "txnid_most_bits":
		if c.txn != nil && name == "txnid_most_bits" {
			return int64(c.txn.Most)
		} else if c.txn != nil {
			return int64(c.txn.Least)
		}
	case "sequence_id", "highest_sequence_id":
		return mostly(c.choices, int64(c.sequence), int64(c.sequence)-2, int64(c.sequence)+2, c.number())
	case "publish_time", "message_publish_time", "deliver_at_time":
		return c.now + mostly(c.choices, pick[int64](c.choices, 0, -50, 50, 3000), c.number()-c.now)
	case "messagePermits":
		return mostly(c.choices, 100, c.number())
	case "txn_ttl_seconds":
		return mostly(c.choices, 2000, c.number())
	}
	return c.number()
}

// payload agrees with its SEND, and its body with its metadata, more often than not.
func (c *composer) payload(send *pb.CommandSend) (metadata *pb.MessageMetadata, body []byte) {
	metadata = &pb.MessageMetadata{}
	c.fill(metadata.ProtoReflect())
	c.sequence++
	body = fmt.Appendf(nil, "value %d", c.sequence)
	if c.oneIn(12) {
		return metadata, body
	}
	metadata.SequenceId, metadata.HighestSequenceId = send.SequenceId, send.HighestSequenceId
	switch {
	case metadata.NumMessagesInBatch != nil:
		metadata.NumMessagesInBatch, body = new(mostly[int32](c.choices, 3, 1, 2, 70)), nil
		for i := range metadata.GetNumMessagesInBatch() {
			member := wire.BatchMember{
				Value: mostly(c.choices, []byte("member"), nil), Key: pick(c.choices, nil, []byte("x"), []byte("y")),
				Sequence: wire.SequenceID(send.GetSequenceId()) + wire.SequenceID(i), HasSequence: !c.oneIn(8),
			}
			body = member.Append(body, nil)
		}
	case c.oneIn(4):
		metadata.Uuid, metadata.NumChunksFromMsg, metadata.ChunkId = new(pick(c.choices, "u", "v")), new(int32(2)), new(int32(c.below(2)))
	}
	metadata.UncompressedSize = new(uint32(len(body)))
	return metadata, compressed(metadata.GetCompression(), body)
}

func compressed(codec pb.CompressionType, body []byte) []byte {
	return append([]byte{}, must(compressor.Compress(codec, body))...)
}

var compressor wire.Compressor

// must is for the making of inputs, which cannot fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
