// Package driver is how a simulator gets beneath package pulsar, whose public names must not
// mention the event loop.
package driver

import (
	"context"
	"time"

	"geminga/impl/env"
)

// Driver runs a client's loop, and does all of its callers' waiting.
type Driver interface {
	// Now, Sleep and WithTimeout are those of a pulsar.Clock.
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
	WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc)
	// Post, Call, RunTask and Stop are those of a host.Runner.
	Post(run func(*env.Env)) bool
	Call(run func(*env.Env) error) error
	RunTask(ctx context.Context, body func(*env.Task, *env.Env) error) error
	Stop()
	// RunToEnd is RunTask for a body that goes on, however long the caller waits.
	RunToEnd(ctx context.Context, body func(*env.Task, *env.Env) error) error
	// Await waits for a channel that the loop closes as it broadcasts the signal.
	Await(ctx context.Context, closed <-chan struct{}, signal *env.Signal) error
}

// NewClient returns a pulsar.Client, which stops the driver when it closes or cannot be made. Package
// pulsar sets it. That package imports this one, so its type cannot be named here.
var NewClient func(d Driver, url string) (client any, err error)
