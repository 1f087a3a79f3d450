package wire

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/wire/pb"
)

func TestTopicSpellings(t *testing.T) {
	for _, c := range []struct {
		text, full, namespace string
		partition             int32
	}{
		{"t", "persistent://public/default/t", "public/default", NoPartition},
		{"a/b/t-partition-12", "persistent://a/b/t-partition-12", "a/b", 12},
		{"non-persistent://a/b/café au lait", "non-persistent://a/b/café au lait", "a/b", NoPartition},
		{".../.b/..t", "persistent://.../.b/..t", ".../.b", NoPartition},
		{"t-partition-01", "persistent://public/default/t-partition-01", "public/default", NoPartition},
		{"t-partition-0-DLQ", "persistent://public/default/t-partition-0-DLQ", "public/default", NoPartition},
		{"t-partition-2147483648", "persistent://public/default/t-partition-2147483648", "public/default", NoPartition},
	} {
		topic, err := ParseTopic(c.text)
		require.NoError(t, err)
		require.Equal(t, c.full, topic.String())
		require.Equal(t, c.namespace, topic.Namespace())
		require.Equal(t, c.partition, topic.Partition())
		require.Equal(t, !strings.HasPrefix(c.text, "non-"), topic.Persistent())
		require.True(t, strings.HasPrefix(c.namespace, topic.Tenant()+"/"))
		require.True(t, strings.HasSuffix(c.full, "/"+topic.Local()))

		again, err := ParseTopic(topic.WithPartition(3).String())
		require.NoError(t, err)
		require.Equal(t, topic.WithPartition(3), again)
		require.Equal(t, topic, again.Base())
	}
}

func TestInvalidTopicNames(t *testing.T) {
	for _, text := range []string{
		"", " ", "a/t", "a/b/", "/b/t", "a//t", "a/b/c/t", "http://a/b/t", "persistent://t", "a b/c/t", "é/c/t", "t\n", "t\xff",
		".", "..", "..-partition-0", "../b/t", "a/./t",
		"-partition-0", strings.Repeat("t", localNameBytesMax+1), strings.Repeat("a", NamespacePartBytesMax+1) + "/b/t",
	} {
		_, err := ParseTopic(text)
		require.True(t, HasCode(err, pb.ServerError_InvalidTopicName), "%q", text)
	}
}
