package topic

import (
	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/wire"
)

// ackedRangesMax bounds the ranges that describe one cursor.
const ackedRangesMax = 1000

// Layout is how a topic is stored. It shares nothing that changes.
type Layout struct {
	Epoch env.Revision
	// Added counts the entries ever confirmed, and Pending those that wait for it.
	Added, Pending int64
	Last           wire.MessageID
	Terminated     bool
	Ledgers        []log.LedgerSummary
	Cursors        []CursorLayout
}

// CursorLayout is where one subscription stands.
type CursorLayout struct {
	Name   string
	Active bool // It has consumers.
	// Read is the first entry that its dispatcher has not looked at.
	MarkDelete, Read wire.MessageID
	// Consumed counts the entries that it has acked or begun after, and Considered those between the two ids.
	Consumed, Considered int64
	Acked                []AckedRange
}

// AckedRange is the entries after one id, through another.
type AckedRange struct{ After, Through wire.MessageID }

// Layout counts as a use of the topic. It does not prove that this broker still owns it.
func (tp *Topic) Layout() Layout {
	tp.lastUsed = tp.Env.Now()
	end := tp.messages.End()
	layout := Layout{
		Epoch: tp.Guard.Revision, Added: int64(end), Pending: int64(tp.messages.Next() - end), Last: messageIDOf(tp.messages.PositionBefore(end)),
		Terminated: tp.journal.State.Terminated, Ledgers: tp.messages.Chain(),
	}
	for _, s := range tp.subscriptions.Scan {
		floor, read := s.Cursor.Floor(), s.Cursor.Floor()
		if s.dispatcher != nil {
			read = max(read, s.dispatcher.Next())
		}
		stands := CursorLayout{
			Name: s.Name, Active: s.dispatcher != nil, MarkDelete: s.markDelete(), Read: tp.idOrNext(read),
			Consumed: int64(end) - s.backlog(), Considered: int64(read - floor),
		}
		if read < tp.messages.Start() {
			stands.Read = s.idBefore(read)
			stands.Read.Entry++
		}
		for _, run := range s.Cursor.AckedRuns(ackedRangesMax) {
			stands.Acked = append(stands.Acked, AckedRange{After: s.idBefore(run.First), Through: s.idBefore(run.Last + 1)})
		}
		layout.Cursors = append(layout.Cursors, stands)
	}
	return layout
}
