// Package workload is what clients and operators do during a run: plans drawn from a seed, the scripts
// that act them out on our client, and the recorder that turns their traffic into a history. It reaches
// the world only through package env, so it runs against simulated and real brokers alike.
package workload

import (
	"time"

	"geminga/impl/policy"
)

// Millis is a duration that reads well in a saved plan.
type Millis int

// Duration converts it.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// Plan is the clients' side of a run, as plain data. Any element of any list may be left out, unless
// another names it.
type Plan struct {
	// Topics are set up first. Clients make those that have neither partitions nor a policy.
	Topics []Topic `json:"topics,omitempty"`
	// Subscriptions are made before any script starts. Consumers make the others.
	Subscriptions []Subscription `json:"subscriptions"`
	Clients       []Client       `json:"clients"`
	// Actions are the operator's script. What is left of it when faults stop is left undone.
	Actions []Action `json:"actions,omitempty"`
	Bank    Bank     `json:"bank,omitzero"`
}

// Topic is how a topic starts.
type Topic struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions,omitempty" range:"0..64"`
	Policy     Policy `json:"policy,omitzero"`
	// ViaNamespace sets its policies on its namespace, in which it must be alone.
	ViaNamespace bool `json:"via_namespace,omitempty"`
}

// Policy is all that an operator sets on one topic. Zero turns a rule off.
type Policy struct {
	Deduplication bool   `json:"deduplication,omitempty"`
	TTL           Millis `json:"ttl_ms,omitempty"`
	RetainFor     Millis `json:"retain_for_ms,omitempty" range:"-1..86400000"` // Or policy.Unlimited.
	RetainBytes   int64  `json:"retain_bytes,omitempty"`                       // Zero sets no limit besides RetainFor.

	// A quota that turns producers away is lifted when faults stop.
	QuotaAction policy.QuotaAction `json:"quota_action,omitempty"`
	QuotaBytes  int64              `json:"quota_bytes,omitempty"`
	QuotaAge    Millis             `json:"quota_age_ms,omitempty"`

	UnackedPerConsumer     int64 `json:"unacked_per_consumer,omitempty"`
	UnackedPerSubscription int64 `json:"unacked_per_subscription,omitempty"`
}

// ActionKind is something that disturbs a topic on purpose.
type ActionKind string

// The kinds. Consumers and readers seek, and the operator does the rest.
const (
	Unload            ActionKind = "unload"
	PolicyChange      ActionKind = "policy-change"
	PartitionIncrease ActionKind = "partition-increase"
	Termination       ActionKind = "termination"
	Seek              ActionKind = "seek"
)

// ActionKinds lists them all.
func ActionKinds() []ActionKind {
	return []ActionKind{Unload, PolicyChange, PartitionIncrease, Termination, Seek}
}

// Action is a pause and then one call by the operator.
type Action struct {
	Pause  Millis     `json:"pause_ms,omitempty"`
	Kind   ActionKind `json:"kind"`
	Topic  string     `json:"topic"`
	Policy Policy     `json:"policy,omitzero"` // For a change. It replaces the whole.
}

// Sharing is a subscription's type.
type Sharing string

// The types. The draining consumers of a sticky subscription split its slots evenly.
const (
	Exclusive Sharing = ""
	Failover  Sharing = "failover"
	Shared    Sharing = "shared"
	KeyShared Sharing = "key-shared"
	Sticky    Sharing = "key-shared-sticky"
)

func (s Sharing) byKey() bool { return s == KeyShared || s == Sticky }

func (s Sharing) oneAtATime() bool { return s != Shared && !s.byKey() }

// Subscription describes a subscription of one partition, in the same way wherever it is named. One
// that no consumer uses keeps its whole topic until the audit reads it. Scripts wait for a partition
// that does not exist yet.
type Subscription struct {
	Topic      string  `json:"topic"`
	Name       string  `json:"name"`
	Type       Sharing `json:"type,omitempty"`
	OutOfOrder bool    `json:"out_of_order,omitempty"`
	NonDurable bool    `json:"non_durable,omitempty"`
}

// Client is one process. Its scripts run side by side.
type Client struct {
	// Patience scales its timeouts, so that some clients leave a silent broker while others stay.
	Patience Millis `json:"patience_ms"`
	// ClockOffset is how wrong its wall clock is. Whoever starts the process sees to that.
	ClockOffset Millis       `json:"clock_offset_ms,omitempty" range:"-315360000000..315360000000"`
	Producers   []Producer   `json:"producers,omitempty"`
	Consumers   []Consumer   `json:"consumers,omitempty"`
	Readers     []Reader     `json:"readers,omitempty"`
	Transactors []Transactor `json:"transactors,omitempty"`
	Tellers     []Teller     `json:"tellers,omitempty"`
}

// Numbering is where a producer's sequence ids start each time that its script opens it.
type Numbering string

// All but the first keep one name, and need a topic of one partition that always deduplicates.
const (
	Afresh    Numbering = ""          // At 0, under a new name.
	Continues Numbering = "continues" // After the broker's last_sequence_id.
	Replays   Numbering = "replays"   // A little before its first unconfirmed message, in new batches.
)

// Access is a producer's access mode. It applies to one that numbers afresh, on a topic of one partition.
type Access string

// The modes.
const (
	Together Access = ""
	Alone    Access = "exclusive"
	Waits    Access = "wait-for-exclusive"
	Fences   Access = "exclusive-with-fencing"
)

