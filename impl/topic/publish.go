package topic

import (
	"errors"
	"fmt"
	"time"

	"geminga/impl/assert"
	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/dedup"
	"geminga/impl/topic/delay"
	"geminga/impl/topic/entry"
	"geminga/impl/wire"
)

const (
	// clockLeadMax is how far ahead of the broker a producer's publish time is believed. One wrong
	// clock then spoils seeking by time for no longer than this.
	clockLeadMax = time.Minute
	delayMax     = 100 * 365 * 24 * time.Hour
)

// ErrNotTaking means that the topic takes neither this send nor any later one from the attachment.
var ErrNotTaking = errors.New("the producer is being detached")

// Send is what a receipt must echo, and what the send counts against its connection.
type Send struct {
	Sequence, HighestSequence wire.SequenceID
	Bytes                     int
	// Refusal, if set, is the send's outcome in place of a receipt. Later sends go on.
	Refusal *wire.Error
}

// pendingSend gets its receipt when the log is confirmed up to end.
type pendingSend struct {
	Send
	producer *Producer
	end      log.Offset
	// whole means that the entry before end is this send, as it was sent.
	whole bool
}

// Publish appends one entry, whose payload the caller has verified. The outcome goes to the peer,
// and for a duplicate it may do so during the call. After an error there is none and, unless
// that is errNotEnlisted, the caller must publish nothing more through this attachment.
func (p *Producer) Publish(send *wire.Send, payload *wire.Payload, metadata *wire.Metadata, heldBytes int) error {
	tp := p.topic
	if !p.attached || p.cut || tp.unloading {
		return ErrNotTaking
	}
	if send.HasTxn && !p.TakesPartIn(send.Txn) {
		return errNotEnlisted
	}
	tp.publishing.Handle(payload.ChecksummedBytes())
	tp.publishing.Spend(metadata.Messages, payload.ChecksummedBytes())
	header := tp.nextHeader(send, metadata)
	verdict, err := p.judge(&header, send, payload, metadata)
	if refusal := tp.sendRefusal(&header, payload); refusal != nil && !p.replicates && err == nil && (verdict == dedup.New || verdict == dedup.Straddles) {
		return p.refuse(send, refusal, heldBytes)
	}
	if p.replicates && err == nil && verdict == dedup.New {
		if refusal := tp.arrivalRefusal(); refusal != nil {
			p.cut = true // Nothing may be stored behind it, and the connection is other topics' too.
			p.awaitReceipt(send, pendingSend{Send: Send{Bytes: heldBytes, Refusal: refusal}})
			return nil
		}
	}
	switch {
	case err != nil:
	case verdict == dedup.New:
		p.append(&header, payload)
	case verdict == dedup.Straddles:
		err = p.appendNewMembers(send, payload, metadata)
	case verdict == dedup.Unclear:
		err = errors.New("its sequence ids overlap those of a batch that was encrypted, or had too many to keep")
	default:
		tp.Env.Mark("topic: duplicate recognised")
	}
	if err != nil {
		return fmt.Errorf("the send cannot be deduplicated: %w", err)
	}
	p.awaitReceipt(send, pendingSend{Send: Send{Bytes: heldBytes}, whole: verdict == dedup.New})
	return nil
}

// awaitReceipt makes a send wait for all that is before it. For a duplicate, that includes its original.
func (p *Producer) awaitReceipt(send *wire.Send, pending pendingSend) {
	tp := p.topic
	pending.Sequence, pending.HighestSequence = send.Sequence, send.HighestSequence
	pending.producer, pending.end = p, tp.messages.Next()
	p.pending++
	tp.pending.Push(pending)
	tp.sendReceipts()
}

func (tp *Topic) nextHeader(send *wire.Send, metadata *wire.Metadata) entry.Header {
	last := &tp.lastTaken
	h := entry.Header{Messages: metadata.Messages, Time: max(tp.Env.Wall(), last.Time), Index: last.Index + int64(metadata.Messages)}
	h.Published = max(last.Published, min(env.WallTime(metadata.PublishTime), h.Time.Add(clockLeadMax)))
	if send.HasTxn { // Only the command has it for sure: Go leaves it out of the metadata.
		h.Flags, h.Txn = entry.InTxn, send.Txn
	}
	if metadata.IsBatch {
		h.Flags |= entry.Batch
	}
	if metadata.Chunks > 1 {
		h.Flags |= entry.Chunk
	}
	due := min(env.WallTime(metadata.DeliverAt), h.Time.Add(delayMax))
	if h.Is(entry.Chunk) { // Or one that comes just after its time would pass one that waits for the tick.
		due = delay.OnTick(due)
	}
	if due > tp.Env.Wall() && tp.policy.DelayedDelivery.Active {
		h.Flags, h.Due = h.Flags|entry.Delayed, due
	}
	return h
}

