package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBareNumbersAreInTheUnitOfTheKey(t *testing.T) {
	s := ClusterSettings()
	require.NoError(t, s.Set("managedLedgerCacheSizeMB", "3"))
	require.NoError(t, s.Set("keepAliveIntervalSeconds", "7"))
	require.Equal(t, 3<<20, s.broker.CacheBytes)
	require.Equal(t, 7*time.Second, s.broker.KeepAliveInterval)
}

func TestANumberMayNameItsOwnUnit(t *testing.T) {
	s := ClusterSettings()
	require.NoError(t, s.Set("managedLedgerCacheSizeMB", "4KiB"))
	require.NoError(t, s.Set("keepAliveIntervalSeconds", "250ms"))
	require.Equal(t, 4<<10, s.broker.CacheBytes)
	require.Equal(t, 250*time.Millisecond, s.broker.KeepAliveInterval)
}

func TestABadValueNamesItsKeyAndChangesNothing(t *testing.T) {
	for _, bad := range [][2]string{
		{"maxMessageSize", "lots"},
		{"maxMessageSize", "1GiB"},
		{"managedLedgerCacheSizeMB", "9223372036854775807"},
		{"keepAliveIntervalSeconds", "-2"},
		{"metadataStoreSessionTimeoutMillis", "0"},
		{"allowAutoTopicCreation", "perhaps"},
		{"backlogQuotaDefaultLimitGB", "NaN"},
		{"keepAliveIntervalSeconds", "9223372036854775807"},
		{"managedLedgerDefaultAckQuorum", "0"},
		{"clusterName", "two words"},
	} {
		s := ClusterSettings()
		require.ErrorContains(t, s.Set(bad[0], bad[1]), bad[0])
		require.Equal(t, ClusterSettings(), s)
	}
}

func TestAnUnknownKeyIsToldApart(t *testing.T) {
	s := ClusterSettings()
	require.ErrorIs(t, s.Set("zookeeperServers", "x"), ErrUnknownSetting)
}

func TestTheAckQuorumCannotExceedTheCopies(t *testing.T) {
	s := StandaloneSettings()
	require.NoError(t, s.Validate())
	require.NoError(t, s.Set("managedLedgerDefaultAckQuorum", "2"))
	require.ErrorContains(t, s.Validate(), "managedLedgerDefaultWriteQuorum")
}

func TestAStandaloneRefusesToPromiseASecondCopy(t *testing.T) {
	standalone, cluster := StandaloneSettings(), ClusterSettings()
	for _, s := range []*Settings{&standalone, &cluster} {
		require.NoError(t, s.SetAll([]string{"managedLedgerDefaultWriteQuorum=2", "managedLedgerDefaultAckQuorum=1"}))
	}
	require.ErrorContains(t, standalone.Validate(), "a standalone keeps one copy")
	require.NoError(t, cluster.Validate())
}

func TestEveryDescribedValueCanBeSetAgain(t *testing.T) {
	s := ClusterSettings()
	for _, described := range s.Describe() {
		require.NoError(t, s.Set(described.Key, described.Value))
	}
	require.Equal(t, ClusterSettings(), s)
}
