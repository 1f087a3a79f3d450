package sim

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"geminga/impl/assert"
	"geminga/impl/node"
	"geminga/model"
	"geminga/sim/draw"
	"geminga/sim/workload"
)

const (
	leaseKey       = "metadataStoreSessionTimeoutMillis"
	writeQuorumKey = "managedLedgerDefaultWriteQuorum"
	ackQuorumKey   = "managedLedgerDefaultAckQuorum"
)

// knob is a setting, and values of it that make rare work common.
type knob struct{ key, values string }

func knobs() []knob {
	return []knob{
		{"managedLedgerCacheSizeMB", "1B 2KiB 32KiB"},
		{"maxMessagePublishBufferSizeInMB", "2KiB 64KiB"},
		{"maxPendingPublishBytesPerConnection", "512B 16KiB"},
		{"pulsarChannelWriteBufferHighWaterMark", "256B 8KiB"},
		{"maxDispatchBufferSizeInMB", "128B 2KiB"},
		{"maxLoadedTopics", "1 3"},
		{"keepAliveIntervalSeconds", "2 5 10"},
		{"connectionLivenessCheckTimeoutMillis", "200 1000"},
		{"topicUnloadTimeoutMillis", "50 1000"},
		{"managedLedgerMaxEntriesPerLedger", "3 10 30 100"},
		{"managedLedgerMaxSizePerLedgerMbytes", "4KiB 64KiB"},
		{"managedLedgerMaxLedgerRolloverTimeMinutes", "500ms 5s"},
		{"managedLedgerCursorMaxEntriesPerLedger", "3 10 50"},
		{"stateLedgerMaxBytes", "512B 8KiB"},
		{"stateEntryMaxBytes", "32B 256B"},
		{"snapshotAfterStateBytes", "64B 512B 4KiB"},
		{"snapshotAfterMessageBytes", "2KiB 32KiB"},
		{"trimDelayMillis", "1 10 200"},
		{"backlogQuotaCheckIntervalInSeconds", "200ms 1 3"},
		{"topicIdleUnloadSeconds", "50ms 300ms 2"},
		{"topicWakeIntervalMillis", "1 20"},
		{"dispatcherMaxReadBatchSize", "1 5 50"},
		{"dispatcherMaxReadSizeBytes", "256B 8KiB"},
		{"bookkeeperClientTimeoutInSeconds", "1 2"},
		{"bookkeeperClientSpeculativeReadTimeoutInMillis", "2 50"},
		{"bookieReconnectGraceMillis", "5 2000"},
		{"bookieBatchBytes", "128B 4KiB"},
		{"bookieSendBufferBytes", "512B 16KiB"},
		{"bookieMaxLagBytes", "1KiB 64KiB"},
		{"ledgerIdBlockSize", "1 4"},
		{"segmentBytes", "4KiB 16KiB 128KiB"},
		{"segmentIndexPageEntries", "2 16"},
		{"segmentMaxReads", "1 2"},
		{"segmentMaxOpenFiles", "1 4"},
		{"segmentReclaimDelayMillis", "1 100"},
		{"diskReserveBytes", "16KiB 256KiB"},
		{"diskCheckInterval", "100 300"},
		{"segmentMoveBytesPerSecond", "256KiB 4MiB"},
		{"segmentMoveBufferBytes", "256B 8KiB"},
		{"scrubBytesPerSecond", "256KiB 1MiB"},
		{"replicationRateByBytes", "256KiB 4MiB"},
		{"replicationWorkers", "1 2"},
		{"replicationPageSize", "2 16"},
		{"bookieMaxUnsyncedBytes", "1KiB 32KiB"},
		{"bookieQueueBytes", "1KiB 32KiB"},
		{"bookieMaxReadBytes", "256B 8KiB"},
		{"maxActiveTransactionsPerCoordinator", "2 8"},
		{"bookieIdleTimeoutSeconds", "3 10"},
		{"brokerServiceCompactionMonitorIntervalInSeconds", "200ms 2"},
		{"compactionMaxKeysPerPass", "3 5"},
	}
}

// upkeepKnobs are always set: by default their work would begin only after a run has ended.
func upkeepKnobs() []knob {
	return []knob{
		{"segmentMoveDelaySeconds", "200ms 1 2"},
		{"scrubIntervalSeconds", "3 10 20"},
		{"loadBalancerReportUpdateMinIntervalMillis", "200 500 1000"},
		{"loadBalancerSheddingGracePeriodMinutes", "500ms 2s 10s"},
		{"lostBookieRecoveryDelay", "100ms 1 5"},
		{"openLedgerRereplicationGracePeriod", "100 1000 5000"},
		{"replicationCheckIntervalMillis", "200 500 1000"},
	}
}

