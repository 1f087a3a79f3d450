package broker

import (
	"crypto/subtle"
	"errors"

	"google.golang.org/protobuf/proto"

	"geminga/impl/coordinator"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Responses carry both halves of the transaction's id even with an error: clients route by them.

func (c *connection) handleTxnCommand(command *pb.BaseCommand) error {
	switch command.GetType() {
	case pb.BaseCommand_TC_CLIENT_CONNECT_REQUEST:
		c.onCoordinatorConnect(command.TcClientConnectRequest)
	case pb.BaseCommand_NEW_TXN:
		c.onNewTxn(command.NewTxn)
	case pb.BaseCommand_ADD_PARTITION_TO_TXN:
		c.onAddPartition(command.AddPartitionToTxn)
	case pb.BaseCommand_ADD_SUBSCRIPTION_TO_TXN:
		c.onAddSubscription(command.AddSubscriptionToTxn)
	case pb.BaseCommand_END_TXN:
		c.onEndTxn(command.EndTxn)
	case pb.BaseCommand_END_TXN_ON_PARTITION:
		c.onEndTxnOnPartition(command.EndTxnOnPartition)
	case pb.BaseCommand_TXN_STATUS:
		c.onTxnStatus(command.TxnStatus)
	default:
		return c.refuseCommand(command, wire.Errorf(pb.ServerError_NotAllowedError, "%v is not supported", command.GetType()))
	}
	return nil
}

// txnRequest runs work, and answers with the code and text of its error, which are nil on success.
func (c *connection) txnRequest(command proto.Message, work func(*env.Task) error, answer func(*pb.ServerError, *string)) {
	c.request(c.scope, command, func(t *env.Task) {
		err := work(t)
		if err == nil {
			answer(nil, nil)
			return
		}
		refused := asRefusal(err)
		if elsewhere, is := errors.AsType[*NotOwnerError](err); is && elsewhere.Topic.Base() == coordinatorTopic() {
			refused = &wire.Error{Code: pb.ServerError_TransactionCoordinatorNotFound, Message: refused.Message}
		}
		answer(&refused.Code, &refused.Message)
	})
}

// topicFromPeer guards the commands with which a client could end a transaction in part, or act in
// another role's name. A broker shows that it is one by a secret from the cluster's metadata.
func (c *connection) topicFromPeer(t *env.Task, name string) (wire.Topic, error) {
	c.broker.currentTenure(t)
	if c.hello.GetAuthMethodName() != string(PeerMethod) || subtle.ConstantTimeCompare(c.hello.GetAuthData(), []byte(c.broker.cluster.PeerSecret)) != 1 {
		return wire.Topic{}, wire.Errorf(pb.ServerError_AuthorizationError, "only a broker of this cluster may send this command")
	}
	return wire.ParseTopic(name)
}

func (c *connection) txnCaller() coordinator.Caller {
	return coordinator.Caller{Role: string(c.caller.Role), Operator: c.broker.guard.IsSuperUser(c.caller)}
}

// onCoordinatorConnect fails with ERROR, because the official Go client overlooks an error in the
// response. That client also looks a coordinator up again only when its connection closes.
func (c *connection) onCoordinatorConnect(command *pb.CommandTcClientConnectRequest) {
	index := command.GetTcId()
	c.request(c.scope, command, func(t *env.Task) {
		err := c.broker.withCoordinator(t, index, true, func(loaded *coordinator.Coordinator) error {
			if !c.coordinators[index] {
				c.coordinators[index] = true
				moved := loaded.Scope().OnClose(func() {
					c.scope.Post(func() { c.hangUp(errors.New("a transaction coordinator that it uses has closed")) })
				})
				c.scope.OnClose(moved.Cancel)
			}
			return nil
		})
		if err != nil {
			c.refuse(command.GetRequestId(), err)
			return
		}
		c.send(&pb.CommandTcClientConnectResponse{RequestId: command.RequestId})
	})
}

func (c *connection) onNewTxn(command *pb.CommandNewTxn) {
	id := wire.TxnID{Most: command.GetTcId()}
	c.txnRequest(command, func(t *env.Task) error {
		return c.broker.withCoordinator(t, id.Most, true, func(loaded *coordinator.Coordinator) error {
			begun, err := loaded.Begin(t, c.txnCaller(), command.GetTxnTtlSeconds()) // It holds milliseconds.
			id.Least = begun.Least
			return err
		})
	}, func(code *pb.ServerError, text *string) {
		c.send(&pb.CommandNewTxnResponse{RequestId: command.RequestId, TxnidMostBits: &id.Most, TxnidLeastBits: &id.Least, Error: code, Message: text})
	})
}

func (c *connection) addParts(t *env.Task, id wire.TxnID, parts []coordinator.Part) error {
	return c.broker.withCoordinator(t, id.Most, true, func(loaded *coordinator.Coordinator) error {
		return loaded.Add(t, c.txnCaller(), id, parts)
	})
}

func (c *connection) onAddPartition(command *pb.CommandAddPartitionToTxn) {
	id := wire.TxnID{Most: command.GetTxnidMostBits(), Least: command.GetTxnidLeastBits()}
	c.txnRequest(command, func(t *env.Task) error {
		var parts []coordinator.Part
		for _, name := range command.GetPartitions() {
			parts = append(parts, coordinator.Part{Topic: name})
		}
		return c.addParts(t, id, parts)
	}, func(code *pb.ServerError, text *string) {
		c.send(&pb.CommandAddPartitionToTxnResponse{
			RequestId: command.RequestId, TxnidMostBits: &id.Most, TxnidLeastBits: &id.Least, Error: code, Message: text,
		})
	})
}

func (c *connection) onAddSubscription(command *pb.CommandAddSubscriptionToTxn) {
	id := wire.TxnID{Most: command.GetTxnidMostBits(), Least: command.GetTxnidLeastBits()}
	c.txnRequest(command, func(t *env.Task) error {
		var parts []coordinator.Part
		for _, s := range command.GetSubscription() {
			if err := checkName("subscription", s.GetSubscription()); err != nil {
				return err
			}
			parts = append(parts, coordinator.Part{Topic: s.GetTopic(), Subscription: s.GetSubscription()})
		}
		return c.addParts(t, id, parts)
	}, func(code *pb.ServerError, text *string) {
		c.send(&pb.CommandAddSubscriptionToTxnResponse{
			RequestId: command.RequestId, TxnidMostBits: &id.Most, TxnidLeastBits: &id.Least, Error: code, Message: text,
		})
	})
}

// commits does not let a missing action mean commit, which is the field's default.
func commits(action *pb.TxnAction) (bool, error) {
	if action == nil || *action != pb.TxnAction_COMMIT && *action != pb.TxnAction_ABORT {
		return false, refusef(ErrInvalid, "the end of a transaction must say whether it commits or aborts")
	}
	return *action == pb.TxnAction_COMMIT, nil
}

func (c *connection) onEndTxn(command *pb.CommandEndTxn) {
	id := wire.TxnID{Most: command.GetTxnidMostBits(), Least: command.GetTxnidLeastBits()}
	c.txnRequest(command, func(t *env.Task) error {
		commit, err := commits(command.TxnAction)
		if err != nil {
			return err
		}
		return c.broker.endTxn(t, c.txnCaller(), id, commit)
	}, func(code *pb.ServerError, text *string) {
		c.send(&pb.CommandEndTxnResponse{RequestId: command.RequestId, TxnidMostBits: &id.Most, TxnidLeastBits: &id.Least, Error: code, Message: text})
	})
}

// onEndTxnOnPartition comes from another broker, and ends the topic's acks as well as its sends.
func (c *connection) onEndTxnOnPartition(command *pb.CommandEndTxnOnPartition) {
	id := wire.TxnID{Most: command.GetTxnidMostBits(), Least: command.GetTxnidLeastBits()}
	c.txnRequest(command, func(t *env.Task) error {
		commit, err := commits(command.TxnAction)
		if err != nil {
			return err
		}
		name, err := c.topicFromPeer(t, command.GetTopic())
		if err != nil {
			return err
		}
		return c.broker.endOnTopic(t, name, id, commit)
	}, func(code *pb.ServerError, text *string) {
		c.send(&pb.CommandEndTxnOnPartitionResponse{
			RequestId: command.RequestId, TxnidMostBits: &id.Most, TxnidLeastBits: &id.Least, Error: code, Message: text,
		})
	})
}

func (c *connection) onTxnStatus(command *pb.CommandTxnStatus) {
	id := wire.TxnID{Most: command.GetTxnidMostBits(), Least: command.GetTxnidLeastBits()}
	var status pb.TxnStatus
	c.txnRequest(command, func(t *env.Task) (err error) {
		if command.EnlistTopic == nil {
			status, err = c.broker.Admin().TxnStatusFor(t, c.caller, id)
			return err
		}
		name, err := c.topicFromPeer(t, command.GetEnlistTopic())
		if err == nil {
			status, err = c.broker.enlist(t, id, name, command.GetEnlistRole(), true)
		}
		return err
	}, func(code *pb.ServerError, text *string) {
		c.send(&pb.CommandTxnStatusResponse{RequestId: command.RequestId, Status: &status, Error: code, Message: text})
	})
}
