package geo

import (
	"errors"
	"slices"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/topic"
	"geminga/impl/wire"
	"geminga/model"
)

// takenMax is how many letters are acked together.
const takenMax = 5

func roamersOptions(member wire.Topic) client.ConsumerOptions {
	return client.ConsumerOptions{
		Topic: member.String(), Subscription: roamersSubscription, Type: client.Shared, InitialPosition: client.Earliest, Replicated: true, BatchIndexAcks: true,
	}
}

func (a *actor) roam() {
	for i, visit := range a.plan.Visits {
		if a.Pause(visit.Pause.Duration()); a.Healed() {
			return
		}
		a.visit(a.site(visit.Cluster), a.members[i%max(a.plan.Partitions, 1)], visit)
	}
}

// visit leaves without a word, as a consumer does that fails over.
func (a *actor) visit(site int, member wire.Topic, visit Visit) {
	c, options := a.connect(site), roamersOptions(member)
	defer c.Close()
	if visit.Cumulative {
		options.Type = client.Exclusive
	}
	consumer := a.subscribe(site, c, options)
	for end := a.env.Now().Add(visit.Length.Duration()); a.env.Now() < end && !a.Healed() && consumer.Err() == nil; {
		var taken []client.Message
		for a.Doing = "consuming"; len(taken) < takenMax; {
			message, err := consumer.ReceiveWithin(a.Task, tick)
			if err != nil {
				break
			}
			if visit.Cumulative || a.env.Rand.IntN(100) >= visit.HolePercent {
				taken = append(taken, message)
			}
		}
		if len(taken) > 0 && !a.ack(site, c, consumer, taken, visit) && visit.Cumulative {
			return // Its next ack would cover these.
		}
	}
}

func (a *actor) ack(site int, c *client.Client, consumer *client.Consumer, taken []client.Message, visit Visit) (wanted bool) {
	txn := a.begin(site, c, visit.Ending)
	if visit.Ending != Abort {
		a.noteAcked(taken)
	}
	if visit.Cumulative {
		taken = taken[len(taken)-1:]
	}
	for _, message := range taken {
		switch {
		case txn != nil && visit.Cumulative:
			consumer.AckCumulativeIn(txn, message, nil)
		case txn != nil:
			consumer.AckIn(txn, message, nil)
		case visit.Cumulative:
			consumer.AckCumulative(message, nil)
		default:
			consumer.Ack(message, nil)
		}
	}
	a.end(txn, visit.Ending)
	return visit.Ending != Abort
}

func (a *actor) noteAcked(messages []client.Message) {
	for _, message := range messages {
		if id := letterIn(message); int(id) < len(a.Record.Letters) {
			a.Record.Letters[id].Acked = true
		}
	}
}

func backlogOf(stats topic.Stats, subscription string) int64 {
	if i := slices.IndexFunc(stats.Subscriptions, func(s topic.SubscriptionStats) bool { return s.Name == subscription }); i >= 0 {
		return stats.Subscriptions[i].BacklogEntries
	}
	return 0
}

// takeLeft receives all that the replicated subscription has on one partition, and acks it if asked to.
// It waits for the receipts: the statistics also count acks that an unload which runs out of time still drops.
func (a *actor) takeLeft(site int, member wire.Topic, acks bool) (left []model.LetterID) {
	c := a.connect(site)
	defer c.Close()
	consumer, entries := a.subscribe(site, c, roamersOptions(member)), map[wire.MessageID]bool{}
	unconfirmed := 0
	confirm := func(err error) {
		if !a.Failed(err) {
			unconfirmed--
		}
	}
	for {
		a.Doing = "taking what is left on " + member.String() + " in " + string(a.sites[site].Name)
		message, err := consumer.ReceiveWithin(a.Task, tick)
		if errors.Is(err, env.ErrTimeout) {
			if backlog := backlogOf(a.stats(site, member), roamersSubscription); backlog == 0 && unconfirmed == 0 || !acks && backlog <= int64(len(entries)) {
				return left
			}
		} else if a.Failed(err) {
			a.Task.Sleep(tick)
		} else if entries[message.ID], left = true, append(left, letterIn(message)); acks {
			unconfirmed++
			consumer.Ack(message, confirm)
		}
	}
}
