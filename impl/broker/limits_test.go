package broker_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"geminga/impl/auth"
	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim"
)

// These try the limits of docs/limits.md from both sides of each edge.

const turnMark = "broker: a connection used up its turn"

func (c cluster) awaitHangUp(r *sim.Raw) { c.Await("the broker hangs up", r.Closed) }

func isServed(r *sim.Raw) {
	r.Send(&pb.CommandPing{})
	r.Expect(pb.BaseCommand_PONG)
}

func (c cluster) producing() *sim.Raw {
	r := c.Connect(one)
	r.Send(produce("t"))
	r.Expect(pb.BaseCommand_PRODUCER_SUCCESS)
	return r
}

// padded fills a field of a command until that takes so many bytes, with its envelope.
func padded(t *testing.T, command proto.Message, field **string, bytes int) []byte {
	const sizeFields = 8
	for length := bytes - len(wire.AppendCommand(nil, command)); ; length++ {
		*field = new(strings.Repeat("x", length-8))
		if frame := wire.AppendCommand(nil, command); len(frame)-sizeFields >= bytes {
			require.Len(t, frame, bytes+sizeFields)
			return frame
		}
	}
}

func subscribeWithProperty(t *testing.T, id uint64, bytes int) []byte {
	command := subscribe("t", id)
	command.SubType, command.Metadata = pb.CommandSubscribe_Shared.Enum(), []*pb.KeyValue{{Key: new("k"), Value: new("")}}
	return padded(t, command, &command.Metadata[0].Value, bytes)
}

func batchFrame(t *testing.T, metadata wire.Metadata, body []byte) []byte {
	metadata.ProducerName, metadata.PublishTime, metadata.IsBatch = []byte("p"), 1, true
	packed, err := new(wire.Compressor).Compress(metadata.Compression, body)
	require.NoError(t, err)
	payload := wire.AppendPayload(nil, &metadata, nil, packed)
	send := wire.Send{Producer: 1, Sequence: metadata.Sequence}
	return append(send.AppendHeader(nil, len(payload)), payload...)
}

func TestASubscriptionsPropertiesAreLimitedAsStored(t *testing.T) {
	const escapes = (128<<10 - len(`{"k":""}`)) / len(`\u0000`)
	r := newCluster(t, sim.Options{}).Connect(one)
	command := subscribe("t", 1)
	command.SubscriptionProperties = []*pb.KeyValue{{Key: new("k"), Value: new(strings.Repeat("\x00", escapes+1))}}
	r.Send(command)
	require.Equal(t, pb.ServerError_NotAllowedError, refusalOf(r))
	command.SubscriptionProperties[0].Value = new(strings.Repeat("\x00", escapes))
	r.Send(command)
	r.Expect(pb.BaseCommand_SUCCESS)
}

func TestTheEdgesOfAFrame(t *testing.T) {
	c := newCluster(t, sim.Options{Settings: []string{"maxMessageSize=100KiB"}})
	const handshake, frame, sizeField = 64 << 10, 110 << 10, 4
	greeting := hello("none", "")
	r := c.Dial(one)
	r.Write(padded(t, greeting, &greeting.ClientVersion, handshake-2*sizeField))
	r.Expect(pb.BaseCommand_CONNECTED)
	r.Send(produce("t"))
	r.Expect(pb.BaseCommand_PRODUCER_SUCCESS)
	c.must(one, func(task *env.Task, a *broker.Admin) error {
		stats, err := a.Stats(task, named("t"))
		require.Len(t, stats.Producers[0].Version, 256)
		return err
	})

	r.Write(sendFrame(0, 1, make([]byte, 100<<10)))
	r.Expect(pb.BaseCommand_SEND_RECEIPT)
	overhead := len(sendFrame(1, 1, nil))
	r.Write(sendFrame(1, 1, make([]byte, frame-overhead)))
	require.Contains(t, r.Next().SendError.GetMessage(), "maxMessageSize")

	for limit, r := range map[uint32]*sim.Raw{handshake: c.Dial(one), frame: c.Connect(one)} {
		r.Write(binary.BigEndian.AppendUint32(nil, limit-sizeField+1))
		require.Empty(t, r.Drain())
		require.True(t, r.Closed())
	}
}

