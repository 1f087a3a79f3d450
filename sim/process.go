package sim

import (
	"fmt"

	"geminga/impl/env"
	"geminga/impl/node"
	"geminga/sim/world"
)

// role is one node of a server's process.
type role struct {
	start func(*env.Env, node.Settings, string, node.Events) (*node.Node, error)
	port  string
}

// process is what runs on one machine, over all its lives. It is a server or a client.
type process struct {
	fleet    *fleet
	machine  *world.Machine
	settings *node.Settings
	roles    []role         // Started in order, and stopped in reverse.
	script   func(*env.Env) // Starts a client.

	// absent keeps a server off: it has yet to join, or has left for good.
	absent bool
	record diskRecord

	life       int // Rises when a life ends.
	running    []runningNode
	readyNodes int
	stopping   bool
}

type runningNode struct {
	loop *world.Node
	node *node.Node
}

func (p *process) isClient() bool { return p.script != nil }

func (p *process) ready() bool { return p.readyNodes == len(p.roles) && !p.stopping }

// broker is the node that a broker or a standalone starts last. The process must be ready.
func (p *process) broker() runningNode { return p.running[len(p.running)-1] }

// start begins a new life, unless one is running.
func (p *process) start() {
	switch {
	case p.machine.Running(), p.absent:
	case p.isClient():
		p.machine.Boot(p.script)
	default:
		for i, r := range p.roles {
			if i == 0 || p.machine.Running() { // A fault may have ended the process in its first turn.
				p.startRole(r)
			}
		}
	}
}

// inThisLife runs a callback outside any turn, unless the process has ended by then.
func (p *process) inThisLife(loop *world.Node, run func()) {
	p.fleet.world.After(0, func() {
		if loop.Alive() {
			run()
		}
	})
}

func (p *process) startRole(r role) {
	index, loop := len(p.running), p.machine.Boot(nil)
	p.running = append(p.running, runningNode{loop: loop})
	events := node.Events{
		Ready:  func() { p.inThisLife(loop, func() { p.readyNodes++ }) },
		Failed: func(cause error) { p.inThisLife(loop, func() { p.giveUp(cause) }) },
	}
	loop.Do(func() {
		started, err := r.start(loop.Env, *p.settings, p.machine.Name()+r.port, events)
		if err != nil {
			events.Failed(err)
		} else if loop.Alive() {
			p.running[index].node = started
		}
	})
}

func (p *process) giveUp(cause error) {
	excused := p.excuses(cause) // It depends on how far this life has come.
	exit := p.exitAndRestart(cause)
	if p.fleet.exits = append(p.fleet.exits, exit); !excused {
		p.fleet.unexcused = append(p.fleet.unexcused, exit)
	}
}

// exitAndRestart is a supervisor's answer to a process that has failed. It returns a line for a report.
func (p *process) exitAndRestart(cause error) string {
	w := p.fleet.world
	w.Note(p.machine.Name(), "failed:", cause.Error())
	p.machine.Exit()
	p.endLife()
	w.After(supervisorDelay, p.start)
	return fmt.Sprintf("%s at %v: %v", p.machine.Name(), w.Now(), cause)
}

func (p *process) endLife() {
	p.life++
	p.running, p.readyNodes, p.stopping = nil, 0, false
}

func (p *process) crash(kind world.FaultKind) {
	switch w, name := p.fleet.world, p.machine.Name(); {
	case p.absent:
		return
	case !p.machine.Running():
	case p.isClient():
		w.Count(ClientCrash, name)
	case !p.ready() && !p.stopping:
		w.Count(CrashDuringRecovery, name)
	}
	if kind == world.PowerLoss {
		p.machine.PowerCut()
	} else {
		p.machine.Kill()
	}
	p.endLife()
}

// stop ends the process as SIGTERM would. If the process dies of something else first, or is not
// running, stopped is not called.
func (p *process) stop(stopped func()) {
	if !p.machine.Running() || p.stopping {
		return
	}
	p.fleet.world.Count(CleanStop, p.machine.Name())
	p.stopping = true
	p.stopRoles(len(p.running), stopped)
}

func (p *process) stopRoles(left int, stopped func()) {
	if left == 0 {
		p.machine.Exit()
		p.endLife()
		stopped()
		return
	}
	loop := p.running[left-1].loop
	next := func() { p.inThisLife(loop, func() { p.stopRoles(left-1, stopped) }) }
	loop.Do(func() {
		if started := p.running[left-1].node; started != nil {
			started.Stop(next)
		} else {
			next()
		}
	})
}
