package broker

import (
	"errors"
	"fmt"

	"geminga/impl/prefetch"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	// sendOverheadBytes is roughly what a pending send costs besides its payload.
	sendOverheadBytes = 128
	// forwardingBytes is kept free in a frame, for what a replicator adds.
	forwardingBytes = 256
	// memberBytesMin is a batch member with no value: a size, and metadata that says so.
	memberBytesMin = 6
	spoiledMax     = 10_000
)

func (c *connection) onSend(frame wire.Frame) error {
	var send wire.Send
	if err := send.Parse(frame); err != nil {
		return err
	}
	p := c.producers.Get(send.Producer)
	if p != nil {
		prefetch.Warm(c.broker.attachments, p, &p.sending)
	}
	if p != nil && p.attached == nil {
		return errSpoiled
	}
	if p == nil || p.closing || p.shedIfNeeded() {
		return c.spoil(send.Producer)
	}
	var metadata wire.Metadata
	payload, err := c.checkSend(frame.Payload, &metadata)
	held := len(frame.Payload) + sendOverheadBytes
	c.holdSend(held)
	c.spendOnExpanding(metadata.ExpandedBytes())
	switch {
	case err != nil:
	case p.mustPark(&send):
		err = p.park(&send, frame.Payload, held)
	default:
		err = p.attached.Publish(&send, &payload, &metadata, held)
	}
	return p.settleSend(&send, held, err)
}

// settleSend deals with a send that the topic did not take. Its error ends the connection.
func (p *producer) settleSend(send *wire.Send, held int, failure error) error {
	c := p.connection
	if failure == nil {
		return nil
	}
	c.releaseSend(held)
	if errors.Is(failure, topic.ErrNotTaking) {
		return c.spoil(send.Producer)
	}
	if errors.Is(failure, topic.ErrBusy) { // The client sends it again on its next connection.
		return failure
	}
	code := pb.ServerError_NotAllowedError
	if errors.Is(failure, wire.ErrChecksum) {
		code = pb.ServerError_ChecksumError
	}
	p.refuseSend(max(send.Sequence, send.HighestSequence), &wire.Error{Code: code, Message: failure.Error()})
	return failure // Sends behind it are on their way, and must not be stored ahead of its resend.
}

func (c *connection) checkSend(data []byte, metadata *wire.Metadata) (wire.Payload, error) {
	payload, err := wire.SplitPayload(data)
	if err == nil {
		err = payload.Verify()
	}
	if err == nil {
		err = metadata.Parse(payload.Metadata)
	}
	room := c.framer.FrameBytesMax - wire.DeliveryHeaderBytes - ackSetBytes(metadata.Messages)
	if metadata.ReplicatedFrom == nil {
		room -= forwardingBytes
	}
	switch {
	case err != nil:
	case payload.ChecksummedBytes() > room:
		err = fmt.Errorf("the message is larger than maxMessageSize, %d bytes", c.broker.config.MessageBytesMax)
	case metadata.Messages > 1 && int(metadata.Messages)*memberBytesMin > max(len(payload.Body), metadata.ExpandedBytes()):
		err = fmt.Errorf("the batch is too short for the %d messages that it claims", metadata.Messages)
	}
	return payload, err
}

// ackSetBytes is the most that a delivery takes to say which members of a batch are acked.
func ackSetBytes(members int32) int {
	const wordBits, encodedWordBytes = 64, 11
	return (int(members) + wordBits - 1) / wordBits * encodedWordBytes
}

func (p *producer) refuseSend(sequence wire.SequenceID, refused *wire.Error) {
	p.connection.send(&pb.CommandSendError{
		ProducerId: new(uint64(p.id)), SequenceId: new(uint64(sequence)), Error: &refused.Code, Message: &refused.Message,
	})
}

// spoil notes that a send was dropped. That is normal just after a producer was detached.
func (c *connection) spoil(id wire.ProducerID) error {
	c.spoiled[id] = struct{}{}
	if len(c.spoiled) > spoiledMax {
		return errors.New("too many sends from producers that are not attached")
	}
	return nil
}

func (p *producer) OnStored(send topic.Send, id wire.MessageID) {
	c := p.connection
	switch {
	case p.scope.Closed():
	case send.Refusal != nil:
		p.refuseSend(max(send.Sequence, send.HighestSequence), send.Refusal)
	default:
		receipt := wire.SendReceipt{Producer: p.id, Sequence: send.Sequence, HighestSequence: send.HighestSequence, ID: id}
		c.writeScratch(receipt.Append(c.broker.scratch))
	}
	c.releaseSend(send.Bytes)
}

func (p *producer) OnAbandoned(send topic.Send) {
	c := p.connection
	c.spoiled[p.id] = struct{}{}
	c.releaseSend(send.Bytes)
}
