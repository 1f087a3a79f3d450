package bookie

import (
	"errors"

	"geminga/impl/bookie/protocol"
	"geminga/impl/bookie/segment"
	"geminga/impl/env"
)

// read is a request that waits for its turn at the disk.
type read struct {
	request protocol.Header
	// after is its fence, which is synced before we answer. Otherwise: (1) we say "absent", (2) we
	// crash and forget, (3) the old writer's add is confirmed beyond the end that recovery chose.
	after segment.Sequence
}

func (c *connection) queueRead(r read) {
	c.reads = append(c.reads, r)
	c.queuedBytes += protocol.HeaderBytes
	c.startReads()
}

func (c *connection) startReads() {
	for len(c.reads) > 0 && c.readsActive < c.bookie.config.ReadsMax && !c.backedUp() {
		r := c.reads[0]
		c.reads = c.reads[1:]
		c.queuedBytes -= protocol.HeaderBytes
		c.readsActive++
		c.scope.Go(func(t *env.Task) {
			c.bookie.awaitSynced(t, r.after)
			if r.request.Kind == protocol.Check {
				c.answerCheck(t, r.request)
			} else {
				c.answerRead(t, r.request)
			}
			c.readsActive--
			c.startReads()
			c.updateReading()
		})
	}
}

func (c *connection) answerRead(t *env.Task, request protocol.Header) {
	b := c.bookie
	newest := max(b.store.Ledger(request.Ledger).LastEntry, 0)
	if request.First == protocol.Newest {
		request.First, request.Last = newest, newest
	}
	last := min(request.Last, max(newest, request.First))
	loan, err := b.store.Borrow(t, request.Ledger, request.First, last, min(int(request.BytesMax), b.config.ReadBytesMax))
	if err != nil {
		c.reply(request.Reply(b.statusOfFailedRead(request, err)), 0)
		return
	}
	defer b.store.GiveBack(loan)
	entries := loan.Entries
	reply, count, bodyBytes := request.Reply(protocol.OK), 0, 0
	reply.Last = reply.First - 1
	for ; count < len(entries) && bodyBytes+len(entries[count]) <= protocol.BodyBytesMax; count++ {
		bodyBytes += len(entries[count])
		reply.Last++
	}
	c.reply(reply, bodyBytes)
	for _, entry := range entries[:count] {
		c.conn.Write(entry)
	}
}

// statusOfFailedRead keeps Absent for what the store is sure of: recovery takes it as a vote to end the ledger.
func (b *Bookie) statusOfFailedRead(request protocol.Header, err error) protocol.Status {
	if errors.Is(err, segment.ErrAbsent) {
		return protocol.Absent
	}
	b.env.Log.Error("an entry cannot be read", "ledger", request.Ledger, "entry", request.First, "error", err)
	if errors.Is(err, segment.ErrDamaged) {
		return protocol.Damaged
	}
	return protocol.Refused
}
