package errand

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"geminga/impl/auth"
	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/model"
	"geminga/sim/draw"
)

const (
	tenantCount    = 3
	tenantProperty = "tenant"
	tokenKey       = "a-key-for-simulated-tokens-and-no-others"
	// Every tenant uses these names.
	sharedNamespace, sharedTopic, sharedSubscription, sharedProducer = "shop", "orders", "billing", "till"
)

// tenancyPremises make superusers of callers that have no token, where there are tenants about.
func tenancyPremises(errands []Errand) []string {
	if !slices.ContainsFunc(errands, func(e Errand) bool { return e.Kind == Neighbours || e.Kind == Porter }) {
		return nil
	}
	return []string{
		"authenticationEnabled=true", "authenticationProviders=token", "tokenSecretKey=" + string(auth.Inline([]byte(tokenKey))),
		"authorizationEnabled=true", "anonymousUserRole=operator", "superUserRoles=operator",
	}
}

// resident is one of several tenants that run side by side, each with a role of its own. It knows all that it has
// done, so whatever else it finds has crossed over from another.
type resident struct {
	*runner
	index      int
	neighbours []meta.NamespaceName
	rules      policy.Set
	// kept is the letter that it has received and not acked, if there is one.
	kept   letter
	keptAt wire.MessageID
}

// startTenants names each with a prefix of the next one's name, which a careless key would confuse.
func (c *Crew) startTenants(e *env.Env, name string, errand Errand) {
	var namespaces []meta.NamespaceName
	for i := range tenantCount {
		namespaces = append(namespaces, meta.NamespaceName(name+strings.Repeat("x", i)+"/"+sharedNamespace))
	}
	for i, namespace := range namespaces {
		c.start(e, namespace.Tenant(), namespace, func(r *runner) {
			n := &resident{runner: r, index: i, neighbours: slices.Delete(slices.Clone(namespaces), i, i+1)}
			n.moveIn()
			r.repeat(errand, n.round)
		})
	}
}

// Its role has its name. That is the tenant's admin, or has only a grant on the namespace.
func (n *resident) moveIn() {
	role, record := auth.Role(n.name), meta.Tenant{}
	n.credentials = client.Token(auth.IssueToken(tokenKey, role, 0))
	if n.chance(50) {
		record.AdminRoles = []string{n.name}
	}
	n.admin("creating its tenant", func(t *env.Task, a *broker.Admin) error { return a.CreateTenant(t, n.name, record) }, broker.ErrExists)
	n.createNamespace()
	if record.AdminRoles == nil {
		n.admin("granting its role", func(t *env.Task, a *broker.Admin) error {
			return a.ChangeNamespaceGrants(t, n.namespace, func(g *auth.Grants) { g.Allow(role, auth.Produce, auth.Consume) })
		})
	}
	n.createTopic(n.topic(sharedTopic), 0)
	n.createTopic(n.topic(n.name), 0)
	n.rules = n.drawRules()
	n.admin("setting its policies", func(t *env.Task, a *broker.Admin) error {
		return a.ChangeNamespacePolicies(t, n.namespace, func(set *policy.Set) { *set = n.rules })
	})
}

func (n *resident) deduplicates() bool { return n.index%2 == 0 }

// drawRules gives rates that a round runs into, and that differ from every other tenant's.
func (n *resident) drawRules() policy.Set {
	draw := func() *policy.Rate {
		rate := policy.Rate{Period: time.Second}
		if n.chance(70) {
			rate.Messages = int64(3 + n.index)
		} else {
			rate.Bytes = int64(600 + n.index)
		}
		return &rate
	}
	rules := policy.Set{Deduplication: new(n.deduplicates()), SubscribeRate: &policy.SubscribeRate{PerConsumer: int64(1 + n.index), Period: time.Second}}
	switch n.env.Rand.IntN(3) {
	case 0:
		rules.PublishRate = draw()
	case 1:
		rules.DispatchRate = draw()
		rules.DispatchRate.RelativeToPublish = n.chance(30)
	default:
		rules.SubscriptionDispatchRate = draw()
	}
	return rules
}

func (n *resident) round() {
	c := n.connect()
	defer c.Close()
	n.read(c, n.write(c))
	n.checkListings(c)
	n.checkPolicies()
	n.callOn(draw.Pick(n.env.Rand, n.neighbours...))
}

// write sends a burst, and returns the letters that were confirmed.
func (n *resident) write(c *client.Client) (confirmed []letter) {
	const burst = 6
	producer := n.router(c, client.ProducerOptions{
		Topic: n.topic(sharedTopic).String(), Name: sharedProducer, WaitIfBusy: true, InitialSubscription: sharedSubscription,
	})
	var settled env.Signal
	pending := 0
	for i := range burst {
		l := n.nextLetter()
		message := l.outgoing()
		message.Properties = append(message.Properties, wire.Property{Key: tenantProperty, Value: n.name})
		if message.Sequence, message.HasSequence = wire.SequenceID(l), true; !n.deduplicates() {
			message.Sequence = wire.SequenceID(i) // Those of its last round again.
		}
		if !n.Failed(producer.Send(message, func(receipt client.Receipt, err error) {
			if !n.Failed(err) {
				n.require(n.deduplicates() || receipt.ID != wire.Earliest(), model.TenantIsolated, "letter %d was deduplicated, which only others asked for", l)
				confirmed = append(confirmed, l)
			}
			pending--
			settled.Broadcast()
		})) {
			pending++
		}
	}
	for n.Doing = "waiting for its receipts"; pending > 0; {
		settled.Wait(n.Task)
	}
	return confirmed
}

