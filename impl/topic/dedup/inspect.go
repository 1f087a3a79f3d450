package dedup

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"geminga/impl/topic/entry"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// The ids that a batch skips are stored with it, and stay in its producer's mark. They may take idsBytesFree,
// and idsPerBodyByte for each byte that was sent, so that a body which compresses well cannot claim much memory.
const (
	idsBytesFree   = 1 << 10
	idsPerBodyByte = 4
)

// Inspector finds the sequence ids of sends. The zero value is ready to use.
type Inspector struct {
	decompressor wire.Decompressor
	ids          []byte
}

// Inspect sets the header's first and last ids, and the ids between if the send skips any. Those
// are valid until the next call.
//
// Only Java says where a batch ends, so the batches of other clients are opened.
func (in *Inspector) Inspect(h *entry.Header, send *wire.Send, metadata *wire.Metadata, body []byte) error {
	s := &h.Sequences
	s.First, s.Last, s.IDs = send.Sequence, max(send.Sequence, send.HighestSequence), nil
	unbroken := s.First + wire.SequenceID(metadata.Messages) - 1
	if metadata.Messages == 1 || s.Last == unbroken {
		return nil
	}
	opened, err := in.decompressor.Open(metadata, body)
	if errors.Is(err, wire.ErrEncrypted) {
		s.Last = max(s.Last, unbroken)
		h.Flags |= entry.Guessed
		return nil
	}
	if err != nil {
		return err
	}
	if err = in.readMembers(s, metadata.Messages, opened); len(s.IDs) > idsBytesFree+idsPerBodyByte*len(body) {
		s.IDs = nil
		h.Flags |= entry.Guessed
	}
	return err
}

func (in *Inspector) readMembers(s *entry.Sequences, members int32, body []byte) (err error) {
	in.ids = in.ids[:0]
	skips := false
	var member wire.BatchMember
	for i := range wire.SequenceID(members) {
		if body, err = member.Parse(body); err != nil || !member.HasSequence {
			return err // A client that does not number members gives the whole batch one id.
		}
		skips = skips || member.Sequence != s.First+i
		s.Last = max(s.Last, member.Sequence)
		in.ids = binary.AppendVarint(in.ids, int64(member.Sequence-s.First))
	}
	if skips {
		s.IDs = in.ids
	}
	return nil
}

// Strip returns a new, uncompressed payload with only the members of a batch whose ids are above
// highest, and the first of those ids.
func (in *Inspector) Strip(payload *wire.Payload, metadata *wire.Metadata, highest wire.SequenceID) ([]byte, wire.SequenceID, error) {
	if !metadata.IsBatch {
		return nil, 0, errors.New("it claims several sequence ids, and is not a batch")
	}
	body, err := in.decompressor.Open(metadata, payload.Body)
	if err != nil {
		return nil, 0, err
	}
	var kept []byte
	var ids []wire.SequenceID
	for range metadata.Messages {
		var member wire.BatchMember
		rest, err := member.Parse(body)
		if err != nil {
			return nil, 0, err
		}
		if member.HasSequence && member.Sequence > highest {
			kept, ids = append(kept, body[:len(body)-len(rest)]...), append(ids, member.Sequence)
		}
		body = rest
	}
	if len(ids) == 0 {
		return nil, 0, errors.New("its members have no sequence ids of their own")
	}
	var outer pb.MessageMetadata
	if err := proto.Unmarshal(payload.Metadata, &outer); err != nil {
		return nil, 0, fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	outer.SequenceId, outer.NumMessagesInBatch = new(uint64(ids[0])), new(int32(len(ids)))
	outer.Compression, outer.UncompressedSize = nil, new(uint32(len(kept)))
	encoded, err := proto.Marshal(&outer)
	stripped := binary.BigEndian.AppendUint32(nil, uint32(len(encoded)))
	return append(append(stripped, encoded...), kept...), ids[0], err
}
