package inspect

import (
	"slices"
	"strings"
	"time"

	"geminga/impl/coordinator"
	"geminga/impl/journal"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

func (in *inspection) readNamespaces() {
	for _, stored := range in.metadata.under(meta.NamespacesPrefix) {
		if _, ok := decode[meta.Namespace](in, stored); ok {
			name := meta.NamespaceName(strings.TrimPrefix(stored.Key, meta.NamespacesPrefix))
			in.follow(stored.Key, meta.TenantKey(name.Tenant()))
			policies, _ := decode[policy.Set](in, in.metadata.get(name.PoliciesKey()))
			in.Namespaces = append(in.Namespaces, Namespace{Name: name, Policies: policies})
		}
	}
}

func (in *inspection) readTopics() {
	for _, stored := range in.metadata.under(meta.CatalogPrefix) {
		listing, ok := decode[meta.Listing](in, stored)
		if !ok || listing.Deleted {
			continue
		}
		key := meta.TopicKey(strings.TrimPrefix(stored.Key, meta.CatalogPrefix))
		name, ok := in.nameOf(stored.Key, key)
		if !ok {
			continue
		}
		namespace := meta.NamespaceName(name.Namespace())
		in.follow(stored.Key, namespace.Key())
		policies, _ := decode[policy.Set](in, in.metadata.get(key.PoliciesKey()))
		for index := range max(listing.Partitions, 1) {
			member := name
			if listing.Partitions > 0 {
				member = name.WithPartition(int32(index))
			}
			topic := Topic{Name: member.String(), Policies: policies, Subscriptions: []Subscription{}, Marks: []Mark{}, OpenTransactions: []string{}}
			if member.Persistent() {
				in.readTopic(&topic, meta.NewTopicKey(namespace, member.Local()))
			}
			in.Topics = append(in.Topics, topic)
		}
	}
}

func (in *inspection) nameOf(stored string, key meta.TopicKey) (name wire.Topic, ok bool) {
	text, err := key.FullName()
	if err == nil {
		name, err = wire.ParseTopic(text)
	}
	if err != nil {
		in.blame(stored, err)
	}
	return name, err == nil
}

func (in *inspection) readSchemas() {
	for _, stored := range in.metadata.under(meta.SchemasPrefix) {
		head, ok := decode[meta.Schemas](in, stored)
		if !ok {
			continue
		}
		key := meta.TopicKey(strings.TrimPrefix(stored.Key, meta.SchemasPrefix))
		name, named := in.nameOf(stored.Key, key)
		for version := head.First(); named && version < head.Next; version++ {
			if schema, ok := decode[meta.Schema](in, in.follow(stored.Key, key.SchemaKey(version))); ok {
				in.Schemas = append(in.Schemas, Schema{Topic: name.String(), Version: version, Type: strings.ToUpper(pb.Schema_Type(schema.Type).String())})
			}
		}
	}
}

func (in *inspection) readTransactions() {
	cluster, _ := decode[meta.Cluster](in, in.metadata.get(meta.ClusterKey))
	for index := range uint64(max(cluster.Coordinators, 0)) {
		var contents coordinator.Contents
		in.readJournal(meta.CoordinatorKey(index), meta.CoordinatorLog(index), func(stored journal.Stored) (err error) {
			contents, err = coordinator.Read(in.env, index, stored)
			return err
		})
		all := &in.Transactions
		all.Committed, all.Aborted = all.Committed+contents.Committed, all.Aborted+contents.Aborted
		for _, unfinished := range contents.Unfinished {
			all.Unfinished = append(all.Unfinished, transactionOf(unfinished))
		}
	}
}

func transactionOf(d coordinator.Description) Transaction {
	topics := []string{}
	for _, part := range d.Parts {
		topics = append(topics, part.Topic)
	}
	slices.Sort(topics)
	return Transaction{
		ID: d.ID.String(), Status: strings.ToUpper(strings.TrimPrefix(d.Status.String(), "Txn")),
		Deadline: time.UnixMilli(int64(d.Opened.Add(d.Timeout))).UTC(), Topics: slices.Compact(topics),
	}
}
