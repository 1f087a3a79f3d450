// Package abi is the encoding of a message between the runner and a module. Both sides build it, so
// it imports next to nothing.
//
//	message = event time (8 bytes) | topic | key | ordering key | value | (name | value)...
//	field   = length (4 bytes) | bytes
//
// Numbers are little-endian. The event time is in milliseconds since 1970, and zero is none.
package abi

import (
	"encoding/binary"
	"errors"
)

// errMalformed means that some bytes are not a whole message.
var errMalformed = errors.New("the message is not encoded as the runner expects")

// Message is what a module is handed, and what it emits. An empty key is no key.
type Message struct {
	EventTime                      int64
	Topic, Key, OrderingKey, Value []byte
	// Properties are names and values in turn.
	Properties [][]byte
}

// Append adds the encoding of the message.
func (m *Message) Append(into []byte) []byte {
	into = binary.LittleEndian.AppendUint64(into, uint64(m.EventTime))
	for _, field := range append([][]byte{m.Topic, m.Key, m.OrderingKey, m.Value}, m.Properties...) {
		into = append(binary.LittleEndian.AppendUint32(into, uint32(len(field))), field...)
	}
	return into
}

// Parse returns a message that refers to the data. Its empty fields are nil.
func Parse(data []byte) (Message, error) {
	const fixedFields, fieldsMax = 4, 1 << 20
	if len(data) < 8 {
		return Message{}, errMalformed
	}
	var fields [][]byte
	for rest := data[8:]; len(rest) > 0; {
		if len(rest) < 4 || uint64(binary.LittleEndian.Uint32(rest)) > uint64(len(rest)-4) || len(fields) == fieldsMax {
			return Message{}, errMalformed
		}
		var field []byte
		end := 4 + int(binary.LittleEndian.Uint32(rest))
		if end > 4 {
			field = rest[4:end:end]
		}
		fields, rest = append(fields, field), rest[end:]
	}
	if len(fields) < fixedFields || len(fields)%2 != 0 {
		return Message{}, errMalformed
	}
	return Message{
		EventTime: int64(binary.LittleEndian.Uint64(data)),
		Topic:     fields[0], Key: fields[1], OrderingKey: fields[2], Value: fields[3], Properties: fields[fixedFields:],
	}, nil
}
