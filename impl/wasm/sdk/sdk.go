// Package sdk is what a function that is written in Go imports. Register a handler in init, since
// main never runs, and build with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o function.wasm
//
// If the handler returns an error or panics, or a call to this package breaks a rule, all that it
// has emitted and stored for that message is dropped. Package variables are not state: they are
// neither shared nor kept, and a failure does not undo a change to them.
//
// On any other platform, Try runs the handler for a unit test.
package sdk

import (
	"maps"
	"slices"
	"time"

	"geminga/impl/wasm/abi"
)

// Message is a message that was received, or one to emit.
type Message struct {
	Key string
	// OrderingKey, if it is not empty, takes the place of Key in choosing a partition.
	OrderingKey string
	Value       []byte
	Properties  map[string]string
	// EventTime is zero if there is none.
	EventTime time.Time
	// Topic is the full name of the input that the message came from. Emitting ignores it.
	Topic string
}

var handler func(Message) error

// Handle sets the function that is called for each message.
func Handle(handle func(Message) error) { handler = handle }

// Emit publishes a message to every output.
func Emit(message Message) { EmitTo("", message) }

// EmitTo publishes a message to one of the outputs.
func EmitTo(output string, message Message) { emit(string(encode(output, message))) }

// Get returns the value of a key in the state of the message's partition, or nil.
func Get(key string) []byte { return stateValue(key) }

// Put sets the value of a key, which must not be empty. An empty value deletes it.
func Put(key string, value []byte) { statePut(key, string(value)) }

// Delete removes a key.
func Delete(key string) { Put(key, nil) }

// Add adds to a counter, and returns the sum. A counter is a value in decimal digits, and starts at zero.
func Add(key string, amount int64) int64 { return stateAdd(key, amount) }

func encode(topic string, message Message) []byte {
	m := abi.Message{Topic: []byte(topic), Key: []byte(message.Key), OrderingKey: []byte(message.OrderingKey), Value: message.Value}
	if !message.EventTime.IsZero() {
		m.EventTime = message.EventTime.UnixMilli()
	}
	for _, name := range slices.Sorted(maps.Keys(message.Properties)) {
		m.Properties = append(m.Properties, []byte(name), []byte(message.Properties[name]))
	}
	return m.Append(nil)
}

func messageOf(m abi.Message) Message {
	message := Message{Topic: string(m.Topic), Key: string(m.Key), OrderingKey: string(m.OrderingKey), Value: m.Value, Properties: map[string]string{}}
	if m.EventTime != 0 {
		message.EventTime = time.UnixMilli(m.EventTime)
	}
	for pair := range slices.Chunk(m.Properties, 2) {
		message.Properties[string(pair[0])] = string(pair[1])
	}
	return message
}
