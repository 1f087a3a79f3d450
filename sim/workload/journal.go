package workload

import (
	"encoding/base64"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/murmur3"

	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/model"
)

const slots = 1 << 16

// journal is the history that all the clients of a run append to.
type journal struct {
	history      model.History
	clock        func() env.WallTime
	epoch        env.WallTime
	decompressor wire.Decompressor
	recorders    []*recorder
}

// expectsAnswers reports whether an open attachment has a request that is not answered yet.
func (j *journal) expectsAnswers() bool {
	return slices.ContainsFunc(j.recorders, func(r *recorder) bool {
		return slices.ContainsFunc(r.taps, func(t *tap) bool { return t.decoder.expectsAnswers() })
	})
}

func newJournal(clock func() env.WallTime) *journal { return &journal{clock: clock, epoch: clock()} }

// since puts a wall time on the history's scale.
func (j *journal) since(at env.WallTime) time.Duration {
	return time.Duration(at-j.epoch) * time.Millisecond
}

func (j *journal) record(e model.Event) model.Seq {
	e.Time = j.since(j.clock())
	return j.history.Record(e)
}

func (j *journal) openOperator(scope string) model.AttachmentID {
	return j.history.Open(model.Attachment{Role: model.Operator, Client: "operator", Topic: scope, Name: scope})
}

// configure records the start of a change. Call confirm when it has succeeded.
func (j *journal) configure(scope string, from, to Settings) (confirm func()) {
	var calls []model.Seq
	operator := j.openOperator(scope)
	for setting, value := range to {
		if value != from[setting] {
			calls = append(calls, j.record(model.Event{Kind: model.Configure, Attachment: operator, Setting: model.Setting(setting), Value: value}))
		}
	}
	return func() {
		for _, call := range calls {
			j.record(model.Event{Kind: model.Confirmed, Attachment: operator, Call: call})
		}
	}
}

// entryEvent digests the producer's own bytes, without what a broker may put before them.
func (j *journal) entryEvent(kind model.Kind, data []byte) (model.Event, error) {
	payload, err := wire.SplitPayload(data)
	if err != nil {
		return model.Event{}, err
	}
	if err := payload.Verify(); err != nil {
		return model.Event{}, err
	}
	digest := model.Digest(31*xxhash.Sum64(payload.Metadata) + xxhash.Sum64(payload.Body))
	if !j.history.Defined(digest) {
		content, err := j.contentOf(&payload)
		if err != nil {
			return model.Event{}, err
		}
		j.history.Define(digest, content)
	}
	return model.Event{Kind: kind, Digest: digest, Count: int32(len(j.history.Contents[digest].Messages))}, nil
}

func (j *journal) contentOf(payload *wire.Payload) (content model.Content, err error) {
	var m wire.Metadata
	if err := m.Parse(payload.Metadata); err != nil {
		return content, err
	}
	content = model.Content{
		Producer: string(m.ProducerName), Published: j.since(env.WallTime(m.PublishTime)),
		Bytes: int32(len(payload.Metadata) + len(payload.Body)),
	}
	if content.Delayed = m.DeliverAt != 0; content.Delayed {
		content.Due = j.since(env.WallTime(m.DeliverAt))
	}
	if content.Slot, content.Keyed, err = slotOf(&m); err != nil {
		return content, err
	}
	body := payload.Body
	if m.Chunks > 1 { // A message is compressed before it is cut up.
		content.Chunk, content.Chunks, content.Whole = m.ChunkID, m.Chunks, model.Digest(xxhash.Sum64(m.ChunkUUID))
	} else if body, err = j.decompressor.Open(&m, body); err != nil {
		return content, err
	}
	content.Messages, err = messagesOf(&m, body)
	return content, err
}

// slotOf shares no code with the broker's, which it is there to check.
func slotOf(m *wire.Metadata) (slot model.Slot, keyed bool, err error) {
	key := m.OrderingKey
	if key == nil {
		if key = m.Key; key == nil {
			return 0, false, nil
		}
		if m.KeyIsBase64 {
			key, err = base64.StdEncoding.AppendDecode(nil, key)
		}
	}
	return model.Slot(murmur3.Sum32(key) % slots), true, err
}

func messagesOf(m *wire.Metadata, body []byte) (messages []model.Message, err error) {
	if !m.IsBatch {
		return []model.Message{{Sequence: int64(m.Sequence), Digest: model.Digest(xxhash.Sum64(body))}}, nil
	}
	var member wire.BatchMember
	for i := range m.Messages {
		if body, err = member.Parse(body); err != nil {
			return nil, err
		}
		if !member.HasSequence {
			member.Sequence = m.Sequence + wire.SequenceID(i)
		}
		messages = append(messages, model.Message{Sequence: int64(member.Sequence), Digest: model.Digest(xxhash.Sum64(member.Value))})
	}
	return messages, nil
}
