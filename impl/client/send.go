package client

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"

	"geminga/impl/env"
	"geminga/impl/wire"
)

const (
	// ChunkedBytesMax bounds a message that travels in chunks.
	ChunkedBytesMax = wire.UncompressedBytesMax
	// batchOverheadBytes bounds the encoding of a batch's own metadata, less its name and keys.
	batchOverheadBytes = 96
	// chunkOverheadBytes bounds the encoding of a chunk's index, count and total size.
	chunkOverheadBytes = 32
)

// openBatch is the batch that still takes messages. Its first message gives it its keys.
type openBatch struct {
	body             []byte
	part             *participant // Nil outside a transaction.
	key, orderingKey []byte       // Nil, or else in the storage below.
	keys             []byte
	messages         int
	first, last      wire.SequenceID
	began            env.Instant
}

// Send copies a message and queues it. If it returns nil, done (which may be nil) hears the
// outcome, in the order of sending. Otherwise the message was not taken: see ErrFull.
func (p *Producer) Send(message Outgoing, done func(Receipt, error)) error {
	p.client.warmProducer(p)
	if err := message.Txn.refusal(); err != nil {
		return err
	}
	err := p.take(&message, done)
	if err != nil && !errors.Is(err, ErrFull) {
		message.Txn.fail(err)
	}
	return err
}

func (p *Producer) take(message *Outgoing, done func(Receipt, error)) error {
	switch {
	case p.link.ended != nil:
		return p.link.ended
	case p.closing:
		return ErrClosed
	case p.full():
		return ErrFull
	}
	if p.prepare(message); message.Sequence < 0 || message.Sequence == math.MaxInt64 {
		return errors.New("the sequence id is out of range")
	}
	if !p.addToBatch(message) && !p.addAlone(message) {
		return fmt.Errorf("%w: a value of %d bytes, and the broker takes %d with its metadata", ErrTooLarge, len(message.Value), p.messageBytesMax)
	}
	p.nextSequence = max(p.nextSequence, message.Sequence+1)
	p.callbacks.Push(pendingMessage{sequence: message.Sequence, txn: message.Txn, done: done})
	if message.Txn != nil {
		message.Txn.pending++
	}
	if p.options.SendTimeout > 0 {
		p.sendTimer.Within(p.options.SendTimeout)
	}
	return nil
}

// SendWhenRoom is Send, but waits where that would refuse with ErrFull.
func (p *Producer) SendWhenRoom(t *env.Task, message Outgoing, done func(Receipt, error)) error {
	if err := p.WaitForRoom(t); err != nil {
		message.Txn.fail(err)
		return err
	}
	return p.Send(message, done)
}

func (p *Producer) full() bool { return p.pendingBytes+len(p.batch.body) >= p.options.PendingBytesMax }

func (p *Producer) partIn(txn *Txn) *participant {
	if txn == nil {
		return nil
	}
	if part := txn.partOf(p.link); part != nil {
		return part
	}
	return txn.join(p.link, "", func() {
		if txn.ending {
			p.sealSoon.Fire()
		}
		p.writeSoon.Fire()
	})
}

func (p *Producer) prepare(message *Outgoing) {
	txn := message.Txn
	for _, interceptor := range p.options.Interceptors {
		if interceptor.BeforeSend != nil {
			*message = interceptor.BeforeSend(*message)
		}
	}
	message.Txn = txn // Whatever an interceptor has made of it.
	if !message.HasSequence {
		message.Sequence = p.nextSequence
	}
	if message.DeliverAt == 0 && message.DeliverAfter > 0 {
		message.DeliverAt = p.env.Wall().Add(message.DeliverAfter)
	}
}

func (p *Producer) addToBatch(message *Outgoing) (taken bool) {
	if p.options.BatchMessagesMax == 0 || message.DeliverAt != 0 || len(message.ReplicateTo) > 0 || len(message.Value) > p.entryBytesMax() {
		return false
	}
	b, part := &p.batch, p.partIn(message.Txn)
	if message.Sequence <= b.last || part != b.part || p.options.BatchByKey && (!sameKey(b.key, message.Key) || !sameKey(b.orderingKey, message.OrderingKey)) {
		p.sealBatch()
	}
	if b.messages == 0 {
		b.begin(message, p.env.Now())
		b.part = part
	}
	member := wire.BatchMember{
		Value: message.Value, Key: message.Key, OrderingKey: message.OrderingKey,
		Sequence: message.Sequence, HasSequence: true, EventTime: int64(message.EventTime),
	}
	before := len(b.body)
	b.body = member.Append(b.body, message.Properties)
	if len(b.body)+len(b.keys)+len(p.name)+batchOverheadBytes > p.messageBytesMax {
		b.body = b.body[:before]
		return false
	}
	b.messages, b.last = b.messages+1, message.Sequence
	switch {
	case b.messages >= p.options.BatchMessagesMax || len(b.body) >= p.options.BatchBytesMax || p.full():
		p.sealBatch()
	case p.options.BatchDelay == 0:
		p.sealSoon.Fire()
	default:
		p.batchTimer.Within(p.options.BatchDelay)
	}
	return true
}

