package broker

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"geminga/impl/env"
	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// listedBytesMax bounds the names of one listing, and what one connection's watchers keep.
const listedBytesMax = 64 << 20

// Domain selects topics by whether they are persistent.
type Domain = pb.CommandGetTopicsOfNamespace_Mode

// The domains.
const (
	Persistent    = pb.CommandGetTopicsOfNamespace_PERSISTENT
	NonPersistent = pb.CommandGetTopicsOfNamespace_NON_PERSISTENT
	AllDomains    = pb.CommandGetTopicsOfNamespace_ALL
)

// filter selects topics.
type filter struct {
	domain  Domain
	pattern *pattern // Nil matches all.
}

// matches may wait, if there is a pattern.
func (f filter) matches(t *env.Task, name wire.Topic) bool {
	if f.domain != AllDomains && name.Persistent() != (f.domain == Persistent) {
		return false
	}
	return f.pattern == nil || f.pattern.matches(t, name)
}

// names returns the full names, in order, of the topics and partitions that listings stand for.
func (f filter) names(t *env.Task, items []env.KeyValue) ([]string, error) {
	names, bytes := []string{}, 0
	for _, item := range items {
		name, listing, err := decodeListing(item)
		if err != nil {
			return nil, err
		}
		if listing.Deleted || !f.matches(t, name) {
			continue
		}
		if bytes += len(name.String()) * max(listing.Partitions, 1); bytes > listedBytesMax {
			return nil, refusef(ErrInvalid, "the names of the topics of %s take more than %d bytes", name.Namespace(), listedBytesMax)
		}
		for _, member := range Members(name, listing.Partitions) {
			names = append(names, member.String())
		}
	}
	slices.Sort(names)
	return names, nil
}

// hashOfNames is the digest by which clients ask whether a list has changed.
func hashOfNames(sorted []string) string {
	sum := crc32.Checksum([]byte(strings.Join(sorted, ",")), crc32.MakeTable(crc32.Castagnoli))
	return hex.EncodeToString(binary.LittleEndian.AppendUint32(nil, sum))
}

// Topics returns the full names of a namespace's plain topics and partitions, in order.
func (a *Admin) Topics(t *env.Task, namespace meta.NamespaceName, domain Domain) ([]string, error) {
	return a.broker.list(t, namespace, filter{domain: domain})
}

func (b *Broker) list(t *env.Task, namespace meta.NamespaceName, wanted filter) ([]string, error) {
	b.currentTenure(t)
	if _, err := decodeNamespace(namespace, b.store.Get(t, namespace.Key())); err != nil {
		return nil, err
	}
	items, _ := b.store.List(t, namespace.CatalogPrefix())
	return wanted.names(t, items)
}

func (c *connection) onGetTopics(command *pb.CommandGetTopicsOfNamespace) {
	c.request(c.scope, command, func(t *env.Task) {
		c.listing.Enter(t) // A short request must not be able to claim much memory many times over.
		defer c.listing.Leave()
		if err := c.listTopics(t, command); err != nil {
			c.refuse(command.GetRequestId(), err)
		}
	})
}

func (c *connection) listTopics(t *env.Task, command *pb.CommandGetTopicsOfNamespace) error {
	namespace, err := ParseNamespace(command.GetNamespace())
	if err != nil {
		return err
	}
	wanted := filter{domain: command.GetMode()}
	if text := command.GetTopicsPattern(); text != "" {
		wanted.pattern, _ = compilePattern(text) // The client applies one that we cannot.
	}
	c.awaitRoom(t)
	names, err := c.broker.list(t, namespace, wanted)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	hash := hashOfNames(names)
	changed := hash != command.GetTopicsHash()
	if !changed {
		names = nil
	}
	return c.sendList(namespace, &pb.CommandGetTopicsOfNamespaceResponse{
		RequestId: command.RequestId, Topics: names, Filtered: new(wanted.pattern != nil), TopicsHash: &hash, Changed: &changed,
	})
}

// awaitRoom holds a large reply back from a client that is not reading.
func (c *connection) awaitRoom(t *env.Task) {
	for c.socket.Buffered() > c.broker.config.SendBufferBytes+c.broker.config.MessageBytesMax {
		c.socket.NotifyDrained()
		c.drained.Wait(t)
	}
}

// sendList refuses to send a frame that the client would hang up on.
func (c *connection) sendList(namespace meta.NamespaceName, reply proto.Message) error {
	frame := wire.AppendCommand(nil, reply)
	if len(frame) > c.framer.FrameBytesMax {
		return fmt.Errorf("list the topics of %s: %w", namespace, refusef(ErrInvalid,
			"their names take %d bytes, which is more than maxMessageSize allows: raise it, narrow the pattern, or list them over HTTP", len(frame)))
	}
	c.socket.Write(frame)
	return nil
}
