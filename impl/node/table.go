package node

import (
	"math"
	"slices"
	"time"

	"geminga/impl/meta"
	"geminga/impl/policy"
)

// messageBytesLimit keeps an entry within what the bookie protocol carries.
const messageBytesLimit = 32 << 20

type setting struct {
	key     string
	value   value
	meaning string
}

// table binds each key to a field. A key is Pulsar's or BookKeeper's wherever they have one.
func (s *Settings) table() []setting {
	return slices.Concat(s.brokerTable(), s.securityTable(), s.policyTable(), s.rateTable(), s.contentTable(), s.limitTable(), s.lifeTable(), s.topicTable(), s.compactionTable(), s.ledgerTable(), s.healTable(), s.bookieTable())
}

func (s *Settings) brokerTable() []setting {
	b := &s.broker
	return []setting{
		{"clusterName", text{&b.Topic.ClusterName}, "The cluster's name."},
		{"advertisedAddress", text{&b.AdvertisedHost}, "The host that lookups give to clients, if not the one listened on. With a wildcard listener it defaults to the machine's name."},
		{"maxMessageSize", size[int]{&b.MessageBytesMax, 1, messageBytesLimit}, "The largest message or batch."},
		{"managedLedgerCacheSizeMB", megabytes(&b.CacheBytes).orOff(1), "Memory for recent entries, over all topics. Catch-up reads hold up to half as much again. 0: none."},
		{"maxMessagePublishBufferSizeInMB", megabytes(&b.PublishBytesMax).orOff(sizeLimit), "Unconfirmed sends of all connections, past which publishers are not read. 0 or -1: no limit."},
		{"maxPendingPublishBytesPerConnection", byteCount(&b.ConnectionBytesMax).orOff(sizeLimit), "The same for one connection."},
		{"pulsarChannelWriteBufferHighWaterMark", byteCount(&b.SendBufferBytes), "Unsent bytes to one client, past which its consumers are passed over."},
		{"maxDispatchBufferSizeInMB", megabytes(&b.DispatchBytesMax).orOff(sizeLimit), "Unsent bytes to all clients together, past which each gets only 8 KiB at a time. 0 or -1: no limit."},
		{"catchUpReadBytesPerSecond", byteCount(&b.CatchUpBytesPerSecond).orOff(0), "How fast all backlogs together shrink while the broker has publishers. What a topic grows by meanwhile is read on top of that. 0 or -1: no limit."},
		{"maxLoadedTopics", positive(&b.LoadedTopicsMax).orOff(math.MaxInt32), "Loaded topics past which one that nobody uses is unloaded at its next check. 0 or -1: no limit."},
		{"maxAttachmentsPerConnection", positive(&b.AttachmentsMax).orOff(math.MaxInt32), "Producers and consumers on one connection. 0 or -1: no limit."},
		{"brokerMaxConnections", positive(&b.ConnectionsMax).orOff(math.MaxInt32), "Connections of the binary protocol, those of other brokers too. 0 or -1: as many as there are file descriptors for."},
		{"brokerMaxConnectionsPerIp", positive(&b.HostConnectionsMax).orOff(math.MaxInt32), "The same from one address. 0 or -1: no limit."},
		{"maxIncompleteFramesSizeInMB", megabytes(&b.IncompleteBytesMax).orOff(sizeLimit), "Memory for frames that have arrived in part, past which the slowest sender is disconnected. 0 or -1: no limit."},
		{"metadataStoreSessionTimeoutMillis", duration{&b.SessionTTL, time.Millisecond}, "How long a dead node keeps its bundles and its place among the live."},
		{"keepAliveIntervalSeconds", duration{&b.KeepAliveInterval, time.Second}.orOff(never), "Time between pings. A client that is silent for a whole interval after one is dropped. 0 or -1: no pings."},
		{"connectionLivenessCheckTimeoutMillis", duration{&b.ProbeTimeout, time.Millisecond}.orOff(never), "How long the holder of a producer name or exclusive subscription has to answer a ping when another asks for it. 0 or -1: until its connection ends."},
		{"transactionOutcomeRetentionMinutes", duration{&b.Coordinator.OutcomeRetention, time.Minute}, "How long a finished transaction's outcome can be asked for."},
		{"maxActiveTransactionsPerCoordinator", positive(&b.Coordinator.OpenMax).orOff(math.MaxInt32), "Unfinished transactions, past which a coordinator opens no more. 0 or -1: no limit."},
		{"maxTransactionPartsSizeInMB", megabytes(&b.Coordinator.PartBytesMax).orOff(sizeLimit), "The names of the partitions and subscriptions that one coordinator's unfinished transactions touch. 0 or -1: no limit."},
		{"loadBalancerSheddingEnabled", flag(&b.Balancing.Shed), "Whether a broker hands bundles to one that has much less load."},
		{"loadBalancerReportUpdateMinIntervalMillis", duration{&b.Balancing.Interval, time.Millisecond}, "Time between a broker's looks at its load. It sheds after three in a row that call for it."},
		{"loadBalancerSheddingGracePeriodMinutes", duration{&b.Balancing.Grace, time.Minute}, "How long a bundle stays with a new owner before it can be shed again."},
		{"topicUnloadTimeoutMillis", duration{&b.Topic.UnloadTimeout, time.Millisecond}, "How long a topic may take to unload cleanly before it is just closed."},
		{"topicWakeIntervalMillis", duration{&b.WakeInterval, time.Millisecond}, "The least time between two loads of idle topics for recovery, expiry or trimming."},
		{"maxNumPartitionsPerPartitionedTopic", count[int]{&b.PartitionsMax, 1, meta.PartitionsMax}.orOff(meta.PartitionsMax), "The most partitions of one topic. 0 or -1: 65536."},
	}
}

