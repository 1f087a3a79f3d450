package pulsar

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/wire"
)

// LocalOnly, as the one name in ReplicateTo, keeps a message in the cluster where it is published.
const LocalOnly = wire.LocalOnly

// Outgoing is a message to send.
type Outgoing struct {
	Value []byte
	// Key chooses the partition, and the consumer of a KeyShared subscription.
	Key string
	// OrderingKey does that in the place of Key.
	OrderingKey string
	Properties  map[string]string
	EventTime   time.Time
	// DeliverAt, or else DeliverAfter, holds the message back from Shared and KeyShared consumers.
	DeliverAt    time.Time
	DeliverAfter time.Duration
	// Sequence, if set, is the number by which a topic with deduplication knows a repeat. It counts
	// per producer name and partition.
	Sequence *int64
	// ReplicateTo, if set, names the only other clusters that are to have it, or is LocalOnly.
	ReplicateTo []string
	// Txn, if set, keeps the message from consumers until that transaction commits.
	Txn Txn
}

// Message is a received message. Its value may be kept, but not changed.
type Message struct {
	ID          MessageID
	Topic       string // The partition's full name.
	Value       []byte
	Key         string
	OrderingKey string
	Properties  map[string]string
	Producer    string
	// ReplicatedFrom is the cluster where it was published, if that is another.
	ReplicatedFrom string
	Sequence       int64
	PublishTime    time.Time
	EventTime      time.Time // Zero if it has none.
	// Redeliveries is counted only by Shared and KeyShared subscriptions.
	Redeliveries int
	// SchemaVersion names the schema that it was written with, for Client.Schema, or is NoSchemaVersion.
	SchemaVersion SchemaVersion

	received client.Message
}

// MessageID names a message within its topic. The zero value is Earliest.
type MessageID struct {
	id  client.MessageID
	set bool
}

// Earliest comes before every message. It is also the id that a send gets if the topic had the
// message already, or its transaction had aborted.
func Earliest() MessageID { return MessageID{} }

// Latest comes after every message.
func Latest() MessageID { return idOf(client.EntryID(wire.Latest())) }

func idOf(id client.MessageID) MessageID {
	if id.Entry == wire.Earliest() {
		return Earliest()
	}
	return MessageID{id: id, set: true}
}

func (m MessageID) inner() client.MessageID {
	if !m.set {
		return client.EntryID(wire.Earliest())
	}
	return m.id
}

// Compare orders the messages of one partition.
func (m MessageID) Compare(other MessageID) int { return m.inner().Compare(other.inner()) }

func (m MessageID) String() string { return m.inner().String() }

// MarshalBinary uses Pulsar's own encoding of a message id.
func (m MessageID) MarshalBinary() ([]byte, error) { return m.inner().MarshalBinary() }

// UnmarshalBinary undoes MarshalBinary.
func (m *MessageID) UnmarshalBinary(encoded []byte) error {
	var id client.MessageID
	if err := id.UnmarshalBinary(encoded); err != nil {
		return err
	}
	*m = idOf(id)
	return nil
}

func (o *Outgoing) inner() client.Outgoing {
	message := client.Outgoing{
		Value: o.Value, Key: keyOf(o.Key), OrderingKey: keyOf(o.OrderingKey),
		EventTime: wallOf(o.EventTime), DeliverAt: wallOf(o.DeliverAt), DeliverAfter: o.DeliverAfter, ReplicateTo: o.ReplicateTo,
	}
	if o.Sequence != nil {
		message.Sequence, message.HasSequence = wire.SequenceID(*o.Sequence), true
	}
	for _, name := range slices.Sorted(maps.Keys(o.Properties)) {
		message.Properties = append(message.Properties, wire.Property{Key: name, Value: o.Properties[name]})
	}
	return message
}

func messageOf(m client.Message) (Message, error) {
	message := Message{
		ID: idOf(m.MessageID()), Topic: m.Topic, Value: m.Value, Key: string(m.Key), OrderingKey: string(m.OrderingKey),
		Producer: string(m.ProducerName), ReplicatedFrom: string(m.ReplicatedFrom),
		Sequence: int64(m.Sequence), PublishTime: timeOf(m.PublishTime),
		EventTime: timeOf(m.EventTime), Redeliveries: int(m.RedeliveryCount), received: m,
		SchemaVersion: SchemaVersion(m.SchemaVersion),
	}
	if len(m.Properties) > 0 {
		message.Properties = make(map[string]string, len(m.Properties))
	}
	for _, property := range m.Properties {
		message.Properties[property.Key] = property.Value
	}
	if m.Err != nil {
		return message, fmt.Errorf("%w: %w", ErrUnreadable, m.Err)
	}
	return message, nil
}

func keyOf(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

func wallOf(t time.Time) env.WallTime {
	if t.IsZero() {
		return 0
	}
	return env.WallTime(t.UnixMilli())
}

func timeOf(wall env.WallTime) time.Time {
	if wall == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(wall))
}
