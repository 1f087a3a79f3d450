package ledger

import (
	"fmt"
	"time"

	"geminga/impl/bookie/protocol"
	"geminga/impl/env"
)

// poll puts one request to several bookies, and lets a task take the answers as they come. Every
// bookie that is asked yields exactly one answer, within the timeout. Close it in a deferred call.
type poll struct {
	client  *Client
	scope   *env.Scope
	request protocol.Message
	pending int // Asked, and not yet taken by next.
	calls   []*call
	answers []answer
	arrived env.Signal
}

// answer is a reply, or the reason for there being none. Its body is intact and is the caller's to keep.
type answer struct {
	protocol.Message
	from *peer
	err  error
}

func (a answer) is(status protocol.Status) bool { return a.err == nil && a.Status == status }

func (a answer) String() string {
	if a.err != nil {
		return fmt.Sprintf("bookie %s at %q: %v", a.from.id, a.from.address, a.err)
	}
	return fmt.Sprintf("bookie %s at %q: %v", a.from.id, a.from.address, a.Status)
}

func (c *Client) newPoll(t *env.Task, request protocol.Message) *poll {
	return &poll{client: c, scope: t.Scope().Child(), request: request}
}

func (p *poll) close() { p.scope.Close() }

func (p *poll) ask(peers ...*peer) {
	for _, to := range peers {
		c := &call{poll: p, peer: to}
		c.tag = to.attach(c)
		c.timeout = p.scope.After(p.client.config.Timeout, func() {
			to.avoid()
			c.onBroken(env.ErrTimeout)
		})
		p.scope.OnClose(func() { to.detach(c.tag) })
		p.calls = append(p.calls, c)
		p.pending++
		to.schedule(c.tag)
	}
}

// next waits for an answer. Call it only while some are pending.
func (p *poll) next(t *env.Task) answer {
	for len(p.answers) == 0 {
		p.arrived.Wait(t)
	}
	a := p.answers[0]
	p.answers = p.answers[1:]
	p.pending--
	return a
}

// answeredWithin waits until next would return at once, or the limit has passed.
func (p *poll) answeredWithin(t *env.Task, limit time.Duration) bool {
	return len(p.answers) > 0 || p.arrived.WaitWithin(t, limit)
}

// noteOutrun has later reads pass over the bookies that were asked before this one and are still silent.
func (p *poll) noteOutrun(by *peer) {
	for _, c := range p.calls {
		if c.peer == by {
			return
		}
		if c.timeout.Armed() {
			c.peer.slowUntil = p.client.env.Now().Add(p.client.config.AvoidFor)
		}
	}
}

func (c *Client) askOne(t *env.Task, to *peer, request protocol.Message) answer {
	p := c.newPoll(t, request)
	defer p.close()
	p.ask(to)
	return p.next(t)
}

// call is a poll's request to one bookie.
type call struct {
	poll    *poll
	peer    *peer
	tag     uint64
	timeout *env.Timer
}

func (c *call) send(l *link) {
	request := c.poll.request
	request.Tag = c.tag
	l.beginRequest(request.Header, len(request.Body))
	if len(request.Body) > 0 {
		l.conn.Write(request.Body)
	}
}

func (c *call) onReply(m protocol.Message) {
	if request := c.poll.request; m.Status == protocol.OK && request.Kind == protocol.Read {
		inRange := request.First == protocol.Newest || m.First == request.First && m.Last <= request.Last
		if !inRange || m.Ledger != request.Ledger || !m.Intact() {
			m.Status, m.Body = protocol.Damaged, nil
		}
	}
	m.Body = c.poll.client.copyBody(m.Body)
	c.finish(answer{Message: m, from: c.peer})
}

func (c *call) onBroken(cause error) { c.finish(answer{from: c.peer, err: cause}) }

func (c *call) finish(a answer) {
	c.peer.detach(c.tag)
	c.timeout.Stop()
	c.poll.answers = append(c.poll.answers, a)
	c.poll.arrived.Broadcast()
}
