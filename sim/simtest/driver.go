package simtest

import (
	"context"
	"time"

	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/pulsar"
	"geminga/impl/pulsar/driver"
	"geminga/sim"
)

// taskDriver runs a program as one task of a simulated node. Each call that would block suspends the task.
type taskDriver struct {
	task  *env.Task
	env   *env.Env
	scope *env.Scope // Of the client's calls.
	// waking is the signal that the program waits for, and that a timeout must therefore broadcast.
	waking *env.Signal
}

func guestOf(program Program) sim.Guest {
	if program == nil {
		return nil
	}
	return func(t *env.Task, e *env.Env, url string) error {
		made, err := driver.NewClient(&taskDriver{task: t, env: e, scope: e.Root().Child()}, url)
		if err != nil {
			return err
		}
		client := made.(pulsar.Client)
		err = program(context.Background(), client)
		client.Close() // Not deferred: a crash closes nothing.
		return err
	}
}

func (d *taskDriver) Now() time.Time { return time.UnixMilli(int64(d.env.Wall())) }

func (d *taskDriver) Sleep(ctx context.Context, length time.Duration) error {
	var rung env.Signal
	over := false
	timer := d.task.Scope().After(length, func() {
		over = true
		rung.Broadcast()
	})
	defer timer.Stop()
	return d.wait(ctx, &rung, func() bool { return over })
}

func (d *taskDriver) WithTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := d.task.Scope().After(limit, func() {
		cancel(context.DeadlineExceeded)
		if d.waking != nil {
			d.waking.Broadcast()
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(context.Canceled)
	}
}

func (d *taskDriver) Post(run func(*env.Env)) bool {
	if d.scope.Closed() {
		return false
	}
	run(d.env)
	return true
}

func (d *taskDriver) Call(run func(*env.Env) error) error {
	if d.scope.Closed() {
		return host.ErrStopped
	}
	return run(d.env)
}

func (d *taskDriver) RunTask(ctx context.Context, body func(*env.Task, *env.Env) error) error {
	scope := d.scope.Child()
	defer scope.Close()
	return d.runIn(ctx, scope, body)
}

func (d *taskDriver) RunToEnd(ctx context.Context, body func(*env.Task, *env.Env) error) error {
	return d.runIn(ctx, d.scope, body)
}

func (d *taskDriver) runIn(ctx context.Context, scope *env.Scope, body func(*env.Task, *env.Env) error) error {
	if d.scope.Closed() && !d.task.Scope().Closed() {
		return host.ErrStopped
	}
	var returned env.Signal
	var outcome error
	over := false
	scope.Go(func(t *env.Task) {
		outcome = body(t, d.env)
		over = true
		returned.Broadcast()
	})
	if err := d.wait(ctx, &returned, func() bool { return over }); err != nil {
		return err
	}
	d.env.Mark(sim.GuestMark)
	return outcome
}

func (d *taskDriver) Await(ctx context.Context, closed <-chan struct{}, signal *env.Signal) error {
	return d.wait(ctx, signal, func() bool {
		select {
		case <-closed:
			return true
		default:
			return false
		}
	})
}

func (d *taskDriver) Stop() { d.scope.Close() }

// wait prefers a result to a cancellation, so that none is lost.
func (d *taskDriver) wait(ctx context.Context, signal *env.Signal, over func() bool) error {
	if _, has := ctx.Deadline(); has {
		panic("the context has a deadline by the real clock: use client.Clock().WithTimeout")
	}
	for !over() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		d.waking = signal
		signal.Wait(d.task)
		d.waking = nil
	}
	return nil
}