func TestTheTimeForAHandshakeAndForSilence(t *testing.T) {
	c := newCluster(t, sim.Options{})
	mute, deaf, answering := c.Dial(one), c.Connect(one), c.Connect(one)
	deaf.SetReading(false)
	c.Advance(29 * time.Second)
	require.False(t, mute.Closed())
	c.Advance(2 * time.Second)
	require.True(t, mute.Closed())
	c.Advance(30 * time.Second)
	deaf.SetReading(true)
	require.Empty(t, deaf.Drain())
	require.True(t, deaf.Closed())
	isServed(answering)
}

func TestTheEdgeOfACommand(t *testing.T) {
	r := newCluster(t, sim.Options{}).Connect(one)
	r.Write(subscribeWithProperty(t, 1, 64<<10))
	expectSuccess(r)
	for _, bytes := range []int{64<<10 + 1, 1 << 20} {
		r.Write(subscribeWithProperty(t, 2, bytes))
		refusal := r.Expect(pb.BaseCommand_ERROR).Error
		require.EqualValues(t, 2, refusal.GetRequestId())
		require.Contains(t, refusal.GetMessage(), "the limit is 65536")
	}
	lookup := &pb.CommandLookupTopic{RequestId: new(uint64(3)), Topic: new("")}
	r.Write(padded(t, lookup, &lookup.Topic, 64<<10+1))
	require.Equal(t, pb.ServerError_NotAllowedError, r.Next().LookupTopicResponse.GetError())
}

func TestTheEdgesOfNames(t *testing.T) {
	r := newCluster(t, sim.Options{}).Connect(one)
	id := uint64(0)
	for kind, command := range map[string]func(name *string) proto.Message{
		"producer": func(name *string) proto.Message {
			return &pb.CommandProducer{Topic: new("t"), ProducerId: &id, RequestId: &id, ProducerName: name}
		},
		"consumer": func(name *string) proto.Message {
			command := subscribe("t", id)
			command.ConsumerName = name
			return command
		},
		"subscription": func(name *string) proto.Message {
			command := subscribe("t", id)
			command.Subscription = name
			return command
		},
	} {
		id++
		for _, bad := range []string{strings.Repeat("n", 2049), "\xff"} {
			r.Send(command(&bad))
			require.Contains(t, r.Next().Error.GetMessage(), "the name of a "+kind)
		}
		r.Send(command(new(strings.Repeat("n", 2048))))
		require.Nil(t, r.Next().Error)
	}
	dots := subscribe("t", id+1)
	dots.Subscription = new("..")
	r.Send(dots)
	require.Equal(t, pb.ServerError_NotAllowedError, refusalOf(r))
}

func TestWhatAttachmentsKeepIsBounded(t *testing.T) {
	r := newCluster(t, sim.Options{}).Connect(one)
	const fit = 256 // The last of them crosses 16 MiB.
	for id := range uint64(fit) {
		r.Write(subscribeWithProperty(t, id, 64<<10))
		expectSuccess(r)
	}
	r.Send(produce("t"))
	require.Contains(t, r.Next().Error.GetMessage(), "may take 16777216")
	r.Send(&pb.CommandCloseConsumer{ConsumerId: new(uint64(0)), RequestId: new(uint64(0))})
	expectSuccess(r)
	r.Send(produce("t"))
	r.Expect(pb.BaseCommand_PRODUCER_SUCCESS)
}

func TestWhatWaitingRequestsKeepIsBoundedAndSmallOnesStillPass(t *testing.T) {
	c := newCluster(t, sim.Options{})
	r := c.Connect(one)
	outage := c.CutOffMetadata(one)
	const fit = 128
	for id := range uint64(fit + 1) {
		r.Write(subscribeWithProperty(t, id, 64<<10))
	}
	refusal := r.Next().Error
	require.Equal(t, pb.ServerError_TooManyRequests, refusal.GetError())
	require.EqualValues(t, fit, refusal.GetRequestId())
	r.Send(subscribe("small", fit))
	isServed(r)
	outage.End()
	for range fit + 1 {
		expectSuccess(r)
	}
}

func TestTheEdgeOfSendsFromProducersThatAreNotAttached(t *testing.T) {
	c := newCluster(t, sim.Options{})
	r := c.Connect(one)
	const most = 10_000
	var frames []byte
	for id := range wire.ProducerID(most) {
		frames = (&wire.Send{Producer: id}).AppendHeader(frames, 0)
	}
	r.Write(frames)
	isServed(r)
	r.Write((&wire.Send{Producer: most}).AppendHeader(nil, 0))
	c.awaitHangUp(r)
}

