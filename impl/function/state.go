package function

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/tidwall/btree"

	"geminga/impl/client"
	"geminga/impl/env"
	"geminga/impl/wire"
)

// changes are new values by key. An empty one deletes its key.
type changes = btree.Map[string, []byte]

// state is one lane's keyed state, for one tenure. It runs ahead of what is committed by the batch
// under way, so it is of no use once a commit has failed.
type state struct {
	values  map[string][]byte
	unsaved changes
	writer  *client.Producer
}

// load must follow the taking of the lease, after which nobody else's changes can commit.
func (s *state) load(t *env.Task, c *client.Client, e *env.Env, partition wire.Topic) (err error) {
	for whole := false; !whole; {
		if whole, err = s.read(t, c, partition); err != nil {
			return fmt.Errorf("read the state in %s: %w", partition, err)
		}
	}
	if len(s.values) > 0 {
		e.Mark("function: state was loaded")
	}
	if s.writer, err = c.NewProducer(t, producerOptions(partition)); err == nil {
		s.writer.NeverResend()
	}
	return err
}

// read reports whether it can have missed nothing. While a reader is away, a compaction may remove
// the tombstone of a key that it has read.
func (s *state) read(t *env.Task, c *client.Client, partition wire.Topic) (whole bool, err error) {
	reader, err := c.NewReader(t, client.ReaderOptions{Topic: partition.String(), Start: client.EntryID(wire.Earliest()), ReadCompacted: true})
	if err != nil {
		return false, err
	}
	defer reader.Close()
	s.values = map[string][]byte{}
	for {
		if more, err := reader.HasNext(t); !more || err != nil {
			return !reader.Resumed(), err
		}
		message, _ := reader.TryReceive()
		if err := checkVersion(message); err != nil {
			return false, err
		}
		if message.Err != nil && !errors.Is(message.Err, client.ErrIncomplete) {
			return false, hopeless{message.Err}
		} else if message.Err == nil {
			s.set(string(message.Key), bytes.Clone(message.Value)) // It shares its memory with its neighbours.
		}
	}
}

func (s *state) set(key string, value []byte) {
	if len(value) == 0 {
		delete(s.values, key)
	} else {
		s.values[key] = value
	}
}

func (s *state) apply(made *changes) {
	for key, value := range made.Scan {
		s.set(key, value)
		s.unsaved.Set(key, value)
	}
}

// save leaves any failure to the transaction.
func (s *state) save(t *env.Task, txn *client.Txn) {
	for key, value := range s.unsaved.Scan {
		_ = s.writer.SendWhenRoom(t, local(client.Outgoing{Key: []byte(key), Value: value, Txn: txn}), nil)
	}
	s.unsaved.Clear()
}
