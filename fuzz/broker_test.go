package fuzz

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"geminga/impl/broker"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/sim"
)

const (
	standalone      = "standalone"
	bystandersTopic = "bystander"
	brokerSeeds     = 12
)

// A stranger throws valid commands in any order at a simulated broker, which an operator unloads, compacts and restarts.
// The broker must live, answer each request, serve a bystander at once, and keep every send that it has confirmed.
func FuzzBroker(f *testing.F) {
	for seed := range uint64(brokerSeeds) {
		f.Add(brokerSeed(seed))
	}
	f.Fuzz(func(t *testing.T, script []byte) { runStranger(t, script) })
}

func brokerSeed(seed uint64) []byte { return randomScript(seed, 150, 64) }

func TestTheStrangersSeedsGetPastRefusals(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(brokerSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			for what, count := range runStranger(t, brokerSeed(seed)).seen {
				seen[what] += count
			}
		})
	}
	t.Log(seen)
	for _, what := range []string{"SUBSCRIBE", "PRODUCER", "ACK", "SEEK", "UNSUBSCRIBE", "END_TXN", "GET_LAST_MESSAGE_ID", "audited send"} {
		require.Positive(t, seen[what], what)
	}
}

// stranger is the client that the script drives.
type stranger struct {
	memory
	t       *testing.T
	cluster *sim.Cluster
	lines   [2]*line
	// confirmed has, for each receipt that must be honoured, the bodies that may be behind it.
	confirmed map[wire.MessageID][]string
	seen      map[string]int // Requests that succeeded, by type.
	story     []func() string

	bystander *sim.Consumer
	served    int
}

// line is one of the stranger's connections.
type line struct {
	*sim.Raw
	unanswered map[uint64]pb.BaseCommand_Type
	sent       map[sendKey][]string
	// Sends that need not be delivered, and the producers that may be on a topic that is not audited.
	hidden    map[sendKey]bool
	elsewhere map[uint64]bool
}

type sendKey struct{ producer, sequence uint64 }

func runStranger(t *testing.T, script []byte) *stranger {
	steps := stepsOf(script, 300)
	s := &stranger{t: t, confirmed: map[wire.MessageID][]string{}, seen: map[string]int{}}
	t.Cleanup(s.tellIfFailed)
	s.start(&steps[0])
	for _, step := range steps[1:] {
		s.step(&step)
	}
	s.requireAnswers()
	s.serveBystander()
	s.restart()
	s.serveBystander()
	s.audit()
	require.Empty(t, s.bystander.Drain(), "the bystander got what it had acked, or never sent")
	return s
}

func (s *stranger) note(format string, args ...any) {
	at := s.cluster.World().Now()
	s.story = append(s.story, func() string { return fmt.Sprint(at, " ", fmt.Sprintf(format, args...)) })
}

func (s *stranger) tellIfFailed() {
	for i := 0; s.t.Failed() && i < len(s.story); i++ {
		s.t.Log(s.story[i]())
	}
}

func (s *stranger) start(c *choices) {
	settings := []string{"clusterName=" + clusterName, "trimDelayMillis=10"}
	for _, setting := range []string{
		"brokerDeduplicationEnabled=true", "managedLedgerMaxEntriesPerLedger=3", "snapshotAfterStateBytes=200", "managedLedgerCacheSizeMB=0",
		"maxUnackedMessagesPerConsumer=4", "maxPublishRatePerTopicInMessages=100", "topicIdleUnloadSeconds=1",
	} {
		if c.oneIn(2) {
			settings = append(settings, setting)
		}
	}
	s.cluster = sim.NewCluster(s.t, sim.Options{Standalone: true, Settings: settings, Seed: uint64(c.next()), Log: logIfVerbose(s.t)})
	s.note("settings: %v", settings)
	s.cluster.Administer(standalone, "create the topics", func(t *env.Task, a *broker.Admin) error {
		err := a.CreatePartitionedTopic(t, topicNamed("wide"), 2, nil)
		if err == nil {
			err = a.CreateTopic(t, topicNamed(sharedTopics[0]), nil)
		}
		for i := 0; err == nil && i < len(sharedTopics); i++ {
			err = a.CreateSubscription(t, topicNamed(sharedTopics[i]), "audit", wire.Earliest(), nil)
		}
		return err
	})
	s.bystander = s.cluster.Subscribe(bystandersTopic, "bystander")
	s.serveBystander()
}

func logIfVerbose(t *testing.T) io.Writer {
	if testing.Verbose() {
		return t.Output()
	}
	return nil
}

