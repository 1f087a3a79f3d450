package broker

import (
	"fmt"

	"geminga/impl/env"
	"geminga/impl/schema"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// declarations has a connection's requests parse their schemas, and read stored ones, one at a time. Those may be
// far larger than the requests, and slow to parse.
type declarations struct{ parsingSchema, fetchingSchema, comparingSchemas env.Gate }

// withSchemas is that of the broker, for a client's request.
func (c *connection) withSchemas(t *env.Task, name wire.Topic, request func(registry) error) error {
	return c.broker.withSchemas(t, name, func(r registry) error {
		r.CompareWithin(&c.comparingSchemas)
		return request(r)
	})
}

// declaredIn returns the schema that a command carries, or nil.
func declaredIn(command *pb.BaseCommand) *pb.Schema {
	switch command.GetType() {
	case pb.BaseCommand_PRODUCER:
		return command.Producer.Schema
	case pb.BaseCommand_SUBSCRIBE:
		return command.Subscribe.Schema
	case pb.BaseCommand_GET_OR_CREATE_SCHEMA:
		return command.GetOrCreateSchema.Schema
	default:
		return nil
	}
}

// takeDeclared removes a schema from its command, which may be kept for long. It gives nil if there is none.
func (c *connection) takeDeclared(t *env.Task, field **pb.Schema) (*schema.Parsed, error) {
	declared := *field
	if *field = nil; declared == nil {
		return nil, nil
	}
	if len(declared.GetSchemaData()) > 0 {
		c.parsingSchema.Enter(t)
		defer c.parsingSchema.Leave()
		t.Sleep(0) // Others have a turn between any two.
	}
	return schema.Parse(*wire.SchemaOf(declared))
}

// withProducersTopic is withTopic for a PRODUCER, whose schema it first admits.
func (p *producer) withProducersTopic(t *env.Task, name wire.Topic, request func(*topic.Topic) error) error {
	b := p.connection.broker
	s, err := p.connection.takeDeclared(t, &p.asked.Schema)
	if err != nil {
		return err
	}
	return b.withTopic(t, name, toAttachOrCreate, func(loaded *topic.Topic) (err error) {
		if p.schemaVersion, err = p.connection.admitProducerSchema(t, name, loaded, s); err != nil {
			return err
		}
		return request(loaded)
	})
}

// withConsumersTopic is withTopic for a SUBSCRIBE, whose schema it first admits.
func (co *consumer) withConsumersTopic(t *env.Task, name wire.Topic, why purpose, request func(*topic.Topic) error) error {
	b := co.connection.broker
	if kind := co.asked.Schema.GetType(); kind == pb.Schema_None || kind == pb.Schema_AutoConsume {
		co.asked.Schema = nil // It takes bytes, or decodes each message by its own version.
	}
	s, err := co.connection.takeDeclared(t, &co.asked.Schema)
	if err != nil {
		return err
	}
	return b.withTopic(t, name, why, func(loaded *topic.Topic) error {
		if err := co.connection.admitConsumerSchema(t, name, loaded, s); err != nil {
			return err
		}
		return request(loaded)
	})
}

// admitWriter returns the version for a producer's messages. A nil schema is none.
func (r registry) admitWriter(t *env.Task, s *schema.Parsed) (wire.SchemaVersion, error) {
	switch {
	case s == nil && r.rules.SchemaValidation && !r.Empty():
		return wire.NoSchemaVersion, fmt.Errorf("%w: schema validation is enforced, so a producer must declare one", schema.ErrIncompatible)
	case s == nil:
		return wire.NoSchemaVersion, nil
	case !r.rules.SchemaAutoUpdate && r.Find(s) == wire.NoSchemaVersion:
		return wire.NoSchemaVersion, fmt.Errorf("%w: it is not registered, and only an operator may add a version", schema.ErrIncompatible)
	}
	return r.register(t, s)
}

// admitProducerSchema runs within withTopic, which is sent round again if the topic has been deleted.
func (c *connection) admitProducerSchema(t *env.Task, name wire.Topic, loaded *topic.Topic, s *schema.Parsed) (number wire.SchemaVersion, err error) {
	if s == nil && !loaded.DemandsSchema() {
		return wire.NoSchemaVersion, nil
	}
	err = c.withSchemas(t, name, func(r registry) (err error) {
		if !r.view.exists() {
			return topic.ErrClosed
		}
		number, err = r.admitWriter(t, s)
		return err
	})
	return number, unlessClosed(loaded, err)
}

func unlessClosed(loaded *topic.Topic, err error) error {
	if err == nil && !loaded.Serving() {
		return topic.ErrClosed
	}
	return err
}

// admitConsumerSchema is admitProducerSchema for a consumer, whose schema is added only to a blank topic.
func (c *connection) admitConsumerSchema(t *env.Task, name wire.Topic, loaded *topic.Topic, s *schema.Parsed) error {
	if s == nil {
		return nil
	}
	// Before the read. Otherwise: (1) we find no schema, (2) another client adds ours and attaches,
	// (3) we find the topic in use with no schema.
	blank := loaded.Blank()
	if blank && !name.Persistent() { // Its namesake shares the versions, and may be in use.
		blank = !c.broker.store.Get(t, schemasKeyOf(name).ListingKey()).Exists()
	}
	return unlessClosed(loaded, c.withSchemas(t, name, func(r registry) error {
		switch {
		case !r.view.exists():
			return topic.ErrClosed
		case blank && r.Empty():
			_, err := r.admitWriter(t, s)
			return err
		}
		return r.CheckReader(t, s, r.rules.SchemaCompatibility)
	}))
}

func (c *connection) onGetOrCreateSchema(command *pb.CommandGetOrCreateSchema) {
	c.request(c.scope, command, func(t *env.Task) {
		number, err := c.getOrCreateSchema(t, command)
		if err != nil {
			c.refuseGetOrCreateSchema(command, err)
			return
		}
		c.send(&pb.CommandGetOrCreateSchemaResponse{RequestId: command.RequestId, SchemaVersion: number.Bytes()})
	})
}

func (c *connection) getOrCreateSchema(t *env.Task, command *pb.CommandGetOrCreateSchema) (number wire.SchemaVersion, err error) {
	name, err := wire.ParseTopic(command.GetTopic())
	if err != nil {
		return number, err
	}
	if command.Schema.GetType() == pb.Schema_None {
		command.Schema = nil
	}
	s, err := c.takeDeclared(t, &command.Schema)
	if err != nil {
		return number, err
	}
	err = c.withSchemas(t, name, func(r registry) (err error) {
		if !r.view.exists() {
			return errNoTopic(name)
		}
		number, err = r.admitWriter(t, s)
		return err
	})
	return number, err
}

func (c *connection) refuseGetOrCreateSchema(command *pb.CommandGetOrCreateSchema, cause error) {
	refusal := asRefusal(cause)
	c.send(&pb.CommandGetOrCreateSchemaResponse{RequestId: command.RequestId, ErrorCode: &refusal.Code, ErrorMessage: &refusal.Message})
}

// onGetSchema answers no faster than its client reads, because an answer may be far larger than its request.
func (c *connection) onGetSchema(command *pb.CommandGetSchema) {
	c.request(c.scope, command, func(t *env.Task) {
		c.fetchingSchema.Enter(t)
		defer c.fetchingSchema.Leave()
		for c.socket.Buffered() >= c.broker.config.SendBufferBytes+replyBytesMax {
			c.socket.NotifyDrained()
			c.drained.Wait(t)
		}
		name, version, err := c.broker.getSchema(t, command)
		if err != nil {
			c.refuseGetSchema(command, err)
			return
		}
		c.send(&pb.CommandGetSchemaResponse{
			RequestId: command.RequestId, Schema: version.Data(name.Namespace() + "/" + name.Base().Local()), SchemaVersion: version.Number.Bytes(),
		})
	})
}

func (b *Broker) getSchema(t *env.Task, command *pb.CommandGetSchema) (name wire.Topic, version schema.Version, err error) {
	number := wire.SchemaVersionOf(command.SchemaVersion)
	if command.SchemaVersion != nil && number == wire.NoSchemaVersion {
		return name, version, wire.Errorf(pb.ServerError_IncompatibleSchema, "a schema's version is eight bytes, from zero up")
	}
	if name, err = wire.ParseTopic(command.GetTopic()); err == nil {
		version, err = b.Admin().Schema(t, name, number)
	}
	return name, version, err
}

func (c *connection) refuseGetSchema(command *pb.CommandGetSchema, cause error) {
	refusal := asRefusal(cause)
	c.send(&pb.CommandGetSchemaResponse{RequestId: command.RequestId, ErrorCode: &refusal.Code, ErrorMessage: &refusal.Message})
}
