package client

import (
	"fmt"

	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// OnData implements env.ConnHandler.
func (c *connection) OnData(data []byte) {
	c.pinged = false
	c.framer.Feed(data)
	for c.failure == nil {
		frame, ok, err := c.framer.Next()
		if ok {
			err = c.onFrame(frame)
		}
		if err != nil {
			c.fail(err)
		}
		if !ok {
			return
		}
	}
}

// onFrame drops what is addressed to a producer or consumer that has left.
func (c *connection) onFrame(frame wire.Frame) error {
	switch frame.Type {
	case pb.BaseCommand_SEND_RECEIPT:
		var receipt wire.SendReceipt
		if err := receipt.Parse(frame); err != nil {
			return err
		}
		if p := c.client.warmProducer(c.producers.Get(receipt.Producer)); p != nil && p.link.attached {
			return p.onReceipt(receipt)
		}
		if f := c.forwarders[receipt.Producer]; f != nil {
			return f.onReceipt(receipt)
		}
	case pb.BaseCommand_MESSAGE:
		if err := c.message.Parse(frame); err != nil {
			return err
		}
		if consumer := c.client.warmConsumer(c.consumers.Get(c.message.Consumer)); consumer != nil && consumer.link.attached {
			consumer.onMessage(&c.message, frame.Payload)
		}
	case pb.BaseCommand_ACK_RESPONSE:
		var response wire.AckResponse
		if err := response.Parse(frame); err != nil {
			return err
		}
		if consumer := c.consumers.Get(response.Consumer); consumer != nil && consumer.link.attached {
			consumer.acks.onResponse(response)
		}
	default:
		command, err := frame.Decode()
		if err != nil {
			return err
		}
		return c.onCommand(command)
	}
	return nil
}

func (c *connection) onCommand(command *pb.BaseCommand) error {
	switch command.GetType() {
	case pb.BaseCommand_CONNECTED:
		if c.ready {
			return fmt.Errorf("%w handshake: a second CONNECTED", wire.ErrMalformed)
		}
		c.onConnected(command.Connected)
	case pb.BaseCommand_AUTH_CHALLENGE:
		return c.onChallenge()
	case pb.BaseCommand_PING:
		c.send(&pb.CommandPong{})
	case pb.BaseCommand_ERROR:
		refusal := &wire.Error{Code: command.Error.GetError(), Message: command.Error.GetMessage()}
		if !c.ready {
			return refusal
		}
		c.answer(wire.RequestID(command.Error.GetRequestId()), nil, refusal)
	case pb.BaseCommand_SEND_ERROR:
		if p := c.producers.Get(wire.ProducerID(command.SendError.GetProducerId())); p != nil && p.link.attached {
			return p.onSendError(command.SendError)
		}
		if f := c.forwarders[wire.ProducerID(command.SendError.GetProducerId())]; f != nil {
			f.fail(refusalIn(command.SendError.Error, command.SendError.GetMessage()))
		}
	case pb.BaseCommand_CLOSE_PRODUCER:
		if p := c.producers.Get(wire.ProducerID(command.CloseProducer.GetProducerId())); p != nil {
			c.client.env.Mark("client: producer closed by the broker")
			p.onClosedByBroker()
		}
		if f := c.forwarders[wire.ProducerID(command.CloseProducer.GetProducerId())]; f != nil {
			f.fail(errDetached)
		}
	case pb.BaseCommand_CLOSE_CONSUMER:
		if consumer := c.consumers.Get(wire.ConsumerID(command.CloseConsumer.GetConsumerId())); consumer != nil {
			c.client.env.Mark("client: consumer closed by the broker")
			consumer.link.detach()
		}
	case pb.BaseCommand_ACTIVE_CONSUMER_CHANGE:
		if consumer := c.consumers.Get(wire.ConsumerID(command.ActiveConsumerChange.GetConsumerId())); consumer != nil {
			consumer.setActive(command.ActiveConsumerChange.GetIsActive())
		}
	case pb.BaseCommand_PRODUCER_SUCCESS:
		c.onProducerSuccess(command)
	default:
		if reply := replyIn(command); reply != nil {
			c.answer(wire.RequestID(reply.GetRequestId()), command, nil)
		}
	}
	return nil
}

// onProducerSuccess lets a producer that is in line for exclusive access wait for its second answer.
func (c *connection) onProducerSuccess(command *pb.BaseCommand) {
	id := wire.RequestID(command.ProducerSuccess.GetRequestId())
	if command.ProducerSuccess.GetProducerReady() {
		c.answer(id, command, nil)
	} else if request, waiting := c.requests[id]; waiting {
		request.deadline.Stop()
	}
}

// replyIn returns the body of a command that answers a request, or else nil.
func replyIn(command *pb.BaseCommand) interface{ GetRequestId() uint64 } {
	switch command.GetType() {
	case pb.BaseCommand_SUCCESS:
		return command.Success
	case pb.BaseCommand_GET_TOPICS_OF_NAMESPACE_RESPONSE:
		return command.GetTopicsOfNamespaceResponse
	case pb.BaseCommand_PARTITIONED_METADATA_RESPONSE:
		return command.PartitionMetadataResponse
	case pb.BaseCommand_LOOKUP_RESPONSE:
		return command.LookupTopicResponse
	case pb.BaseCommand_GET_SCHEMA_RESPONSE:
		return command.GetSchemaResponse
	case pb.BaseCommand_GET_LAST_MESSAGE_ID_RESPONSE:
		return command.GetLastMessageIdResponse
	case pb.BaseCommand_END_TXN_ON_PARTITION_RESPONSE:
		return command.EndTxnOnPartitionResponse
	case pb.BaseCommand_TC_CLIENT_CONNECT_RESPONSE:
		return command.TcClientConnectResponse
	case pb.BaseCommand_NEW_TXN_RESPONSE:
		return command.NewTxnResponse
	case pb.BaseCommand_ADD_PARTITION_TO_TXN_RESPONSE:
		return command.AddPartitionToTxnResponse
	case pb.BaseCommand_ADD_SUBSCRIPTION_TO_TXN_RESPONSE:
		return command.AddSubscriptionToTxnResponse
	case pb.BaseCommand_END_TXN_RESPONSE:
		return command.EndTxnResponse
	case pb.BaseCommand_TXN_STATUS_RESPONSE:
		return command.TxnStatusResponse
	case pb.BaseCommand_GET_OR_CREATE_SCHEMA_RESPONSE:
		return command.GetOrCreateSchemaResponse
	case pb.BaseCommand_LIST_SUBSCRIPTIONS_RESPONSE:
		return command.ListSubscriptionsResponse
	default:
		return nil
	}
}

func (c *connection) answer(id wire.RequestID, reply *pb.BaseCommand, err error) {
	if request, waiting := c.requests[id]; waiting {
		delete(c.requests, id)
		request.done(reply, err)
	}
}
