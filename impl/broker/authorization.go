package broker

import (
	"maps"
	"slices"

	"geminga/impl/auth"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// Authorize fails with auth.ErrForbidden unless the caller has all that is needed. It goes by rules
// that were read after the call began, so no broker honours a grant once its revocation has returned.
func (a *Admin) Authorize(t *env.Task, caller auth.Caller, needs ...auth.Need) error {
	verdicts := a.Judge(t, caller, needs)
	if i := slices.IndexFunc(verdicts, func(err error) bool { return err != nil }); i >= 0 {
		return verdicts[i]
	}
	return nil
}

// Judge is Authorize for each need on its own.
func (a *Admin) Judge(t *env.Task, caller auth.Caller, needs []auth.Need) []error {
	b := a.broker
	book := b.readRules(t, slices.DeleteFunc(slices.Clone(needs), func(need auth.Need) bool { return b.guard.Exempts(caller, need.Right) }))
	verdicts := make([]error, len(needs))
	for i, need := range needs {
		verdicts[i] = book.judge(b.guard, caller, need)
	}
	return verdicts
}

// rulebook is the records that some needs depend on, by key. A damaged one grants nothing.
type rulebook struct {
	tenants map[string]meta.Tenant
	grants  map[string]auth.Grants
}

// ruleKeys are empty for the parts that the need does not name.
func ruleKeys(need auth.Need) (tenant, namespace, topic string) {
	if need.Tenant != "" {
		tenant = meta.TenantKey(need.Tenant)
	}
	if need.Namespace != "" {
		namespace = namespaceGrantsKey(need.Namespace)
	}
	if need.Topic != (wire.Topic{}) {
		topic = topicGrantsKey(need.Topic)
	}
	return tenant, namespace, topic
}

// readRules does not wait if there are no needs.
func (b *Broker) readRules(t *env.Task, needs []auth.Need) rulebook {
	isTenant := map[string]bool{}
	for _, need := range needs {
		tenant, namespace, topic := ruleKeys(need)
		isTenant[tenant], isTenant[namespace], isTenant[topic] = true, false, false
	}
	delete(isTenant, "")
	book := rulebook{tenants: map[string]meta.Tenant{}, grants: map[string]auth.Grants{}}
	for _, stored := range b.store.GetAll(t, slices.Sorted(maps.Keys(isTenant))) {
		var err error
		switch {
		case !stored.Exists():
		case isTenant[stored.Key]:
			book.tenants[stored.Key], err = meta.Decode[meta.Tenant](stored)
		default:
			book.grants[stored.Key], err = decodeGrants(stored)
		}
		if err != nil {
			b.env.Log.Warn("a record grants nothing until it is repaired", "error", err)
			delete(book.tenants, stored.Key)
			delete(book.grants, stored.Key)
		}
	}
	return book
}

func (r rulebook) judge(guard *auth.Guard, caller auth.Caller, need auth.Need) error {
	tenant, namespace, topic := ruleKeys(need)
	return guard.Authorize(caller, need, auth.Rules{Admins: r.tenants[tenant].AdminRoles, Namespace: r.grants[namespace], Topic: r.grants[topic]})
}

// ToLookUp is the need of one who asks where a topic is served, or what partitions it has. Anyone
// may open a transaction, and so may find the coordinators.
func ToLookUp(name wire.Topic) auth.Need {
	if name.Base() == coordinatorTopic() {
		return auth.Need{Right: auth.ToConnect}
	}
	return auth.ToLookUp.OnTopic(name)
}

// demand gathers the needs of one command, and the first of its names that is not valid.
type demand struct {
	needs []auth.Need
	err   error
}

func (d *demand) onTopic(text string, need func(wire.Topic) auth.Need) {
	if name, err := wire.ParseTopic(text); err == nil {
		d.needs = append(d.needs, need(name))
	} else if d.err == nil {
		d.err = err
	}
}

func (d *demand) onSubscription(topic, subscription string) {
	d.onTopic(topic, func(name wire.Topic) auth.Need { return auth.OnSubscription(name, subscription) })
}

func (d *demand) onNamespace(text string) {
	var name meta.NamespaceName
	if name, d.err = ParseNamespace(text); d.err == nil {
		d.needs = append(d.needs, auth.ToLookUp.OnNamespace(name))
	}
}

// demandOf is the table of what each command takes before it is handled. One that is not named here is
// for superusers.
func demandOf(command *pb.BaseCommand) (d demand) {
	switch command.GetType() {
	case pb.BaseCommand_CONNECT, pb.BaseCommand_AUTH_RESPONSE, pb.BaseCommand_PING, pb.BaseCommand_PONG:
	case pb.BaseCommand_PRODUCER, pb.BaseCommand_SUBSCRIBE, pb.BaseCommand_WATCH_TOPIC_LIST:
		// Each takes out a permit, once it has its place among the commands that name its id.
	case pb.BaseCommand_CLOSE_PRODUCER, pb.BaseCommand_CLOSE_CONSUMER, pb.BaseCommand_WATCH_TOPIC_LIST_CLOSE,
		pb.BaseCommand_REDELIVER_UNACKNOWLEDGED_MESSAGES, pb.BaseCommand_GET_LAST_MESSAGE_ID, pb.BaseCommand_SEEK,
		pb.BaseCommand_UNSUBSCRIBE, pb.BaseCommand_CONSUMER_STATS, pb.BaseCommand_REPLICATED_ACKS:
		// Like SEND, ACK and FLOW, these reach only what holds a permit on this very connection.
	case pb.BaseCommand_TC_CLIENT_CONNECT_REQUEST, pb.BaseCommand_NEW_TXN, pb.BaseCommand_END_TXN, pb.BaseCommand_TXN_STATUS:
		// A coordinator knows each transaction's role.
	case pb.BaseCommand_END_TXN_ON_PARTITION: // See topicFromPeer.
	case pb.BaseCommand_LIST_SUBSCRIPTIONS:
		d.needs = []auth.Need{{Right: auth.ToRelay}}
	case pb.BaseCommand_LOOKUP:
		d.onTopic(command.LookupTopic.GetTopic(), ToLookUp)
	case pb.BaseCommand_PARTITIONED_METADATA:
		d.onTopic(command.PartitionMetadata.GetTopic(), ToLookUp)
	case pb.BaseCommand_GET_TOPICS_OF_NAMESPACE:
		d.onNamespace(command.GetTopicsOfNamespace.GetNamespace())
	case pb.BaseCommand_GET_SCHEMA:
		d.onTopic(command.GetSchema.GetTopic(), auth.ToLookUp.OnTopic)
	case pb.BaseCommand_GET_OR_CREATE_SCHEMA:
		d.onTopic(command.GetOrCreateSchema.GetTopic(), auth.ToProduce.OnTopic)
	case pb.BaseCommand_ADD_PARTITION_TO_TXN:
		for _, topic := range command.AddPartitionToTxn.GetPartitions() {
			d.onTopic(topic, auth.ToProduce.OnTopic)
		}
	case pb.BaseCommand_ADD_SUBSCRIPTION_TO_TXN:
		for _, s := range command.AddSubscriptionToTxn.GetSubscription() {
			d.onSubscription(s.GetTopic(), s.GetSubscription())
		}
	default:
		d.needs = []auth.Need{{Right: auth.ToOperate}}
	}
	return d
}

// handleIfAuthorized lets later commands pass one whose rules are being read, as they pass any request that waits.
func (c *connection) handleIfAuthorized(command *pb.BaseCommand) error {
	if c.broker.guard.Exempts(c.caller, auth.ToOperate) {
		return c.handleCommand(command)
	}
	d := demandOf(command)
	switch {
	case d.err != nil:
		return c.refuseCommand(command, d.err)
	case len(d.needs) == 0:
		return c.handleCommand(command)
	}
	c.request(c.scope, command, func(t *env.Task) {
		err := c.broker.Admin().Authorize(t, c.caller, d.needs...)
		if err == nil {
			err = c.handleCommand(command)
		} else {
			err = c.refuseCommand(command, err)
		}
		if err != nil {
			c.hangUp(err)
		}
	})
	return nil
}
