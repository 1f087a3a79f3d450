package node

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"geminga/impl/bookie"
	"geminga/impl/broker"
	"geminga/impl/client"
	"geminga/impl/coordinator"
	"geminga/impl/env"
	"geminga/impl/journal"
	"geminga/impl/ledger"
	"geminga/impl/log"
	"geminga/impl/meta"
	"geminga/impl/policy"
	"geminga/impl/topic"
	"geminga/impl/topic/compact"
	"geminga/impl/topic/state"
	"geminga/impl/wire"
)

// ErrUnknownSetting means that a key has no meaning here.
var ErrUnknownSetting = errors.New("unknown setting")

// Settings configure a node of either role. Start from ClusterSettings or StandaloneSettings.
type Settings struct {
	// Version is told to clients.
	Version string
	// HTTPAddress and HTTPSAddress are where the process serves admin calls, as others should dial it.
	HTTPAddress, HTTPSAddress string
	// SecureListen is where a broker listens on env.SecureNet, and SecurePeers has it dial other brokers there.
	SecureListen string
	SecurePeers  bool
	// RemoteCredentials are what a broker shows to other clusters.
	RemoteCredentials client.Credentials
	// Aside is how a broker hashes passwords away from its loop. It may be nil.
	Aside broker.Aside
	// GuardMetrics is the setting authenticateMetricsEndpoint.
	GuardMetrics bool

	broker broker.Config
	bookie bookie.Config
	quota  defaultQuota

	secrets secretSources
}

// defaultQuota is the broker's backlog quota as Pulsar's keys divide it. A limit is off unless it is positive.
type defaultQuota struct {
	gigabytes float64
	bytes     int64
	age       time.Duration
	action    policy.QuotaAction
}

func (q defaultQuota) policies() (set policy.Set) {
	if q.gigabytes > 0 {
		q.bytes = int64(q.gigabytes * (1 << 30))
	}
	if q.bytes > 0 {
		set.BacklogBytes = &policy.Quota[int64]{Limit: q.bytes, Action: q.action}
	}
	set.BacklogAge = &policy.Quota[time.Duration]{Limit: q.age, Action: q.action}
	return set
}

// ClusterSettings write three copies and confirm at two.
func ClusterSettings() Settings {
	return Settings{
		Version: "devel",
		bookie:  bookie.DefaultConfig(),
		quota:   defaultQuota{action: policy.HoldProducers},
		broker: broker.Config{
			Ledger:                ledger.DefaultConfig(),
			Heal:                  ledger.DefaultHealConfig(),
			Heals:                 true,
			Security:              defaultSecurity(),
			Topic:                 defaultTopicConfig(),
			Balancing:             broker.Balancing{Interval: 5 * time.Second, Shed: true, Grace: 5 * time.Minute},
			Coordinator:           coordinator.Config{OutcomeRetention: 24 * time.Hour, OpenMax: 100_000, PartBytesMax: 64 << 20},
			MessageBytesMax:       wire.DefaultMessageBytesMax,
			CacheBytes:            64 << 20,
			PublishBytesMax:       128 << 20,
			ConnectionBytesMax:    8 << 20,
			SendBufferBytes:       960 << 10, // The entry that crosses it then still fits a buffer of 1 MiB.
			DispatchBytesMax:      128 << 20,
			LoadedTopicsMax:       10_000,
			CatchUpBytesPerSecond: 64 << 20,
			AttachmentsMax:        20_000,
			ConnectionsMax:        math.MaxInt32,
			HostConnectionsMax:    math.MaxInt32,
			IncompleteBytesMax:    512 << 20,
			SessionTTL:            6 * time.Second,
			KeepAliveInterval:     30 * time.Second,
			ProbeTimeout:          5 * time.Second,
			Defaults:              defaultPolicies(),
			PartitionsMax:         meta.PartitionsMax,
			WakeInterval:          10 * time.Millisecond,
		},
	}
}

func defaultTopicConfig() topic.Config {
	return topic.Config{
		ClusterName: "geminga",
		Messages: log.Config{
			Quorum:           ledger.Quorum{Write: 3, Ack: 2},
			LedgerEntriesMax: 1_000_000,
			LedgerBytesMax:   256 << 20,
			LedgerAgeMax:     4 * time.Hour,
			ReadBytesMax:     1 << 20,
		},
		State: state.Config{
			Config: journal.Config{
				Log:           log.Config{LedgerEntriesMax: 50_000, LedgerBytesMax: 4 << 20},
				EntryBytesMax: 256 << 10,
				SnapshotBytes: 1 << 20,
			},
			SnapshotMessageBytes: 16 << 20,
			ProducerIdleMax:      6 * time.Hour,
		},
		Compaction:       topic.CompactionConfig{Rules: compact.Rules{KeysMax: 1_000_000}, Interval: time.Minute},
		TrimDelay:        5 * time.Second,
		TellInterval:     time.Second,
		DispatchBatchMax: 1000,
		CheckInterval:    2 * time.Second,
		IdleMax:          time.Minute,
		UnloadTimeout:    5 * time.Second,
	}
}