func TestConnectionsAreBoundedInAllAndByAddress(t *testing.T) {
	for _, setting := range []string{"brokerMaxConnections", "brokerMaxConnectionsPerIp"} {
		c := newCluster(t, sim.Options{Settings: []string{setting + "=2"}})
		first, second, third := c.Connect(one), c.Connect(one), c.Dial(one)
		refusal := third.Next().Error
		require.Equal(t, pb.ServerError_TooManyRequests, refusal.GetError())
		require.True(t, strings.HasSuffix(refusal.GetMessage(), setting), refusal.GetMessage())
		c.awaitHangUp(third)
		first.Close()
		c.Advance(time.Second)
		isServed(c.Connect(one))
		isServed(second)
	}
}

func TestFramesThatNeverEndMakeRoomForOthers(t *testing.T) {
	c := newCluster(t, sim.Options{Settings: []string{"maxIncompleteFramesSizeInMB=2"}})
	frame := sendFrame(0, 1, make([]byte, 3<<20))
	alone := c.producing()
	alone.Write(frame)
	alone.Expect(pb.BaseCommand_SEND_RECEIPT)

	c = newCluster(t, sim.Options{Settings: []string{"maxIncompleteFramesSizeInMB=2"}})
	var stuck []*sim.Raw
	for range 3 {
		stuck = append(stuck, c.Connect(one))
		stuck[len(stuck)-1].Write(frame[:500<<10])
		c.Advance(5 * time.Second)
	}
	require.False(t, stuck[0].Closed())
	honest := c.producing()
	honest.Write(sendFrame(0, 1, make([]byte, 600<<10)))
	honest.Expect(pb.BaseCommand_SEND_RECEIPT)
	require.True(t, stuck[0].Closed())
	require.False(t, stuck[2].Closed())
}

func TestTheEdgesOfABatch(t *testing.T) {
	c := newCluster(t, sim.Options{})
	const most, memberBytes = wire.BatchMessagesMax, 6
	zstd := pb.CompressionType_ZSTD
	for refusal, metadata := range map[string]wire.Metadata{
		"":          {Messages: most, Compression: zstd, UncompressedBytes: most * memberBytes},
		"malformed": {Messages: most + 1, Compression: zstd, UncompressedBytes: 2 * most * memberBytes},
		"too short": {Messages: most, Compression: zstd, UncompressedBytes: most*memberBytes - 1},
		"claims":    {Messages: 11, UncompressedBytes: 1 << 20}, // Without compression, the claim counts for nothing.
	} {
		r := c.producing()
		r.Write(batchFrame(t, metadata, make([]byte, 10*memberBytes)))
		reply := r.Next()
		require.Equal(t, refusal == "", reply.SendReceipt != nil)
		require.Contains(t, reply.SendError.GetMessage(), refusal)
	}
}

func TestTheEdgeOfAnAckSet(t *testing.T) {
	c := newCluster(t, sim.Options{})
	r := c.Connect(one)
	r.Send(subscribe("t", 1))
	expectSuccess(r)
	id := c.Publish("t", "m")[0]
	ack := wire.Ack{Consumer: 1, HasRequest: true, IDs: []wire.AckID{{ID: id, AckSet: make(wire.AckSet, wire.BatchMessagesMax/64)}}}
	r.Write(ack.Append(nil))
	require.Nil(t, r.Expect(pb.BaseCommand_ACK_RESPONSE).AckResponse.Error)
	ack.IDs[0].AckSet = append(ack.IDs[0].AckSet, 0)
	r.Write(ack.Append(nil))
	c.awaitHangUp(r)
}

func TestARequestToRedeliverMayBeLargerThanOtherCommands(t *testing.T) {
	c := newCluster(t, sim.Options{})
	r := c.Connect(one)
	r.Write(subscribeWithProperty(t, 1, 1000))
	expectSuccess(r)
	r.Write((&wire.Flow{Consumer: 1, Permits: 10}).Append(nil))
	ids := c.Publish("t", "a", "b")
	require.Len(t, r.Drain(), 2)
	again := &pb.CommandRedeliverUnacknowledgedMessages{ConsumerId: new(uint64(1)), ConsumerEpoch: new(uint64(7))}
	for range 20_000 {
		again.MessageIds = append(again.MessageIds, ids[1].Data())
	}
	r.Send(again)
	redelivered := r.Drain()
	require.Len(t, redelivered, 1)
	require.Equal(t, ids[1], wire.MessageIDOf(redelivered[0].Message.MessageId))
	require.EqualValues(t, 7, redelivered[0].Message.GetConsumerEpoch())
}