func topicNamed(name string) wire.Topic { return must(wire.ParseTopic(name)) }

func (s *stranger) step(c *choices) {
	s.now = int64(s.cluster.Wall())
	which, pause := mostly(c, 0, 1), mostly(c, pick(c, 20*time.Millisecond, 0), time.Millisecond, 3*time.Millisecond, 200*time.Millisecond, 3*time.Second)
	if l := s.lines[which]; l == nil || l.Closed() {
		s.connect(which, c)
	} else if c.oneIn(12) {
		s.interfere(which, c)
	} else {
		s.throw(which, c, (&composer{choices: c}).anyCommandType())
	}
	s.cluster.Advance(pause)
	s.listen()
}

func (s *stranger) connect(which int, c *choices) {
	s.note("%d connects", which)
	s.lines[which] = &line{
		Raw:        s.cluster.ConnectAs(standalone, pick(c, "raw", "Pulsar-Java")),
		unanswered: map[uint64]pb.BaseCommand_Type{}, sent: map[sendKey][]string{}, hidden: map[sendKey]bool{}, elsewhere: map[uint64]bool{},
	}
	s.attach(which, c)
}

// attach keeps a script from spending most of its steps on commands for ids that are not there.
func (s *stranger) attach(which int, c *choices) {
	s.throw(which, c, pb.BaseCommand_SUBSCRIBE)
	s.throw(which, c, pb.BaseCommand_PRODUCER)
	s.cluster.Advance(50 * time.Millisecond)
	s.throw(which, new(choices), pb.BaseCommand_FLOW)
}

func (s *stranger) interfere(which int, c *choices) {
	operate := func(what string, operation func(*broker.Admin, *env.Task, wire.Topic) error) {
		name := topicNamed(mostly(c, sharedTopics...))
		s.note("the operator %s %s", what, name)
		s.cluster.Administer(standalone, what, func(t *env.Task, a *broker.Admin) error { return operation(a, t, name) })
	}
	switch c.below(8) {
	case 0:
		s.serveBystander()
	case 1:
		operate("unloads", (*broker.Admin).Unload)
	case 2:
		operate("compacts", func(a *broker.Admin, t *env.Task, name wire.Topic) error {
			_ = a.Compact(t, name) // One may be under way.
			return nil
		})
	case 3:
		s.restart()
	case 4:
		s.note("%d hangs up", which)
		s.lines[which].Close()
		s.lines[which] = nil
	default:
		s.attach(which, c)
	}
}

func (s *stranger) restart() {
	s.note("the power is cut")
	s.cluster.PowerCut(standalone)
	s.cluster.Restart(standalone)
	s.listen()
	s.lines = [2]*line{}
	s.exchangeLetter() // The bystander takes its time to connect again.
}

func (s *stranger) throw(which int, c *choices, kind pb.BaseCommand_Type) {
	l, composer := s.lines[which], &composer{choices: c, memory: &s.memory}
	command := composer.command(kind)
	s.note("%d sends %v %v", which, kind, command)
	if request, has := requestOf(command.ProtoReflect()); has {
		l.unanswered[request] = kind
	}
	frame := wire.AppendCommand(nil, command)
	switch command := command.(type) {
	case *pb.CommandProducer:
		l.elsewhere[command.GetProducerId()] = l.elsewhere[command.GetProducerId()] || !slices.Contains(sharedTopics, command.GetTopic())
	case *pb.CommandSend:
		metadata, body := composer.payload(command)
		s.note("  with %v %q", metadata, body)
		key := sendKey{command.GetProducerId(), command.GetSequenceId()}
		l.sent[key] = append(l.sent[key], string(body))
		l.hidden[key] = l.hidden[key] || composer.txn != nil || metadata.DeliverAtTime != nil
		frame = sized(slices.Concat(frame[4:], sized(must(proto.Marshal(metadata))), body))
	}
	l.Write(frame)
}

