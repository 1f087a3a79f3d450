package pulsar

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"geminga/impl/client"
	"geminga/impl/host"
	"geminga/impl/host/certs"
	"geminga/impl/wire/pb"
)

const defaultBatchMessagesMax = 1000

// incomparable keeps programs from using == on a struct, which may then gain a field of any type.
type incomparable [0]func()

// ClientOptions describe a client. Only URL is required.
type ClientOptions struct {
	// URL is pulsar://HOST[:PORT] or pulsar+ssl://HOST[:PORT], with commas between several hosts.
	URL string
	// TLS is for a pulsar+ssl:// URL.
	TLS TLSOptions
	// Credentials say who the client is, to a broker that asks.
	Credentials Credentials
	// OperationTimeout is how long to go on trying to attach. Zero means 30 s.
	OperationTimeout time.Duration
	// DiscoveryInterval is the time between looks for new partitions and topics. Zero means a minute.
	DiscoveryInterval time.Duration
	// Log may be nil.
	Log *slog.Logger
}

// TLSOptions name PEM files, which are read again for each connection. A broker's certificate is
// always verified, and must be for the host that was dialled.
type TLSOptions struct {
	// TrustFile holds the authorities to trust, in place of the system's.
	TrustFile string
	// CertificateFile and KeyFile are shown to a broker that asks for a client certificate.
	CertificateFile, KeyFile string

	_ incomparable
}

func (o *ClientOptions) host() (host.Options, error) {
	config, err := client.ConfigFor(o.URL)
	switch {
	case err == nil && !config.Secure && o.TLS.TrustFile+o.TLS.CertificateFile+o.TLS.KeyFile != "":
		return host.Options{}, fmt.Errorf("TLS options are given, but %s is not a pulsar+ssl:// URL", o.URL)
	case err != nil || !config.Secure:
		return host.Options{Log: o.Log}, err
	}
	source, err := certs.Open(certs.Config{TrustFile: o.TLS.TrustFile, CertificateFile: o.TLS.CertificateFile, KeyFile: o.TLS.KeyFile}, o.Log)
	return host.Options{Log: o.Log, SecureNet: host.TLS{Dial: source}}, err
}

// AccessMode says whether a producer has its topic to itself.
type AccessMode int32

const (
	// SharedAccess admits any number of producers.
	SharedAccess = AccessMode(client.SharedAccess)
	// ExclusiveAccess fails with ErrFenced if the topic has another producer.
	ExclusiveAccess = AccessMode(client.ExclusiveAccess)
	// WaitForExclusive waits until the topic has no other producer.
	WaitForExclusive = AccessMode(client.WaitForExclusive)
	// ExclusiveWithFencing ends the topic's other producers.
	ExclusiveWithFencing = AccessMode(client.ExclusiveWithFencing)
)

// Compression is a way to shrink messages. Consumers read them all.
type Compression int32

// The kinds of compression.
const (
	Uncompressed = Compression(pb.CompressionType_NONE)
	LZ4          = Compression(pb.CompressionType_LZ4)
	Zlib         = Compression(pb.CompressionType_ZLIB)
	Zstd         = Compression(pb.CompressionType_ZSTD)
	Snappy       = Compression(pb.CompressionType_SNAPPY)
)

// ProducerOptions describe a producer. Only Topic is required. Limits count per partition.
type ProducerOptions struct {
	Topic string
	// Name is chosen by the broker if it is empty. Deduplication goes by it.
	Name       string
	AccessMode AccessMode
	// BatchMessagesMax bounds how many messages of one key share an entry. Zero means 1000.
	BatchMessagesMax int
	// BatchDelay is how long a batch waits to fill. At zero it takes only what is at hand.
	BatchDelay time.Duration
	// BatchAcrossKeys makes larger batches, and breaks the routing of KeyShared subscriptions.
	BatchAcrossKeys bool
	Compression     Compression
	// Chunking splits a message that is too large for one entry, up to 64 MiB.
	Chunking bool
	// PendingBytesMax is where sending starts to wait. Zero means 8 MiB.
	PendingBytesMax int
	// SendTimeout fails the unconfirmed sends with ErrTimeout. Zero means that they are resent for ever.
	SendTimeout time.Duration
	// Schema, if set, is registered with the topic, and each message carries its version.
	Schema *Schema
	// JavaKeyHash places keys in partitions as Pulsar's Java client does, not as its Go client does.
	JavaKeyHash bool
	// InitialSubscription, if set, is created at the first stored message unless it exists. It keeps
	// what is sent for a consumer that has yet to come.
	InitialSubscription string

	_ incomparable
}