// rateKnobs hold up a workload's bursts, and are too high to leave a request unanswered for long.
func rateKnobs() []knob {
	return []knob{
		{"maxPublishRatePerTopicInMessages", "200 300"},
		{"dispatchThrottlingRatePerTopicInMsg", "200 400"},
		{"dispatchThrottlingRatePerSubscriptionInMsg", "100 200"},
	}
}

func drawSettings(r *rand.Rand, shape Shape) []string {
	settings := []string{
		leaseKey + "=" + draw.Pick(r, "1000", "2000", "3000", "6000"),
		"catchUpReadBytesPerSecond=" + draw.Pick(r, "0", "256KiB", "4MiB", "128MiB"),
		// Buffers of the default sizes are never filled here, and cost more to clear than to use.
		"segmentGroupBytes=" + draw.Pick(r, "512B", "8KiB", "64KiB", "64KiB"),
		"segmentReadAheadBytes=" + draw.Pick(r, "512B", "4KiB", "16KiB", "32KiB"),
	}
	for _, k := range upkeepKnobs() {
		settings = append(settings, k.key+"="+draw.Pick(r, strings.Fields(k.values)...))
	}
	if !shape.Standalone && r.IntN(4) == 0 {
		write, ack, _ := strings.Cut(draw.Pick(r, "2/2", "3/3", "2/1", fmt.Sprintf("%d/%d", shape.Bookies, shape.Bookies/2+1)), "/")
		settings = append(settings, writeQuorumKey+"="+write, ackQuorumKey+"="+ack)
	}
	if r.IntN(5) == 0 { // Less often than the knobs, because the checkers can then demand less.
		settings = append(settings, draw.Pick(r, unackedKeys()...)+"="+draw.Pick(r, "3", "20"))
	}
	tinyPercent := draw.Pick(r, 10, 50, 50, 70, 90)
	for _, k := range knobs() {
		// The value is always drawn, so that one choice does not shift the next.
		if value := draw.Pick(r, strings.Fields(k.values)...); r.IntN(100) < tinyPercent {
			settings = append(settings, k.key+"="+value)
		}
	}
	if r.IntN(10) == 0 {
		k := draw.Pick(r, rateKnobs()...)
		settings = append(settings, k.key+"="+draw.Pick(r, strings.Fields(k.values)...))
	}
	return settings
}

// premises are the settings that a run rests on. A clock that jumps by days would end the defaults.
func premises(clients workload.Plan) (settings []string) {
	const year = "=525600"
	settings = []string{"scrubIntervalSeconds=30"} // Nothing else finds damage that nobody reads.
	if clients.UsesTransactions() {
		settings = append(settings, "transactionOutcomeRetentionMinutes"+year)
	}
	if clients.HasBank() {
		settings = append(settings, "brokerDeduplicationProducerInactivityTimeoutMinutes"+year)
	}
	return settings
}

// settings applies KEY=VALUE lines to the defaults of the shape.
func (s Shape) settings(lines []string) (node.Settings, error) {
	settings := node.ClusterSettings()
	if s.Standalone {
		settings = node.StandaloneSettings()
	}
	if err := settings.SetAll(lines); err != nil {
		return settings, err
	}
	return settings, settings.Validate()
}

func described(settings node.Settings, key string) string {
	all := settings.Describe()
	for i := range all {
		if all[i].Key == key {
			return all[i].Value
		}
	}
	panic("there is no setting " + key)
}

func durationOf(settings node.Settings, key string) time.Duration {
	value, err := time.ParseDuration(described(settings, key))
	assert.That(err == nil, "a setting is not described as a duration")
	return value
}

func countOf(settings node.Settings, key string) int {
	value, err := strconv.Atoi(described(settings, key))
	assert.That(err == nil, "a setting is not described as a number")
	return value
}

func leaseTime(settings node.Settings) time.Duration { return durationOf(settings, leaseKey) }

func unackedKeys() []string {
	return []string{"maxUnackedMessagesPerConsumer", "maxUnackedMessagesPerSubscription"}
}

// defaultsOf is what the checkers must know of the brokers' settings.
func defaultsOf(settings node.Settings) (defaults workload.Settings) {
	const withinReach = 20_000 // Messages, in one run.
	defaults[model.ForgetAfter] = durationOf(settings, "brokerDeduplicationProducerInactivityTimeoutMinutes").Milliseconds()
	for _, key := range unackedKeys() {
		if limit, err := strconv.ParseInt(described(settings, key), 10, 64); err == nil && limit > 0 && limit < withinReach {
			defaults[model.UnackedLimit] = limit
		}
	}
	return defaults
}