// read acks all but the last letter, which must outlast the acks of the others' subscriptions of that name.
func (n *resident) read(c *client.Client, awaited []letter) {
	if len(awaited) == 0 {
		return
	}
	last := awaited[len(awaited)-1]
	for len(awaited) > 0 {
		consumer := n.attach(c)
		n.checkKept(consumer)
		for len(awaited) > 0 && !n.Failed(consumer.Err()) {
			n.Doing = fmt.Sprintf("waiting for the confirmed letters %v", awaited)
			message, err := consumer.ReceiveWithin(n.Task, tick)
			if err != nil {
				continue
			}
			sender := property(message, tenantProperty)
			n.require(sender == n.name, model.TenantIsolated, "%v of %s was sent by %q", message.ID, message.Topic, sender)
			l := n.open(message)
			awaited = without(awaited, l)
			if l == last {
				n.kept, n.keptAt = l, message.ID
				continue
			}
			if l == n.kept {
				n.kept = 0
			}
			consumer.Ack(message, nil)
		}
		n.checkKept(consumer)
	}
}

func (n *resident) attach(c *client.Client) *client.Consumer {
	options := client.ConsumerOptions{
		Topic: n.topic(sharedTopic).String(), Subscription: sharedSubscription, InitialPosition: client.Earliest, WaitIfBusy: true,
	}
	return insist(n.runner, "subscribing", func() (*client.Consumer, error) { return c.Subscribe(n.Task, options) })
}

func (n *resident) checkKept(consumer *client.Consumer) {
	if n.Doing = "asking how far it has acked"; n.kept == 0 {
		return
	}
	if last, err := consumer.LastMessageID(n.Task); !n.Failed(err) {
		n.require(last.AckedThrough.Compare(n.keptAt) < 0, model.TenantIsolated,
			"all up to %v is acked, and it never acked letter %d at %v", last.AckedThrough, n.kept, n.keptAt)
	}
}

func (n *resident) checkListings(c *client.Client) {
	topics := insist(n.runner, "listing its topics", func() ([]string, error) { return c.Topics(n.Task, string(n.namespace), true) })
	own := []string{n.topic(n.name).String(), n.topic(sharedTopic).String()}
	n.require(slices.Equal(topics, own), model.TenantIsolated, "they are %v, and should be %v", topics, own)
	namespaces := query(n.runner, "listing its namespaces", func(t *env.Task, a *broker.Admin) ([]meta.NamespaceName, error) {
		return a.Namespaces(t, n.name)
	})
	n.require(slices.Equal(namespaces, []meta.NamespaceName{n.namespace}), model.TenantIsolated, "they are %v, and should be just %s", namespaces, n.namespace)
}

func (n *resident) checkPolicies() {
	policies := query(n.runner, "reading its policies", func(t *env.Task, a *broker.Admin) (broker.Policies, error) {
		return a.NamespacePolicies(t, n.namespace)
	})
	got, want := policies.Effective(), n.rules.Over(policies.Inherited)
	n.require(got == want, model.TenantIsolated, "they are %+v, and it set %+v", got, want)
}

// callOn asks for a neighbour's topic with its own token. It goes straight to the owner, because a
// client would stop at the refusal of its lookup.
func (n *resident) callOn(neighbour meta.NamespaceName) {
	name := (&runner{namespace: neighbour}).topic(sharedTopic)
	address := n.ownerOf(name)
	l := n.dial(address)
	defer l.scope.Close()
	l.send(helloAs(auth.Role(n.name)))
	n.Doing = "asking for " + name.String()
	mustBeRefused := func(command proto.Message) {
		answer := l.ask(command)
		n.require(answer == nil || refused(answer), model.TenantIsolated, "its role was answered with %v", answer.GetType())
	}
	topic, id := new(name.String()), new(uint64(attachedID))
	mustBeRefused(&pb.CommandLookupTopic{Topic: topic, RequestId: l.nextRequest()})
	mustBeRefused(&pb.CommandGetTopicsOfNamespace{Namespace: new(string(neighbour)), RequestId: l.nextRequest()})
	mustBeRefused(&pb.CommandProducer{Topic: topic, ProducerId: id, RequestId: l.nextRequest()})
	mustBeRefused(&pb.CommandSubscribe{Topic: topic, Subscription: new("visitor"), SubType: client.Shared.Enum(), ConsumerId: id, RequestId: l.nextRequest()})

	err := n.Persist("asking to administer "+neighbour.Tenant(), func() error {
		return n.site.Ask(n.Task, func(t *env.Task, a *broker.Admin) error {
			return a.Authorize(t, auth.Caller{Role: auth.Role(n.name)}, auth.ToAdminister.OnNamespace(neighbour))
		})
	}, auth.ErrForbidden)
	n.require(errors.Is(err, auth.ErrForbidden), model.TenantIsolated, "its role may")
}
