package broker

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"geminga/impl/env"
	"geminga/impl/schema"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	// commandBytesMax bounds a command that is decoded in full, apart from its schema.
	commandBytesMax = 64 << 10
	// declaredBytesMax leaves room above the largest schema, so that one a little larger is told just what is wrong.
	declaredBytesMax = 2 * schema.BytesMax
	// requestBytesMax bounds the commands that one connection's waiting requests keep. Past it only those of up to
	// smallCommandBytes are taken, which requestsMax bounds: some clients hang up if a lookup is refused.
	requestBytesMax   = 8 << 20
	smallCommandBytes = 1 << 10
	// attachedBytesMax bounds the commands that one connection's producers and consumers keep.
	attachedBytesMax = 16 << 20
	// elementBytes is about what a property or a hash range takes once decoded, however short it is.
	elementBytes = 100
)

// heldBytes is what it costs to keep a command.
func heldBytes(command proto.Message) int {
	return proto.Size(command) + elementBytes*elementsIn(command.ProtoReflect())
}

func elementsIn(message protoreflect.Message) (count int) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			count += value.List().Len()
		default:
			count += elementsIn(value.Message())
		}
		return true
	})
	return count
}

// decode refuses a command by its size before it is decoded. The refusal comes with enough of it for refuseCommand.
func decode(frame wire.Frame) (command *pb.BaseCommand, refusal, malformed error) {
	most := commandBytesMax
	if frame.Type == pb.BaseCommand_PRODUCER || frame.Type == pb.BaseCommand_SUBSCRIBE || frame.Type == pb.BaseCommand_GET_OR_CREATE_SCHEMA {
		most += declaredBytesMax
	}
	if frame.CommandBytes() > most {
		return frame.DecodeRequestID(), errCommandTooLarge(frame), nil
	}
	command, malformed = frame.Decode()
	if malformed == nil && frame.CommandBytes()-proto.Size(declaredIn(command)) > commandBytesMax {
		refusal = errCommandTooLarge(frame)
	}
	return command, refusal, malformed
}

func errCommandTooLarge(frame wire.Frame) error {
	return refusef(ErrInvalid, "%v takes %d bytes: the limit is %d, and %d more for a schema", frame.Type, frame.CommandBytes(), commandBytesMax, schema.BytesMax)
}

// admit refuses a command that would make the connection hold too much.
func (c *connection) admit(command *pb.BaseCommand) error {
	added := false
	switch command.GetType() {
	case pb.BaseCommand_PING, pb.BaseCommand_PONG, pb.BaseCommand_CONNECT, pb.BaseCommand_AUTH_RESPONSE, pb.BaseCommand_WATCH_TOPIC_LIST_CLOSE:
		return nil
	case pb.BaseCommand_PRODUCER:
		added = c.producers.Get(wire.ProducerID(command.Producer.GetProducerId())) == nil
	case pb.BaseCommand_SUBSCRIBE:
		added = c.consumers.Get(wire.ConsumerID(command.Subscribe.GetConsumerId())) == nil
	}
	closes := command.GetType() == pb.BaseCommand_CLOSE_PRODUCER || command.GetType() == pb.BaseCommand_CLOSE_CONSUMER
	switch most := c.broker.config.AttachmentsMax; {
	case c.requests >= requestsMax && !closes:
		return wire.Errorf(pb.ServerError_TooManyRequests, "this connection has %d requests under way", c.requests)
	case c.requestBytes >= requestBytesMax && heldBytes(command) > smallCommandBytes:
		return wire.Errorf(pb.ServerError_TooManyRequests, "this connection has %d bytes of requests under way", c.requestBytes)
	case added && c.producers.Len()+c.consumers.Len() >= most:
		return refusef(ErrInvalid, "this connection has %d producers and consumers, which is maxAttachmentsPerConnection", most)
	case added && c.attachedBytes >= attachedBytesMax:
		return refusef(ErrInvalid, "the names and properties of this connection's producers and consumers take %d bytes, and may take %d", c.attachedBytes, attachedBytesMax)
	}
	return nil
}

// keepWhileAttached counts a PRODUCER or a SUBSCRIBE against the connection. Its schema is not kept.
func (c *connection) keepWhileAttached(attachment *env.Scope, command proto.Message, declared *pb.Schema) {
	bytes := heldBytes(command) - heldBytes(declared)
	c.attachedBytes += bytes
	attachment.OnClose(func() { c.attachedBytes -= bytes })
}

// refuseCommand answers any request with an error, so that its client does not wait in vain.
// Anything that cannot be answered ends the connection.
func (c *connection) refuseCommand(command *pb.BaseCommand, cause error) error {
	switch command.GetType() {
	case pb.BaseCommand_LOOKUP:
		c.refuseLookup(command.LookupTopic, cause)
		return nil
	case pb.BaseCommand_PARTITIONED_METADATA:
		c.refusePartitionedMetadata(command.PartitionMetadata, cause)
		return nil
	case pb.BaseCommand_GET_SCHEMA:
		c.refuseGetSchema(command.GetSchema, cause)
		return nil
	case pb.BaseCommand_GET_OR_CREATE_SCHEMA:
		c.refuseGetOrCreateSchema(command.GetOrCreateSchema, cause)
		return nil
	}
	// A command's body is the field that has its type's number.
	message := command.ProtoReflect()
	if body := message.Descriptor().Fields().ByNumber(protoreflect.FieldNumber(command.GetType())); body != nil && body.Message() != nil {
		if id := body.Message().Fields().ByName("request_id"); id != nil {
			c.refuse(message.Get(body).Message().Get(id).Uint(), cause)
			return nil
		}
	}
	return fmt.Errorf("unexpected command %v: %w", command.GetType(), cause)
}
