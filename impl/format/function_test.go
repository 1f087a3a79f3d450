package format_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/function"
	"geminga/impl/host"
	"geminga/impl/pulsar"
)

func TestAFunctionRefusesNewerStateOrANewerLeaseAndTakesNoInput(t *testing.T) {
	for _, topic := range []string{"in-count-state", "in-count-lease-0"} {
		r := start(t, copyOfData(t, firstRelease))
		_, err := r.producer("in", pulsar.ProducerOptions{InitialSubscription: "count"}).Send(r.ctx, pulsar.Outgoing{Value: []byte("input")})
		require.NoError(t, err)
		newer := r.producer(topic, pulsar.ProducerOptions{InitialSubscription: "count"})
		_, err = newer.Send(r.ctx, pulsar.Outgoing{Key: "k", Value: []byte("newer"), Properties: map[string]string{"geminga.version": "2"}})
		require.NoError(t, err)
		require.NoError(t, newer.Close(r.ctx))

		runner := host.Start(host.Options{})
		t.Cleanup(runner.Stop)
		connection, err := client.ConfigFor(r.server.URL())
		require.NoError(t, err)
		config := function.Config{Name: "count", Inputs: []string{"shop/eu/in"}, Outputs: []string{"shop/eu/out"}, Guarantee: function.ExactlyOnce, Stateful: true}
		err = runner.RunTask(r.ctx, func(task *env.Task, e *env.Env) error {
			instance, err := function.New(e, connection, config, func(*env.Task, *function.Call) error { return nil })
			if err != nil {
				return err
			}
			return instance.Run(task)
		})
		require.ErrorContains(t, err, topic+" "+refusal)
		require.Contains(t, r.admin("GET T/in/stats"), `"msgBacklog":1`)
		require.Equal(t, "k=newer", r.read(topic, false)[0])
	}
}
