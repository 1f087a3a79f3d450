package errand

import (
	"errors"
	"fmt"
	"slices"

	"geminga/impl/assert"
	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/schema"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/model"
	"geminga/sim/draw"
)

// registrar has producers and operators race to give one topic the schemas of two clans, and then
// deletes them. A late request from an earlier round may add a version at any moment, so it never
// counts on a topic having none.
type registrar struct {
	*runner
	specimens map[string]specimen             // All that were ever offered, by their text.
	named     map[wire.SchemaVersion]specimen // Whatever any answer has said, in this namespace's life.
	wrote     map[letter]specimen
}

type specimen struct{ clan, variant int }

func (s specimen) schema() *wire.Schema { return new(clans()[s.clan](s.variant)) }

func textOf(s *wire.Schema) string { return fmt.Sprintf("%d %s", s.Type, s.Definition) }

// bid is one attempt to register a schema.
type bid struct {
	specimen
	number   wire.SchemaVersion // NoSchemaVersion if it was refused.
	producer *client.Router     // Nil if an operator made it.
}

func (g *registrar) round() {
	if g.named == nil {
		g.specimens, g.named, g.wrote = map[string]specimen{}, map[wire.SchemaVersion]specimen{}, map[letter]specimen{}
	}
	name, c := g.topic("typed"), g.connect()
	strategy := draw.Pick(g.env.Rand, policy.Backward, policy.Forward, policy.Full, policy.BackwardTransitive, policy.ForwardTransitive, policy.FullTransitive)
	g.admin("setting its policies", func(t *env.Task, a *broker.Admin) error {
		return a.ChangeNamespacePolicies(t, g.namespace, func(set *policy.Set) {
			set.SchemaCompatibility, set.SchemaValidation, set.SchemaAutoUpdate = &strategy, new(true), new(true)
		})
	})
	g.createTopic(name, draw.Pick(g.env.Rand, 0, 2))
	bids := g.race(c, name)
	if kept, found := g.audit(name, bids); found {
		g.exchange(c, name, bids, kept)
		g.intrude(c, name, kept)
	}
	c.Close()
	g.forget(name, bids)
}

// offer returns the first specimen that had the same text, since primitive types have no variants.
func (g *registrar) offer(s specimen) specimen {
	text := textOf(s.schema())
	if _, known := g.specimens[text]; !known {
		g.specimens[text] = s
	}
	return g.specimens[text]
}

func (g *registrar) race(c *client.Client, name wire.Topic) []bid {
	bids, first := make([]bid, 3+g.env.Rand.IntN(3)), g.env.Rand.IntN(len(clans())-1)
	left := len(bids)
	var finished env.Signal
	for i := range bids {
		bids[i].specimen = g.offer(specimen{first + draw.Pick(g.env.Rand, 0, 0, 0, 1), g.env.Rand.IntN(4)})
		g.Task.Scope().Go(func(t *env.Task) {
			rival := *g.runner
			rival.Task = t
			rival.place(c, name, &bids[i])
			g.Trouble, left = rival.Trouble, left-1
			finished.Broadcast()
		})
	}
	for g.Doing = "racing to register schemas"; left > 0; {
		finished.Wait(g.Task)
	}
	return bids
}

func (r *runner) place(c *client.Client, name wire.Topic, b *bid) {
	if r.chance(50) {
		parsed := mustParse(b.schema())
		var number wire.SchemaVersion
		b.number = wire.NoSchemaVersion
		if r.admin("registering a schema", func(t *env.Task, a *broker.Admin) (err error) {
			number, err = a.RegisterSchema(t, name, parsed)
			return err
		}, schema.ErrIncompatible) {
			b.number = number
		}
		return
	}
	b.number, b.producer = wire.NoSchemaVersion, r.declare(c, name, b.schema())
	if b.producer != nil {
		b.number = b.producer.Partitions()[0].SchemaVersion()
	}
}

func mustParse(s *wire.Schema) *schema.Parsed {
	parsed, err := schema.Parse(*s)
	assert.That(err == nil, "an errand's own schema is not valid")
	return parsed
}

// admitted persists until a client has attached, or its schema has been refused.
func (r *runner) admitted(doing string, attach func() error) bool {
	return r.Persist(doing, func() error {
		err := attach()
		if wire.HasCode(err, pb.ServerError_IncompatibleSchema) {
			return errors.Join(schema.ErrIncompatible, err)
		}
		return err
	}, schema.ErrIncompatible) == nil
}

// declare returns nil if the schema is refused.
func (r *runner) declare(c *client.Client, name wire.Topic, s *wire.Schema) (producer *client.Router) {
	r.admitted("creating a producer with a schema", func() (err error) {
		producer, err = c.NewRouter(r.Task, client.ProducerOptions{Topic: name.String(), InitialSubscription: "kept", Schema: s, BatchMessagesMax: draw.Pick(r.env.Rand, 0, 9)})
		return err
	})
	return producer
}

// learn holds a number to one schema, across deletions too.
func (g *registrar) learn(number wire.SchemaVersion, s specimen) {
	earlier, known := g.named[number]
	g.require(number >= 0 && (!known || earlier == s), model.Schema, "version %d names schema %v, and has named %v", number, s, earlier)
	g.named[number] = s
}

func (g *registrar) recognise(s *wire.Schema) specimen {
	found, known := g.specimens[textOf(s)]
	g.require(known, wrongAnswer, "nobody offered the schema %q", textOf(s))
	return found
}

