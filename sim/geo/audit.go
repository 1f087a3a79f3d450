package geo

import (
	"errors"
	"fmt"
	"slices"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/linearizability"
	"geminga/model"
)

// audit has auditors read along, so that logs are trimmed as they would be. When the scripts have ended, no
// client does anything that could make a replicator move.
func (a *actor) audit(scripts []*actor) {
	absent := -1
	if a.plan.Absent != nil {
		absent = a.site(*a.plan.Absent)
	}
	for site := range a.sites {
		if site != absent {
			a.startAuditors(site)
		}
	}
	a.await("the scripts", func() bool {
		return a.Healed() && !slices.ContainsFunc(scripts, func(s *actor) bool { return s.Doing != "" })
	})
	for site := range a.sites {
		if site != absent {
			a.awaitLetters(site)
		}
	}
	if absent >= 0 {
		a.startAuditors(absent)
	}
	a.everywhere("an end to transactions and replication", func(s topic.Stats) bool {
		return len(s.OpenTxns) == 0 && !slices.ContainsFunc(s.Replicators, func(r topic.ReplicatorStats) bool { return r.BacklogEntries > 0 })
	})
	a.everywhere("the auditor", func(s topic.Stats) bool { return backlogOf(s, auditSubscription) == 0 })
	a.noteLeft()
	a.Final = true
	a.awaitAcks()
	a.stopReplicating()
}

func (a *actor) awaitLetters(site int) {
	for {
		missing, exists := linearizability.FirstMissing(&a.Record, a.Record.Replicas[site])
		if !exists {
			return
		}
		a.Doing = fmt.Sprintf("waiting for letter %d of %s in %s", missing, a.Record.Letters[missing].Home, a.sites[site].Name)
		a.Task.Sleep(tick)
	}
}

func (a *actor) everywhere(what string, holds func(topic.Stats) bool) {
	for site := range a.sites {
		for _, member := range a.members {
			a.awaitStats(site, member, what, holds)
		}
	}
}

func (a *actor) noteLeft() {
	for site := range a.sites {
		left := map[model.LetterID]bool{}
		for _, member := range a.members {
			for _, id := range a.takeLeft(site, member, false) {
				left[id] = true
			}
		}
		a.Record.Replicas[site].Left = left
	}
}

// awaitAcks acks all in the first cluster. The others must then come to deliver only what that never had.
func (a *actor) awaitAcks() {
	for _, member := range a.members {
		a.takeLeft(0, member, true)
		for site := 1; site < len(a.sites); site++ {
			for slices.ContainsFunc(a.takeLeft(site, member, false), func(id model.LetterID) bool {
				a.Doing = fmt.Sprintf("waiting for the ack of letter %d to reach %s", id, a.sites[site].Name)
				return int(id) < len(a.Record.Letters) && a.Record.Letters[id].Reaches(a.sites[0].Name)
			}) {
				a.Task.Sleep(10 * tick)
			}
		}
	}
}

func (a *actor) stopReplicating() {
	a.ask(0, "ending replication", func(t *env.Task, admin *broker.Admin) error {
		return admin.ChangeNamespacePolicies(t, namespace, func(rules *policy.Set) { rules.Replication = nil })
	})
	a.awaitStats(0, a.members[0], "the replicators to go", func(s topic.Stats) bool { return len(s.Replicators) == 0 })
}

// startAuditors includes the partition that may be added. Its auditor asks for no history, and so relies on its
// subscription having been made with it.
func (r *Run) startAuditors(site int) {
	for partition := range len(r.Record.Replicas[site].Logs) {
		if partition < max(r.plan.Partitions, 1) || r.plan.Partitions > 0 && r.plan.GrowAfter > 0 {
			r.spawn("auditor", func(a *actor) { a.readAlong(site, partition) })
		}
	}
}

func (a *actor) readAlong(site, partition int) {
	a.await("a partition", func() bool { return partition < len(a.members) })
	c, member := a.connect(site), a.members[partition]
	defer c.Close()
	consumer := a.subscribe(site, c, client.ConsumerOptions{Topic: member.String(), Subscription: auditSubscription})
	log, schemas := &a.Record.Replicas[site].Logs[partition], map[wire.SchemaVersion]string{wire.NoSchemaVersion: ""}
	last := client.Message{ID: wire.Earliest()}
	for !a.Final {
		a.Doing = "reading " + member.String() + " in " + string(a.sites[site].Name)
		message, err := consumer.ReceiveWithin(a.Task, 10*tick)
		if errors.Is(err, env.ErrTimeout) {
			continue
		} else if a.Failed(consumer.Err()) {
			consumer = a.subscribe(site, c, client.ConsumerOptions{Topic: member.String(), Subscription: auditSubscription})
			continue
		}
		if order := message.ID.Compare(last.ID); order > 0 || order == 0 && message.BatchIndex > last.BatchIndex { // Or it has come again.
			if _, known := schemas[message.SchemaVersion]; !known {
				schemas[message.SchemaVersion] = a.schemaOf(site, c, message)
			}
			last, *log = message, append(*log, model.Copy{Letter: letterIn(message), From: model.Cluster(message.ReplicatedFrom), Schema: schemas[message.SchemaVersion]})
		}
		consumer.AckCumulative(message, nil)
	}
}

func (a *actor) schemaOf(site int, c *client.Client, message client.Message) (definition string) {
	a.persist(site, "asking for a schema", func() error {
		s, _, err := c.Schema(a.Task, message.Topic, message.SchemaVersion)
		if wire.HasCode(err, pb.ServerError_TopicNotFound) {
			definition, err = "none of that version", nil
		} else if err == nil {
			definition = string(s.Definition)
		}
		return err
	})
	return definition
}