// StandaloneSettings keep one copy.
func StandaloneSettings() Settings {
	s := ClusterSettings()
	s.broker.Topic.ClusterName = "standalone"
	s.broker.Topic.Messages.Quorum = ledger.Quorum{Write: 1, Ack: 1}
	s.bookie.Sole, s.broker.Heals = true, false
	return s
}

// Set changes one setting. The error for a key with no meaning here wraps ErrUnknownSetting.
func (s *Settings) Set(key, text string) error { return set(s.table(), key, text) }

// SetAll applies KEY=VALUE lines in order, and stops at the first error.
func (s *Settings) SetAll(lines []string) error {
	table := s.table()
	for _, line := range lines {
		key, text, found := strings.Cut(line, "=")
		if !found {
			return fmt.Errorf("%q is not KEY=VALUE", line)
		}
		if err := set(table, key, text); err != nil {
			return err
		}
	}
	return nil
}

func set(table []setting, key, text string) error {
	i := slices.IndexFunc(table, func(known setting) bool { return known.key == key })
	if i < 0 {
		return fmt.Errorf("%w %q", ErrUnknownSetting, key)
	}
	if err := table[i].value.set(text); err != nil {
		return fmt.Errorf("%s=%q: %w", key, text, err)
	}
	return nil
}

// AdvertiseByDefault names the host for lookups, unless advertisedAddress does.
func (s *Settings) AdvertiseByDefault(host string) {
	s.broker.AdvertisedHost = cmp.Or(s.broker.AdvertisedHost, host)
}

// Validate checks what no single setting can show.
func (s *Settings) Validate() error {
	if quorum := s.broker.Topic.Messages.Quorum; quorum.Ack > quorum.Write {
		return fmt.Errorf("managedLedgerDefaultAckQuorum (%d) is above managedLedgerDefaultWriteQuorum (%d)", quorum.Ack, quorum.Write)
	} else if quorum.Write > 1 && s.bookie.Sole {
		return fmt.Errorf("managedLedgerDefaultWriteQuorum is %d, but a standalone keeps one copy: set both quorums to 1, or run a cluster", quorum.Write)
	}
	if auto := s.broker.Defaults.AutoTopicCreation; auto.Partitioned && auto.Partitions > s.broker.PartitionsMax {
		return fmt.Errorf("defaultNumPartitions (%d) is above maxNumPartitionsPerPartitionedTopic (%d)", auto.Partitions, s.broker.PartitionsMax)
	}
	if s.bookie.AcceptLossThrough != 0 && !s.bookie.Sole {
		return errors.New("acceptLossThroughLedger is for a standalone: a cluster's bookie repairs itself from the others")
	}
	return s.bookie.Store.Validate()
}

// Description documents one setting.
type Description struct {
	Key, Value, Meaning string
}

// Describe returns every setting with its present value.
func (s *Settings) Describe() []Description {
	var all []Description
	for _, known := range s.table() {
		all = append(all, Description{Key: known.key, Value: known.value.String(), Meaning: known.meaning})
	}
	return all
}

func (s *Settings) brokerConfig() broker.Config {
	config := s.broker
	config.Defaults = s.defaults()
	config.Version, config.Topic.MessageBytesMax = s.Version, config.MessageBytesMax
	messages, stateLog := config.Topic.Messages, &config.Topic.State.Log
	stateLog.Quorum, stateLog.LedgerAgeMax, stateLog.ReadBytesMax = messages.Quorum, messages.LedgerAgeMax, messages.ReadBytesMax
	stateLog.Quorum.Essential = true // Acks and the ends of transactions are what frees a full disk.
	config.HTTPAddress, config.Heal.Copies = s.HTTPAddress, messages.Quorum.Write
	config.Aside, config.RemoteCredentials = s.Aside, s.RemoteCredentials
	config.HTTPSAddress, config.SecureListen, config.SecurePeers = s.HTTPSAddress, s.SecureListen, s.SecurePeers
	config.Coordinator.Journal = config.Topic.State.Config
	config.Dynamic = dynamic{own: *s}
	return config
}

func (s *Settings) bookieConfig(e *env.Env) bookie.Config {
	config := s.bookie
	config.SessionTimeout = s.broker.SessionTTL
	config.Repair = bookie.RepairConfig{
		OpenGrace: s.broker.Heal.OpenGrace, BytesPerSecond: s.broker.Heal.BytesPerSecond,
		Peers: func(scope *env.Scope) bookie.Peers { return ledger.NewClient(e, scope, s.broker.Ledger) },
	}
	return config
}
