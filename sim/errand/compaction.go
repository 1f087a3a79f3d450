package errand

import (
	"errors"
	"fmt"
	"time"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/linearizability"
	"geminga/model"
	"geminga/sim/draw"
)

const tableWitness = "witness"

// archivist keeps a table in a topic, has it compacted, and reads it back. An ordinary subscription
// witnesses the whole log, and acks it so that it is trimmed from under the view.
type archivist struct {
	*runner
	client  *client.Client
	tables  int
	table   wire.Topic
	history model.TableHistory
	ids     []client.MessageID // Of the history's log.
	// compacted is how much of that log a confirmed compaction has covered.
	compacted int
	// protected means that the topic keeps what is not compacted, so that the witness may ack it.
	protected bool
	open      []string // The values of the transaction under way.
}

func (a *archivist) round() {
	a.client = a.connect()
	defer a.client.Close()
	if len(a.history.Log) == 0 {
		a.beginTable()
	}
	for range 2 {
		a.write(nil)
		a.transact(func() {})
		a.fence()
		a.transact(a.compactAndRead)
	}
	a.fence()
	a.readBack()
	a.fence()
	for _, violation := range linearizability.CheckTable(&a.history) {
		a.require(false, violation.Guarantee, "%s", violation.Evidence)
	}
	if a.history.Reads = nil; a.chance(25) {
		a.endTable()
	}
}

func (a *archivist) beginTable() {
	a.tables++
	threshold := draw.Pick[int64](a.env.Rand, 0, 0, 300, 1<<30)
	a.table, a.compacted, a.protected = a.topic(fmt.Sprint("table-", a.tables)), 0, threshold > 0
	a.createTopic(a.table, 0)
	a.admin("setting a threshold", func(t *env.Task, admin *broker.Admin) error {
		// Without deduplication the witness and a reader could piece resent chunks together differently.
		return admin.ChangeTopicPolicies(t, a.table, func(set *policy.Set) { set.CompactionThreshold, set.Deduplication = &threshold, new(true) })
	})
}

// endTable leaves it to the census to find any ledger that outlives its view.
func (a *archivist) endTable() {
	a.history.Log, a.ids = nil, nil
	if table := a.table; a.chance(50) {
		a.deleteTopic(table)
	} else {
		query(a.runner, "dropping the view", func(t *env.Task, admin *broker.Admin) (bool, error) { return admin.DropCompacted(t, table) })
	}
}

func (a *archivist) producer() *client.Router {
	return a.router(a.client, client.ProducerOptions{
		Topic: a.table.String(), InitialSubscription: tableWitness, BatchMessagesMax: draw.Pick(a.env.Rand, 0, 3, 10),
		Chunking: true, ChunkBytesMax: 80,
		Compression: draw.Pick(a.env.Rand, pb.CompressionType_NONE, pb.CompressionType_NONE, pb.CompressionType_LZ4,
			pb.CompressionType_ZLIB, pb.CompressionType_ZSTD, pb.CompressionType_SNAPPY),
	})
}

// write need not know what became of its messages: the witness will tell.
func (a *archivist) write(txn *client.Txn) {
	producer := a.producer()
	a.Doing = "writing to " + a.table.String()
	for range 3 + a.env.Rand.IntN(5) {
		message := client.Outgoing{Key: fmt.Append(nil, "key-", a.env.Rand.IntN(8)), Value: a.nextLetter().value(), Txn: txn}
		switch {
		case txn != nil:
			a.open = append(a.open, string(message.Value))
		case a.chance(20):
			message.Value = nil
		case a.chance(10):
			message.Key = nil
		}
		a.Failed(producer.Send(message, nil))
	}
	a.Failed(producer.Flush(a.Task))
	a.Failed(producer.Close(a.Task))
}

// transact often does the work while a transaction that has written to the table is open.
func (a *archivist) transact(work func()) {
	if a.Doing = "beginning a transaction"; a.chance(50) {
		work()
		return
	}
	txn, err := a.client.Begin(a.Task, 5*time.Second)
	if a.Failed(err) {
		work()
		return
	}
	a.write(txn)
	work()
	a.open, a.Doing = nil, "ending a transaction"
	a.Failed(draw.Pick(a.env.Rand, txn.Commit, txn.Abort, txn.Abort)(a.Task))
}

// fence sends a message that nothing supersedes, and witnesses the log up to it.
func (a *archivist) fence() {
	value := insist(a.runner, "sending a fence", func() (string, error) {
		producer, value := a.producer(), fmt.Sprint("fence ", a.nextLetter())
		err := errors.Join(producer.Send(client.Outgoing{Key: []byte(value), Value: []byte(value)}, nil), producer.Flush(a.Task))
		a.Failed(producer.Close(a.Task))
		return value, err
	})
	options := client.ConsumerOptions{Topic: a.table.String(), Subscription: tableWitness, WaitIfBusy: true, BatchIndexAcks: true}
	for reached := false; !reached; {
		consumer := a.subscribe(a.client, client.Sources{}, options)
		reached = a.readUntil(consumer, value, a.protected, func(message client.Message) {
			if log := a.history.Log; len(log) == 0 || keyed(message).Compare(log[len(log)-1]) > 0 {
				a.history.Log, a.ids = append(log, keyed(message)), append(a.ids, message.MessageID())
			}
		})
		a.Failed(consumer.Close(a.Task))
	}
}

// readUntil reports whether the fence came before the consumer ended.
func (a *archivist) readUntil(consumer *client.MultiConsumer, fence string, ack bool, take func(client.Message)) bool {
	for a.Doing = "waiting for " + fence; ; {
		message, err := consumer.Receive(a.Task)
		if message.Err == nil && a.Failed(err) {
			return false
		}
		if a.sound(message) {
			take(message)
		}
		if ack {
			consumer.Ack(message, nil)
		}
		if string(message.Value) == fence {
			return true
		}
	}
}

// sound excuses only a chunked message that was never finished.
func (a *archivist) sound(message client.Message) bool {
	a.require(message.Err == nil || errors.Is(message.Err, client.ErrIncomplete), model.Compacted, "it cannot read: %v", message.Err)
	return message.Err == nil
}

func keyed(message client.Message) model.Keyed {
	return model.Keyed{
		At: model.Position{Ledger: message.ID.Ledger, Entry: message.ID.Entry}, Member: message.BatchIndex,
		Key: string(message.Key), Value: string(message.Value),
	}
}

func (a *archivist) compactAndRead() {
	table := a.table
	for !a.protected || a.chance(70) {
		a.admin("starting a compaction", func(t *env.Task, admin *broker.Admin) error { return admin.Compact(t, table) })
		if a.chance(20) {
			a.unload()
		}
		if a.awaitCompaction() == topic.CompactionSucceeded {
			a.compacted, a.protected = len(a.history.Log), true
			break
		}
	}
	a.readBack()
}

func (a *archivist) awaitCompaction() topic.CompactionPhase {
	for table := a.table; ; a.Task.Sleep(tick) {
		status := query(a.runner, "waiting for a compaction", func(t *env.Task, admin *broker.Admin) (topic.CompactionStatus, error) {
			return admin.CompactionStatus(t, table)
		})
		if status.Phase != topic.CompactionRunning {
			return status.Phase
		}
	}
}

func (a *archivist) unload() {
	table := a.table
	a.Doing = "unloading " + table.String()
	a.Failed(a.site.Ask(a.Task, func(t *env.Task, admin *broker.Admin) error { return admin.Unload(t, table) }))
}