// Producer is a script that publishes.
type Producer struct {
	Topic      string    `json:"topic"`
	Numbering  Numbering `json:"numbering,omitempty"`
	Access     Access    `json:"access,omitempty"`
	BatchMax   int       `json:"batch_max,omitempty" range:"0..64"` // In messages. Zero turns batching off.
	BatchDelay Millis    `json:"batch_delay_ms,omitempty"`
	ChunkBytes int       `json:"chunk_bytes,omitempty" range:"100..1000000"` // Zero turns chunking off, and so does batching.
	Compresses bool      `json:"compresses,omitempty"`
	// Overtakes lets its request to attach again pass its old sends, as the official Go client's can.
	Overtakes    bool    `json:"overtakes,omitempty"`
	Keys         int     `json:"keys,omitempty"` // How many it chooses from.
	OrderingKeys bool    `json:"ordering_keys,omitempty"`
	Window       int     `json:"window"` // Messages that may be unconfirmed at once.
	Bursts       []Burst `json:"bursts"`
}

// Burst is a pause and then some messages.
type Burst struct {
	Pause    Millis `json:"pause_ms,omitempty"`
	Messages int    `json:"messages" range:"0..100000"`
	Gap      Millis `json:"gap_ms,omitempty"` // After each message.
	BytesMax int    `json:"bytes_max" range:"0..1000000"`
	DelayMax Millis `json:"delay_max_ms,omitempty"` // For about half of them.
	Reattach bool   `json:"reattach,omitempty"`     // Close the producer afterwards.
}

// Consumer is a script that attaches to one subscription, time and again.
type Consumer struct {
	Subscription Subscription `json:"subscription"`
	// Drains makes it keep its last attachment to a durable subscription until faults have stopped and
	// nothing is left.
	Drains bool `json:"drains,omitempty"`
	// Lags makes an Exclusive one withhold permits at the end, until all that do not lag have drained.
	Lags bool `json:"lags,omitempty"`
	// HoldsKey makes a Key_Shared one sit on the first keyed message of each visit, in the end until
	// every other key has been delivered. One consumer of a subscription can, unless something else
	// may stop or skip those keys.
	HoldsKey bool    `json:"holds_key,omitempty"`
	Visits   []Visit `json:"visits"`
}

// Reader is a script that reads one partition, time and again, and in the end all that is left. Unless
// a visit is Earliest it starts after the last message that was read, or else at the end.
type Reader struct {
	Topic  string  `json:"topic"`
	Visits []Visit `json:"visits"`
}

// Visit is one stay on a subscription. The client reconnects within it as often as it must. A reader
// heeds the first group of fields.
type Visit struct {
	Pause     Millis `json:"pause_ms,omitempty"` // Before it.
	Length    Millis `json:"length_ms"`
	Earliest  bool   `json:"earliest,omitempty"`
	Queue     int    `json:"queue" range:"0..100000"` // The receiver queue, in messages.
	SeekEvery Millis `json:"seek_every_ms,omitempty"` // By id or by time, mostly a little way back.

	Priority int32 `json:"priority,omitempty"`
	// HalfTheKeys gives a hash range to an Exclusive consumer that does not drain.
	HalfTheKeys bool `json:"half_the_keys,omitempty"`

	// AckThroughEvery chooses one cumulative ack for so many messages, if the type allows. Zero acks
	// them one by one.
	AckThroughEvery int    `json:"ack_through_every,omitempty"`
	HolePercent     int    `json:"hole_percent,omitempty" range:"0..100"`    // Of messages, left unacked.
	NackPercent     int    `json:"nack_percent,omitempty" range:"0..100"`    // Of the others, asked for again.
	ReceiptPercent  int    `json:"receipt_percent,omitempty" range:"0..100"` // Of acks, asking for a receipt.
	BatchIndexAcks  bool   `json:"batch_index_acks,omitempty"`
	AckGroupDelay   Millis `json:"ack_group_delay_ms,omitempty"`
	AckTimeout      Millis `json:"ack_timeout_ms,omitempty"`

	RedeliverEvery Millis `json:"redeliver_every_ms,omitempty"`
	AskLastEvery   Millis `json:"ask_last_every_ms,omitempty"`

	// For Stall, from StallAfter on, it takes no messages and so grants no permits.
	StallAfter Millis `json:"stall_after_ms,omitempty"`
	Stall      Millis `json:"stall_ms,omitempty"`
	// StallSocket makes it stop reading its connections as well.
	StallSocket bool `json:"stall_socket,omitempty"`
	// Vanish ends the visit by hanging up, without the close that would confirm its acks.
	Vanish bool `json:"vanish,omitempty"`
	// Unsubscribe ends it by trying to delete the subscription, by force half of the time.
	Unsubscribe bool `json:"unsubscribe,omitempty"`
}

// Duration is how long the longest client script takes if nothing holds it up.
func (p Plan) Duration() time.Duration {
	var longest Millis
	for _, c := range p.Clients {
		for _, producer := range c.Producers {
			var total Millis
			for _, b := range producer.Bursts {
				total += b.Pause + b.Gap*Millis(b.Messages)
			}
			longest = max(longest, total)
		}
		for _, consumer := range c.Consumers {
			longest = max(longest, lengthOf(consumer.Visits))
		}
		for _, reader := range c.Readers {
			longest = max(longest, lengthOf(reader.Visits))
		}
		for _, transactor := range c.Transactors {
			longest = max(longest, transactor.length())
		}
	}
	return longest.Duration()
}

func lengthOf(visits []Visit) (total Millis) {
	for _, v := range visits {
		total += v.Pause + v.Length
	}
	return total
}