func (g *registrar) versions(name wire.Topic) []schema.Version {
	return query(g.runner, "listing schemas", func(t *env.Task, a *broker.Admin) ([]schema.Version, error) { return a.Schemas(t, name) })
}

// audit compares what the bidders were told with what the topic has, and returns one of those.
func (g *registrar) audit(name wire.Topic, bids []bid) (kept specimen, found bool) {
	versions, numbers := g.versions(name), map[specimen]wire.SchemaVersion{}
	g.require(len(versions) > 0, wrongAnswer, "the topic has no schema after the bids %v", bids)
	for i, version := range versions {
		s := g.recognise(&version.Schema)
		_, repeated := numbers[s]
		g.require(!repeated, model.Schema, "schema %v is both version %d and %d", s, numbers[s], version.Number)
		g.require(i == 0 || s.clan == kept.clan, model.Schema, "version %d is %v, which cannot follow %v", version.Number, s, kept)
		g.learn(version.Number, s)
		kept, numbers[s] = s, version.Number
	}
	for _, b := range bids {
		if number, listed := numbers[b.specimen]; b.clan == kept.clan {
			g.require(listed && number == b.number, model.Schema, "schema %v was told %d, and is version %d (listed: %v)", b.specimen, b.number, number, listed)
		} else {
			g.require(b.number == wire.NoSchemaVersion, model.Schema, "schema %v was told %d, and the topic has %v", b.specimen, b.number, kept)
		}
	}
	return kept, len(versions) > 0
}

// exchange demands that each message names its producer's schema, whichever broker is asked for that.
func (g *registrar) exchange(c *client.Client, name wire.Topic, bids []bid, kept specimen) {
	var confirmed []letter
	for _, b := range bids {
		if b.producer != nil {
			l, _, ok := g.post(b.producer, nil)
			if g.wrote[l] = b.specimen; ok {
				confirmed = append(confirmed, l)
			}
		}
	}
	var fresh []client.Message
	options := client.ConsumerOptions{Topic: name.String(), Subscription: "kept", WaitIfBusy: true, InitialPosition: client.Earliest, Schema: kept.schema()}
	g.collect(c, options, confirmed, func(l letter, message client.Message) {
		if g.learn(message.SchemaVersion, g.wrote[l]); slices.Contains(confirmed, l) {
			fresh = append(fresh, message)
		}
	})
	for _, message := range fresh {
		fetched := insist(g.runner, "fetching a message's schema", func() (*wire.Schema, error) {
			s, _, err := c.Schema(g.Task, message.Topic, message.SchemaVersion)
			return s, err
		})
		g.learn(message.SchemaVersion, g.recognise(fetched))
	}
}

// intrude asks for what the topic must refuse, and for what it has.
func (g *registrar) intrude(c *client.Client, name wire.Topic, kept specimen) {
	stranger := g.offer(specimen{clan: (kept.clan + 1) % len(clans())}).schema()
	unfit := draw.Pick(g.env.Rand, nil, stranger, new(draw.Pick(g.env.Rand, monsters()...)), new(draw.Pick(g.env.Rand, monsters()...)))
	g.require(g.declare(c, name, unfit) == nil, model.Schema, "a producer with the schema %v joined %v", unfit, kept)
	if stranger.Type != pb.Schema_None {
		g.require(!g.admitted("subscribing with a strange schema", func() error {
			_, err := c.SubscribeAll(g.Task, client.Sources{}, client.ConsumerOptions{Topic: name.String(), Subscription: "strange", Type: client.Shared, Schema: stranger})
			return err
		}), model.Schema, "a consumer of another clan joined %v", kept)
	}
	g.require(!g.admin("trying a strange schema", func(t *env.Task, a *broker.Admin) error {
		_, err := a.TrySchema(t, name, mustParse(stranger))
		return err
	}, schema.ErrIncompatible), model.Schema, "another clan's schema could follow %v", kept)
	g.learn(query(g.runner, "finding a schema", func(t *env.Task, a *broker.Admin) (wire.SchemaVersion, error) {
		return a.FindSchema(t, name, mustParse(kept.schema()))
	}), kept)

	l := g.dial(draw.Pick(g.env.Rand, g.site.Addresses...))
	defer l.scope.Close()
	l.send(hello())
	g.Doing = "asking for a message's version"
	asked := draw.Pick(g.env.Rand, kept.schema(), kept.schema(), stranger)
	answer := l.ask(&pb.CommandGetOrCreateSchema{RequestId: l.nextRequest(), Topic: new(name.String()), Schema: asked.Data("")})
	if answer != nil && !refused(answer) {
		g.learn(wire.SchemaVersionOf(answer.GetOrCreateSchemaResponse.GetSchemaVersion()), g.recognise(asked))
	}
}

// forget leaves the schemas for the next round, or deletes them in one of three ways.
func (g *registrar) forget(name wire.Topic, bids []bid) {
	switch g.env.Rand.IntN(7) {
	case 0:
		return
	case 1:
		g.recreateNamespace()
		clear(g.named)
		return
	case 2, 3:
		g.deleteTopic(name)
	default:
		g.admin("deleting schemas", func(t *env.Task, a *broker.Admin) error {
			_, err := a.DeleteSchemas(t, name)
			return err
		})
	}
	for _, b := range bids {
		g.require(b.number < 0 || !g.admin("fetching a deleted schema", func(t *env.Task, a *broker.Admin) error {
			_, err := a.Schema(t, name, b.number)
			return err
		}, broker.ErrNotFound), wrongAnswer, "version %d outlived its deletion", b.number)
	}
}
