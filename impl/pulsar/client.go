package pulsar

import (
	"cmp"
	"context"
	"slices"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/pulsar/driver"
	"geminga/impl/wire"
)

// session is a Client. All that it makes lives on its runner's loop.
type session struct {
	sealed
	runner driver.Driver
	inner  *client.Client
}

// NewClient returns a client, which connects when it is first used. Close it after use.
func NewClient(options ClientOptions) (Client, error) {
	world, err := options.host()
	if err != nil {
		return nil, err
	}
	return newClientOn(hostDriver{host.Start(world)}, options)
}

func newClientOn(runner driver.Driver, options ClientOptions) (Client, error) {
	config, err := client.ConfigFor(options.URL)
	if err != nil {
		runner.Stop()
		return nil, err
	}
	config.Credentials = options.Credentials.inner
	config.OperationTimeout = cmp.Or(options.OperationTimeout, config.OperationTimeout)
	config.DiscoveryInterval = cmp.Or(options.DiscoveryInterval, config.DiscoveryInterval)
	s := &session{runner: runner}
	err = s.runner.Call(func(e *env.Env) (err error) {
		s.inner, err = client.New(e, e.Root(), config)
		return err
	})
	if err != nil {
		s.runner.Stop()
		return nil, err
	}
	return s, nil
}

// run returns nil exactly if the body did, so no result is lost to a cancellation.
func (s *session) run(ctx context.Context, body func(*env.Task) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return classify(s.runner.RunTask(ctx, func(t *env.Task, _ *env.Env) error { return body(t) }))
}

// closeWith lets a close go on to its end, however long the caller waits.
func (s *session) closeWith(ctx context.Context, body func(*env.Task) error) error {
	return classify(s.runner.RunToEnd(ctx, func(t *env.Task, _ *env.Env) error { return body(t) }))
}

func (s *session) Clock() Clock { return clock{driver: s.runner} }

func (s *session) call(body func()) error {
	return classify(s.runner.Call(func(*env.Env) error {
		body()
		return nil
	}))
}

func (s *session) NewProducer(ctx context.Context, options ProducerOptions) (Producer, error) {
	p := &producer{session: s}
	err := s.run(ctx, func(t *env.Task) (err error) {
		p.inner, err = s.inner.NewRouter(t, options.inner())
		return err
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (s *session) Subscribe(ctx context.Context, options ConsumerOptions) (Consumer, error) {
	c := &consumer{session: s}
	sources := client.Sources{Topics: slices.Clone(options.Topics), Pattern: options.Pattern}
	err := s.run(ctx, func(t *env.Task) (err error) {
		c.inner, err = s.inner.SubscribeAll(t, sources, options.inner())
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (s *session) NewReader(ctx context.Context, options ReaderOptions) (Reader, error) {
	r := &reader{session: s}
	err := s.run(ctx, func(t *env.Task) (err error) {
		r.inner, err = s.inner.NewReader(t, client.ReaderOptions{
			Topic: options.Topic, Start: options.Start.inner(), StartInclusive: options.StartInclusive, ReceiverQueue: options.ReceiverQueue,
			Schema:        options.Schema.inner(),
			ReadCompacted: options.ReadCompacted,
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (s *session) Partitions(ctx context.Context, topic string) (names []string, err error) {
	var partitions []wire.Topic
	err = s.run(ctx, func(t *env.Task) (err error) {
		partitions, err = s.inner.PartitionsOf(t, topic)
		return err
	})
	for _, partition := range partitions {
		names = append(names, partition.String())
	}
	return names, err
}

func (s *session) Close() {
	s.runner.Post(func(*env.Env) { s.inner.Close() })
	s.runner.Stop()
}
