package kafka

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"geminga/impl/client"
)

func TestRecordsDeletedUnreadStopItUntilTheyAreGivenUp(t *testing.T) {
	r := newRig(t, 1)
	r.write(records(0, "gone before the first start")...)
	require.NoError(t, r.kafka.DeleteRecords(inputTopic, 0, 1))
	r.write(records(0, "a")...)
	running := r.start()
	r.expect("a")
	running.kill()
	r.write(records(0, "b", "c")...)
	r.write(records(0, "d")...)
	require.NoError(t, r.kafka.DeleteRecords(inputTopic, 0, 4))

	err := r.start().outcome()
	require.ErrorIs(t, err, errLost)
	require.ErrorContains(t, err, "partition 0 of payments: records would be lost: offsets 2 to 3 were deleted")

	r.config.SkipLost = true
	running = r.start()
	r.expect("d")
	require.Contains(t, running.logged(), "offsets 2 to 3")
}

// awaitFetch returns when a copier has asked for an offset twice, and so has dealt with the first answer.
func (r *rig) awaitFetch(from int64) {
	asked, times := make(chan struct{}), 0
	r.kafka.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if request.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset == from {
			if times++; times == 2 {
				close(asked)
			}
		}
		return nil, nil, false
	})
	select {
	case <-asked:
	case <-r.ctx.Done():
		r.Fatalf("no fetch from offset %d", from)
	}
}

func TestLossIsNoticedInAPartitionThatNeverGaveARecord(t *testing.T) {
	for name, partition := range map[string]int32{"empty at the first start": 0, "added since": 1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			running := r.start()
			r.awaitFetch(0)
			running.kill()
			r.growKafka(2)
			r.write(records(partition, "a")...)
			require.NoError(t, r.kafka.DeleteRecords(inputTopic, partition, 1))
			require.ErrorIs(t, r.start().outcome(), errLost)
		})
	}
}

func TestDeletedMarkersAreNoLoss(t *testing.T) {
	r := newRig(t, 1)
	r.transact(kgo.TryCommit, "a")
	r.transact(kgo.TryAbort, "no")
	running := r.start()
	r.awaitFetch(4)
	running.stop()
	require.NoError(t, r.kafka.DeleteRecords(inputTopic, 0, 4))
	r.write(records(0, "b")...)
	r.start()
	r.expect("a", "b")
}

func TestATopicMadeAgainIsRefused(t *testing.T) {
	withoutIDs := []kfake.Opt{kfake.MaxVersions(kversion.V2_7_0())}
	for name, c := range map[string]struct {
		options []kfake.Opt
		values  []string
		running bool
		says    string
	}{
		"same records":           {nil, []string{"a", "b", "c"}, false, "another id"},
		"while running":          {nil, []string{"a", "b", "c"}, true, "another id"},
		"shorter, without an id": {withoutIDs, []string{"x"}, false, "ends before offset 2"},
		"longer, without an id":  {withoutIDs, []string{"x", "y", "z"}, false, "another record at offset 1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, c.options...)
			r.write(records(0, "a", "b")...)
			running := r.start()
			r.expect("a", "b")
			if r.awaitFetch(2); !c.running {
				running.kill()
			}
			require.NoError(t, r.kafka.DeleteTopic(inputTopic))
			require.NoError(t, r.kafka.CreateTopic(inputTopic, 1, nil))
			if r.write(records(0, c.values...)...); !c.running {
				running = r.start()
			}
			require.ErrorIs(t, running.outcome(), errReplaced)
			require.ErrorContains(t, running.outcome(), c.says)

			r.config.Name = "anew"
			r.start()
			r.expect(c.values...)
		})
	}
}

func TestARecordTooLargeStopsItUntilItIsGivenUp(t *testing.T) {
	r := newRig(t, 1)
	r.write(records(0, "a")...)
	r.write(&kgo.Record{Key: make([]byte, 100_000), Value: []byte("Chunks do not split a key.")})
	r.write(records(0, "b")...)
	err := r.start().outcome()
	require.ErrorIs(t, err, errLost)
	require.ErrorIs(t, err, client.ErrTooLarge)
	require.ErrorContains(t, err, "offset 1")
	r.config.SkipLost = true
	r.start()
	r.expect("a", "b")
}

func TestNothingPassesARecordThatThePolicyRefuses(t *testing.T) {
	r := newRig(t, 1)
	r.subscribe()
	r.admin(http.MethodPost, outputPath+"/maxMessageSize", "1000")
	large := strings.Repeat("x", 2000)
	r.write(kgo.KeyStringRecord("1", "a"), kgo.KeyStringRecord("2", large), kgo.KeyStringRecord("3", "b"))
	require.ErrorContains(t, r.start().outcome(), "refused: sequence id 1")
	r.admin(http.MethodDelete, outputPath+"/maxMessageSize", "")
	r.start()
	r.expect("a", large, "b")
}

func TestDamageIsNotSkipped(t *testing.T) {
	r := newRig(t, 1)
	r.config.SkipLost = true
	r.kafka.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		batch := kmsg.RecordBatch{Length: 49, Magic: 2, CRC: 1}
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: batch.AppendTo(nil)}}}}
		return response, nil, true
	})
	require.ErrorContains(t, r.start().outcome(), "unreadable records from offset 0: encoded crc")
}
