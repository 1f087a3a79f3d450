package rest

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/topic"
	"geminga/impl/wire"
)

func inspectionRoutes() []route {
	return []route{
		{http.MethodGet, "{T}/lastMessageId", getLastMessageID},
		{http.MethodGet, "{T}/messageid/{millis}", getMessageIDAt},
		{http.MethodGet, "{T}/examinemessage", examine},
		{http.MethodGet, "{T}/internalStats", getInternalStats},
		{http.MethodGet, "{T}/partitioned-internalStats", getPartitionedInternalStats},
		{http.MethodGet, "{T}/internal-info", getInternalInfo},
	}
}

func getLastMessageID(c *call) (reply, error) {
	last, err := c.admin.LastMessage(c.task, c.topic)
	return asJSON(struct {
		messageIDBody
		Member int32 `json:"batchIndex"`
	}{newMessageIDBody(c.topic, last.ID), last.BatchIndex}), err
}

func getMessageIDAt(c *call) (reply, error) {
	at, err := c.pathNumber("millis")
	if err != nil {
		return nil, err
	}
	id, err := c.admin.MessageIDAt(c.task, c.topic, env.WallTime(at))
	return asJSON(newMessageIDBody(c.topic, id)), err
}

func examine(c *call) (reply, error) {
	position, err := parseNumber(cmp.Or(c.query.Get("messagePosition"), "1"))
	if err != nil {
		return nil, err
	}
	var found topic.Peeked
	switch strings.ToLower(c.query.Get("initialPosition")) {
	case "earliest":
		found, err = c.admin.Peek(c.task, c.topic, "", int64(position))
	case "latest", "":
		found, err = c.admin.PeekFromEnd(c.task, c.topic, int64(position))
	default:
		err = invalidf("initialPosition must be earliest or latest")
	}
	return asEntry(found.ID, found.Entry), err
}

type ledgerBody struct {
	ID      int64 `json:"ledgerId"`
	Entries int64 `json:"entries"`
	Bytes   int64 `json:"size"`
}

func ledgersOf(layout *topic.Layout) []ledgerBody {
	ledgers := make([]ledgerBody, len(layout.Ledgers))
	for i, ledger := range layout.Ledgers {
		ledgers[i] = ledgerBody{ID: int64(ledger.ID), Entries: ledger.Entries, Bytes: ledger.Bytes}
	}
	return ledgers
}

type internalStatsBody struct {
	Added          int64                 `json:"entriesAddedCounter"`
	Entries        int64                 `json:"numberOfEntries"`
	Bytes          int64                 `json:"totalSize"`
	CurrentEntries int64                 `json:"currentLedgerEntries"`
	CurrentBytes   int64                 `json:"currentLedgerSize"`
	LastOpened     string                `json:"lastLedgerCreatedTimestamp,omitempty"`
	Pending        int64                 `json:"pendingAddEntriesCount"`
	Last           string                `json:"lastConfirmedEntry"`
	State          string                `json:"state"`
	Ledgers        []ledgerBody          `json:"ledgers"`
	Cursors        map[string]cursorBody `json:"cursors"`
}

type cursorBody struct {
	MarkDelete string `json:"markDeletePosition"`
	Read       string `json:"readPosition"`
	Consumed   int64  `json:"messagesConsumedCounter"`
	Considered int64  `json:"numberOfEntriesSinceFirstNotAckedMessage"`
	Acked      string `json:"individuallyDeletedMessages"`
	Ranges     int    `json:"totalNonContiguousDeletedMessagesRange"`
	Active     bool   `json:"active"`
}

