package broker

import "geminga/impl/env"

const (
	// requestsMax bounds the requests of one connection that are waiting for something. More are
	// refused, not left unread: what they wait for may be behind them in the socket.
	requestsMax = 5000
	// closesMax is the room beyond that for closes, which are never refused and wait only for a disk.
	closesMax = 5000
	// replyBytesMax is how far replies may fill a connection's buffer beyond what deliveries do.
	replyBytesMax = 1 << 20
	// reserveShare is the part of the publish buffer that a connection may hold however full that is.
	reserveShare = 2048
	// throttledShare is the part of it that sends may take while they wait for a publish rate.
	throttledShare = 4
)

// pressure is the bytes that all connections have sent and that are not yet durable.
type pressure struct {
	bytes          int
	throttledBytes int // The part of that which waits for a publish rate.
	waiting        []*connection
	// overflowing means that the connections' reserves have doubled it, so no publisher is read.
	// Sends that wait for a rate do not count, or one tenant could keep it so for minutes.
	overflowing bool
}

// throttle pushes back on a client, by not reading from it.
type throttle struct {
	heldBytes      int
	sendBytes      int  // The part of that which is sends.
	throttledBytes int  // The part of those which waits for a publish rate.
	crowding       bool // It has added to them when the broker had no room for more.
	requests       int
	requestBytes   int
	waiting        bool // For the broker's pressure to fall.
	congested      bool // Waiting for a state log.
	paused         bool
	drained        env.Signal
	listing        env.Gate
}

// hold counts memory against the connection until it is released, even if the connection ends first.
func (c *connection) hold(bytes int) {
	c.heldBytes += bytes
	all := &c.broker.publishing
	all.bytes += bytes
	if all.bytes > c.broker.config.PublishBytesMax && !c.waiting {
		c.broker.env.Mark("broker: publish buffer full")
		c.waiting = true
		all.waiting = append(all.waiting, c)
	}
	c.broker.reviewOverflow()
}

func (b *Broker) reviewOverflow() {
	all := &b.publishing
	switch storing := all.bytes - all.throttledBytes; {
	case !all.overflowing && storing/2 > b.config.PublishBytesMax:
		b.env.Mark("broker: publish buffer overflowing")
	case all.overflowing && storing <= b.config.PublishBytesMax:
	default:
		return
	}
	all.overflowing = !all.overflowing
	b.reviewAllReading()
}

func (b *Broker) reviewAllReading() {
	for _, c := range b.connections.Scan {
		c.reviewReading()
	}
}

func (c *connection) release(bytes int) {
	c.heldBytes -= bytes
	all := &c.broker.publishing
	all.bytes -= bytes
	c.broker.reviewOverflow()
	if len(all.waiting) > 0 && all.bytes <= c.broker.config.PublishBytesMax/2 {
		for _, other := range all.waiting {
			other.waiting = false
			other.reviewReading()
		}
		all.waiting = nil
	}
	if c.paused {
		c.reviewReading()
	}
}

func (c *connection) holdSend(bytes int) {
	c.sendBytes += bytes
	c.hold(bytes)
}

func (c *connection) releaseSend(bytes int) {
	c.sendBytes -= bytes
	c.release(bytes)
}

// countThrottled keeps sends that leave as slowly as a rate says from filling the buffer for everyone.
func (c *connection) countThrottled(bytes int) {
	all := &c.broker.publishing
	c.throttledBytes += bytes
	all.throttledBytes += bytes
	reserve := c.reserveBytes()
	if all.throttledBytes > c.broker.config.PublishBytesMax { // The reserves of many connections have filled it.
		reserve = 0
	}
	c.crowding = all.throttledBytes > c.broker.config.PublishBytesMax/throttledShare && c.throttledBytes > reserve
	c.broker.reviewOverflow()
	if c.paused {
		c.reviewReading()
	}
}

func (c *connection) reserveBytes() int { return c.broker.config.PublishBytesMax / reserveShare }

// overdrawn spares a connection that holds little, so that a full buffer stops only those that fill it.
func (c *connection) overdrawn() bool {
	return c.waiting && c.heldBytes > c.reserveBytes() || c.crowding || c.heldBytes > c.broker.config.ConnectionBytesMax ||
		c.broker.publishing.overflowing && c.producers.Len() > 0
}

// throttled reports whether we are not reading for reasons of our own.
func (c *connection) throttled() bool {
	overdrawn := c.overdrawn()
	if c.broker.noSpace { // Sends are shed.
		overdrawn = c.heldBytes-c.sendBytes > c.broker.config.ConnectionBytesMax
	}
	return overdrawn || c.congested || c.requests > requestsMax+closesMax
}

func (c *connection) reviewReading() {
	if c.scope.Closed() {
		return
	}
	config := &c.broker.config
	clogged := c.socket.Buffered() > config.SendBufferBytes+config.MessageBytesMax+replyBytesMax
	if clogged {
		c.socket.NotifyDrained()
	}
	if pause := clogged || c.throttled(); pause != c.paused {
		if pause {
			c.broker.env.Mark("broker: stopped reading a connection")
		}
		c.paused = pause
		c.socket.SetReading(!pause && !c.yielding)
	}
}
