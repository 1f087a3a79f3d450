package pulsar

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"geminga/impl/client"
	"geminga/impl/env"
)

// TableViewOptions describe a table view. Only Topic is required.
type TableViewOptions struct {
	Topic string
	// TrackChanges keeps the keys that have changed, for Changes.
	TrackChanges bool

	_ incomparable
}

// TableView holds the latest value of each key of a topic, and follows it. An empty value deletes
// its key. Values may be kept, but not changed. Once the view has ended, as it does at a message
// that cannot be read, every method says why.
type TableView interface {
	// Get returns nil for a key that has no value.
	Get(key string) ([]byte, error)
	// Snapshot returns every key with its value, as of one moment.
	Snapshot() (map[string][]byte, error)
	// Refresh returns once the view has all that was stored before the call.
	Refresh(ctx context.Context) error
	// Changes waits until keys have been set or deleted, and returns them in order. It covers the
	// time since its last return, or else since the view was made. It needs TrackChanges.
	Changes(ctx context.Context) ([]string, error)
	Close()

	seal()
}

var errNotTracked = errors.New("the table view was made without TrackChanges")

type tableView struct {
	sealed
	session *session
	inner   *client.TableView
	changed map[string]struct{} // Nil unless changes are tracked.
	news    env.Signal
}

func (s *session) NewTableView(ctx context.Context, options TableViewOptions) (TableView, error) {
	v := &tableView{session: s}
	err := s.run(ctx, func(t *env.Task) (err error) {
		v.inner, err = s.inner.NewTableView(t, client.TableViewOptions{Topic: options.Topic, OnChange: v.onChange, OnEnd: v.news.Broadcast})
		if options.TrackChanges {
			v.changed = map[string]struct{}{}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return v, nil
}

func (v *tableView) onChange(message client.Message) {
	if v.changed != nil {
		v.changed[string(message.Key)] = struct{}{}
		v.news.Broadcast()
	}
}

func (v *tableView) look(read func()) error {
	var ended error
	err := v.session.call(func() {
		if ended = v.inner.Err(); ended == nil {
			read()
		}
	})
	return cmp.Or(err, classify(ended))
}

func (v *tableView) Get(key string) (value []byte, err error) {
	err = v.look(func() { value, _ = v.inner.Get(key) })
	return value, err
}

func (v *tableView) Snapshot() (all map[string][]byte, err error) {
	err = v.look(func() { all = maps.Collect(v.inner.All()) })
	return all, err
}

func (v *tableView) Refresh(ctx context.Context) error { return v.session.run(ctx, v.inner.Refresh) }

func (v *tableView) Changes(ctx context.Context) (keys []string, err error) {
	err = v.session.run(ctx, func(t *env.Task) error {
		if v.changed == nil {
			return errNotTracked
		}
		for len(v.changed) == 0 && v.inner.Err() == nil {
			v.news.Wait(t)
		}
		keys = slices.Sorted(maps.Keys(v.changed))
		clear(v.changed)
		return v.inner.Err()
	})
	return keys, err
}

func (v *tableView) Close() {
	v.session.runner.Post(func(*env.Env) {
		v.inner.Close()
		v.news.Broadcast()
	})
}
