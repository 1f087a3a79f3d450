package broker_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/auth"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim"
)

func TestAConnectionWaitsForItsPasswordAndGetsNothingMeanwhile(t *testing.T) {
	c := newCluster(t, sim.Options{Settings: []string{
		"authenticationEnabled=true", "authenticationProviders=basic", "basicAuthConf=data:,ali:$2y$05$abcdefghijklmnopqrstuubMHTpw5uKdtLGvKw5uzYhbpqtktcY3.",
	}})
	good := hello("basic", "ali:open:sesame")
	hasty := c.Dial(one)
	hasty.Write(wire.AppendCommand(wire.AppendCommand(nil, hello("basic", "ali:wrong")), &pb.CommandPing{}))
	c.Await("the broker hangs up", hasty.Closed)
	for _, reply := range hasty.Drain() {
		require.Equal(t, pb.BaseCommand_ERROR, reply.GetType())
	}
	for range 2 { // It is hashed, and then remembered.
		c.greet(one, good)
		for _, bad := range []*pb.CommandConnect{hello("basic", "ali:open"), hello("basic", "baba:open:sesame"), hello("token", "ali:open:sesame")} {
			r := c.Dial(one)
			r.Send(bad)
			require.Equal(t, pb.ServerError_AuthenticationError, refusalOf(r))
			c.Await("the broker hangs up", r.Closed)
		}
	}
}

func TestEachRenewalOfCredentialsEndsItsConnectionsTurn(t *testing.T) {
	const renewals = 10
	c := newSecureCluster(t, sim.Options{})
	r := c.connectAs(one, "stranger")
	var frames []byte
	for range renewals {
		frames = wire.AppendCommand(frames, &pb.CommandAuthResponse{Response: &pb.AuthData{AuthData: []byte(auth.IssueToken(tokenKey, "stranger", 0))}})
	}
	before := c.World().Marks()[turnMark]
	r.Write(wire.AppendCommand(frames, &pb.CommandPing{}))
	r.Expect(pb.BaseCommand_PONG)
	require.Greater(t, c.World().Marks()[turnMark]-before, renewals/2)
}