// policyTable has what a topic obeys where neither it nor its namespace says otherwise.
func (s *Settings) policyTable() []setting {
	d, q := &s.broker.Defaults, &s.quota
	return []setting{
		{"brokerDeduplicationEnabled", flag(&d.Deduplication), "Whether sends are deduplicated."},
		{"ttlDurationDefaultInSeconds", duration{&d.TTL, time.Second}.orOff(0), "Age at which an entry is acked for every subscription. 0: never."},
		{"defaultRetentionTimeInMinutes", duration{&d.Retention.Time, time.Minute}.orLimit(), "How long acked entries are kept. 0: not at all. -1: no limit."},
		{"defaultRetentionSizeInMB", megabytes(&d.Retention.Bytes).orLimit(), "The size up to which acked entries are kept. 0: not at all. -1: no limit."},
		{"backlogQuotaDefaultLimitBytes", byteCount(&q.bytes).orOff(0), "The quota on a backlog's size. 0 or -1: none."},
		{"backlogQuotaDefaultLimitGB", fraction{&q.gigabytes, sizeLimit >> 30}, "The same in GiB, which comes first if it is above 0."},
		{"backlogQuotaDefaultLimitSecond", duration{&q.age, time.Second}.orOff(0), "The quota on a backlog's age. 0 or -1: none."},
		{"backlogQuotaDefaultRetentionPolicy", oneOf(&q.action, policy.HoldProducers, policy.FailProducers, policy.EvictTheBacklog), "What happens past either: producer_request_hold, producer_exception or consumer_backlog_eviction."},
		{"maxUnackedMessagesPerConsumer", count[int64]{&d.UnackedPerConsumer, 1, math.MaxInt32}.orOff(0), "Unacked messages at which a Shared or Key_Shared consumer pauses. 0: no limit."},
		{"maxUnackedMessagesPerSubscription", count[int64]{&d.UnackedPerSubscription, 1, math.MaxInt32}.orOff(0), "The same for a whole subscription."},
	}
}

