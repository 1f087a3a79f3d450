package wire

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"geminga/impl/assert"
	"geminga/impl/wire/pb"
)

// Frame is one command, still encoded, and what follows it.
type Frame struct {
	Type    pb.BaseCommand_Type // May be a type that this build does not know.
	Payload []byte              // Of a SEND or MESSAGE: see SplitPayload.
	command []byte              // The BaseCommand.
	body    []byte              // Its field for Type.
}

// ParseFrame splits exactly one frame, size included.
func ParseFrame(whole []byte) (Frame, error) {
	content, rest, ok := cutSized(whole)
	if !ok || len(rest) > 0 {
		return Frame{}, malformed("frame size")
	}
	var frame Frame
	if frame.command, frame.Payload, ok = cutSized(content); !ok {
		return Frame{}, malformed("command size")
	}
	if frame.splitUsual() {
		return frame, nil
	}
	f := fields{rest: frame.command}
	for f.next() {
		if f.number == 1 {
			frame.Type = pb.BaseCommand_Type(f.varint())
		}
	}
	if err := f.finish("command", field1); err != nil {
		return Frame{}, err
	}
	// The body may come before the type, so it takes a second walk.
	for f = (fields{rest: frame.command}); f.next(); {
		if f.number == protowire.Number(frame.Type) {
			f.expect(frame.body == nil)
			frame.body = f.bytes()
		}
	}
	if frame.body == nil && frame.Type != pb.BaseCommand_PING && frame.Type != pb.BaseCommand_PONG || f.broken {
		return Frame{}, malformed(frame.Type.String() + ": it needs exactly one body")
	}
	return frame, nil
}

// splitUsual takes a command in the form that every client writes, its type and then its body, in one step.
func (f *Frame) splitUsual() bool {
	const typeTag = 1<<3 | byte(protowire.VarintType)
	c := f.command
	if len(c) < 2 || c[0] != typeTag || c[1] < 2 || c[1] >= 0x80 {
		return false
	}
	tag, tagBytes := protowire.ConsumeVarint(c[2:])
	if tagBytes < 0 || tag != protowire.EncodeTag(protowire.Number(c[1]), protowire.BytesType) {
		return false
	}
	body, size := protowire.ConsumeBytes(c[2+tagBytes:])
	if size != len(c)-2-tagBytes {
		return false
	}
	f.Type, f.body = pb.BaseCommand_Type(c[1]), body
	return true
}

// Decode parses any command with the generated code. The result shares nothing with the frame. For
// a known type other than PING and PONG, its body and every required field are present.
func (f Frame) Decode() (*pb.BaseCommand, error) {
	command := &pb.BaseCommand{}
	if err := f.DecodeInto(command); err != nil {
		return nil, err
	}
	return command, nil
}

// DecodeInto is Decode for a caller that keeps at most the body. The envelope has a field for every
// kind of command, so it is most of what Decode allocates.
func (f Frame) DecodeInto(envelope *pb.BaseCommand) error {
	if proto.Unmarshal(f.command, envelope) != nil { // The library varies its error text from build to build.
		return malformed(f.Type.String())
	}
	return nil
}

// CommandBytes is the size of the encoded command. Decoded, it may take fifty times as much.
func (f Frame) CommandBytes() int { return len(f.command) }

// DecodeRequestID is Decode for a command that will be refused: its body has only the request id, if its type has one.
func (f Frame) DecodeRequestID() *pb.BaseCommand {
	command := &pb.BaseCommand{Type: f.Type.Enum()}
	envelope := command.ProtoReflect()
	slot := envelope.Descriptor().Fields().ByNumber(protowire.Number(f.Type))
	if slot == nil || slot.Message() == nil {
		return command
	}
	if field := slot.Message().Fields().ByName("request_id"); field != nil {
		var request uint64
		for body := f.walk(f.Type); body.next(); {
			if body.number == field.Number() {
				request = body.varint()
			}
		}
		envelope.Mutable(slot).Message().Set(field, protoreflect.ValueOfUint64(request))
	}
	return command
}

// walk starts on the body of a frame that must have the given type.
func (f Frame) walk(want pb.BaseCommand_Type) fields {
	return fields{rest: f.body, broken: f.Type != want}
}

// AppendCommand appends a frame for the body of any command, such as a *pb.CommandPing. Required
// fields must be set.
func AppendCommand(dst []byte, body proto.Message) []byte {
	dst, frame := beginFrame(dst, typeOf(body))
	dst, err := proto.MarshalOptions{}.MarshalAppend(dst, body)
	if err != nil {
		assert.That(false, fmt.Sprintf("a command cannot be encoded: %v", err))
	}
	return frame.end(dst, 0)
}

// commandTypes finds a command's type by the Go type of its body.
var commandTypes = func() map[reflect.Type]pb.BaseCommand_Type {
	types, command := map[reflect.Type]pb.BaseCommand_Type{}, new(pb.BaseCommand).ProtoReflect()
	slots := command.Descriptor().Fields()
	for i := slots.Len() - 1; i >= 0; i-- {
		if slot := slots.Get(i); slot.Message() != nil {
			types[reflect.TypeOf(command.Get(slot).Message().Interface())] = pb.BaseCommand_Type(slot.Number())
		}
	}
	return types
}()

func typeOf(body proto.Message) pb.BaseCommand_Type {
	kind, known := commandTypes[reflect.TypeOf(body)]
	if !known {
		assert.That(false, fmt.Sprintf("%T is not the body of a command", body))
	}
	return kind
}

// openFrame holds the offsets of a frame whose sizes are not known yet.
type openFrame struct{ content, command, body int }

func beginFrame(dst []byte, kind pb.BaseCommand_Type) (_ []byte, frame openFrame) {
	dst, frame.content = beginSized(dst)
	dst, frame.command = beginSized(dst)
	dst, frame.body = beginNested(appendVarint(dst, 1, uint64(kind)), protowire.Number(kind))
	return dst, frame
}

func (o openFrame) end(dst []byte, payloadBytes int) []byte {
	dst = endNested(dst, o.body)
	endSized(dst, o.command)
	binary.BigEndian.PutUint32(dst[o.content-sizeBytes:], uint32(len(dst)-o.content+payloadBytes))
	return dst
}
