package linearizability

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/anishathalye/porcupine"

	"geminga/model"
)

// Refutation is a set of operations for which porcupine found no order.
type Refutation interface {
	// WriteHTML writes porcupine's own page. Its times are the numbers of events. Porcupine takes some
	// descriptions for markup, so none holds a name or a payload.
	WriteHTML(to io.Writer) error
}

type refutation[State machine[State, Op], Op any] struct {
	start      State
	operations []operation[Op]
}

func refute[State machine[State, Op], Op any](start State, operations []operation[Op]) Refutation {
	return refutation[State, Op]{start, slices.Clone(operations)}
}

// illustrate gives a refutation to the violations that explain flags.
func (c *checker) illustrate(r Refutation, explain func()) {
	first := len(c.report.Violations)
	explain()
	for i := first; i < len(c.report.Violations); i++ {
		c.report.Violations[i].Refutation = r
	}
}

// refuteLog keeps the stretch of a log around its conflict, unless that is too long to draw.
func refuteLog(operations []operation[logStep]) Refutation {
	const margin = 3
	over, latest := conflict(operations)
	first, end := max(latest.op.turn-margin, 0), min(over.op.turn+1+margin, len(operations))
	if end-first > windowOperations {
		return nil
	}
	var log model.Log
	for _, o := range operations[:first] {
		log, _ = log.Step(o.op.LogOp)
	}
	return refute(logSearch{log, first}, operations[first:end])
}

func (r refutation[State, Op]) WriteHTML(to io.Writer) error {
	judge := porcupine.Model{
		Init: func() any { return r.start },
		Step: func(state, input, _ any) (bool, any) {
			next, legal := state.(State).Step(input.(operation[Op]).op)
			return legal, next
		},
		DescribeState: caption,
		DescribeOperation: func(input, _ any) string {
			o := input.(operation[Op])
			if o.reply == model.Never {
				return fmt.Sprintf("%s (from #%d)", caption(o.op), o.call)
			}
			return fmt.Sprintf("%s (#%d to #%d)", caption(o.op), o.call, o.reply)
		},
	}
	_, info := porcupine.CheckOperationsVerbose(judge, inRows(r.operations), 0)
	return porcupine.Visualize(judge, info, to)
}

// inRows gives each operation the first row that is free, since porcupine draws a row for each client.
func inRows[Op any](operations []operation[Op]) (history []porcupine.Operation) {
	var busyUntil []model.Seq
	byCall := func(a, b operation[Op]) int { return cmp.Compare(a.call, b.call) }
	for _, o := range slices.SortedStableFunc(slices.Values(operations), byCall) {
		row := slices.IndexFunc(busyUntil, func(end model.Seq) bool { return end < o.call })
		if row < 0 {
			row, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		busyUntil[row] = o.reply
		history = append(history, porcupine.Operation{ClientId: row, Input: o, Call: int64(o.call), Return: int64(o.reply)})
	}
	return history
}

// caption names a state or an operation of any of the models.
func caption(thing any) string {
	switch v := thing.(type) {
	case logSearch:
		return fmt.Sprintf("%d entries", v.log.Length)
	case logStep:
		return fmt.Sprintf("%s entry %d", [...]string{model.LogAppend: "append", model.LogRead: "read", model.LogLast: "last is"}[v.Action], v.Entry)
	case model.AckState:
		return [...]string{model.Unacked: "unacked", model.MaybeAcked: "perhaps acked", model.Acked: "acked"}[v]
	case model.CursorOp:
		return [...]string{
			model.AckUnconfirmed: "ack, unconfirmed", model.AckConfirmed: "ack, confirmed",
			model.AttachAndReceive: "attach, and receive it", model.AttachAndPass: "attach, and pass it by",
			model.MoveBeyond: "move beyond it", model.MoveBefore: "move before it",
			model.MoveBeforeUnconfirmed: "move before it, unconfirmed", model.MoveEitherSide: "move to either side",
		}[v]
	case model.Decision:
		return [...]string{model.Pending: "undecided", model.ToCommit: "committed", model.ToAbort: "aborted"}[v]
	case model.TxnOp:
		return [...]string{
			model.CommitUnconfirmed: "commit, unconfirmed", model.AbortUnconfirmed: "abort or timeout, unconfirmed",
			model.CommitConfirmed: "commit, confirmed", model.AbortConfirmed: "abort, confirmed",
			model.SeenOpen: "seen open", model.SeenDecided: "seen decided", model.SeenCommitted: "seen committed",
			model.SeenAborted: "seen aborted", model.SeenUnknown: "seen unknown",
		}[v]
	default:
		return fmt.Sprintf("%T", thing)
	}
}
