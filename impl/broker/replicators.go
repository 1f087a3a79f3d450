package broker

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"geminga/impl/auth"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// attachReplicator admits another cluster's replicator. It takes a tenant's admin, since it creates topics
// and subscriptions, and acks. The messages had their schemas checked where they were published.
func (p *producer) attachReplicator(t *env.Task, name wire.Topic) error {
	b, passport := p.connection.broker, wire.PassportIn(p.asked.Metadata)
	if err := p.connection.permit(t, auth.ToAdminister.OnTopic(name)); err != nil {
		return err
	}
	if passport.To != b.clusterName() || passport.From == passport.To || !name.Persistent() {
		return refusef(ErrInvalid, "this is cluster %s, and takes no replicator from %.200q to %.200q", b.clusterName(), passport.From, passport.To)
	}
	if err := b.matchTopic(t, name, passport.Partitions); err != nil {
		return err
	}
	p.asked.Schema, p.asked.ProducerAccessMode, p.schemaVersion = nil, nil, wire.NoSchemaVersion
	return b.withTopic(t, name, toAttach, func(loaded *topic.Topic) (err error) {
		if err = b.inheritSubscriptions(t, name, loaded); err == nil {
			p.attached, err = loaded.AttachProducer(t, p.asked, p)
		}
		return err
	})
}

// matchTopic creates or grows a topic, until it has at least the partitions that it has in another cluster.
func (b *Broker) matchTopic(t *env.Task, name wire.Topic, partitions int) error {
	if isPartition(name) || partitions != 0 {
		if err := b.checkPartitions(partitions); err != nil {
			return err
		}
	}
	for {
		v, err := b.view(t, name.Base())
		switch {
		case err != nil:
		case !v.exists():
			err = b.create(t, name.Base(), meta.Listing{Partitions: partitions})
		case (v.partitions() == 0) != (partitions == 0):
			err = refusef(ErrWrongKind, "topic %s is partitioned in only one of the two clusters: delete it in one", name.Base())
		case v.partitions() >= partitions:
			return nil
		default:
			b.env.Mark("broker: a replicator added partitions")
			err = b.grow(t, name.Base(), partitions, true)
		}
		if err != nil && !errors.Is(err, ErrExists) {
			return err
		}
	}
}

// inheritSubscriptions comes before a partition's first producer. For one that a replicator has added, it does what
// the admin route does for its own: what arrives before consumers have noticed the partition is kept for them.
func (b *Broker) inheritSubscriptions(t *env.Task, name wire.Topic, loaded *topic.Topic) error {
	if name.Partition() < 1 || !name.Persistent() || !loaded.NeverWritten() {
		return nil
	}
	v, err := b.view(t, name)
	if err != nil || v.listing.GrownFrom == 0 || int(name.Partition()) < v.listing.GrownFrom {
		return unlessClosed(loaded, err)
	}
	first := name.Base().WithPartition(0)
	listed, err := b.listSubscriptions(t, first)
	if elsewhere, is := errors.AsType[*NotOwnerError](err); is {
		var address string
		if address, err = b.peerAddress(t, elsewhere.Owner); err == nil {
			listed, err = b.peerClient.ListSubscriptions(t, address, first)
		}
	}
	for _, subscription := range listed.GetNames() {
		if err == nil {
			_, err = loaded.CreateSubscription(t, subscription, wire.Earliest())
		}
		if err == nil && slices.Contains(listed.Replicated, subscription) {
			err = loaded.SetReplicated(t, subscription, true)
		}
	}
	return unlessClosed(loaded, err)
}

func (b *Broker) listSubscriptions(t *env.Task, name wire.Topic) (*pb.CommandListSubscriptionsResponse, error) {
	all, err := b.Admin().Subscriptions(t, name)
	listed := &pb.CommandListSubscriptionsResponse{}
	for i := range all {
		if all[i].Durable {
			listed.Names = append(listed.Names, all[i].Name)
		}
		if all[i].Replicated {
			listed.Replicated = append(listed.Replicated, all[i].Name)
		}
	}
	return listed, err
}

func (c *connection) onListSubscriptions(command *pb.CommandListSubscriptions) {
	c.request(c.scope, command, func(t *env.Task) {
		var listed *pb.CommandListSubscriptionsResponse
		name, err := wire.ParseTopic(command.GetTopic())
		if err == nil {
			listed, err = c.broker.listSubscriptions(t, name)
		}
		if err != nil {
			c.refuse(command.GetRequestId(), err)
			return
		}
		listed.RequestId = command.RequestId
		c.send(listed)
	})
}

func (c *connection) onReplicatedAcks(command *pb.CommandReplicatedAcks) {
	p := c.producers.Get(wire.ProducerID(command.GetProducerId()))
	c.request(c.scope, command, func(t *env.Task) {
		err := checkSubscriptionName(command.GetSubscription())
		if p == nil || p.attached == nil {
			err = cmp.Or(err, refusef(ErrInvalid, "producer id %d is not attached", command.GetProducerId()))
		}
		if err == nil {
			err = p.attached.Hear(t, command.GetSubscription(), command.Origins)
		}
		if err != nil {
			c.refuse(command.GetRequestId(), err)
			return
		}
		c.succeed(command.GetRequestId())
	})
}

// checkSubscriptionName keeps clients away from the cursors of replicators.
func checkSubscriptionName(name string) error {
	if strings.HasPrefix(name, wire.PulsarReplicatorPrefix) {
		return wire.Errorf(pb.ServerError_NotAllowedError, "the names of subscriptions that begin with %s are kept for replication", wire.PulsarReplicatorPrefix)
	}
	if wire.IsDotSegment(name) {
		return wire.Errorf(pb.ServerError_NotAllowedError, "a subscription cannot be named %q, which a URL cannot hold", name)
	}
	return checkName("subscription", name)
}

// checkProducerName turns away the replicators of Apache Pulsar. Their sequence ids do not rise, so
// deduplication would drop their messages, and they send markers that consumers could not read.
func checkProducerName(name string) error {
	if strings.HasPrefix(name, wire.PulsarReplicatorPrefix) {
		return wire.Errorf(pb.ServerError_NotAllowedError, "replication from Apache Pulsar is not supported, and %.200q names one of its replicators", name)
	}
	return checkName("producer", name)
}

// SetReplicated says whether other clusters are to be told of a subscription's acks.
func (a *Admin) SetReplicated(t *env.Task, name wire.Topic, subscription string, on bool) error {
	return a.operateOnStored(t, name, func(loaded *topic.Topic) error { return loaded.SetReplicated(t, subscription, on) })
}
