package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// AnswerTimeMax is how long a request may go unanswered once faults have stopped. It is below the
// time after which clients give up, which would hide the silence.
const AnswerTimeMax = 20 * time.Second

// Seq numbers the events of a history from 1, in real-time order. Zero means no event.
type Seq int32

// Never comes after every event.
const Never Seq = math.MaxInt32

// AttachmentID numbers the attachments of a history from 1. Zero means none.
type AttachmentID int32

// Digest is a hash of an entry's bytes, metadata included. Workloads make all entries different,
// so two sends with one digest are copies of the same entry.
type Digest uint64

// Position is an entry's place in its topic. Positions ascend, with gaps.
type Position struct{ Ledger, Entry int64 }

// Compare orders positions.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Ledger, other.Ledger), cmp.Compare(p.Entry, other.Entry))
}

// NamesEntry is false for a position that only marks a boundary, such as (-1,-1).
func (p Position) NamesEntry() bool { return p.Ledger >= 0 && p.Entry >= 0 }

func (p Position) String() string { return fmt.Sprintf("(%d,%d)", p.Ledger, p.Entry) }

// History is all that the clients of one run saw. The zero value is empty.
//
// The checkers rely on these promises from whoever makes one:
//   - Event.Time comes from one true clock, and Skew events bound the brokers' errors against it.
//   - Every entry, and every message in one, differs from all others, but for resends. A batch has
//     at most 64 messages. A producer name has one user at a time on a topic.
//   - Every Send and Deliver has its Content defined.
//   - Every setting that is not off has a Configure event, broker-wide defaults included.
//   - Topics are not deleted, and no operator moves a cursor.
//   - A subscription is durable or not for the whole run, and so are its consumers' Role and
//     OutOfOrder. A reader that reconnects may keep its name.
//   - Between Healed and Audited, once every delayed message is due, each durable subscription that
//     exists is given consumers that cover all slots, and that take and ack all that it has. Readers
//     that are still attached then are given permits to reach the end too.
//   - An entry is sent in one transaction or in none, and so are all its copies. A workload that tries
//     again in a new transaction makes a new entry.
//   - Outcomes of transactions are kept for longer than the run. Every transaction's timeout has
//     passed, with time to abort it, before the final reads begin. Then each transaction whose Begin
//     was confirmed gets an AskStatus, without which the checkers can demand less.
//
// Nothing else is needed: seeks, unsubscribes and changes of settings may race and may go unanswered,
// though the checkers can demand less while they do.
type History struct {
	Attachments []Attachment
	Events      []Event
	Contents    map[Digest]*Content
	Txns        []TxnName // By TxnID, from 1.
	Bank        Bank
	// Unfinished says what each script was still waiting for when the run ended.
	Unfinished []string

	txnIDs map[TxnName]TxnID
}

// Txn numbers a transaction. The same name always gets the same number.
func (h *History) Txn(name TxnName) TxnID {
	if h.txnIDs[name] == 0 {
		if h.txnIDs == nil {
			h.txnIDs = map[TxnName]TxnID{}
		}
		h.Txns = append(h.Txns, name)
		h.txnIDs[name] = TxnID(len(h.Txns))
	}
	return h.txnIDs[name]
}

// Defined reports whether the entry has been described, so that each is parsed only once.
func (h *History) Defined(entry Digest) bool { return h.Contents[entry] != nil }

// Define describes an entry that was sent or delivered.
func (h *History) Define(entry Digest, content Content) {
	if h.Contents == nil {
		h.Contents = map[Digest]*Content{}
	}
	h.Contents[entry] = &content
}

// Open adds an attachment. Its Attach event is the caller's to record.
func (h *History) Open(a Attachment) AttachmentID {
	h.Attachments = append(h.Attachments, a)
	return AttachmentID(len(h.Attachments))
}

// Record appends an event.
func (h *History) Record(e Event) Seq {
	if len(h.Events) == cap(h.Events) { // Left to append, a long history would be copied five times over.
		h.Events = slices.Grow(h.Events, 2*len(h.Events))
	}
	h.Events = append(h.Events, e)
	return Seq(len(h.Events))
}

// Event returns a recorded event.
func (h *History) Event(at Seq) *Event { return &h.Events[at-1] }

// Attachment returns an opened attachment.
func (h *History) Attachment(id AttachmentID) *Attachment { return &h.Attachments[id-1] }

// Text renders every event, one on a line.
func (h *History) Text() string {
	var text strings.Builder
	for i := range h.Events {
		text.WriteString(h.Describe(Seq(i+1)) + "\n")
	}
	return text.String()
}

// Describe renders one event for a person.
func (h *History) Describe(at Seq) string {
	e := h.Event(at)
	text := fmt.Sprintf("#%d at %.3fs: %s", at, e.Time.Seconds(), h.summary(e))
	if e.Txn != 0 {
		text += fmt.Sprintf(", transaction %v", h.Txns[e.Txn-1])
	}
	if e.Attachment == 0 {
		return text
	}
	a := h.Attachment(e.Attachment)
	return fmt.Sprintf("%s [attachment %d: %s, %s, via %s]", text, e.Attachment, a.Name, a.Client, a.Broker)
}

func (h *History) summary(e *Event) string {
	switch e.Kind {
	case Send:
		return fmt.Sprintf("send of entry %016x%v", e.Digest, h.Contents[e.Digest])
	case Deliver:
		return fmt.Sprintf("delivery of entry %016x%v at %v%v", e.Digest, h.Contents[e.Digest], e.Position, e.Unacked)
	case Grant:
		return fmt.Sprintf("grant of %d permits", e.Count)
	case AckOne, AckThrough, RedeliverOne:
		return fmt.Sprintf("%v of %v%v", e.Kind, e.Position, e.Unacked)
	case Seek:
		return fmt.Sprintf("seek to %v%v", e.Position, e.Unacked)
	case SeekTime:
		return fmt.Sprintf("seek to %.3fs", e.Span.Seconds())
	case Configure:
		return fmt.Sprintf("change of %v to %d", e.Setting, e.Value)
	case Begin:
		return fmt.Sprintf("begin with a timeout of %v", e.Span)
	case Skew:
		return fmt.Sprintf("clocks off by up to %v", e.Span)
	case Refused:
		return fmt.Sprintf("refusal of %v #%d: %q", h.Event(e.Call).Kind, e.Call, e.Text)
	case Garbled:
		return fmt.Sprintf("%v: %q", e.Kind, e.Text)
	case Confirmed:
		text := fmt.Sprintf("confirmation of %v #%d", h.Event(e.Call).Kind, e.Call)
		switch h.Event(e.Call).Kind {
		case Send:
			text += fmt.Sprintf(" at %v", e.Position)
		case Attach:
			if h.Attachment(e.Attachment).Role == Producer {
				text += fmt.Sprintf(": last sequence id %d", e.Value)
			}
		case AskStatus:
			text += fmt.Sprintf(": %v", e.Status)
		case AskLast:
			text += fmt.Sprintf(": last %v, mark-delete %v", e.Position, e.MarkDelete)
		}
		return text
	default:
		return e.Kind.String()
	}
}
