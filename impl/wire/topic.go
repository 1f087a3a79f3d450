package wire

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"geminga/impl/wire/pb"
)

const (
	// DefaultNamespace holds the topics that are named by one word.
	DefaultNamespace = "public/default"
	// NamespacePartBytesMax bounds the name of a tenant, and of a namespace within it.
	NamespacePartBytesMax = 255
	// localNameBytesMax bounds the last part of a topic's name, without any partition suffix.
	localNameBytesMax = 1024

	persistentScheme    = "persistent://"
	nonPersistentScheme = "non-persistent://"
	partitionInfix      = "-partition-"
)

// Topic is a valid topic name. Two spellings of one topic give equal values.
type Topic struct {
	name       string // In full.
	namespace  string
	local      string
	partition  int32
	persistent bool
}

// ParseTopic accepts NAME, TENANT/NAMESPACE/NAME, and the latter after persistent:// or
// non-persistent://. An error is an *Error with the code InvalidTopicName.
func ParseTopic(text string) (Topic, error) {
	name := text
	switch {
	case strings.Contains(text, "://"):
	case strings.Contains(text, "/"):
		name = persistentScheme + text
	default:
		name = persistentScheme + DefaultNamespace + "/" + text
	}
	_, path, _ := strings.Cut(name, "://")
	parts := make([]string, 0, 3)
	for part := range strings.SplitSeq(path, "/") {
		parts = append(parts, part)
	}
	if defect := topicDefect(name[:len(name)-len(path)], parts); defect != "" {
		return Topic{}, Errorf(pb.ServerError_InvalidTopicName, "topic name %.200q: %s", text, defect)
	}
	_, partition := cutPartition(parts[2])
	return Topic{name: name, namespace: path[:len(parts[0])+1+len(parts[1])], local: parts[2], partition: partition, persistent: strings.HasPrefix(name, persistentScheme)}, nil
}

func topicDefect(scheme string, parts []string) string {
	if scheme != persistentScheme && scheme != nonPersistentScheme {
		return "the scheme must be persistent or non-persistent"
	}
	if len(parts) != 3 {
		return "write NAME, TENANT/NAMESPACE/NAME or persistent://TENANT/NAMESPACE/NAME"
	}
	if !validNamespacePart(parts[0]) || !validNamespacePart(parts[1]) {
		return "a tenant or namespace is 1 to " + strconv.Itoa(NamespacePartBytesMax) + " ASCII letters, digits or any of - _ = : ."
	}
	base, _ := cutPartition(parts[2])
	if IsDotSegment(parts[0]) || IsDotSegment(parts[1]) || IsDotSegment(base) {
		return "no part may be . or .., which a URL cannot hold"
	}
	if strings.TrimSpace(base) == "" || len(base) > localNameBytesMax {
		return "its last part must not be blank, or longer than " + strconv.Itoa(localNameBytesMax) + " bytes"
	}
	if !utf8.ValidString(base) || strings.ContainsFunc(base, unicode.IsControl) {
		return "it must be UTF-8 without control characters"
	}
	return ""
}

// IsDotSegment reports whether HTTP clients would take a name in a path for a directory, and so act on something else.
func IsDotSegment(name string) bool { return name == "." || name == ".." }

func validNamespacePart(part string) bool {
	return part != "" && len(part) <= NamespacePartBytesMax && !strings.ContainsFunc(part, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_=:.", r)
	})
}

// cutPartition knows only the one way to write each index, so that a partition has one name.
func cutPartition(name string) (base string, partition int32) {
	at := strings.LastIndex(name, partitionInfix)
	if at < 0 {
		return name, NoPartition
	}
	digits := name[at+len(partitionInfix):]
	index, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || strconv.FormatUint(index, 10) != digits {
		return name, NoPartition
	}
	return name[:at], int32(index)
}

// String is the full name, with its scheme.
func (t Topic) String() string { return t.name }

// Persistent reports whether the topic's messages are stored.
func (t Topic) Persistent() bool { return t.persistent }

// Tenant is the first part of the name.
func (t Topic) Tenant() string {
	tenant, _, _ := strings.Cut(t.namespace, "/")
	return tenant
}

// Namespace is TENANT/NAMESPACE.
func (t Topic) Namespace() string { return t.namespace }

// Local is the last part of the name, with any partition suffix.
func (t Topic) Local() string { return t.local }

// Partition is the N of a name that ends in -partition-N, or else NoPartition.
func (t Topic) Partition() int32 { return t.partition }

// Base is the partitioned topic that this one is a partition of, or else the topic itself.
func (t Topic) Base() Topic {
	t.name, _ = cutPartition(t.name)
	t.local, _ = cutPartition(t.local)
	_, t.partition = cutPartition(t.local)
	return t
}

// WithPartition names a partition of this topic. The index must not be negative.
func (t Topic) WithPartition(index int32) Topic {
	suffix := partitionInfix + strconv.Itoa(int(index))
	t.name, t.local, t.partition = t.name+suffix, t.local+suffix, index
	return t
}
