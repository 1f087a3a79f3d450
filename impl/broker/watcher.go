package broker

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"geminga/impl/auth"
	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

const (
	watchersMax = 256 // Of one connection.
	// updateInterval lets changes gather, since each update costs a pass over the whole list.
	updateInterval = 100 * time.Millisecond
	// namesPerUpdate names of the greatest length fit the smallest frame.
	namesPerUpdate = wire.FramePaddingBytes / 2048
)

type watcherID uint64

// watcher tells a client when topics that match its pattern come and go.
type watcher struct {
	connection *connection
	scope      *env.Scope
	id         watcherID
	wanted     filter

	// unmatched are changes that wait for the watcher's task, since a pattern may be slow.
	unmatched btree.Map[string, env.Event]
	listings  btree.Map[string, env.KeyValue] // Those that match.
	dirty     bool
	changed   env.Signal
	told      []string
	keptBytes int // Its part of the connection's watchedBytes.
}

// onWatchTopics replaces any watcher of the same id, whose client has timed out and asked again.
func (c *connection) onWatchTopics(command *pb.CommandWatchTopicList) {
	id := watcherID(command.GetWatcherId())
	c.closeWatcher(id)
	namespace, err := ParseNamespace(command.GetNamespace())
	if err == nil && len(c.watchers) >= watchersMax {
		err = refusef(ErrInvalid, "a connection has at most %d topic list watchers", watchersMax)
	}
	if err != nil {
		c.refuse(command.GetRequestId(), err)
		return
	}
	w := &watcher{connection: c, scope: c.scope.Child(), id: id}
	c.watchers[id] = w
	w.scope.OnClose(func() {
		delete(c.watchers, id)
		c.watchedBytes -= w.keptBytes
	})
	w.scope.Go(func(t *env.Task) {
		if err := w.confirm(t, namespace, command); err != nil {
			c.refuse(command.GetRequestId(), err)
			w.scope.Close()
			return
		}
		c.hangUp(w.keepTelling(t)) // The protocol has no other way to say that a watch has ended.
	})
}

func (c *connection) onCloseWatcher(command *pb.CommandWatchTopicListClose) {
	c.closeWatcher(watcherID(command.GetWatcherId()))
	c.succeed(command.GetRequestId())
}

func (c *connection) closeWatcher(id watcherID) {
	if w := c.watchers[id]; w != nil {
		w.scope.Close()
	}
}

func (w *watcher) onReset(items []env.KeyValue) {
	w.listings.Clear()
	w.unmatched.Clear()
	for _, item := range items {
		w.onChange(env.Event{KeyValue: item})
	}
	w.dirty = true
	w.changed.Broadcast()
}

func (w *watcher) onChange(event env.Event) {
	w.unmatched.Set(event.Key, event)
	w.changed.Broadcast()
}

// matchChanges takes a change only after matching it: a later one, or a reset, may come meanwhile.
func (w *watcher) matchChanges(t *env.Task) {
	for key, _, exists := w.unmatched.Min(); exists; key, _, exists = w.unmatched.Min() {
		name, err := nameOf(meta.TopicKey(strings.TrimPrefix(key, meta.CatalogPrefix)))
		wanted := err != nil || w.wanted.matches(t, name)
		switch event, stands := w.unmatched.Delete(key); {
		case !stands || !wanted:
			continue
		case event.Deleted:
			w.listings.Delete(key)
		default:
			w.listings.Set(key, event.KeyValue)
		}
		w.dirty = true
	}
}

func (w *watcher) nextList(t *env.Task) ([]string, error) {
	for w.matchChanges(t); !w.dirty; w.matchChanges(t) {
		w.changed.Wait(t)
	}
	w.connection.awaitRoom(t)
	w.matchChanges(t)
	w.dirty = false
	listings := w.listings.Values()
	names, err := filter{domain: AllDomains}.names(t, listings)
	if err != nil {
		return nil, err
	}
	return names, w.keep(listings, names)
}

func (w *watcher) keep(listings []env.KeyValue, names []string) error {
	c, bytes := w.connection, 0
	for _, listing := range listings {
		bytes += len(listing.Key) + len(listing.Value)
	}
	for _, name := range names {
		bytes += len(name)
	}
	if c.watchedBytes, w.keptBytes = c.watchedBytes+bytes-w.keptBytes, bytes; c.watchedBytes > listedBytesMax {
		return refusef(ErrInvalid, "the topics that this connection watches take more than %d bytes", listedBytesMax)
	}
	return nil
}

func (w *watcher) confirm(t *env.Task, namespace meta.NamespaceName, command *pb.CommandWatchTopicList) (err error) {
	c := w.connection
	if err := c.permit(t, auth.ToLookUp.OnNamespace(namespace)); err != nil {
		return err
	}
	c.listing.Enter(t)
	defer c.listing.Leave()
	t.Sleep(0) // A pattern that is refused takes a turn too.
	if w.wanted.pattern, err = compilePattern(command.GetTopicsPattern()); err != nil {
		return err
	}
	if strings.Contains(command.GetTopicsPattern(), "non-persistent://") {
		w.wanted.domain = NonPersistent
	}
	c.broker.store.Follow(w.scope, namespace.CatalogPrefix(), meta.Follower{Reset: w.onReset, Change: w.onChange})
	if w.told, err = w.nextList(t); err != nil {
		return err
	}
	return c.sendList(namespace, &pb.CommandWatchTopicListSuccess{
		RequestId: command.RequestId, WatcherId: new(uint64(w.id)), Topic: w.told, TopicsHash: new(hashOfNames(w.told)),
	})
}

// keepTelling returns only with an error.
func (w *watcher) keepTelling(t *env.Task) error {
	for {
		names, err := w.nextList(t)
		if err != nil {
			return err
		}
		id, hash := uint64(w.id), hashOfNames(names)
		for part := range slices.Chunk(without(w.told, names), namesPerUpdate) {
			w.connection.send(&pb.CommandWatchTopicUpdate{WatcherId: &id, DeletedTopics: part, TopicsHash: &hash})
		}
		for part := range slices.Chunk(without(names, w.told), namesPerUpdate) {
			w.connection.send(&pb.CommandWatchTopicUpdate{WatcherId: &id, NewTopics: part, TopicsHash: &hash})
		}
		w.told = names
		t.Sleep(updateInterval)
	}
}

func without(names, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}
