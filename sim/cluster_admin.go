package sim

import (
	"geminga/impl/broker"
	"geminga/impl/env"
)

// Administer runs an operator's task on a broker's loop, to its end.
func (c *Cluster) Administer(name, what string, body func(*env.Task, *broker.Admin) error) {
	c.t.Helper()
	p := c.server(name)
	c.Await(name+" is ready", p.ready)
	running := p.broker()
	var err error
	c.check(what, running.loop.RunTask(progressBound, func(task *env.Task) { err = body(task, running.node.Admin()) }))
	c.check(what, err)
}