func internalStatsOf(a *broker.Admin, t *env.Task, name wire.Topic) (internalStatsBody, error) {
	layout, err := a.Layout(t, name)
	body := internalStatsBody{
		Added: layout.Added, Pending: layout.Pending, Last: layout.Last.String(), State: "ClosedLedger",
		Ledgers: ledgersOf(&layout), Cursors: map[string]cursorBody{},
	}
	for _, ledger := range layout.Ledgers {
		body.Entries, body.Bytes, body.LastOpened = body.Entries+ledger.Entries, body.Bytes+ledger.Bytes, formatTime(ledger.Opened)
		if ledger.Open {
			body.State, body.CurrentEntries, body.CurrentBytes = "LedgerOpened", ledger.Entries, ledger.Bytes
		}
	}
	if layout.Terminated {
		body.State = "Terminated"
	}
	for _, cursor := range layout.Cursors {
		ranges := make([]string, len(cursor.Acked))
		for i, acked := range cursor.Acked {
			ranges[i] = fmt.Sprintf("(%s..%s]", acked.After, acked.Through)
		}
		body.Cursors[cursor.Name] = cursorBody{
			MarkDelete: cursor.MarkDelete.String(), Read: cursor.Read.String(), Consumed: cursor.Consumed, Considered: cursor.Considered,
			Acked: "[" + strings.Join(ranges, ",") + "]", Ranges: len(ranges), Active: cursor.Active,
		}
	}
	return body, err
}

func getInternalStats(c *call) (reply, error) {
	body, err := internalStatsOf(c.admin, c.task, c.topic)
	return asJSON(body), err
}

func getPartitionedInternalStats(c *call) (reply, error) {
	described, err := c.describePartitioned()
	return c.offLoop(func() (reply, error) {
		each, err := byPartition(c, described.Partitions, "internalStats", internalStatsOf)
		return asJSON(struct {
			Metadata   partitionsBody               `json:"metadata"`
			Partitions map[string]internalStatsBody `json:"partitions"`
		}{partitionsBody{Partitions: number(described.Partitions), Properties: described.Properties}, each}), err
	}), err
}

// byPartition gets what one route says of each partition. It runs off the loop.
func byPartition[Body any](c *call, partitions int, route string, run func(*broker.Admin, *env.Task, wire.Topic) (Body, error)) (map[string]Body, error) {
	each := map[string]Body{}
	gathered := gather(&each)
	defer gathered.release()
	for _, partition := range broker.Members(c.topic, partitions) {
		part := shareOf(c, partition, run)
		part.target = pathOf(partition) + "/" + route
		body, err := part.ask(c)
		if err != nil {
			return nil, err
		}
		each[partition.String()] = body
		if err := gathered.grew(weigh(body)); err != nil {
			return nil, err
		}
	}
	return each, nil
}

type positionBody struct {
	Ledger int64 `json:"ledgerId"`
	Entry  int64 `json:"entryId"`
}

type rangeBody struct {
	After   positionBody `json:"from"`
	Through positionBody `json:"to"`
}

type cursorInfoBody struct {
	MarkDelete positionBody `json:"markDelete"`
	Acked      []rangeBody  `json:"individualDeletedMessages"`
}

type internalInfoBody struct {
	Epoch      env.Revision              `json:"version"`
	Ledgers    []ledgerBody              `json:"ledgers"`
	Terminated *positionBody             `json:"terminatedPosition,omitempty"`
	Cursors    map[string]cursorInfoBody `json:"cursors"`
}

func internalInfoOf(a *broker.Admin, t *env.Task, name wire.Topic) (internalInfoBody, error) {
	layout, err := a.Layout(t, name)
	body := internalInfoBody{Epoch: layout.Epoch, Ledgers: ledgersOf(&layout), Cursors: map[string]cursorInfoBody{}}
	if layout.Terminated {
		body.Terminated = new(positionBody(layout.Last))
	}
	for _, cursor := range layout.Cursors {
		ranges := make([]rangeBody, len(cursor.Acked))
		for i, acked := range cursor.Acked {
			ranges[i] = rangeBody{After: positionBody(acked.After), Through: positionBody(acked.Through)}
		}
		body.Cursors[cursor.Name] = cursorInfoBody{MarkDelete: positionBody(cursor.MarkDelete), Acked: ranges}
	}
	return body, err
}

func getInternalInfo(c *call) (reply, error) {
	described, err := c.admin.Describe(c.task, c.topic, false)
	if err == nil && described.Partitions == 0 {
		body, err := internalInfoOf(c.admin, c.task, c.topic)
		return asJSON(body), err
	}
	return c.offLoop(func() (reply, error) {
		each, err := byPartition(c, described.Partitions, "internal-info", internalInfoOf)
		return asJSON(map[string]map[string]internalInfoBody{"partitions": each}), err
	}), err
}
