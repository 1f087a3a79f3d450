package broker

import (
	"unicode/utf8"

	"geminga/impl/meta"
	"geminga/impl/wire"
	"geminga/impl/wire/pb"
)

// nameBytesMax bounds the names of producers, consumers and subscriptions, which snapshots and statistics repeat.
const nameBytesMax = 2048

func checkName(kind, name string) error {
	if name == "" || len(name) > nameBytesMax || !utf8.ValidString(name) {
		return wire.Errorf(pb.ServerError_NotAllowedError, "the name of a %s must be 1 to %d bytes of UTF-8", kind, nameBytesMax)
	}
	return nil
}

// ParseNamespace accepts TENANT/NAMESPACE.
func ParseNamespace(text string) (meta.NamespaceName, error) {
	if probe, err := wire.ParseTopic("persistent://" + text + "/t"); err != nil || probe.Namespace() != text {
		return "", refusef(ErrInvalid, "namespace name %.200q: write TENANT/NAMESPACE, each 1 to %d ASCII letters, digits or any of - _ = : . but not . or .. alone",
			text, wire.NamespacePartBytesMax)
	}
	return meta.NamespaceName(text), nil
}

func namespaceOf(name wire.Topic) meta.NamespaceName { return meta.NamespaceName(name.Namespace()) }

func keyOf(name wire.Topic) meta.TopicKey {
	key := meta.NewTopicKey(namespaceOf(name), name.Local())
	if !name.Persistent() {
		return key.NonPersistent()
	}
	return key
}

func nameOf(key meta.TopicKey) (wire.Topic, error) {
	text, err := key.FullName()
	if err != nil {
		return wire.Topic{}, err
	}
	return wire.ParseTopic(text)
}

func isPartition(name wire.Topic) bool { return name.Partition() != wire.NoPartition }

// Members returns the topics that hold messages for a name: its partitions, or else itself.
func Members(name wire.Topic, partitions int) []wire.Topic {
	if partitions == 0 {
		return []wire.Topic{name}
	}
	members := make([]wire.Topic, partitions)
	for i := range members {
		members[i] = name.WithPartition(int32(i))
	}
	return members
}
