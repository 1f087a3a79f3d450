package kafka

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEachRecordComesOnceThroughKillsAndNewLeaders(t *testing.T) {
	const partitions, rounds, step = 3, 5, 200
	r := newRig(t, partitions)
	next := make([]int, partitions)
	for round := range rounds {
		running := r.start()
		r.writeCounts(partitions, round*step, round*step+step/2)
		r.expectCounts(next, round*step+step/2)
		r.kafka.ShufflePartitionLeaders()
		r.writeCounts(partitions, round*step+step/2, (round+1)*step)
		running.kill()
	}
	r.writeCounts(partitions, rounds*step, rounds*step+1)
	r.start()
	r.expectCounts(next, rounds*step+1)
}

func TestItWaitsForTheBroker(t *testing.T) {
	r := newRig(t, 1)
	running := r.start()
	r.write(records(0, "a")...)
	require.NoError(t, r.reader.Ack(r.ctx, r.receive()))
	require.NoError(t, r.server.Stop())
	r.write(records(0, "b", "c")...)
	require.NoError(t, r.server.Restart())
	r.expect("b", "c")
	running.stop()
}

func (r *rig) transact(outcome kgo.TransactionEndTry, values ...string) {
	writer := r.writer(kgo.TransactionalID(values[0]))
	require.NoError(r, writer.BeginTransaction())
	require.NoError(r, writer.ProduceSync(r.ctx, records(0, values...)...).FirstErr())
	require.NoError(r, writer.EndTransaction(r.ctx, outcome))
}

func TestOnlyCommittedRecordsAreCopied(t *testing.T) {
	r := newRig(t, 1)
	running := r.start()
	r.transact(kgo.TryAbort, "no", "never")
	r.transact(kgo.TryCommit, "a", "b")
	r.expect("a", "b")
	running.kill()
	r.transact(kgo.TryAbort, "nor this")
	r.transact(kgo.TryCommit, "c")
	r.start()
	r.expect("c")
}

func TestTheGapsOfCompactionAreNoLoss(t *testing.T) {
	r := newRig(t, 1)
	require.NoError(t, r.kafka.DeleteTopic(inputTopic))
	require.NoError(t, r.kafka.CreateTopic(inputTopic, 1, map[string]string{"cleanup.policy": "compact"}))
	r.write(kgo.KeyStringRecord("x", "stays"), kgo.KeyStringRecord("k", "first"))
	running := r.start()
	r.expect("stays", "first")
	running.stop()
	for _, record := range []*kgo.Record{kgo.KeyStringRecord("k", "second"), kgo.KeyStringRecord("k", "third"), kgo.KeyStringRecord("y", "last")} {
		r.write(record)
	}
	r.kafka.Compact()
	r.start()
	r.expect("third", "last")
}

func (r *rig) growKafka(partitions int32) {
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: inputTopic, Count: partitions}}
	response, err := request.RequestWith(r.ctx, r.writer())
	require.NoError(r, err)
	require.NoError(r, kerr.ErrorForCode(response.Topics[0].ErrorCode))
}

func TestPartitionsKeepTheirNumbersAsEitherSideGrows(t *testing.T) {
	r := newRig(t, 2)
	r.admin(http.MethodPut, outputPath+"/partitions", "2")
	expect := func(value, partition string) {
		t.Helper()
		message := r.receive()
		require.Equal(t, []string{value, "persistent://public/default/copy-partition-" + partition}, []string{string(message.Value), message.Topic})
	}
	running := r.start()
	running.awaitLog("ready")
	r.growKafka(3)
	r.write(records(2, "waits")...)
	running.awaitLog("update-partitioned-topic persistent://public/default/copy -p 3")
	r.write(records(1, "goes on")...)
	expect("goes on", "1")
	require.ErrorContains(t, r.start().outcome(), "payments has 3 partitions in Kafka")

	r.admin(http.MethodPost, outputPath+"/partitions", "5")
	expect("waits", "2")
	running.kill()
	r.start()
	r.write(records(1, "once")...)
	expect("once", "1")
	r.write(records(2, "again")...)
	expect("again", "2")
}

// copying is how many partitions it holds, by its log.
func (i *instance) copying() int {
	log := i.logged()
	return strings.Count(log, "msg=copying") - strings.Count(log, "msg=stopped")
}

func TestInstancesShareThePartitionsAndTakeOverFromEachOther(t *testing.T) {
	r := newRig(t, 4)
	next := make([]int, 4)
	first := r.start()
	r.writeCounts(4, 0, 100)
	r.expectCounts(next, 100)
	second := r.start()
	r.writeCounts(4, 100, 200)
	require.Eventually(t, func() bool { return first.copying() == 2 && second.copying() == 2 }, patience, 5*time.Millisecond)
	r.writeCounts(4, 200, 300)
	first.kill()
	r.writeCounts(4, 300, 400)
	r.expectCounts(next, 400)
}

func TestADeletedOutputIsFilledAgain(t *testing.T) {
	r := newRig(t, 1)
	r.write(records(0, "a", "b")...)
	running := r.start()
	r.expect("a", "b")
	running.stop()
	require.NoError(t, r.reader.Unsubscribe(r.ctx))
	r.admin(http.MethodDelete, outputPath, "")
	r.subscribe()
	r.start()
	r.expect("a", "b")
}

func TestWithoutAutomaticTopicsItNeedsOnlyItsProgressTopic(t *testing.T) {
	r := newRig(t, 1)
	r.subscribe()
	r.admin(http.MethodPost, "namespaces/public/default/autoTopicCreation", `{"allowAutoTopicCreation":false}`)
	require.ErrorContains(t, r.start().outcome(), "persistent://public/default/kafka-source.copy.progress")
	r.admin(http.MethodPut, "persistent/public/default/kafka-source.copy.progress", "")
	r.write(records(0, "a")...)
	r.start().awaitLog("cannot hear others")
	r.expect("a")
}

func TestAnInstanceThatWasOvertakenRepeatsNothing(t *testing.T) {
	r := newRig(t, 1)
	r.subscribe()
	r.admin(http.MethodPut, "persistent/public/default/kafka-source.copy.progress", "")
	r.admin(http.MethodPost, "namespaces/public/default/autoTopicCreation", `{"allowAutoTopicCreation":false}`) // No peers, so both want it.
	overtaken := r.start()
	overtaken.awaitLog("msg=copying")
	other := r.start()
	for other.copying() == 0 {
		r.admin(http.MethodPut, outputPath+"/unload", "")
		time.Sleep(r.config.beat)
	}
	next := []int{0}
	r.writeCounts(1, 0, 100)
	r.expectCounts(next, 100)
	other.kill()
	r.writeCounts(1, 100, 200)
	r.expectCounts(next, 200)
	require.Equal(t, 1, overtaken.copying(), "it went on from where it was, without asking again")
}

func TestNewerProgressIsRefusedByNameBeforeAnyIsWritten(t *testing.T) {
	r := newRig(t, 1)
	kept := &progress{client: r.client(), config: &r.config, topic: "kafka-source." + outputTopic + ".progress"}
	require.NoError(t, kept.raise(r.ctx, versionRegister, 2))
	require.ErrorContains(t, r.start().outcome(), "progress has version 2, and this build reads version 1")
	first, err := kept.read(r.ctx, firstRegister)
	require.NoError(t, err)
	require.EqualValues(t, unset, first)
}