// judge also puts in the header what deduplication must remember.
func (p *Producer) judge(h *entry.Header, send *wire.Send, payload *wire.Payload, metadata *wire.Metadata) (dedup.Verdict, error) {
	if !p.deduplicated() {
		p.mark.Seen = false
		return dedup.New, nil
	}
	if p.topic.policy.Deduplication {
		h.Flags |= entry.Deduplicated
	}
	if p.replicates {
		return p.judgeReplicated(h, send, metadata)
	}
	// Chunks share one id, which is used up only by the last.
	if !h.Is(entry.Chunk) || metadata.ChunkID == metadata.Chunks-1 {
		h.Flags |= entry.Sequenced
	}
	h.Sequences.Producer = p.nameBytes
	if err := p.topic.Inspector.Inspect(h, send, metadata, payload.Body); err != nil {
		return dedup.Unclear, err
	}
	return p.mark.Judge(&h.Sequences), nil
}

// judgeReplicated goes by the entry's position at its origin. The ids inside are those of many producers.
func (p *Producer) judgeReplicated(h *entry.Header, send *wire.Send, metadata *wire.Metadata) (dedup.Verdict, error) {
	if send.Sequence < 0 || send.HasTxn || metadata.ReplicatedFrom == nil {
		return dedup.Unclear, errors.New("a replicator's send needs a position and an origin, and takes no transaction")
	}
	h.Flags |= entry.Replicated | entry.Sequenced
	h.Sequences = entry.Sequences{Producer: p.nameBytes, First: send.Sequence, Last: send.Sequence}
	return p.mark.Judge(&h.Sequences), nil
}

func (p *Producer) append(h *entry.Header, payload *wire.Payload) {
	tp := p.topic
	if h.Is(entry.Sequenced) {
		p.mark.Advance(h)
	}
	if h.Is(entry.InTxn) {
		tp.enlistments.Get(h.Txn).sent = true
	}
	h.Bytes = tp.lastTaken.Bytes + int64(payload.ChecksummedBytes())
	tp.lastTaken = h.Fixed()
	stored := tp.Cache.Allocate(h.Size() + payload.ChecksummedBytes())
	stored.Data = payload.AppendChecksummed(h.AppendTo(stored.Data))
	tp.messages.AppendRoom(stored)
	p.published.add(int64(h.Messages), payload.ChecksummedBytes())
}

// appendNewMembers stores the part of a batch that is above the mark, as a batch of its own.
func (p *Producer) appendNewMembers(send *wire.Send, payload *wire.Payload, metadata *wire.Metadata) error {
	tp := p.topic
	tp.Env.Mark("topic: a batch straddled the mark")
	rewritten, first, err := tp.Inspector.Strip(payload, metadata, p.mark.Highest)
	if err != nil {
		return err
	}
	if len(rewritten) > tp.Config.MessageBytesMax {
		return errors.New("its new members are too large without their compression")
	}
	var restMetadata wire.Metadata
	rest, err := (&entry.Entry{Payload: rewritten}).Open(&restMetadata)
	if err != nil {
		return err
	}
	restSend := *send
	restSend.Sequence = first
	header := tp.nextHeader(send, &restMetadata)
	if _, err := p.judge(&header, &restSend, &rest, &restMetadata); err != nil {
		return err
	}
	p.append(&header, &rest)
	return nil
}

// onStored sends the receipt at once and wakes the consumers later in the turn, so that on one
// connection an entry's receipt precedes its delivery.
func (tp *Topic) onStored(offset log.Offset, stored []byte) {
	var e entry.Entry
	assert.That(e.Parse(stored) == nil, "our own entry does not parse")
	tp.journal.ApplyEntry(offset, &e)
	tp.published.add(int64(e.Messages), len(e.Payload))
	if e.Is(entry.Delayed) {
		tp.awaitNextDue()
	}
	if e.Is(entry.Replicated) {
		tp.arrived = true
	}
	tp.sendReceipts()
	tp.appended.Fire()
}

type appendedJob Topic

func (j *appendedJob) Run() {
	tp := (*Topic)(j)
	if tp.stored.Broadcast(); !tp.unloading {
		tp.ackArrivals()
	}
	tp.wakeSubscriptions()
	tp.wakeReplicators()
}

func (tp *Topic) sendReceipts() {
	for tp.pending.Len() > 0 && tp.pending.At(0).end <= tp.messages.End() {
		sent, id := tp.pending.Pop(), wire.Earliest()
		if sent.whole {
			id = tp.messageID(sent.end - 1)
		}
		sent.producer.peer.OnStored(sent.Send, id)
		sent.producer.settleOne()
	}
}

func (tp *Topic) abandonSends() {
	for tp.pending.Len() > 0 {
		sent := tp.pending.Pop()
		sent.producer.peer.OnAbandoned(sent.Send)
		sent.producer.settleOne()
	}
}
