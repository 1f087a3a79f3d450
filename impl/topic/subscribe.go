package topic

import (
	"slices"
	"time"

	"geminga/impl/env"
	"geminga/impl/log"
	"geminga/impl/topic/dispatch"
	"geminga/impl/topic/state"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// AttachConsumer admits a consumer until the task's scope closes, or the topic lets go of it. A
// durable subscription, and any seek of it, is on disk by the time it returns.
func (tp *Topic) AttachConsumer(t *env.Task, asked *pb.CommandSubscribe, peer ConsumerPeer) (*Consumer, error) {
	wanted, err := kindOf(asked)
	if err == nil {
		err = tp.admitSubscribe(asked, peer)
	}
	if err != nil {
		return nil, err
	}
	defer tp.expect(asked.GetSubscription())()
	if err := tp.endInactivity(t); err != nil {
		return nil, err
	}
	for {
		var s *subscription
		if err := tp.do(t, func(t *env.Task) error {
			s, err = tp.prepareSubscription(t, asked, wanted)
			return err
		}); err != nil {
			return nil, err
		}
		if !tp.Serving() {
			return nil, tp.errClosed()
		}
		if s.scope.Closed() || s.unsettled > 0 {
			tp.Env.Mark("topic: a subscription changed under a newcomer")
			continue
		}
		if err := tp.consumerRefusal(s.Name); err != nil {
			return nil, err
		}
		c := newConsumer(s, asked, peer)
		if err := s.join(c, wanted); err != nil {
			return nil, err
		}
		t.Scope().OnClose(c.leave)
		return c, nil
	}
}

func kindOf(asked *pb.CommandSubscribe) (kind, error) {
	wanted := kind{subType: asked.GetSubType()}
	switch wanted.subType {
	case pb.CommandSubscribe_Exclusive, pb.CommandSubscribe_Failover:
		return wanted, nil
	case pb.CommandSubscribe_Key_Shared:
		keys := asked.GetKeySharedMeta()
		sticky := keys.GetKeySharedMode() == pb.KeySharedMode_STICKY
		wanted.sharing = dispatch.Sharing{ByKey: true, Sticky: sticky, OutOfOrder: keys.GetAllowOutOfOrderDelivery()}
	case pb.CommandSubscribe_Shared:
	default:
		return wanted, wire.Errorf(pb.ServerError_NotAllowedError, "subscription type %d is not known", wanted.subType)
	}
	if asked.GetReadCompacted() {
		return wanted, wire.Errorf(pb.ServerError_NotAllowedError, "read_compacted needs an Exclusive or Failover subscription")
	}
	return wanted, nil
}

// prepareSubscription does all the waiting that comes before a consumer joins.
func (tp *Topic) prepareSubscription(t *env.Task, asked *pb.CommandSubscribe, wanted kind) (*subscription, error) {
	tp.probeNamesakesIfFull(t, asked)
	s, err := tp.findOrCreate(t, asked)
	if err != nil {
		return nil, err
	}
	if s.endIdleness(); asked.GetReplicateSubscriptionState() && s.durable && !s.Replicated && tp.Serving() {
		s.setReplicated(true)
		s.settleWithJournal()
	}
	for s.unsettled > 0 {
		s.settled.Wait(t)
	}
	// A client that is coming back is refused for good if its old, dead connection counts.
	for _, rival := range s.rivalsOf(asked, wanted) {
		rival.peer.Probe(t)
	}
	return s, tp.proveOwnership(t)
}

func (tp *Topic) findOrCreate(t *env.Task, asked *pb.CommandSubscribe) (*subscription, error) {
	properties := encodeProperties(Pairs(asked.GetSubscriptionProperties()).Map())
	if err := properties.refusal(); err != nil {
		return nil, err
	}
	name, durable := asked.GetSubscription(), asked.GetDurable() && tp.name.Persistent()
	s, exists := tp.subscriptions.Get(name)
	if exists && !s.durable && !s.joined && tp.expected[name] <= 1 { // Its reader went while it was being admitted.
		s.remove()
		exists = false
	}
	if !exists {
		start, err := tp.startOf(t, asked)
		if err != nil {
			return nil, err
		}
		if s, exists = tp.subscriptions.Get(name); !exists {
			if err := tp.autoSubscriptionRefusal(name, durable); err != nil {
				return nil, err
			}
			s = tp.createSubscription(name, start, durable)
		}
	}
	if s.durable != durable {
		return nil, wire.Errorf(pb.ServerError_NotAllowedError, "subscription %q exists, and its durability is %t", name, s.durable)
	}
	// As in Pulsar, the first consumer to bring properties sets them.
	if len(s.Properties) == 0 && len(properties) > 0 {
		s.record(state.Change{Kind: state.SetProperties, Data: properties})
	}
	return s, nil
}

// startOf delivers a reader's start entry itself: whether to skip it is for the client to decide.
func (tp *Topic) startOf(t *env.Task, asked *pb.CommandSubscribe) (log.Offset, error) {
	if seconds := asked.GetStartMessageRollbackDurationSec(); seconds > 0 {
		since := tp.Env.Wall().Add(-time.Duration(min(seconds, uint64(delayMax/time.Second))) * time.Second)
		start, err := tp.findPublished(t, asked.GetReadCompacted(), since)
		if err == nil && !tp.Serving() {
			err = tp.errClosed()
		}
		return start, err
	}
	if id := asked.GetStartMessageId(); id != nil && !asked.GetDurable() {
		start, _ := tp.find(tp.viewFor(asked.GetReadCompacted()), positionOf(wire.MessageIDOf(id)))
		return start, nil
	}
	if asked.GetInitialPosition() == pb.CommandSubscribe_Earliest {
		start, _ := tp.find(tp.viewFor(asked.GetReadCompacted()), positionOf(wire.Earliest()))
		return start, nil
	}
	return tp.messages.End(), nil
}

// rivalsOf returns the consumers because of which a newcomer would be refused.
func (s *subscription) rivalsOf(asked *pb.CommandSubscribe, wanted kind) (rivals []*Consumer) {
	ranges, _ := dispatch.SortRanges(rangesOf(asked)) // If they are not valid, that is the refusal.
	for _, c := range s.consumers {
		if wanted != s.kind || wanted.subType == pb.CommandSubscribe_Exclusive || wanted.sharing.Sticky && slices.ContainsFunc(c.flow.Ranges, ranges.Overlap) {
			rivals = append(rivals, c)
		}
	}
	return rivals
}

func rangesOf(asked *pb.CommandSubscribe) (ranges []dispatch.Range) {
	for _, r := range asked.GetKeySharedMeta().GetHashRanges() {
		ranges = append(ranges, dispatch.Range{First: dispatch.Slot(r.GetStart()), Last: dispatch.Slot(r.GetEnd())})
	}
	return ranges
}
