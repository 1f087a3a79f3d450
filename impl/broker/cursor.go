package broker

import (
	"time"

	"google.golang.org/protobuf/proto"

	"geminga/impl/env"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// These are the commands of a consumer that is attached.

func (c *connection) onFlow(frame wire.Frame) error {
	var flow wire.Flow
	if err := flow.Parse(frame); err != nil {
		return err
	}
	if co := c.attachedConsumer(flow.Consumer); co != nil {
		co.attached.Flow(flow.Permits)
	}
	return nil
}

func (c *connection) onRedeliver(frame wire.Frame) error {
	var redeliver wire.Redeliver
	if err := redeliver.Parse(frame); err != nil {
		return err
	}
	co := c.attachedConsumer(redeliver.Consumer)
	if co == nil {
		return nil
	}
	if redeliver.HasEpoch {
		co.message.Epoch, co.message.HasEpoch = max(co.message.Epoch, redeliver.Epoch), true
	}
	co.attached.Redeliver(redeliver.IDs)
	return nil
}

type consumerCommand interface {
	proto.Message
	GetConsumerId() uint64
	GetRequestId() uint64
}

// consumerRequest runs in the connection's scope, because the consumer's may end as part of the work.
func (c *connection) consumerRequest(command consumerCommand, work func(*env.Task, *consumer) error) {
	id, request := wire.ConsumerID(command.GetConsumerId()), command.GetRequestId()
	co := c.attachedConsumer(id)
	if co == nil {
		c.refuse(request, errNoConsumer(id))
		return
	}
	c.request(c.scope, command, func(t *env.Task) {
		if err := work(t, co); err != nil {
			c.refuse(request, err)
		}
	})
}

func (c *connection) onGetLastMessageID(command *pb.CommandGetLastMessageId) {
	c.consumerRequest(command, func(t *env.Task, co *consumer) error {
		last, markDelete, err := co.attached.LastMessage(t)
		if err != nil {
			return err
		}
		lastID := last.ID.Data()
		lastID.Partition, lastID.BatchIndex = new(co.message.Partition), &last.BatchIndex
		c.send(&pb.CommandGetLastMessageIdResponse{
			RequestId: command.RequestId, LastMessageId: lastID, ConsumerMarkDeletePosition: markDelete.Data(),
		})
		return nil
	})
}

// onSeek sends CLOSE_CONSUMER before SUCCESS. Clients finish a seek only by attaching again.
func (c *connection) onSeek(command *pb.CommandSeek) {
	c.consumerRequest(command, func(t *env.Task, co *consumer) error {
		if command.MessageId == nil && command.MessagePublishTime == nil {
			return wire.Errorf(pb.ServerError_NotAllowedError, "a seek needs a message id or a time")
		}
		err := co.attached.Seek(t, topic.Target{ID: command.MessageId, PublishTime: env.WallTime(command.GetMessagePublishTime())})
		if err == nil {
			c.succeed(command.GetRequestId())
		}
		return err
	})
}

func (c *connection) onUnsubscribe(command *pb.CommandUnsubscribe) {
	c.consumerRequest(command, func(t *env.Task, co *consumer) error {
		err := co.attached.Unsubscribe(t, command.GetForce())
		if err == nil {
			co.scope.Close()
			c.succeed(command.GetRequestId())
		} else if !co.attached.Attached() && !co.scope.Closed() {
			co.OnDetached()
		}
		return err
	})
}

func (c *connection) onConsumerStats(command *pb.CommandConsumerStats) {
	id := wire.ConsumerID(command.GetConsumerId())
	co := c.attachedConsumer(id)
	if co == nil || !co.attached.Attached() {
		missing := errNoConsumer(id)
		c.send(&pb.CommandConsumerStatsResponse{RequestId: command.RequestId, ErrorCode: &missing.Code, ErrorMessage: &missing.Message})
		return
	}
	own, all := co.attached.Stats()
	c.send(&pb.CommandConsumerStatsResponse{
		RequestId:                    command.RequestId,
		MsgRateOut:                   &own.Delivered.MessageRate,
		MsgThroughputOut:             &own.Delivered.ByteRate,
		MsgRateRedeliver:             &all.Redelivered.MessageRate,
		MsgRateExpired:               &all.Expired.MessageRate,
		MessageAckRate:               &own.Acked.MessageRate,
		ConsumerName:                 &own.Name,
		AvailablePermits:             new(uint64(max(own.Permits, 0))),
		UnackedMessages:              new(uint64(own.Unacked)),
		BlockedConsumerOnUnackedMsgs: &own.PausedByUnacked,
		Address:                      &own.Address,
		ConnectedSince:               new(time.UnixMilli(int64(own.Since)).UTC().Format(time.RFC3339Nano)),
		Type:                         new(all.Type.String()),
		MsgBacklog:                   new(uint64(all.BacklogEntries)),
	})
}
