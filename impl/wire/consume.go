package wire

import (
	"slices"

	"geminga/impl/wire/pb"
)

// AckSet says which members of a batch are still unacked: bit i%64 of word i/64 is set for member
// i. Missing words are zero. An empty set stands for the entry as a whole.
type AckSet []uint64

// Has reports whether a member's bit is set.
func (s AckSet) Has(member int) bool { return member/64 < len(s) && s[member/64]>>(member%64)&1 == 1 }

// Flow is the FLOW command. Permits count messages, not entries.
type Flow struct {
	Consumer ConsumerID
	Permits  uint32
}

// Parse overwrites w with the frame's command.
func (w *Flow) Parse(frame Frame) error {
	*w = Flow{}
	f := frame.walk(pb.BaseCommand_FLOW)
	for f.next() {
		switch f.number {
		case 1:
			w.Consumer = ConsumerID(f.varint())
		case 2:
			w.Permits = uint32(f.varint())
		}
	}
	return f.finish("FLOW", field1|field2)
}

// Append appends the whole frame.
func (w *Flow) Append(dst []byte) []byte {
	dst, frame := beginFrame(dst, pb.BaseCommand_FLOW)
	dst = appendVarint(dst, 1, uint64(w.Consumer))
	dst = appendVarint(dst, 2, uint64(w.Permits))
	return frame.end(dst, 0)
}

// Message is the MESSAGE command: one entry for a consumer.
type Message struct {
	Consumer        ConsumerID
	ID              MessageID
	Partition       int32 // NoPartition if the topic is not a partition.
	RedeliveryCount uint32
	AckSet          AckSet // The members to deliver; empty for all.
	Epoch           uint64
	HasEpoch        bool
}

// Parse overwrites m with the frame's command, reusing the memory of its ack set.
func (m *Message) Parse(frame Frame) error {
	*m = Message{AckSet: m.AckSet[:0]}
	f := frame.walk(pb.BaseCommand_MESSAGE)
	for f.next() {
		switch f.number {
		case 1:
			m.Consumer = ConsumerID(f.varint())
		case 2:
			var extra idExtras
			m.ID = f.messageID(&extra)
			m.Partition = extra.partition
		case 3:
			m.RedeliveryCount = uint32(f.varint())
		case 4:
			m.AckSet = f.words(m.AckSet)
		case 5:
			m.Epoch, m.HasEpoch = f.varint(), true
		}
	}
	return f.finish("MESSAGE", field1|field2)
}

// AppendHeader appends the frame up to its payload, which the caller writes next.
func (m *Message) AppendHeader(dst []byte, payloadBytes int) []byte {
	dst, frame := beginFrame(dst, pb.BaseCommand_MESSAGE)
	dst = appendVarint(dst, 1, uint64(m.Consumer))
	dst, id := beginNested(dst, 2)
	dst = endNested(appendVarint(appendPosition(dst, m.ID), 3, uint64(m.Partition)), id)
	dst = appendNonZero(dst, 3, uint64(m.RedeliveryCount))
	dst = appendWords(dst, 4, m.AckSet)
	if m.HasEpoch {
		dst = appendVarint(dst, 5, m.Epoch)
	}
	return frame.end(dst, payloadBytes)
}

// Ack is the ACK command. It wants an AckResponse if it has a request id.
type Ack struct {
	Consumer   ConsumerID
	Cumulative bool
	IDs        []AckID
	Txn        TxnID
	HasTxn     bool
	Request    RequestID
	HasRequest bool
}

// AckID is an entry that is acked, whole or in part.
type AckID struct {
	ID        MessageID
	AckSet    AckSet // The members that stay unacked.
	BatchSize int32  // Zero if the client gave none.
}

// Parse overwrites a with the frame's command, reusing the memory of its ids and their ack sets.
func (a *Ack) Parse(frame Frame) error {
	*a = Ack{IDs: a.IDs[:0]}
	f := frame.walk(pb.BaseCommand_ACK)
	for f.next() {
		switch f.number {
		case 1:
			a.Consumer = ConsumerID(f.varint())
		case 2:
			kind := pb.CommandAck_AckType(f.varint())
			a.Cumulative = kind == pb.CommandAck_Cumulative
			f.expect(a.Cumulative || kind == pb.CommandAck_Individual)
		case 3:
			a.IDs = slices.Grow(a.IDs, 1)[:len(a.IDs)+1]
			slot := &a.IDs[len(a.IDs)-1]
			extra := idExtras{ackSet: slot.AckSet[:0]}
			slot.ID = f.messageID(&extra)
			slot.AckSet, slot.BatchSize = extra.ackSet, extra.batchSize
		case 6:
			a.Txn.Least, a.HasTxn = f.varint(), true
		case 7:
			a.Txn.Most, a.HasTxn = f.varint(), true
		case 8:
			a.Request, a.HasRequest = RequestID(f.varint()), true
		}
	}
	return f.finish("ACK", field1|field2)
}