func sameKey(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func (b *openBatch) begin(message *Outgoing, now env.Instant) {
	if b.keys == nil {
		b.keys = []byte{} // An empty key is still a key.
	}
	b.keys = append(append(b.keys[:0], message.Key...), message.OrderingKey...)
	b.key, b.orderingKey, b.first, b.began = nil, nil, message.Sequence, now
	if message.Key != nil {
		b.key = b.keys[:len(message.Key)]
	}
	if message.OrderingKey != nil {
		b.orderingKey = b.keys[len(message.Key):]
	}
}

func (p *Producer) sealBatch() {
	b := &p.batch
	if b.messages == 0 {
		return
	}
	metadata, body := p.pack(b.first, b.body)
	metadata.IsBatch, metadata.Messages, metadata.HighestSequence = true, int32(b.messages), b.last
	metadata.Key, metadata.OrderingKey = b.key, b.orderingKey
	payload := p.encode(&metadata, nil, body)
	b.body, b.messages = b.body[:0], 0
	p.batchTimer.Stop()
	p.enqueue(pendingEntry{payload: payload, part: b.part, first: b.first, last: b.last, messages: metadata.Messages, batched: true, began: b.began})
}

func (p *Producer) addAlone(message *Outgoing) (taken bool) {
	if len(message.Value) > max(ChunkedBytesMax, p.messageBytesMax) {
		return false
	}
	p.sealBatch()
	metadata, body := p.pack(message.Sequence, message.Value)
	metadata.Key, metadata.OrderingKey, metadata.ReplicateTo = message.Key, message.OrderingKey, message.ReplicateTo
	metadata.EventTime, metadata.DeliverAt = int64(message.EventTime), int64(message.DeliverAt)
	entry := pendingEntry{part: p.partIn(message.Txn), first: message.Sequence, last: message.Sequence, messages: 1, began: p.env.Now()}
	if len(body) <= p.entryBytesMax() {
		if entry.payload = p.encode(&metadata, message.Properties, body); len(entry.payload) <= p.messageBytesMax {
			p.enqueue(entry)
			return true
		}
	}
	return p.options.Chunking && p.addChunks(entry, metadata, message.Properties, body)
}

func (p *Producer) entryBytesMax() int {
	if p.options.Chunking && p.options.ChunkBytesMax > 0 {
		return min(p.options.ChunkBytesMax, p.messageBytesMax)
	}
	return p.messageBytesMax
}

func (p *Producer) addChunks(entry pendingEntry, metadata wire.Metadata, properties []wire.Property, body []byte) (taken bool) {
	// Name and sequence id may both come again, with other content.
	metadata.ChunkUUID = fmt.Appendf(nil, "%s-%d-%x", p.name, metadata.Sequence, p.env.Rand.Uint64())
	size := min(p.entryBytesMax(), p.messageBytesMax-len(wire.AppendPayload(nil, &metadata, properties, nil))-chunkOverheadBytes)
	if size <= 0 || len(body) == 0 || len(body) > size*chunksMax {
		return false
	}
	metadata.Chunks, metadata.ChunkedBytes = int32((len(body)+size-1)/size), int32(len(body))
	for entry.chunk, entry.messages = true, 0; len(body) > 0; metadata.ChunkID++ {
		part := body[:min(size, len(body))]
		if body = body[len(part):]; len(body) == 0 {
			entry.messages = 1
		}
		entry.payload = p.encode(&metadata, properties, part)
		p.enqueue(entry)
	}
	return true
}

// pack leaves a body as it is if compression does not shrink it.
func (p *Producer) pack(sequence wire.SequenceID, body []byte) (wire.Metadata, []byte) {
	metadata := wire.Metadata{ProducerName: p.name, Sequence: sequence, PublishTime: int64(p.env.Wall()), UncompressedBytes: uint32(len(body))}
	metadata.SchemaVersion = p.schemaVersion
	if packed, err := p.compressor.Compress(p.options.Compression, body); err == nil && len(packed) > 0 && len(packed) < len(body) {
		metadata.Compression, body = p.options.Compression, packed
	}
	return metadata, body
}

// encode guesses the room for the metadata from the previous entry. A wrong guess costs one copy.
func (p *Producer) encode(metadata *wire.Metadata, properties []wire.Property, body []byte) []byte {
	buffer := p.link.client.spares.take(len(body) + cmp.Or(p.overheadBytes, len(p.name)+batchOverheadBytes))
	payload := wire.AppendPayload(buffer, metadata, properties, body)
	p.overheadBytes = len(payload) - len(body)
	return payload
}

func (p *Producer) enqueue(entry pendingEntry) {
	p.pendingBytes += len(entry.payload)
	p.entries.Push(entry)
	p.writeSoon.Fire()
}