func (s *Settings) topicTable() []setting {
	t := &s.broker.Topic
	return []setting{
		{"managedLedgerDefaultWriteQuorum", count[int]{&t.Messages.Quorum.Write, 1, meta.WriteQuorumMax}, "Copies of each entry. A standalone takes only 1."},
		{"managedLedgerDefaultAckQuorum", count[int]{&t.Messages.Quorum.Ack, 1, meta.WriteQuorumMax}, "Copies that are synced before an entry is confirmed."},
		{"managedLedgerMaxEntriesPerLedger", positive(&t.Messages.LedgerEntriesMax), "Entries after which a message ledger is closed."},
		{"managedLedgerMaxSizePerLedgerMbytes", megabytes(&t.Messages.LedgerBytesMax), "Size after which a message ledger is closed."},
		{"managedLedgerMaxLedgerRolloverTimeMinutes", duration{&t.Messages.LedgerAgeMax, time.Minute}.orOff(never), "Age after which any ledger is closed. 0 or -1: none."},
		{"managedLedgerCursorMaxEntriesPerLedger", positive(&t.State.Log.LedgerEntriesMax), "Entries after which a state ledger is closed."},
		{"stateLedgerMaxBytes", byteCount(&t.State.Log.LedgerBytesMax), "Size after which a state ledger is closed."},
		{"stateEntryMaxBytes", size[int]{&t.State.EntryBytesMax, 1, 4 << 20}, "Size at which state records and snapshots are split into entries."},
		{"snapshotAfterStateBytes", byteCount(&t.State.SnapshotBytes), "Bytes written to a state log that call for a snapshot."},
		{"snapshotAfterMessageBytes", byteCount(&t.State.SnapshotMessageBytes), "Bytes written to a message log that call for a snapshot."},
		{"replicatedSubscriptionsSnapshotFrequencyMillis", duration{&t.TellInterval, time.Millisecond}, "The least time between two reports of a replicated subscription's acks to another cluster."},
		{"trimDelayMillis", duration{&t.TrimDelay, time.Millisecond}, "Time from an ack to the deletion of the ledgers that it frees."},
		{"backlogQuotaCheckIntervalInSeconds", duration{&t.CheckInterval, time.Second}, "Time between a loaded topic's looks at its quotas, TTL, retention and idleness."},
		{"topicIdleUnloadSeconds", duration{&t.IdleMax, time.Second}.orOff(never), "How long a topic that nobody uses stays loaded. 0 or -1: for good."},
		{"brokerDeduplicationProducerInactivityTimeoutMinutes", duration{&t.State.ProducerIdleMax, time.Minute}, "A producer name is forgotten once its topic stores an entry this long after that name's last."},
		{"dispatcherMaxReadBatchSize", positive(&t.DispatchBatchMax), "Entries that one subscription sends before others get a turn."},
		{"dispatcherMaxReadSizeBytes", byteCount(&t.Messages.ReadBytesMax), "The most that one catch-up read fetches."},
	}
}

func (s *Settings) ledgerTable() []setting {
	l := &s.broker.Ledger
	return []setting{
		{"bookkeeperClientTimeoutInSeconds", duration{&l.Timeout, time.Second}, "How long a bookie may owe an answer before it counts as failed."},
		{"bookkeeperClientSpeculativeReadTimeoutInMillis", duration{&l.SlowRead, time.Millisecond}.orOff(never), "How long a read waits for one copy before it also asks the next. 0: until that one fails."},
		{"bookieReconnectGraceMillis", duration{&l.ReconnectGrace, time.Millisecond}, "How long a writer waits for a broken connection before it replaces the bookie."},
		{"bookieBatchBytes", size[int]{&l.BatchBytes, 1, 4 << 20}, "Entries in one message to a bookie."},
		{"bookieSendBufferBytes", byteCount(&l.SendBytesMax), "Unsent bytes to one bookie."},
		{"bookieMaxLagBytes", byteCount(&l.LagBytesMax), "Confirmed entries that are kept for one slow bookie."},
		{"ledgerIdBlockSize", positive(&l.IDBlock), "Ledger ids that a broker reserves at a time."},
	}
}