// numbered is a compressed batch whose members have these sequence ids, and values of so many zeros.
func numbered(t *testing.T, valueBytes int, ids ...wire.SequenceID) []byte {
	var body []byte
	for _, id := range ids {
		body = (&wire.BatchMember{Sequence: id, HasSequence: true, Value: make([]byte, valueBytes)}).Append(body, nil)
	}
	return batchFrame(t, wire.Metadata{Sequence: ids[0], Messages: int32(len(ids)), Compression: pb.CompressionType_ZSTD, UncompressedBytes: uint32(len(body))}, body)
}

func TestBatchesThatExpandTakeTurnsByTheirExpandedSize(t *testing.T) {
	c := newCluster(t, sim.Options{Settings: []string{"brokerDeduplicationEnabled=true"}})
	r := c.producing()
	const batches = 6
	var frames []byte
	for i := range wire.SequenceID(batches) {
		frames = append(frames, numbered(t, 4<<20, 2*i, 2*i+1)...)
	}
	before := c.World().Marks()[turnMark]
	r.Write(frames)
	for range batches {
		r.Expect(pb.BaseCommand_SEND_RECEIPT)
	}
	require.GreaterOrEqual(t, c.World().Marks()[turnMark]-before, batches/2)

	r.Write(batchFrame(t, wire.Metadata{Sequence: 100, Messages: 2, Compression: pb.CompressionType_ZSTD, UncompressedBytes: wire.UncompressedBytesMax + 1}, nil))
	require.Contains(t, r.Next().SendError.GetMessage(), "the limit is 67108864")
}

func TestBatchesThatExpandKeepTheirOrderWhenTheyHaveWaitedForARate(t *testing.T) {
	c := newCluster(t, sim.Options{Settings: []string{"maxPublishRatePerTopicInMessages=2"}})
	r := c.producing()
	const batches = 4
	for i := range wire.SequenceID(batches) {
		r.Write(batchFrame(t, wire.Metadata{Sequence: i, Messages: 2, Compression: pb.CompressionType_ZSTD, UncompressedBytes: 8 << 20}, nil))
	}
	for i := range batches {
		require.EqualValues(t, i, r.Expect(pb.BaseCommand_SEND_RECEIPT).SendReceipt.GetSequenceId())
	}
}

func TestBatchesThatExpandAllGoOnWhenTheyHaveWaitedForOneTransaction(t *testing.T) {
	c := newCluster(t, sim.Options{})
	r := c.Connect(one)
	r.Send(&pb.CommandNewTxn{RequestId: new(uint64(1)), TcId: new(uint64(0)), TxnTtlSeconds: new(uint64(60_000))})
	txn := wire.TxnID{Least: r.Expect(pb.BaseCommand_NEW_TXN_RESPONSE).NewTxnResponse.GetTxnidLeastBits()}
	metadata := wire.Metadata{ProducerName: []byte("p"), PublishTime: 1, IsBatch: true, Messages: 2, Compression: pb.CompressionType_ZSTD, UncompressedBytes: 8 << 20}
	payload := wire.AppendPayload(nil, &metadata, nil, nil)
	const producers = 4
	var frames []byte
	for id := range uint64(producers) {
		r.Send(&pb.CommandProducer{Topic: new("t"), ProducerId: &id, RequestId: &id})
		r.Expect(pb.BaseCommand_PRODUCER_SUCCESS)
		frames = append((&wire.Send{Producer: wire.ProducerID(id), HasTxn: true, Txn: txn}).AppendHeader(frames, len(payload)), payload...)
	}
	r.Write(frames)
	for id := range producers {
		require.EqualValues(t, id, r.Expect(pb.BaseCommand_SEND_RECEIPT).SendReceipt.GetProducerId())
	}
}

func TestABatchCannotMakeATopicKeepFarMoreThanWasSent(t *testing.T) {
	c := newCluster(t, sim.Options{Settings: []string{"brokerDeduplicationEnabled=true", "defaultRetentionTimeInMinutes=-1", "defaultRetentionSizeInMB=-1"}})
	r := c.producing()
	ids := make([]wire.SequenceID, 20_000)
	for i := range ids[1:] {
		ids[i+1] = 1 << 60
	}
	r.Write(numbered(t, 0, ids...))
	stored := wire.MessageIDOf(r.Expect(pb.BaseCommand_SEND_RECEIPT).SendReceipt.MessageId)
	c.must(one, func(task *env.Task, a *broker.Admin) error {
		found, err := a.Entry(task, named("t"), stored)
		require.Less(t, found.Size(), 1000)
		return err
	})
	r.Write(numbered(t, 0, ids...))
	require.Equal(t, wire.Earliest(), wire.MessageIDOf(r.Expect(pb.BaseCommand_SEND_RECEIPT).SendReceipt.MessageId), "a resend is still a duplicate")
}