func (o *ProducerOptions) inner() client.ProducerOptions {
	return client.ProducerOptions{
		Topic: o.Topic, Name: o.Name, AccessMode: client.AccessMode(o.AccessMode),
		BatchMessagesMax: cmp.Or(o.BatchMessagesMax, defaultBatchMessagesMax), BatchDelay: o.BatchDelay, BatchByKey: !o.BatchAcrossKeys,
		Compression: pb.CompressionType(o.Compression), Chunking: o.Chunking,
		PendingBytesMax: o.PendingBytesMax, SendTimeout: o.SendTimeout, JavaKeyHash: o.JavaKeyHash,
		Schema: o.Schema.inner(), InitialSubscription: o.InitialSubscription,
	}
}

// SubscriptionType says how a subscription's consumers divide its messages.
type SubscriptionType int32

const (
	// Exclusive admits one consumer.
	Exclusive = SubscriptionType(client.Exclusive)
	// Shared gives each message to any one consumer.
	Shared = SubscriptionType(client.Shared)
	// Failover gives each partition to one consumer, while the others stand by.
	Failover = SubscriptionType(client.Failover)
	// KeyShared gives each key to one consumer at a time.
	KeyShared = SubscriptionType(client.KeyShared)
)

// HashRange is a run of key slots, from 0 to 65535, with both its ends.
type HashRange struct{ First, Last int32 }

// DeadLetter moves aside the messages that a Shared or KeyShared subscription keeps failing on.
type DeadLetter struct {
	// DeliveriesMax is how often a message may be nacked or time out. Zero means no limit.
	DeliveriesMax uint32
	// Topic is TOPIC-SUBSCRIPTION-DLQ if it is empty.
	Topic string
	// InitialSubscription keeps the dead letters. If it is empty, it has the consumer's own name for it.
	InitialSubscription string

	_ incomparable
}

// ConsumerOptions describe a consumer. Subscription is required, and Topics or Pattern.
type ConsumerOptions struct {
	Topics []string
	// Pattern is a topic's name whose last part is a regular expression.
	Pattern      string
	Subscription string
	Type         SubscriptionType
	Name         string
	// FromEarliest starts a new subscription at the first stored message, not after the last.
	FromEarliest bool
	// Replicated has the other clusters of a replicated topic told of the subscription's acks.
	Replicated bool
	// NonDurable makes a subscription that is never stored, and ends with its last consumer.
	NonDurable bool
	// Schema, if set, must be able to read the topic's. It becomes the first of a topic that is blank.
	Schema *Schema
	// ReadCompacted reads each key's latest message, as of the last compaction, and then all that
	// came later. It needs an Exclusive or Failover subscription.
	ReadCompacted bool
	// Priority is best at zero. It counts for Shared and Failover.
	Priority int32
	// HashRanges are the keys that a KeyShared or Exclusive consumer takes.
	HashRanges []HashRange
	// AllowOutOfOrder lets a KeyShared key move on while its old consumer still has messages.
	AllowOutOfOrder bool
	// ReceiverQueue is how many messages each partition may send ahead. Zero means 1000.
	ReceiverQueue int
	// AckGroupDelay is how long an ack waits for others to travel with.
	AckGroupDelay time.Duration
	// AckTimeout asks again for a message that stays unacked for so long. Zero means never.
	AckTimeout time.Duration
	// NackDelay is a minute if it is zero.
	NackDelay  time.Duration
	DeadLetter DeadLetter
}

func (o *ConsumerOptions) inner() client.ConsumerOptions {
	options := client.ConsumerOptions{
		Subscription: o.Subscription, Type: client.SubscriptionType(o.Type), Name: o.Name, NonDurable: o.NonDurable,
		Priority: o.Priority, AllowOutOfOrder: o.AllowOutOfOrder, ReceiverQueue: o.ReceiverQueue, BatchIndexAcks: true,
		AckGroupDelay: o.AckGroupDelay, AckTimeout: o.AckTimeout, NackDelay: o.NackDelay,
		ReadCompacted: o.ReadCompacted, Replicated: o.Replicated,
		DeadLetter: client.DeadLetter{
			DeliveriesMax: o.DeadLetter.DeliveriesMax, Topic: o.DeadLetter.Topic, InitialSubscription: o.DeadLetter.InitialSubscription,
		},
	}
	options.Schema = o.Schema.inner()
	if o.FromEarliest {
		options.InitialPosition = client.Earliest
	}
	for _, r := range o.HashRanges {
		options.HashRanges = append(options.HashRanges, client.HashRange(r))
	}
	return options
}

// ReaderOptions describe a reader. Only Topic is required, and it must name one partition.
type ReaderOptions struct {
	Topic string
	// Start is the last message that is not wanted, or with StartInclusive the first that is.
	Start          MessageID
	StartInclusive bool
	// Schema is as for a consumer.
	Schema *Schema
	// ReadCompacted reads each key's latest message, as of the last compaction, and then all that came later.
	ReadCompacted bool
	// ReceiverQueue is how many messages the broker may send ahead. Zero means 1000.
	ReceiverQueue int

	_ incomparable
}
