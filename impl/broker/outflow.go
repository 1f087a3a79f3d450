package broker

import (
	"cmp"
	"slices"
)

// sendReserveBytes is what may wait for a client however much waits for all the others.
const sendReserveBytes = 8 << 10

// outflow holds deliveries back from a client that does not read them.
type outflow struct {
	// stalled are the consumers that were passed over because the socket's buffer was full.
	stalled    []*consumer
	deliveries uint64
	// chargedBytes is its part of the broker's unsentBytes.
	chargedBytes int
}

// writable reports whether there is room for a delivery. If not, the consumer is woken when there is.
func (c *connection) writable(to *consumer) bool {
	b, buffered := c.broker, c.socket.Buffered()
	room := buffered < b.config.SendBufferBytes && (buffered < c.sendReserve() || b.unsentBytes < b.config.DispatchBytesMax)
	if room && len(c.stalled) == 0 {
		return true
	}
	if !to.stalled {
		to.stalled = true
		c.stalled = append(c.stalled, to)
		c.socket.NotifyDrained()
	}
	if room {
		c.wakeStalled()
	}
	return false
}

// forgetStalled lets go of a consumer that has closed, since a client that does not read may never wake it.
func (c *connection) forgetStalled(closed *consumer) {
	if closed.stalled && !c.scope.Closed() {
		c.stalled = slices.DeleteFunc(c.stalled, func(co *consumer) bool { return co == closed })
	}
}

func (c *connection) sendReserve() int {
	return min(sendReserveBytes, c.broker.config.DispatchBytesMax)
}

// chargeUnsent follows each delivery. The charge stands until the next, or until the socket has drained.
func (c *connection) chargeUnsent() {
	excess := max(c.socket.Buffered()-c.sendReserve(), 0)
	if excess > 0 {
		c.socket.NotifyDrained()
	}
	c.setCharge(excess)
}

func (c *connection) setCharge(bytes int) {
	c.broker.unsentBytes += bytes - c.chargedBytes
	c.chargedBytes = bytes
}

// wakeStalled starts with the consumer that has waited longest. Otherwise one with a backlog would
// fill the buffer each time, ahead of the same others.
func (c *connection) wakeStalled() {
	slices.SortStableFunc(c.stalled, func(a, b *consumer) int { return cmp.Compare(a.served, b.served) })
	for _, waiting := range c.stalled {
		waiting.stalled = false
		waiting.attached.Wake()
	}
	clear(c.stalled)
	c.stalled = c.stalled[:0]
}

func (c *connection) OnDrained() {
	c.setCharge(0)
	c.wakeStalled()
	c.drained.Broadcast()
	c.reviewReading()
}