func (s *Settings) healTable() []setting {
	h := &s.broker.Heal
	return []setting{
		{"autoRecoveryDaemonEnabled", flag(&s.broker.Heals), "Whether a broker takes its turn at restoring missing copies."},
		{"lostBookieRecoveryDelay", newSpecial(duration{&h.LostAfter, time.Second}, &h.LostAfter, 0, never), "How long a bookie may be without its lease, or answer nothing, before its copies are made elsewhere. A bare number is seconds. 0: not at all. -1: no limit."},
		{"lostBookieRemovalDelaySeconds", duration{&h.ForgetAfter, time.Second}.orOff(never), "How long a lost bookie may be away and still come back with its disk. 0 or -1: no limit."},
		{"openLedgerRereplicationGracePeriod", duration{&h.OpenGrace, time.Millisecond}, "How long an open ledger that needs repair is left to its owner before it is closed. A bare number is milliseconds."},
		{"replicationCheckIntervalMillis", duration{&h.Interval, time.Millisecond}, "Time between looks for ledgers to repair."},
		{"replicationRateByBytes", size[int64]{&h.BytesPerSecond, 1, 1 << 40}.orOff(1 << 40), "The most that the cluster copies in a second, and that a bookie reads to repair itself. 0 or -1: no limit."},
		{"replicationWorkers", count[int]{&h.Workers, 1, 256}, "Ledgers that are repaired at a time."},
		{"replicationPageSize", count[int]{&h.PageSize, 1, 1000}, "Ledgers that repair reads from metadata at a time."},
	}
}

func (s *Settings) bookieTable() []setting {
	b, store := &s.bookie, &s.bookie.Store
	return []setting{
		{"rack", text{&b.Rack}, "What fails together with this bookie. Copies go to different racks where they can."},
		{"bookieGroup", text{&b.Group}, "The group by which a namespace's bookie affinity names this bookie."},
		{"acceptOlderMetadata", count[meta.LedgerID]{&b.AcceptOldMetadata, 0, math.MaxInt64}, "The ledger id that a bookie's refusal names, to start it on metadata from an older backup. All since that backup is given up."},
		{"acceptLossThroughLedger", count[meta.LedgerID]{&b.AcceptLossThrough, 0, math.MaxInt64}, "The ledger id that a damaged standalone logs, to end its open ledgers at what is left. Confirmed messages and acks may be lost."},
		{"segmentBytes", byteCount(&store.SegmentBytes), "Size at which a segment is sealed."},
		{"segmentGroupBytes", byteCount(&store.GroupBytes), "The most that one sync covers."},
		{"segmentIndexPageEntries", positive(&store.IndexPageEntries), "Entries in one page of a segment's index."},
		{"segmentReadAheadBytes", byteCount(&store.ReadAheadBytes), "Size of the blocks in which segments are read and cached."},
		{"segmentMaxReads", positive(&store.ReadsMax), "Disk reads in flight."},
		{"segmentMaxOpenFiles", positive(&store.OpenFilesMax), "Segments that are kept open."},
		{"segmentReclaimDelayMillis", duration{&store.ReclaimDelay, time.Millisecond}, "How long deletions gather before their segments are unlinked."},
		{"diskReserveBytes", size[int]{&store.ReserveBytes, 1, 1 << 30}, "Free space below which a bookie is read-only, and takes only what helps to free more. At most an eighth of the disk."},
		{"diskCheckInterval", duration{&store.SpaceInterval, time.Millisecond}, "Time between a bookie's looks at its free space. A bare number is milliseconds."},
		{"segmentMoveDelaySeconds", duration{&store.MoveDelay, time.Second}, "How long a sealed segment is left before the mover may rewrite it."},
		{"segmentMoveBytesPerSecond", size[int]{&store.MoveBytesPerSecond, 1, 1 << 30}, "The most that the mover reads in a second."},
		{"segmentMoveBufferBytes", size[int]{&store.MoveBufferBytes, 1, 1 << 30}, "The mover's memory, for each directory."},
		{"scrubIntervalSeconds", duration{&store.ScrubInterval, time.Second}, "Time between two checks of all that a bookie stores."},
		{"scrubBytesPerSecond", size[int]{&store.ScrubBytesPerSecond, 1, 1 << 30}, "The most that such a check reads in a second."},
		{"bookieIdleTimeoutSeconds", duration{&b.IdleTimeout, time.Second}, "How long a bookie keeps a connection that is silent."},
		{"bookieMaxUnsyncedBytes", byteCount(&b.UnsyncedBytesMax), "Bytes waiting for the disk, past which no broker is read."},
		{"bookieQueueBytes", byteCount(&b.QueueBytesMax), "Waiting requests, and unsent replies, of one broker."},
		{"bookieMaxReadBytes", size[int]{&b.ReadBytesMax, 1, 4 << 20}, "The most that one reply to a read holds."},
	}
}