func sized(data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func requestOf(body protoreflect.Message) (request uint64, has bool) {
	field := body.Descriptor().Fields().ByName("request_id")
	if field == nil || !body.Has(field) {
		return 0, false
	}
	return body.Get(field).Uint(), true
}

func bodyOf(command *pb.BaseCommand) protoreflect.Message {
	envelope := command.ProtoReflect()
	return envelope.Get(envelope.Descriptor().Fields().ByNumber(protoreflect.FieldNumber(command.GetType()))).Message()
}

func (s *stranger) listen() {
	for which, l := range s.lines {
		if l == nil {
			continue
		}
		for _, reply := range l.Arrived() {
			s.note("%d gets %v", which, reply.BaseCommand)
			s.hear(l, reply)
		}
	}
}

func (s *stranger) hear(l *line, reply sim.Reply) {
	body := bodyOf(reply.BaseCommand)
	failure := body.Descriptor().Fields().ByName("error")
	succeeded := failure == nil || !body.Has(failure)
	if request, has := requestOf(body); has {
		if kind, asked := l.unanswered[request]; asked && succeeded {
			s.seen[kind.String()]++
		}
		delete(l.unanswered, request)
	}
	switch r := body.Interface().(type) {
	case *pb.CommandMessage:
		s.ids = append(s.ids, wire.MessageIDOf(r.MessageId))
	case *pb.CommandNewTxnResponse:
		if succeeded {
			s.txns = append(s.txns, wire.TxnID{Most: r.GetTxnidMostBits(), Least: r.GetTxnidLeastBits()})
		}
	case *pb.CommandSendReceipt:
		key, id := sendKey{r.GetProducerId(), r.GetSequenceId()}, wire.MessageIDOf(r.MessageId)
		require.Contains(s.t, l.sent, key, "a receipt for what was not sent")
		if id != wire.Earliest() && !l.hidden[key] && !l.elsewhere[key.producer] {
			require.NotContains(s.t, s.confirmed, id, "two receipts have one id")
			s.ids, s.confirmed[id] = append(s.ids, id), l.sent[key]
		}
	}
}

// requireAnswers lets off the requests that a later command may cancel.
func (s *stranger) requireAnswers() {
	s.cluster.Advance(15 * time.Second)
	s.listen()
	for which, l := range s.lines {
		if l != nil && !l.Closed() {
			maps.DeleteFunc(l.unanswered, func(_ uint64, kind pb.BaseCommand_Type) bool {
				return kind == pb.BaseCommand_PRODUCER || kind == pb.BaseCommand_SUBSCRIBE || kind == pb.BaseCommand_WATCH_TOPIC_LIST
			})
			require.Empty(s.t, l.unanswered, "connection %d got no answer to these requests", which)
		}
	}
}

func (s *stranger) serveBystander() {
	began := s.cluster.World().Now()
	s.exchangeLetter()
	require.Less(s.t, s.cluster.World().Now()-began, time.Second, "the bystander was kept waiting")
}

func (s *stranger) exchangeLetter() {
	s.served++
	value := fmt.Sprint("letter ", s.served)
	s.cluster.Publish(bystandersTopic, value)
	require.Equal(s.t, []string{value}, s.bystander.Receive(1))
	s.bystander.AckDurably(value)
}

// audit reads the shared topics, once no open transaction holds their readers back.
func (s *stranger) audit() {
	s.cluster.Administer(standalone, "abort the open transactions", func(t *env.Task, a *broker.Admin) error {
		open, err := a.UnfinishedTxns(t, wire.TxnID{}, 1000)
		for _, txn := range open {
			_ = a.AbortTxn(t, txn.ID) // It may be committing.
		}
		return err
	})
	auditor := s.cluster.Connect(standalone)
	for i, name := range sharedTopics {
		auditor.Send(&pb.CommandSubscribe{
			Topic: &name, Subscription: new("audit"), SubType: pb.CommandSubscribe_Exclusive.Enum(), ConsumerId: new(uint64(i)), RequestId: new(uint64(i)),
		})
		auditor.Expect(pb.BaseCommand_SUCCESS)
	}
	for i := range sharedTopics {
		for range 300 { // Each entry may claim many messages.
			auditor.Write((&wire.Flow{Consumer: wire.ConsumerID(i), Permits: wire.BatchMessagesMax}).Append(nil))
		}
	}
	for _, delivery := range auditor.Drain() {
		require.Equal(s.t, pb.BaseCommand_MESSAGE, delivery.GetType())
		payload, err := wire.SplitPayload(delivery.Payload)
		require.NoError(s.t, err)
		require.NoError(s.t, payload.Verify())
		if id := wire.MessageIDOf(delivery.Message.MessageId); s.confirmed[id] != nil {
			require.Contains(s.t, s.confirmed[id], string(payload.Body), "entry %v", id)
			delete(s.confirmed, id)
			s.seen["audited send"]++
		}
	}
	require.Empty(s.t, s.confirmed, "these sends were confirmed, and are not delivered")
}
