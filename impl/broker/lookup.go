package broker

import (
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Failures use each request's own response type: some clients match no other to it.

func (c *connection) onLookup(command *pb.CommandLookupTopic) {
	c.request(c.scope, command, func(t *env.Task) {
		response := &pb.CommandLookupTopicResponse{RequestId: command.RequestId}
		found, err := c.broker.lookup(t, command.GetTopic(), command.GetAuthoritative())
		var owner meta.Presence
		if err == nil {
			owner, err = c.broker.Admin().Presence(t, found.broker.Address)
		}
		switch {
		case err != nil:
			c.refuseLookup(command, err)
			return
		case found.vacant:
			c.broker.env.Mark("broker: lookup redirected")
			response.Response = pb.CommandLookupTopicResponse_Redirect.Enum()
		default:
			response.Response = pb.CommandLookupTopicResponse_Connect.Enum()
		}
		urls := owner.URLs()
		if urls.Service != "" {
			response.BrokerServiceUrl = &urls.Service
		}
		if urls.SecureService != "" {
			response.BrokerServiceUrlTls = &urls.SecureService
		}
		response.Authoritative, response.ProxyThroughServiceUrl = new(true), new(false)
		c.send(response)
	})
}

func (b *Broker) lookup(t *env.Task, text string, authoritative bool) (route, error) {
	name, err := wire.ParseTopic(text)
	if err != nil {
		return route{}, err
	}
	return b.route(t, name, authoritative)
}

func (c *connection) onPartitionedMetadata(command *pb.CommandPartitionedTopicMetadata) {
	c.request(c.scope, command, func(t *env.Task) {
		partitions, err := c.broker.partitions(t, command.GetTopic(), command.GetMetadataAutoCreationEnabled())
		if err != nil {
			c.refusePartitionedMetadata(command, err)
			return
		}
		c.send(&pb.CommandPartitionedTopicMetadataResponse{
			RequestId: command.RequestId, Response: pb.CommandPartitionedTopicMetadataResponse_Success.Enum(), Partitions: &partitions,
		})
	})
}

func (c *connection) refuseLookup(command *pb.CommandLookupTopic, cause error) {
	refusal := asRefusal(cause)
	c.send(&pb.CommandLookupTopicResponse{
		RequestId: command.RequestId, Response: pb.CommandLookupTopicResponse_Failed.Enum(), Error: &refusal.Code, Message: &refusal.Message,
	})
}

func (c *connection) refusePartitionedMetadata(command *pb.CommandPartitionedTopicMetadata, cause error) {
	refusal := asRefusal(cause)
	c.send(&pb.CommandPartitionedTopicMetadataResponse{
		RequestId: command.RequestId, Response: pb.CommandPartitionedTopicMetadataResponse_Failed.Enum(), Error: &refusal.Code, Message: &refusal.Message,
	})
}

func (b *Broker) partitions(t *env.Task, text string, mayCreate bool) (uint32, error) {
	name, err := wire.ParseTopic(text)
	if err != nil {
		return 0, err
	}
	described, err := b.Admin().Describe(t, name, mayCreate)
	return uint32(described.Partitions), err
}
