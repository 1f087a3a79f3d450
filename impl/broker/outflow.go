package broker

import (
	"geminga/impl/env"
	"geminga/impl/prefetch"
	"geminga/impl/queue"
)

// sendReserveBytes is what may wait for a client however much waits for all the others.
const sendReserveBytes = 8 << 10

// outflow holds deliveries back from a client that does not read them.
type outflow struct {
	// stalled are the consumers that were passed over, in that order. One that fills the buffer again
	// goes to the back, so a backlog cannot keep the others waiting.
	stalled       queue.Queue[*consumer]
	callNext      *env.Trigger
	calling       bool // The first of them is having its turn.
	closedStalled int  // At least as many as have closed among them.
	// chargedBytes is its part of the broker's unsentBytes.
	chargedBytes int
}

// writable reports whether there is room for a delivery. If not, the consumer is woken when there is.
func (c *connection) writable(to *consumer) bool {
	room := c.hasRoom()
	if room && (c.calling || c.stalled.Len() == 0) {
		return true
	}
	if !to.stalled {
		to.stalled = true
		c.stalled.Push(to)
		c.socket.NotifyDrained()
	}
	if room {
		c.callNext.Fire()
	}
	return false
}

// forgetStalled lets go of consumers that have closed, since a client that does not read may never wake them.
func (c *connection) forgetStalled(closed *consumer) {
	if !closed.stalled || c.scope.Closed() {
		return
	}
	if c.closedStalled++; c.closedStalled > c.stalled.Len()/2 {
		for range c.stalled.Len() {
			if co := c.stalled.Pop(); !co.scope.Closed() {
				c.stalled.Push(co)
			}
		}
		c.closedStalled = 0
	}
}

func (c *connection) hasRoom() bool {
	b, buffered := c.broker, c.socket.Buffered()
	return buffered < b.config.SendBufferBytes && (buffered < c.sendReserve() || b.unsentBytes < b.config.DispatchBytesMax)
}

func (c *connection) sendReserve() int {
	return min(sendReserveBytes, c.broker.config.DispatchBytesMax)
}

func (c *connection) unsentExcess() int { return max(c.socket.Buffered()-c.sendReserve(), 0) }

// chargeUnsent follows each delivery. The charge stands until the next, or until the socket is seen to have taken it.
func (c *connection) chargeUnsent() {
	excess := c.unsentExcess()
	if excess > 0 {
		c.socket.NotifyDrained()
	}
	c.setCharge(excess)
}

func (c *connection) setCharge(bytes int) {
	c.broker.unsentBytes += bytes - c.chargedBytes
	c.chargedBytes = bytes
}

// callStalled wakes one consumer at a time, for as long as there is room. To wake thousands for a
// buffer that holds hundreds of messages would mostly stall them again.
func (c *connection) callStalled() {
	c.calling = c.stalled.Len() > 0 && c.hasRoom()
	switch {
	case c.calling:
		first := c.stalled.Pop()
		prefetch.Warm(c.broker.attachments, first, &first.acking)
		first.stalled = false
		first.attached.Wake()
		c.callNext.Fire() // Behind that consumer's dispatch.
	case c.stalled.Len() > 0:
		c.socket.NotifyDrained()
	}
}

// reviewRoom is for a client that keeps sending. The answers to it may never let the socket drain altogether.
func (c *connection) reviewRoom() {
	if c.chargedBytes > 0 {
		c.setCharge(min(c.chargedBytes, c.unsentExcess()))
	}
	if c.stalled.Len() > 0 && c.hasRoom() {
		c.callNext.Fire()
	}
}

func (c *connection) OnDrained() {
	c.setCharge(0)
	if c.stalled.Len() > 0 {
		c.callNext.Fire()
	}
	c.drained.Broadcast()
	c.reviewReading()
}
