package ledger

import (
	"fmt"

	"geminga/impl/bookie/protocol"
	"geminga/impl/env"
)

// link is one connection to a bookie, from dialling to its end. It is given up when the bookie owes
// a reply and stays silent, so an idle link needs no timer.
type link struct {
	peer     *peer
	scope    *env.Scope
	conn     env.Conn
	identity protocol.Identity
	greeted  bool
	decoder  protocol.Decoder
	header   []byte
	replies  []protocol.Message // Gathered, so that their exchanges can be fetched together.

	owed       int // Requests without a reply, the hello included.
	quietSince env.Instant
	watchdog   *env.Timer
}

func dial(p *peer) *link {
	c := p.client
	l := &link{peer: p, scope: c.scope.Child(), identity: protocol.Identity{Cluster: c.cluster, Bookie: p.id}}
	l.watchdog = l.scope.NewTimer(l.checkSilence)
	l.expectReply()
	c.env.Net.Dial(l.scope, p.address, func(conn env.Conn, err error) {
		if err != nil {
			p.onBroken(err, false)
			return
		}
		l.conn = conn
		conn.Start(l.scope, l)
		conn.Write(l.identity.Hello())
	})
	return l
}

// hasRoom reports whether to write more. If not, the peer is flushed again once there is room.
func (l *link) hasRoom() bool {
	if l.conn.Buffered() < l.peer.client.config.SendBytesMax {
		return true
	}
	l.conn.NotifyDrained()
	return false
}

// beginRequest writes a header. The caller writes the body.
func (l *link) beginRequest(h protocol.Header, bodyBytes int) {
	l.header = h.Append(l.header[:0], bodyBytes)
	l.conn.Write(l.header)
	l.expectReply()
}

func (l *link) expectReply() {
	if l.owed++; l.owed == 1 {
		l.quietSince = l.scope.Loop().Now()
		l.watchdog.Within(l.peer.client.config.Timeout)
	}
}

func (l *link) checkSilence() {
	if l.owed == 0 {
		return
	}
	c := l.peer.client
	if left := c.config.Timeout - c.env.Now().Sub(l.quietSince); left > 0 {
		l.watchdog.Reset(left)
		return
	}
	c.env.Mark("ledger: a silent bookie was disconnected")
	l.peer.onBroken(fmt.Errorf("no reply in %v: %w", c.config.Timeout, env.ErrTimeout), false)
}

// OnData implements env.ConnHandler.
func (l *link) OnData(data []byte) {
	l.quietSince = l.scope.Loop().Now()
	err := l.decoder.Feed(data, l.onMessage)
	if l.handOutReplies(); err != nil {
		l.peer.onBroken(err, false)
	}
}

func (l *link) onMessage(m protocol.Message) error {
	if m.Kind == protocol.Busy && l.greeted { // It has done its work by breaking the silence.
		return nil
	}
	l.owed--
	if !l.greeted {
		if err := l.identity.Check(m); err != nil {
			return err
		}
		l.greeted = true
		l.peer.onGreeted()
		return nil
	}
	if l.owed < 0 || !m.Kind.IsReply() {
		return fmt.Errorf("%w: a message of kind %d answers no request", protocol.ErrMalformed, m.Kind)
	}
	l.peer.backoff.Reset()
	l.replies = append(l.replies, m)
	if len(m.Body) > 0 || len(l.replies) == warmedMax { // A body lasts only for this call.
		l.handOutReplies()
	}
	return nil
}

func (l *link) handOutReplies() {
	var tags [warmedMax]uint64
	for i := range l.replies {
		tags[i] = l.replies[i].Tag
	}
	l.peer.warm(tags[:len(l.replies)])
	for _, m := range l.replies {
		if x := l.peer.find(m.Tag); x != nil {
			x.onReply(m)
		}
	}
	clear(l.replies)
	l.replies = l.replies[:0]
}

// OnDrained implements env.ConnHandler.
func (l *link) OnDrained() { l.peer.flush.Fire() }

// OnClosed implements env.ConnHandler.
func (l *link) OnClosed(cause error) { l.peer.onBroken(cause, l.owed == 0) }
