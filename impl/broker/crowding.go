package broker

import (
	"errors"
	"strings"

	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// These limits hold over all of a broker's connections.

// takePlace counts a new connection, or refuses it with a code that clients and other brokers retry.
func (c *connection) takePlace() error {
	b := c.broker
	address := c.socket.RemoteAddress()
	host := address[:max(strings.LastIndexByte(address, ':'), 0)]
	switch {
	case b.connections.Len() > b.config.ConnectionsMax:
		return wire.Errorf(pb.ServerError_TooManyRequests, "this broker has %d connections, which is brokerMaxConnections", b.config.ConnectionsMax)
	case b.connectionsFrom[host] >= b.config.HostConnectionsMax:
		return wire.Errorf(pb.ServerError_TooManyRequests, "this broker has %d connections from %s, which is brokerMaxConnectionsPerIp", b.config.HostConnectionsMax, host)
	}
	b.connectionsFrom[host]++
	c.scope.OnClose(func() {
		if b.connectionsFrom[host]--; b.connectionsFrom[host] == 0 {
			delete(b.connectionsFrom, host)
		}
	})
	return nil
}

// incompleteFrame is one of which only a part has arrived. Not reading would never free its memory.
type incompleteFrame struct {
	incompleteBytes int
	incompleteSince env.Instant
}

// chargeIncomplete follows a connection's last whole frame. A single frame is always allowed its memory.
func (c *connection) chargeIncomplete(isLaterFrame bool) {
	b := c.broker
	if isLaterFrame || c.incompleteBytes == 0 {
		c.incompleteSince = b.env.Now()
	}
	for c.setIncompleteBytes(c.framer.HeldBytes()); b.incompleteBytes > b.config.IncompleteBytesMax; {
		slowest := b.slowestSender()
		if slowest.incompleteBytes == b.incompleteBytes {
			return
		}
		slowest.hangUp(errors.New("frames that have arrived in part fill maxIncompleteFramesSizeInMB, and its own has held the most for the longest"))
	}
}

func (c *connection) setIncompleteBytes(bytes int) {
	c.broker.incompleteBytes += bytes - c.incompleteBytes
	c.incompleteBytes = bytes
}

func (b *Broker) slowestSender() (slowest *connection) {
	highest := int64(0)
	for _, c := range b.connections.Scan {
		if cost := int64(c.incompleteBytes) * (1 + b.env.Now().Sub(c.incompleteSince).Milliseconds()); cost > highest {
			slowest, highest = c, cost
		}
	}
	return slowest
}
