package pulsar

import (
	"context"
	"time"

	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/pulsar/driver"
)

// Clock is the time that a client lives in. A program that takes its time from here, and not from
// packages time and context, can also be run on a simulated cluster.
type Clock interface {
	Now() time.Time
	// Sleep returns the context's cause if that ends first.
	Sleep(ctx context.Context, d time.Duration) error
	// WithTimeout returns a context that ends after so long, with the cause context.DeadlineExceeded.
	WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc)

	seal()
}

// clock shows no more of a driver than that.
type clock struct {
	sealed
	driver driver.Driver
}

func (c clock) Now() time.Time { return c.driver.Now() }

func (c clock) Sleep(ctx context.Context, d time.Duration) error { return c.driver.Sleep(ctx, d) }

func (c clock) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return c.driver.WithTimeout(ctx, d)
}

func init() {
	driver.NewClient = func(d driver.Driver, url string) (any, error) { return newClientOn(d, ClientOptions{URL: url}) }
}

// hostDriver gives the loop a goroutine, and serves callers on any others.
type hostDriver struct{ *host.Runner }

func (hostDriver) Now() time.Time { return time.Now() }

func (hostDriver) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (hostDriver) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, d)
}

func (d hostDriver) RunToEnd(ctx context.Context, body func(*env.Task, *env.Env) error) error {
	result := make(chan error, 1)
	go func() { result <- d.RunTask(context.WithoutCancel(ctx), body) }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (hostDriver) Await(ctx context.Context, closed <-chan struct{}, _ *env.Signal) error {
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
