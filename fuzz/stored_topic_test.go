package fuzz

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"geminga/impl/bookie/protocol"
	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim"
)

const (
	victimNamespace = "public/victim"
	victimTopic     = "persistent://" + victimNamespace + "/victim"
)

var storedSettings = []string{"brokerDeduplicationEnabled=true", "managedLedgerMaxEntriesPerLedger=8"}

// A script edits what a standalone has stored for one topic: its metadata records, and the entries of its message log,
// state log, compacted view and coordinator, whose checksums are made right. The topic may be refused. The server
// must live, and serve another topic.
func FuzzStoredTopic(f *testing.F) {
	sound := storeVictim(f)
	f.Add([]byte{})
	for seed := range uint64(20) {
		f.Add(randomScript(seed, 1, 8))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		c := sim.NewCluster(t, sim.Options{Standalone: true, Settings: storedSettings, Seed: 1, Log: logIfVerbose(t)})
		c.PowerCut(standalone)
		sound.edited(t, script).install(t, c)
		requireAllocatesAtMost(t, 256<<20, func() {
			c.Restart(standalone)
			delivered := useVictim(c)
			if len(script) == 0 {
				require.Greater(t, delivered, 10, "the topic is not served even when it is sound")
			}
		})
		reader := c.Subscribe(bystandersTopic, "s")
		c.Publish(bystandersTopic, "served")
		require.Equal(t, []string{"served"}, reader.Receive(1))
	})
}

// stored is all that a standalone keeps.
type stored struct {
	files   []sealedFile
	records []env.KeyValue
}

func victimSubscription(consumer uint64, name string) *pb.CommandSubscribe {
	command := &pb.CommandSubscribe{
		Topic: new(victimTopic), Subscription: &name, SubType: pb.CommandSubscribe_Shared.Enum(), ConsumerId: &consumer, RequestId: &consumer,
		InitialPosition: pb.CommandSubscribe_Earliest.Enum(),
	}
	if name == "compacted" {
		command.SubType, command.ReadCompacted = pb.CommandSubscribe_Exclusive.Enum(), new(true)
	}
	return command
}

func victimProducer() *pb.CommandProducer {
	return &pb.CommandProducer{
		Topic: new(victimTopic), ProducerId: new(uint64(0)), RequestId: new(uint64(0)), ProducerName: new("p"),
		Schema: (&wire.Schema{Type: pb.Schema_Avro, Definition: []byte(`"int"`)}).Data("s"),
	}
}

// victimSend is a batch of two keys, with a gap in its sequence ids.
func victimSend(number int, send wire.Send, deliverAt int64) []byte {
	send.Sequence, send.Messages = wire.SequenceID(3*number), 2
	var body []byte
	for i := range 2 {
		member := wire.BatchMember{Key: []byte{byte(number * i)}, Value: []byte("v"), Sequence: send.Sequence + wire.SequenceID(2*i), HasSequence: true}
		body = member.Append(body, nil)
	}
	payload := wire.AppendPayload(nil, &wire.Metadata{ProducerName: []byte("p"), Sequence: send.Sequence, IsBatch: true, Messages: 2, DeliverAt: deliverAt}, nil, body)
	return append(send.AppendHeader(nil, len(payload)), payload...)
}

// storeVictim leaves a snapshot and later records of ack holes, marks, a delay, an aborted and an open transaction.
func storeVictim(f *testing.F) stored {
	c := sim.NewCluster(f, sim.Options{Standalone: true, Settings: storedSettings})
	c.Administer(standalone, "create the namespace", func(t *env.Task, a *broker.Admin) error {
		must(0, a.CreateNamespace(t, victimNamespace, broker.NamespaceOptions{}))
		return a.ChangeNamespacePolicies(t, victimNamespace, func(set *policy.Set) { set.TTL = new(time.Hour) })
	})
	for round := range 2 {
		writeRound(c, round)
		if round == 0 {
			c.Administer(standalone, "compact and unload", func(t *env.Task, a *broker.Admin) error {
				must(0, a.Compact(t, topicNamed(victimTopic)))
				t.Sleep(time.Second)
				return a.Unload(t, topicNamed(victimTopic))
			})
		}
	}
	c.PowerCut(standalone)
	return stored{files: filesOf(c.Machine(standalone).Disk()), records: c.Machine(standalone).Metadata().List("")}
}

func writeRound(c *sim.Cluster, round int) {
	r := c.Connect(standalone)
	defer r.Close()
	ask := func(command proto.Message, answer pb.BaseCommand_Type) sim.Reply {
		r.Send(command)
		return r.Expect(answer)
	}
	ask(victimSubscription(0, "shared"), pb.BaseCommand_SUCCESS)
	ask(victimProducer(), pb.BaseCommand_PRODUCER_SUCCESS)
	var ids []wire.MessageID
	publish := func(send wire.Send, deliverAt int64) {
		r.Write(victimSend(10*round+len(ids), send, deliverAt))
		ids = append(ids, wire.MessageIDOf(r.Expect(pb.BaseCommand_SEND_RECEIPT).SendReceipt.MessageId))
	}
	for _, deliverAt := range []int64{0, 0, 0, 0, int64(c.Wall()) + 60_000} {
		publish(wire.Send{}, deliverAt)
	}
	begun := ask(&pb.CommandNewTxn{RequestId: new(uint64(1))}, pb.BaseCommand_NEW_TXN_RESPONSE).NewTxnResponse
	txn := wire.TxnID{Least: begun.GetTxnidLeastBits()}
	publish(wire.Send{Txn: txn, HasTxn: true}, 0)
	r.Write((&wire.Ack{IDs: []wire.AckID{{ID: ids[1]}, {ID: ids[2], AckSet: wire.AckSet{1}, BatchSize: 2}}}).Append(nil))
	r.Write((&wire.Ack{IDs: []wire.AckID{{ID: ids[3]}}, Txn: txn, HasTxn: true, HasRequest: true}).Append(nil))
	r.Expect(pb.BaseCommand_ACK_RESPONSE)
	if round == 0 {
		ask(victimEnd(txn.Least, pb.TxnAction_ABORT), pb.BaseCommand_END_TXN_RESPONSE)
	}
}

