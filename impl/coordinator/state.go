package coordinator

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"geminga/impl/bitmap"
	"geminga/impl/env"
	"geminga/impl/format"
	"geminga/impl/journal"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// The kinds of record in a coordinator's journal. Subject is the low half of a transaction's id. The
// numbers are stored: never reuse one.
const (
	// kindBegin opens it for the role in Data, at the time in Offset, with Value as its timeout in milliseconds.
	kindBegin = 1
	// kindAdd registers the topic in Data, which a zero byte and a subscription may follow.
	kindAdd    = 2
	kindCommit = 3
	kindAbort  = 4
	// kindFinish says that every participant has made the decision durable.
	kindFinish = 5
	// kindMilestone says that all transactions below Subject had finished by the time in Value.
	kindMilestone = 6
	// kindForget drops the outcomes below Subject.
	kindForget = 7
	// kindOutcomes is only in snapshots: Subject is the next id, and Data the bitmap of the committed.
	kindOutcomes = 64
)

// number is the low half of a transaction's id.
type number uint64

// Part is a topic that a transaction sends to or, with a subscription, acks on.
type Part struct {
	Topic        string // As the client spelled it.
	Subscription string
}

func (p Part) encode() []byte {
	if p.Subscription == "" {
		return []byte(p.Topic)
	}
	return []byte(p.Topic + "\x00" + p.Subscription) // A topic's name has no control characters.
}

// bytes is what it counts against Config.PartBytesMax: its names, and about what else it takes.
func (p Part) bytes() int { return len(p.Topic) + len(p.Subscription) + 128 }

// transaction is one that has not finished.
type transaction struct {
	number  number
	role    string
	opened  env.WallTime
	timeout time.Duration
	status  pb.TxnStatus
	parts   []Part
	// topics are the participants. Each is told once, for its sends and its acks together.
	topics []wire.Topic
	// These find one among thousands.
	hasPart  map[Part]bool
	hasTopic map[wire.Topic]bool

	expiry   *env.Timer
	finished env.Signal
}

type milestone struct {
	below number
	time  env.WallTime
}

// state is all that a coordinator must remember. A finished transaction costs at most one bit.
type state struct {
	next       number
	live       btree.Map[number, *transaction]
	heldBy     map[string]int // How many of those each role has.
	committed  roaring64.Bitmap
	forgotten  number // Outcomes below it are no longer kept.
	milestones []milestone

	// partBytes is the size of all live parts, and partBytesOf that of each role's.
	partBytes   int
	partBytesOf map[string]int
}

func newState() *state {
	return &state{next: 1, forgotten: 1, heldBy: map[string]int{}, partBytesOf: map[string]int{}}
}

func (s *state) countPart(role string, bytes int) {
	s.partBytes += bytes
	if s.partBytesOf[role] += bytes; s.partBytesOf[role] == 0 {
		delete(s.partBytesOf, role)
	}
}

func (s *state) status(n number) pb.TxnStatus {
	tx, live := s.live.Get(n)
	switch {
	case live:
		return tx.status
	case n < s.forgotten || n >= s.next:
		return pb.TxnStatus_TxnUnknown
	case s.committed.Contains(uint64(n)):
		return pb.TxnStatus_TxnCommitted
	default:
		return pb.TxnStatus_TxnAborted
	}
}

func (s *state) apply(r journal.Record) error {
	n := number(r.Subject)
	switch r.Kind {
	case kindBegin:
		s.next = max(s.next, n+1)
		s.heldBy[string(r.Data)]++
		s.live.Set(n, &transaction{
			number: n, role: string(r.Data), status: pb.TxnStatus_TxnOpen,
			opened: env.WallTime(r.Offset), timeout: time.Duration(r.Value) * time.Millisecond,
			hasPart: map[Part]bool{}, hasTopic: map[wire.Topic]bool{},
		})
	case kindMilestone:
		s.milestones = append(s.milestones, milestone{below: n, time: env.WallTime(r.Value)})
	case kindForget:
		s.forgotten = n
		s.committed.RemoveRange(0, uint64(n))
		s.milestones = slices.DeleteFunc(s.milestones, func(m milestone) bool { return m.below <= n })
	case kindOutcomes:
		s.next = n
		return bitmap.Decode(&s.committed, r.Data)
	case kindAdd, kindCommit, kindAbort, kindFinish:
		tx, live := s.live.Get(n)
		if !live {
			return fmt.Errorf("coordinator record of kind %d names transaction %d, which is not under way", r.Kind, n)
		}
		return s.applyTo(tx, r)
	default:
		return format.RefusePart("a coordinator's record", fmt.Sprintf("kind %d", r.Kind))
	}
	return nil
}

func (s *state) applyTo(tx *transaction, r journal.Record) error {
	switch r.Kind {
	case kindAdd:
		spelled, subscription, _ := bytes.Cut(r.Data, []byte{0})
		topic, err := wire.ParseTopic(string(spelled))
		if err != nil {
			return err
		}
		part := Part{Topic: string(spelled), Subscription: string(subscription)}
		tx.parts, tx.hasPart[part] = append(tx.parts, part), true
		s.countPart(tx.role, part.bytes())
		if !tx.hasTopic[topic] {
			tx.topics, tx.hasTopic[topic] = append(tx.topics, topic), true
		}
	case kindCommit:
		tx.status = pb.TxnStatus_TxnCommitting
	case kindAbort:
		tx.status = pb.TxnStatus_TxnAborting
	case kindFinish:
		s.live.Delete(tx.number)
		for _, part := range tx.parts {
			s.countPart(tx.role, -part.bytes())
		}
		if s.heldBy[tx.role]--; s.heldBy[tx.role] == 0 {
			delete(s.heldBy, tx.role)
		}
		if tx.status == pb.TxnStatus_TxnCommitting {
			s.committed.Add(uint64(tx.number))
			tx.status = pb.TxnStatus_TxnCommitted
		} else {
			tx.status = pb.TxnStatus_TxnAborted
		}
	}
	return nil
}

func (s *state) snapshot() (records []byte) {
	add := func(r journal.Record) { records = r.AppendTo(records) }
	add(journal.Record{Kind: kindOutcomes, Subject: uint64(s.next), Data: bitmap.Encode(&s.committed)})
	add(journal.Record{Kind: kindForget, Subject: uint64(s.forgotten)})
	for _, m := range s.milestones {
		add(journal.Record{Kind: kindMilestone, Subject: uint64(m.below), Value: int64(m.time)})
	}
	for n, tx := range s.live.Scan {
		add(beginRecord(n, tx.role, tx.opened, tx.timeout))
		for _, part := range tx.parts {
			add(journal.Record{Kind: kindAdd, Subject: uint64(n), Data: part.encode()})
		}
		if tx.status != pb.TxnStatus_TxnOpen {
			add(decisionRecord(n, tx.status == pb.TxnStatus_TxnCommitting))
		}
	}
	return records
}

func beginRecord(n number, role string, opened env.WallTime, timeout time.Duration) journal.Record {
	return journal.Record{Kind: kindBegin, Subject: uint64(n), Offset: int64(opened), Value: timeout.Milliseconds(), Data: []byte(role)}
}

func decisionRecord(n number, commit bool) journal.Record {
	if commit {
		return journal.Record{Kind: kindCommit, Subject: uint64(n)}
	}
	return journal.Record{Kind: kindAbort, Subject: uint64(n)}
}
