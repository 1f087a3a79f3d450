package errand

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"geminga/impl/auth"
	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/model"
	"geminga/sim/draw"
)

const (
	guest             auth.Role = "guest"
	guestSubscription string    = "visit"
)

// porter gives a role a right and takes it away again. Each must bind every broker once it has
// returned, and whatever the role had attached must be let go.
type porter struct {
	*runner
	gate wire.Topic
}

func (r *runner) guardGate() {
	p := porter{r, r.topic("gate")}
	r.createTopic(p.gate, 0)
	action, onTopic := draw.Pick(r.env.Rand, auth.Produce, auth.Consume), r.chance(50)
	p.change("granting "+string(action), onTopic, func(g *auth.Grants) { g.Allow(guest, action) })
	if r.chance(30) {
		p.outliveToken()
	}
	inside, answer := p.knock(action)
	defer inside.scope.Close()
	r.require(answer.GetError().GetError() != pb.ServerError_AuthorizationError, wrongAnswer, "its grant was not honoured")

	reserves := action == auth.Consume && r.chance(50)
	if reserves {
		p.change("keeping the subscription for another", false, func(g *auth.Grants) { g.Reserve(guestSubscription, "another") })
	} else {
		p.change("revoking "+string(action), onTopic, func(g *auth.Grants) { g.Allow(guest) })
	}
	outside, late := p.knock(action)
	outside.scope.Close()
	r.require(late == nil || refused(late), model.TenantIsolated, "a role that has lost its right was answered with %v", late.GetType())
	if r.Doing = "waiting to be disconnected"; answer != nil && !refused(answer) {
		inside.await(func() bool { return slices.ContainsFunc(inside.heard, detaches) })
	}
	if reserves {
		p.change("revoking consume", onTopic, func(g *auth.Grants) { g.Allow(guest) })
		p.change("opening the subscription", false, func(g *auth.Grants) { g.Reserve(guestSubscription) })
	}
}

func detaches(command *pb.BaseCommand) bool {
	return command.CloseProducer != nil || command.CloseConsumer != nil
}

func (p porter) change(doing string, onTopic bool, change func(*auth.Grants)) {
	p.admin(doing, func(t *env.Task, a *broker.Admin) error {
		if onTopic {
			return a.ChangeTopicGrants(t, p.gate, change)
		}
		return a.ChangeNamespaceGrants(t, p.namespace, change)
	})
}

// knock attaches at the topic's owner. The caller closes the line.
func (p porter) knock(action auth.Action) (*line, *pb.BaseCommand) {
	l := p.dial(p.ownerOf(p.gate))
	l.send(helloAs(guest))
	topic, id, request := new(p.gate.String()), new(uint64(attachedID)), l.nextRequest()
	var command proto.Message = &pb.CommandProducer{Topic: topic, ProducerId: id, RequestId: request}
	if action == auth.Consume {
		command = &pb.CommandSubscribe{Topic: topic, Subscription: new(guestSubscription), SubType: client.Shared.Enum(), ConsumerId: id, RequestId: request}
	}
	p.Doing = "attaching"
	return l, l.ask(command)
}

// outliveToken has a client's first token expire under it. A broker whose clock is ahead may refuse that one.
func (p porter) outliveToken() {
	const life = 2 * time.Second
	expires := p.env.Wall().Add(life)
	p.credentials = client.TokenFrom(func() (string, error) {
		token := auth.IssueToken(tokenKey, guest, expires)
		expires = 0
		return token, nil
	})
	c := p.connect()
	defer c.Close()
	for range 2 {
		p.Doing = "looking its topic up"
		_, err := c.Partitions(p.Task, p.gate.String())
		p.Failed(err)
		p.require(!wire.HasCode(err, pb.ServerError_AuthorizationError), wrongAnswer, "its grant was not honoured: %v", err)
		p.Pause(life)
	}
}
