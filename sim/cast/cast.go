// Package cast runs the tasks that work on a faulty cluster from a node that does not crash: errands, and
// the clients of geo-replication. Each says what it is doing, so that a run that gets stuck can name it.
package cast

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
)

// Tick is the time between two attempts, and between two looks at what others have done.
const Tick = 200 * time.Millisecond

// Call is a request to a broker's Admin. It runs on that broker.
type Call = func(*env.Task, *broker.Admin) error

// Cast is actors that run side by side. The zero value has none.
type Cast struct {
	actors []*Actor
	healed bool
}

// Actor is one task of a cast.
type Actor struct {
	Task    *env.Task
	Doing   string // Empty once it has finished.
	Trouble error  // The last error that it met.

	cast *Cast
	name string
}

// Go starts an actor, which is finished when its work returns.
func (c *Cast) Go(e *env.Env, a *Actor, name string, work func()) {
	*a = Actor{Doing: "starting", cast: c, name: name}
	c.actors = append(c.actors, a)
	e.Root().Go(func(t *env.Task) {
		a.Task = t
		work()
		a.Doing = ""
	})
}

// Heal says that faults have stopped, which ends every pause.
func (c *Cast) Heal() { c.healed = true }

// Healed reports whether Heal has been called.
func (c *Cast) Healed() bool { return c.healed }

// Finished reports whether every actor has.
func (c *Cast) Finished() bool {
	return !slices.ContainsFunc(c.actors, func(a *Actor) bool { return a.Doing != "" })
}

// Unfinished says what each actor is still waiting for.
func (c *Cast) Unfinished() (lines []string) {
	for _, a := range c.actors {
		if a.Doing != "" {
			lines = append(lines, fmt.Sprintf("%s is %s (last error: %v)", a.name, a.Doing, a.Trouble))
		}
	}
	return lines
}

// Pause sleeps, but not for long once faults have stopped.
func (a *Actor) Pause(length time.Duration) {
	for a.Doing = "pausing"; length > 0 && !a.cast.healed; length -= 5 * Tick {
		a.Task.Sleep(min(length, 5*Tick))
	}
}

// Failed keeps an error for the report of a run that gets stuck. Under faults errors are ordinary.
func (a *Actor) Failed(err error) bool {
	if err != nil {
		a.Trouble = err
	}
	return err != nil
}

// Persist repeats an attempt until it succeeds or fails in one of the given ways, so that its outcome is known.
func (a *Actor) Persist(doing string, attempt func() error, final ...error) error {
	for a.Doing = doing; ; a.Task.Sleep(Tick) {
		err := attempt()
		if !a.Failed(err) || slices.ContainsFunc(final, func(kind error) bool { return errors.Is(err, kind) }) {
			return err
		}
	}
}

// ClientConfig gives up on a silent broker soon enough for several attempts to fit into a run.
func ClientConfig(addresses []string) client.Config {
	config := client.DefaultConfig(addresses...)
	config.ConnectTimeout, config.KeepAlive, config.DiscoveryInterval = 2*time.Second, 2*time.Second, time.Second
	config.RequestTimeout, config.OperationTimeout = 4*time.Second, 8*time.Second
	return config
}
