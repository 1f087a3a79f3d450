package ledger

import (
	"errors"
	"slices"

	"geminga/impl/env"
	"geminga/impl/meta"
)

var (
	errNotRegistered = errors.New("its address is not known")
	errMoved         = errors.New("it has moved to another address")
)

// peer is one bookie as this client sees it. It connects when there is something to send.
type peer struct {
	client   *Client
	id       meta.BookieID
	address  string
	live     bool // It holds a lease. That guides placement only: a bookie without one is still asked.
	liveness meta.BookieLiveness

	absent      bool // It has been without a lease ever since absentSince.
	absentSince env.Instant

	known    bool // It has a record, which the next three are from.
	revision env.Revision
	rack     string
	group    string
	state    meta.BookieState

	failing    bool // From a failure until the next handshake.
	avoidUntil env.Instant
	forgiven   *env.Timer
	slowUntil  env.Instant // Until then, reads ask it after the others.
	lagBytes   int64       // Confirmed entries that writers keep for it alone.

	link    *link
	redial  *env.Timer
	backoff env.Backoff

	exchanges
	scheduled []uint64
	flush     *env.Trigger
}

func newPeer(c *Client, id meta.BookieID) *peer {
	p := &peer{client: c, id: id, backoff: c.newBackoff(), avoidUntil: c.env.Now()}
	p.forgiven, p.slowUntil = c.scope.NewTimer(c.noteChange), c.env.Now()
	p.redial = c.scope.NewTimer(p.dialIfNeeded)
	p.flush = c.scope.NewBatchTrigger(p.sendScheduled)
	return p
}

// schedule asks for one call of send, at the end of a turn in which the connection has room.
func (p *peer) schedule(tag uint64) {
	p.scheduled = append(p.scheduled, tag)
	p.flush.Fire()
}

func (p *peer) sendScheduled() {
	if !p.connected() {
		if !p.redial.Armed() {
			p.dialIfNeeded()
		}
		return
	}
	served := 0
	// An exchange with more to send schedules itself again, behind the others.
	for ; served < len(p.scheduled) && p.link.hasRoom(); served++ {
		if served%warmedMax == 0 {
			p.warm(p.scheduled[served:min(served+warmedMax, len(p.scheduled))])
		}
		if x := p.find(p.scheduled[served]); x != nil {
			x.send(p.link)
		}
	}
	p.scheduled = slices.Delete(p.scheduled, 0, served)
}

func (p *peer) connected() bool { return p.link != nil && p.link.greeted }

func (p *peer) hasRoom(essential bool) bool {
	return !p.liveness.ReadOnly || essential && !p.liveness.Full
}

func (p *peer) avoided() bool { return p.client.env.Now() < p.avoidUntil }

func (p *peer) avoid() {
	p.avoidUntil = p.client.env.Now().Add(p.client.config.AvoidFor)
	p.forgiven.Reset(p.client.config.AvoidFor)
}

// dialIfNeeded also probes a live bookie that has failed, because placement waits for it to answer.
func (p *peer) dialIfNeeded() {
	needed := len(p.scheduled) > 0 || p.failing && p.live
	switch {
	case p.link != nil || !needed || !p.client.listed:
	case p.address == "":
		p.onBroken(errNotRegistered, false)
	default:
		p.link = dial(p)
	}
}

func (p *peer) moveTo(address string) {
	if p.link != nil && address != p.address {
		p.onBroken(errMoved, false)
	}
	p.address = address
}

// onRegistered cuts short the wait for a bookie that has just come back.
func (p *peer) onRegistered() {
	if p.link == nil && (p.failing || len(p.scheduled) > 0) {
		p.backoff.Reset()
		p.redial.Reset(0)
	}
}

func (p *peer) onGreeted() {
	p.failing = false
	p.flush.Fire()
	p.client.noteChange()
}

// onBroken ends the link. Bookies hang up on idle connections, which is no failure.
func (p *peer) onBroken(cause error, idle bool) {
	if p.link != nil {
		p.link.scope.Close()
		p.link = nil
	}
	if idle {
		p.flush.Fire()
		return
	}
	if p.address != "" {
		if !p.failing {
			p.client.env.Log.Warn("bookie is not answering", "bookie", p.id, "address", p.address, "error", cause)
		}
		p.failing = true
		p.avoid()
	}
	p.redial.Reset(p.backoff.Next(p.client.env))
	p.scheduled = p.scheduled[:0]
	p.breakAll(cause)
}