func watch(id uint64, pattern string) *pb.CommandWatchTopicList {
	return &pb.CommandWatchTopicList{RequestId: &id, WatcherId: &id, Namespace: new(wire.DefaultNamespace), TopicsPattern: &pattern}
}

func TestTheEdgesOfAPattern(t *testing.T) {
	c := newCluster(t, sim.Options{})
	c.must(one, create("t", 0))
	r := c.Connect(one)
	for _, row := range [][2]string{
		{`persistent://public/default/(?i)orders-[a-z0-9]{1,255}-\pL+`, ""},
		{strings.Repeat("a", 2048), ""},
		{strings.Repeat("a", 2049), "at most 2048 bytes"},
		{"a{1000}b{1000}" + strings.Repeat("c", 95), ""},
		{"a{1000}b{1000}" + strings.Repeat("c", 96), "may have 4096"},
		{"(" + strings.Repeat("ab", 1000) + "){1000}", "may have 4096"},
		{strings.Repeat(`\pL`, 600), "may have 4096"},
		{`(?i)[a-\x{1E900}]`, "ASCII"},
		{`(?=a)`, "RE2"},
	} {
		pattern, refusal := row[0], row[1]
		r.Send(watch(1, pattern))
		reply := r.Next()
		require.Equal(t, refusal == "", reply.WatchTopicListSuccess != nil, "%.40s", pattern)
		require.Contains(t, reply.Error.GetMessage(), refusal)

		r.Send(&pb.CommandGetTopicsOfNamespace{RequestId: new(uint64(1)), Namespace: new(wire.DefaultNamespace), TopicsPattern: &pattern})
		listed := r.Next().GetTopicsOfNamespaceResponse
		require.Equal(t, refusal == "", listed.GetFiltered())
		require.Equal(t, refusal == "", len(listed.Topics) == 0, "a client that must filter gets every name")
	}
}

func TestASlowPatternStillSeesEveryTopic(t *testing.T) {
	c := newCluster(t, sim.Options{})
	long := func(i int) string { return fmt.Sprint(i, strings.Repeat("t", 500)) }
	for i := range 4 {
		c.must(one, create(long(i), 0))
	}
	r := c.Connect(one)
	r.Send(watch(1, `.*/[0-24].{1,1000}`)) // Each name is a turn's worth.
	require.Len(t, r.Next().WatchTopicListSuccess.GetTopic(), 3)
	c.must(one, create(long(4), 0))
	require.Equal(t, []string{named(long(4)).String()}, r.Next().WatchTopicUpdate.GetNewTopics())
}

func TestWatchersAreBoundedInNumberAndInWhatTheyKeep(t *testing.T) {
	c := newCluster(t, sim.Options{})
	r := c.Connect(one)
	for id := range uint64(256) {
		r.Send(watch(id, "none"))
		r.Expect(pb.BaseCommand_WATCH_TOPIC_LIST_SUCCESS)
	}
	r.Send(watch(256, "none"))
	require.Contains(t, r.Next().Error.GetMessage(), "at most 256")

	properties := map[string]string{"k": string(bytes.Repeat([]byte("v"), 127<<10))}
	for i := range 4 {
		c.must(one, func(t *env.Task, a *broker.Admin) error { return a.CreateTopic(t, named(fmt.Sprint(i)), properties) })
	}
	const fit = 128 // Each keeps just under 512 KiB.
	for id := range uint64(fit) {
		r.Send(watch(id, ".*"))
		r.Expect(pb.BaseCommand_WATCH_TOPIC_LIST_SUCCESS)
	}
	r.Send(watch(fit, ".*"))
	require.Contains(t, r.Next().Error.GetMessage(), "more than 67108864")
	r.Send(watch(0, ".*"))
	r.Expect(pb.BaseCommand_WATCH_TOPIC_LIST_SUCCESS)
}

