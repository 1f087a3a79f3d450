package geo

import (
	"fmt"
	"strconv"
	"time"

	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
	"geminga/model"
)

const transactionTimeout = 5 * time.Second

func schemaNumbered(number int) *wire.Schema {
	if number == 0 {
		return nil
	}
	definition := fmt.Sprintf(`{"type":"record","name":"Letter","fields":[{"name":"field%d","type":"int"}]}`, number)
	return &wire.Schema{Type: pb.Schema_Avro, Definition: []byte(definition)}
}

func letterIn(message client.Message) model.LetterID {
	id, err := strconv.Atoi(string(message.Value))
	if err != nil || message.Err != nil {
		return 1 << 30 // Which nobody has published.
	}
	return model.LetterID(id)
}

func (a *actor) publish(p Publisher) {
	site := a.site(p.Cluster)
	for _, burst := range p.Bursts {
		a.Pause(burst.Pause.Duration())
		partition := burst.Partition % max(a.plan.Partitions, 1)
		if site == 0 {
			partition = burst.Partition % len(a.members)
		}
		if a.send(site, partition, burst); burst.Unload != nil {
			a.Failed(a.sites[a.site(*burst.Unload)].Ask(a.Task, func(t *env.Task, admin *broker.Admin) error { return admin.Unload(t, a.members[partition]) }))
		}
	}
}

func (a *actor) send(site, partition int, burst Burst) {
	c := a.connect(site)
	defer c.Close()
	letter, outgoing := model.Letter{Home: a.sites[site].Name, Partition: partition}, client.Outgoing{}
	options := client.ProducerOptions{Topic: a.members[partition].String(), BatchMessagesMax: burst.Batch, BatchDelay: tick, Schema: schemaNumbered(burst.Schema)}
	if options.Schema != nil {
		letter.Schema = string(options.Schema.Definition)
	}
	if burst.Only != nil {
		only := a.sites[a.site(*burst.Only)].Name
		letter.To, outgoing.ReplicateTo = []model.Cluster{only}, []string{string(only)}
	}
	var producer *client.Producer
	a.persist(site, "creating a producer", func() (err error) {
		producer, err = c.NewProducer(a.Task, options)
		return err
	})
	outgoing.Txn = a.begin(site, c, burst.Ending)
	var stored []model.LetterID
	for range burst.Letters {
		id := model.LetterID(len(a.Record.Letters))
		a.Record.Letters, outgoing.Value = append(a.Record.Letters, letter), strconv.AppendInt(nil, int64(id), 10)
		a.Doing = "publishing"
		a.Failed(producer.SendWhenRoom(a.Task, outgoing, func(_ client.Receipt, err error) {
			if !a.Failed(err) {
				stored = append(stored, id)
			}
		}))
		a.Pause(burst.Gap.Duration())
	}
	a.Failed(producer.Flush(a.Task))
	if a.end(outgoing.Txn, burst.Ending) {
		for _, id := range stored {
			a.Record.Letters[id].Committed = true
		}
	}
}

// begin returns nil for no transaction.
func (a *actor) begin(site int, c *client.Client, ending Ending) (txn *client.Txn) {
	if ending != NoTransaction {
		a.persist(site, "beginning a transaction", func() (err error) {
			txn, err = c.Begin(a.Task, transactionTimeout)
			return err
		})
	}
	return txn
}

// end reports whether the work is known to have taken effect.
func (a *actor) end(txn *client.Txn, ending Ending) bool {
	switch a.Doing = "ending a transaction"; ending {
	case Commit:
		return !a.Failed(txn.Commit(a.Task))
	case Abort:
		a.Failed(txn.Abort(a.Task))
		return false
	}
	return true
}
