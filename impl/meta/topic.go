package meta

import (
	"fmt"
	"net/url"
	"strings"
)

// TopicKey is TENANT/NAMESPACE/NAME, with the name escaped so that it stays one part of a key. That
// of a non-persistent topic has a fourth part.
type TopicKey string

const nonPersistentSuffix = "/non-persistent"

// NewTopicKey returns the key of a persistent topic in a namespace.
func NewTopicKey(namespace NamespaceName, local string) TopicKey {
	return TopicKey(string(namespace) + "/" + url.PathEscape(local))
}

// NonPersistent returns the key of the non-persistent topic that has this one's name.
func (k TopicKey) NonPersistent() TopicKey { return k + nonPersistentSuffix }

// FullName is the topic's name as clients write it.
func (k TopicKey) FullName() (string, error) {
	scheme, path := "persistent://", string(k)
	if strings.Count(path, "/") > 2 {
		scheme, path = "non-persistent://", strings.TrimSuffix(path, nonPersistentSuffix)
	}
	path, err := url.PathUnescape(path)
	if err != nil {
		return "", fmt.Errorf("metadata key %q does not name a topic", k)
	}
	return scheme + path, nil
}

// Topic is written by every load. The revision of that write is the ownership's epoch, which
// therefore never repeats, even if the topic is deleted and made again. Its version keeps a build
// that is too old from fencing the topic's logs.
type Topic struct {
	// Load is random, so that a broker whose reply was lost can tell its own write from another's.
	Load uint64 `json:"load"`
}

// TopicsPrefix covers the Topic records. A topic or partition has none until it first loads.
const TopicsPrefix = "topics/"

// RecordKey holds the Topic.
func (k TopicKey) RecordKey() string { return TopicsPrefix + string(k) }

// MessageLog names the log of the topic's messages.
func (k TopicKey) MessageLog() LogName { return LogName("logs/" + k + "/messages") }

// StateLog names the log of the topic's cursors and snapshots.
func (k TopicKey) StateLog() LogName { return LogName("logs/" + k + "/state") }