func TestOneConnectionsSchemasAreComparedOneAtATime(t *testing.T) {
	c := newCluster(t, sim.Options{})
	c.must(one, create("t", 0))
	c.register("t", optionalField(0))
	const requests, latency = 30, 100 * time.Millisecond
	c.Machine(one).SlowMetadata(latency)
	r, began := c.Connect(one), c.World().Now()
	for i := range uint64(requests) {
		r.Send(&pb.CommandGetOrCreateSchema{RequestId: &i, Topic: new("t"), Schema: (&wire.Schema{Type: pb.Schema_String}).Data("")})
	}
	for range requests {
		require.Equal(t, pb.ServerError_IncompatibleSchema, r.Next().GetOrCreateSchemaResponse.GetErrorCode())
	}
	require.Greater(t, c.World().Now()-began, requests*latency/2)
}

// addPartitions returns how many of a hundred, with names of a kilobyte, a transaction could take.
func addPartitions(r *sim.Raw, txn *uint64) (added int) {
	const count, perCommand = 100, 10
	for ; added < count; added += perCommand {
		command := &pb.CommandAddPartitionToTxn{RequestId: txn, TxnidLeastBits: txn}
		for i := range perCommand {
			command.Partitions = append(command.Partitions, fmt.Sprintf("%0896d", added+i))
		}
		if r.Send(command); codeIn(r.Next()) != "" {
			break
		}
	}
	return added
}

func TestARoleLeavesRoomForThePartsOfOthersTransactions(t *testing.T) {
	c := newSecureCluster(t, sim.Options{Settings: []string{"maxTransactionPartsSizeInMB=100KiB"}})
	greedy, other := c.connectAs(one, "writer"), c.connectAs(one, "admin")
	first := beginTxn(greedy)
	require.Equal(t, 50, addPartitions(greedy, first))
	require.Equal(t, 20, addPartitions(other, beginTxn(other)))
	require.Zero(t, addPartitions(greedy, beginTxn(greedy)))
	greedy.Send(&pb.CommandEndTxn{RequestId: first, TxnidLeastBits: first, TxnAction: pb.TxnAction_ABORT.Enum()})
	require.Empty(t, codeIn(greedy.Next()))
	require.Equal(t, 30, addPartitions(greedy, beginTxn(greedy)))
}

func TestTheEdgeOfOneTransactionsParts(t *testing.T) {
	r := newCluster(t, sim.Options{}).Connect(one)
	txn := beginTxn(r)
	add := func(first, count int) string {
		command := &pb.CommandAddPartitionToTxn{RequestId: txn, TxnidLeastBits: txn}
		for i := range count {
			command.Partitions = append(command.Partitions, fmt.Sprint(first+i))
		}
		r.Send(command)
		return r.Next().AddPartitionToTxnResponse.GetMessage()
	}
	require.Empty(t, add(0, 5000)+add(5000, 5000)+add(0, 1))
	require.Contains(t, add(10_000, 1), "at most 10000")
}

func TestARoleCannotUseUpATopicsQuestionsToCoordinators(t *testing.T) {
	c := newSecureCluster(t, sim.Options{})
	attach := func(role auth.Role) *sim.Raw {
		r := c.connectAs(one, role)
		r.Send(produce("t"))
		r.Expect(pb.BaseCommand_PRODUCER_SUCCESS)
		return r
	}
	owner, greedy := attach("writer"), attach("topic-writer")
	txn := beginTxn(owner)
	for _, bookie := range c.Bookies() { // The coordinator's answers wait for them.
		c.Pause(bookie)
	}
	for i := range uint64(2048) {
		greedy.Write(txnSendFrame(*txn + 1 + i))
	}
	c.Advance(500 * time.Millisecond)
	require.True(t, greedy.Closed())
	owner.Write(txnSendFrame(*txn))
	c.Advance(100 * time.Millisecond)
	c.Heal()
	owner.Expect(pb.BaseCommand_SEND_RECEIPT)
}

func TestEmptyPropertiesAreNotFree(t *testing.T) {
	r := newCluster(t, sim.Options{}).Connect(one)
	const fit = 16 // Each is charged 106 bytes for each of its pairs.
	for id := range uint64(fit + 1) {
		command := subscribe("t", id)
		command.SubType = pb.CommandSubscribe_Shared.Enum()
		command.Metadata = slices.Repeat([]*pb.KeyValue{{Key: new(""), Value: new("")}}, 10_000)
		if r.Send(command); id < fit {
			expectSuccess(r)
		}
	}
	require.Contains(t, r.Next().Error.GetMessage(), "may take 16777216")
}
