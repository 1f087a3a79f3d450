package errand

import (
	"time"

	"geminga/impl/client"
	"geminga/impl/wire"
	"geminga/model"
	"geminga/sim/draw"
)

// readBack reads the table with read_compacted, in one of the ways that there are.
func (a *archivist) readBack() {
	if a.chance(50) { // That closes the ledger, and gives trimming its chance.
		a.unload()
		a.Pause(draw.Pick(a.env.Rand, tick, time.Second))
	}
	way := draw.Pick(a.env.Rand, a.readThrough, a.readThrough, a.readTableView, a.readDurably)
	a.history.Reads = append(a.history.Reads, insist(a.runner, "reading "+a.table.String(), func() (model.TableRead, error) {
		read := model.TableRead{Compacted: a.compacted, Visible: len(a.history.Log), Open: a.open}
		err := way(&read)
		return read, err
	}))
}

// readThrough is a has-next loop.
func (a *archivist) readThrough(read *model.TableRead) error {
	options := client.ReaderOptions{
		Topic: a.table.String(), Start: client.EntryID(wire.Earliest()), StartInclusive: true, ReadCompacted: true,
		ReceiverQueue: draw.Pick(a.env.Rand, 1, 100),
	}
	if read.Reader = "a reader"; a.chance(30) {
		read.Skipped = a.env.Rand.IntN(len(a.ids))
		options.Start = a.ids[read.Skipped]
	}
	reader, err := a.client.NewReader(a.Task, options)
	if err != nil {
		return err
	}
	defer reader.Close()
	if a.chance(20) {
		read.Reader, read.Skipped = "a reader that sought by time", 0
		if err := reader.SeekTime(a.Task, 1); err != nil {
			return err
		}
	}
	for {
		if more, err := reader.HasNext(a.Task); err != nil || !more {
			read.Resumed = reader.Resumed()
			return err
		}
		if message, _ := reader.TryReceive(); a.sound(message) {
			read.Messages = append(read.Messages, keyed(message))
		}
	}
}

func (a *archivist) readTableView(read *model.TableRead) error {
	read.Reader, read.Resumed = "a table view", true
	told := map[string]string{}
	view, err := a.client.NewTableView(a.Task, client.TableViewOptions{Topic: a.table.String(), OnChange: func(message client.Message) {
		read.Messages = append(read.Messages, keyed(message))
		if told[string(message.Key)] = string(message.Value); len(message.Value) == 0 {
			delete(told, string(message.Key))
		}
	}})
	if err != nil {
		return err
	}
	defer view.Close()
	a.require(view.Len() == len(told), model.Compacted, "a table view has %d keys, and told of %d", view.Len(), len(told))
	for key, value := range view.All() {
		got, _ := view.Get(key)
		a.require(string(value) == told[key] && string(got) == told[key], model.Compacted, "a table view has %s=%q, and told of %q", key, got, told[key])
	}
	return nil
}

// readDurably puts a durable cursor back into the view, below the start of the log.
func (a *archivist) readDurably(read *model.TableRead) error {
	consumer := a.subscribe(a.client, client.Sources{}, client.ConsumerOptions{
		Topic: a.table.String(), Subscription: "follower", Type: draw.Pick(a.env.Rand, client.Exclusive, client.Failover), WaitIfBusy: true,
		InitialPosition: client.Earliest, ReadCompacted: true, BatchIndexAcks: true, ReceiverQueue: draw.Pick(a.env.Rand, 1, 100),
	})
	err := a.follow(consumer, read)
	a.Failed(consumer.Close(a.Task))
	return err
}

func (a *archivist) follow(consumer *client.MultiConsumer, read *model.TableRead) error {
	if err := consumer.Seek(a.Task, client.EntryID(wire.Earliest())); err != nil {
		return err
	}
	read.Reader, read.Resumed = "a durable subscription", true
	fence := a.history.Log[read.Visible-1]
	if !a.readUntil(consumer, fence.Value, true, func(message client.Message) {
		if got := read.Messages; len(got) == 0 || keyed(message).Compare(got[len(got)-1]) > 0 { // What is unacked may come again.
			read.Messages = append(got, keyed(message))
		}
	}) {
		return a.Trouble
	}
	return nil
}