func victimEnd(txn uint64, action pb.TxnAction) *pb.CommandEndTxn {
	return &pb.CommandEndTxn{RequestId: new(uint64(2)), TxnidLeastBits: &txn, TxnAction: &action}
}

var jsonNumber = regexp.MustCompile(`-?\b[0-9]+\b`)

func (s stored) edited(t *testing.T, script []byte) stored {
	s.files, s.records = slices.Clone(s.files), slices.Clone(s.records)
	for i := range s.files {
		s.files[i].content = slices.Clone(s.files[i].content)
	}
	var victims []*env.KeyValue
	for i, record := range s.records {
		if strings.Contains(record.Key, "victim") || strings.HasPrefix(record.Key, meta.LedgersPrefix) || strings.HasPrefix(record.Key, "coordinator") {
			victims = append(victims, &s.records[i])
		}
	}
	file := &s.files[slices.IndexFunc(s.files, func(file sealedFile) bool { return len(file.entries) > 0 })]
	for _, step := range stepsOf(script, 4) {
		switch {
		case len(step) == 0:
		case step.oneIn(3):
			record := pick(&step, victims...)
			record.Value = editedRecord(&step, record.Value)
			t.Logf("%s: %q", record.Key, record.Value)
		default:
			e := pick(&step, file.entries...)
			entry := protocol.Entry(file.content[e.from:e.to])
			before := fmt.Sprintf("%x", entry.Payload())
			edit(&step, entry.Payload(), binary.BigEndian)
			t.Logf("entry %d of ledger %d: from\n%s to\n%x", e.id, e.ledger, before, entry.Payload())
			resealEntries(entry, e.ledger, e.id)
		}
	}
	file.resealed(file.content)
	return s
}

// editedRecord is nil for one that is lost.
func editedRecord(c *choices, value []byte) []byte {
	numbers := jsonNumber.FindAllIndex(value, -1)
	switch kind := c.below(8); {
	case kind == 7:
		return nil
	case kind >= 5 || len(numbers) == 0:
		value = slices.Clone(value)
		edit(c, value, binary.BigEndian)
		return value
	}
	at := pick(c, numbers...)
	number, _ := strconv.ParseInt(string(value[at[0]:at[1]]), 10, 64) // One that is too large becomes the largest.
	return slices.Concat(value[:at[0]], fmt.Append(nil, pick(c, c.number(), number+1, number-1)), value[at[1]:])
}

func (s stored) install(t *testing.T, c *sim.Cluster) {
	machine, store := c.Machine(standalone), c.Machine(standalone).Metadata()
	machine.Disk().Wipe()
	for _, file := range s.files {
		machine.Disk().WriteFile(file.name, file.content)
	}
	var changes []env.Change
	for _, record := range store.List("") {
		changes = append(changes, meta.Delete(record.Key))
	}
	for _, record := range s.records {
		changes = append(changes, env.Change{Key: record.Key, Value: record.Value, Delete: record.Value == nil})
	}
	for _, change := range changes { // One at a time, so that revisions are past those that the records name.
		_, err := store.Commit(env.Txn{Then: []env.Change{change}})
		require.NoError(t, err)
	}
}

// useVictim asks for all that reads what is stored. Any answer will do.
func useVictim(c *sim.Cluster) (delivered int) {
	r, first := c.Connect(standalone), new(uint64(0))
	var ids []wire.AckID
	settle := func() {
		c.Advance(500 * time.Millisecond)
		for _, reply := range r.Arrived() {
			if reply.Message != nil {
				ids = append(ids, wire.AckID{ID: wire.MessageIDOf(reply.Message.MessageId)})
			}
		}
	}
	r.Send(victimSubscription(0, "shared"))
	r.Send(victimSubscription(1, "compacted"))
	r.Send(victimProducer())
	settle()
	r.Write(victimSend(100, wire.Send{}, 0))
	r.Send(victimEnd(2, pb.TxnAction_COMMIT))
	r.Send(&pb.CommandNewTxn{RequestId: first})
	for consumer := range uint64(2) {
		r.Write((&wire.Flow{Consumer: wire.ConsumerID(consumer), Permits: 100}).Append(nil))
		r.Send(&pb.CommandGetLastMessageId{ConsumerId: &consumer, RequestId: first})
	}
	settle()
	r.Write((&wire.Ack{IDs: ids}).Append(nil))
	r.Send(&pb.CommandSeek{ConsumerId: new(uint64(1)), RequestId: first, MessagePublishTime: new(uint64(1))})
	c.Administer(standalone, "look at the topic", func(t *env.Task, a *broker.Admin) error {
		name := topicNamed(victimTopic)
		for _, operation := range []func(*env.Task){
			func(t *env.Task) { _, _ = a.DatedStats(t, name) },
			func(t *env.Task) { _, _ = a.Peek(t, name, "shared", 1) },
			func(t *env.Task) { _ = a.Compact(t, name) },
			func(t *env.Task) { _ = a.Unload(t, name) },
			func(t *env.Task) { _, _ = a.Layout(t, name) },
		} {
			t.Scope().Go(operation) // One that meets damage may never return.
			t.Sleep(time.Second)
		}
		return nil
	})
	settle()
	return len(ids)
}