// Append appends the whole frame.
func (a *Ack) Append(dst []byte) []byte {
	kind := pb.CommandAck_Individual
	if a.Cumulative {
		kind = pb.CommandAck_Cumulative
	}
	dst, frame := beginFrame(dst, pb.BaseCommand_ACK)
	dst = appendVarint(dst, 1, uint64(a.Consumer))
	dst = appendVarint(dst, 2, uint64(kind))
	for _, acked := range a.IDs {
		var id int
		dst, id = beginNested(dst, 3)
		dst = appendWords(appendPosition(dst, acked.ID), 5, acked.AckSet)
		dst = endNested(appendNonZero(dst, 6, uint64(acked.BatchSize)), id)
	}
	if a.HasTxn {
		dst = appendTxn(dst, 6, a.Txn)
	}
	if a.HasRequest {
		dst = appendVarint(dst, 8, uint64(a.Request))
	}
	return frame.end(dst, 0)
}

// Redeliver is the REDELIVER_UNACKNOWLEDGED_MESSAGES command. The official Go client may fill a frame with its ids.
type Redeliver struct {
	Consumer ConsumerID
	IDs      []MessageID // None stands for all that the consumer holds.
	Epoch    uint64
	HasEpoch bool
}

// Parse overwrites r with the frame's command.
func (r *Redeliver) Parse(frame Frame) error {
	*r = Redeliver{}
	var extra idExtras
	f := frame.walk(pb.BaseCommand_REDELIVER_UNACKNOWLEDGED_MESSAGES)
	for f.next() {
		switch f.number {
		case 1:
			r.Consumer = ConsumerID(f.varint())
		case 2:
			extra.ackSet = extra.ackSet[:0]
			r.IDs = append(r.IDs, f.messageID(&extra))
		case 3:
			r.Epoch, r.HasEpoch = f.varint(), true
		}
	}
	return f.finish("REDELIVER_UNACKNOWLEDGED_MESSAGES", field1)
}

// AckResponse is the ACK_RESPONSE command.
type AckResponse struct {
	Consumer ConsumerID
	Request  RequestID
	Txn      TxnID
	HasTxn   bool
	Err      *Error // Nil on success.
}

// Parse overwrites r with the frame's command.
func (r *AckResponse) Parse(frame Frame) error {
	*r = AckResponse{}
	var refusal Error
	refused := false
	f := frame.walk(pb.BaseCommand_ACK_RESPONSE)
	for f.next() {
		switch f.number {
		case 1:
			r.Consumer = ConsumerID(f.varint())
		case 2:
			r.Txn.Least, r.HasTxn = f.varint(), true
		case 3:
			r.Txn.Most, r.HasTxn = f.varint(), true
		case 4:
			refusal.Code, refused = pb.ServerError(f.varint()), true
		case 5:
			refusal.Message = string(f.bytes())
		case 6:
			r.Request = RequestID(f.varint())
		}
	}
	if refused || refusal.Message != "" {
		r.Err = new(refusal)
	}
	return f.finish("ACK_RESPONSE", field1)
}

// Append appends the whole frame.
func (r *AckResponse) Append(dst []byte) []byte {
	dst, frame := beginFrame(dst, pb.BaseCommand_ACK_RESPONSE)
	dst = appendVarint(dst, 1, uint64(r.Consumer))
	if r.HasTxn {
		dst = appendTxn(dst, 2, r.Txn)
	}
	if r.Err != nil {
		message := r.Err.Message
		if message == "" { // The official Go client takes an empty message for success.
			message = r.Err.Code.String()
		}
		dst = appendString(appendVarint(dst, 4, uint64(r.Err.Code)), 5, message)
	}
	dst = appendVarint(dst, 6, uint64(r.Request))
	return frame.end(dst, 0)
}
