package broker

import (
	"geminga/impl/env"
	"geminga/impl/wire/pb"
)

const (
	// turnWorkMax is how much of one connection's input is handled before the others have a turn.
	// A send, an ack or a flow counts one, and a command that is decoded in full counts commandWork.
	turnWorkMax = 2048
	commandWork = 16
	// turnExpandedBytesMax is a turn's worth of compressed batches, which deduplication may have to open.
	turnExpandedBytesMax = 8 << 20
)

// turn is a connection's share of one turn of the loop.
type turn struct {
	began         env.Instant
	workLeft      int
	yielding      bool // The rest of its input waits in the framer for nextTurn.
	nextTurn      *env.Timer
	expandedBytes int // Of all its compressed batches so far.
}

func (c *connection) beginTurn() {
	c.began, c.workLeft = c.broker.env.Now(), turnWorkMax
	if c.broker.env.Buggify("broker: a short turn") {
		c.workLeft = 2 * commandWork
	}
}

// turnIsOver is asked before each frame. If it is, the connection goes on in the next turn.
func (c *connection) turnIsOver() bool {
	if c.began != c.broker.env.Now() {
		c.beginTurn()
	}
	if c.workLeft > 0 || c.framer.Buffered() == 0 {
		return false
	}
	if c.nextTurn == nil {
		c.nextTurn = c.scope.NewTimer(c.resume)
	}
	c.broker.env.Mark("broker: a connection used up its turn")
	c.framer.Hold()
	c.yielding = true
	c.socket.SetReading(false)
	c.nextTurn.Reset(0)
	return true
}

func (c *connection) spendTurn(on pb.BaseCommand_Type) {
	if on == pb.BaseCommand_SEND || on == pb.BaseCommand_ACK || on == pb.BaseCommand_FLOW {
		c.workLeft--
	} else {
		c.workLeft -= commandWork
	}
}

func (c *connection) spendOnExpanding(bytes int) {
	c.workLeft -= bytes / (turnExpandedBytesMax / turnWorkMax)
	c.expandedBytes += bytes
}

func (c *connection) resume() {
	c.beginTurn()
	c.yielding = false
	if c.handleFrames(); !c.yielding && !c.scope.Closed() {
		c.socket.SetReading(!c.paused)
	}
}

// finishInput handles what a client sent before it hung up, and that was waiting only for its turn.
// All of that is one turn, so it drops what is behind too much to expand, as if the connection had broken there.
func (c *connection) finishInput() {
	for before := c.expandedBytes; c.yielding && !c.scope.Closed() && c.expandedBytes-before < turnExpandedBytesMax; {
		c.resume()
	}
}
