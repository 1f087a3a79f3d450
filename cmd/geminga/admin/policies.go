package admin

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// policy gives three verbs on each level that has it: get-NAME, set-NAME and remove-NAME.
type policy struct {
	what string
	// Each level has a NAME and the last part of a path, with a space between, or is empty.
	onNamespace, onTopic string
	method, topicMethod  string // Of set, if not POST.
	options              []option
	topicOptions         []option // Where they are spelled differently.
	oneOf                []string
}

var enableOrDisable = []string{"enable", "disable"}

func switches(to place, key string) []option {
	return []option{flag("--enable -e", aSwitch, "turn it on").at(to, key), flag("--disable -d", aNegation, "turn it off").at(to, key)}
}

func only(spellings string, k kind, help string) []option {
	return []option{flag(spellings, k, help).body().must()}
}

func limit(spellings string) []option { return only(spellings, aNumber, "the limit; 0 is none") }

func policies() []policy {
	return slices.Concat(storagePolicies(), limitPolicies(), ratePolicies(), lifePolicies(), schemaPolicies())
}

func storagePolicies() []policy {
	const ttlHelp = "such as 3600 or 2d; 0 is never"
	return []policy{
		{what: "deduplication", onNamespace: "deduplication deduplication", onTopic: "deduplication deduplicationEnabled", options: switches(toBody, ""), oneOf: enableOrDisable},
		{
			what: "the age at which unacked messages expire", onNamespace: "message-ttl messageTTL", onTopic: "message-ttl messageTTL",
			options:      only("--messageTTL -ttl", aDuration(time.Second), ttlHelp),
			topicOptions: []option{flag("--ttl -t", aDuration(time.Second), ttlHelp).query("messageTTL").must()},
		},
		{what: "the clusters that it is replicated among", onTopic: "replication-clusters replication", options: []option{clusters()}},
		{what: "how long acked messages are kept", onNamespace: "retention retention", onTopic: "retention retention", options: []option{
			flag("--time -t", aDuration(time.Minute), "such as 100m, 3h or 2d; -1 is for ever").field("retentionTimeInMinutes").must(),
			flag("--size -s", aSize(1<<20), "such as 10M or 16G; -1 is no limit").field("retentionSizeInMB").must(),
		}},
		{
			what: "the backlog that starts a compaction", onNamespace: "compaction-threshold compactionThreshold", onTopic: "compaction-threshold compactionThreshold",
			method: "PUT", topicMethod: "POST", options: only("--threshold -t", aSize(1), "such as 10M; 0 is never"),
		},
		{what: "how many copies are written", onNamespace: "persistence persistence", onTopic: "persistence persistence", options: []option{
			flag("--bookkeeper-ensemble -e", aCount, "at least the write quorum; ledgers are not striped").field("bookkeeperEnsemble").or("2"),
			flag("--bookkeeper-write-quorum -w", aCount, "copies of each entry").field("bookkeeperWriteQuorum").or("2"),
			flag("--bookkeeper-ack-quorum -a", aCount, "copies that a receipt waits for").field("bookkeeperAckQuorum").or("2"),
			flag("--ml-mark-delete-max-rate -r", aFraction, "writes of a cursor per second; 0 is no limit").field("managedLedgerMaxMarkDeleteRate").or("0"),
		}},
		{what: "the groups of bookies to write to", onNamespace: "bookie-affinity-group persistence/bookieAffinity", options: []option{
			flag("--primary-group -pg", aText, "the groups to use").field("bookkeeperAffinityGroupPrimary").must(),
			flag("--secondary-group -sg", aText, "those to fall back on").field("bookkeeperAffinityGroupSecondary"),
		}},
		{what: "delayed delivery", onNamespace: "delayed-delivery delayedDelivery", onTopic: "delayed-delivery delayedDelivery", oneOf: enableOrDisable, options: append(switches(toField, "active"),
			flag("--time -t", aDuration(time.Millisecond), "Pulsar's tick, which is only stored here").field("tickTime").or("1s"),
		)},
	}
}

func limitPolicies() []policy {
	return []policy{
		{
			what: "the limit on a topic's producers", onNamespace: "max-producers-per-topic maxProducersPerTopic", onTopic: "max-producers maxProducers",
			options: limit("--max-producers-per-topic -p"), topicOptions: limit("--max-producers -p"),
		},
		{
			what: "the limit on a topic's consumers", onNamespace: "max-consumers-per-topic maxConsumersPerTopic", onTopic: "max-consumers maxConsumers",
			options: limit("--max-consumers-per-topic -c"), topicOptions: limit("--max-consumers -c"),
		},
		{
			what: "the limit on a subscription's consumers", options: limit("--max-consumers-per-subscription -c"),
			onNamespace: "max-consumers-per-subscription maxConsumersPerSubscription", onTopic: "max-consumers-per-subscription maxConsumersPerSubscription",
		},
		{
			what:        "the limit on a topic's subscriptions",
			onNamespace: "max-subscriptions-per-topic maxSubscriptionsPerTopic", onTopic: "max-subscriptions-per-topic maxSubscriptionsPerTopic",
			options: limit("--max-subscriptions-per-topic -m --maxSubscriptionsPerTopic"), topicOptions: limit("--max-subscriptions-per-topic -s"),
		},
		{
			what:        "the limit on a consumer's unacked messages",
			onNamespace: "max-unacked-messages-per-consumer maxUnackedMessagesPerConsumer", onTopic: "max-unacked-messages-per-consumer maxUnackedMessagesOnConsumer",
			options: limit("--max-unacked-messages-per-topic -c"), topicOptions: limit("--maxNum -m"),
		},
		{
			what:        "the limit on a subscription's unacked messages",
			onNamespace: "max-unacked-messages-per-subscription maxUnackedMessagesPerSubscription", onTopic: "max-unacked-messages-per-subscription maxUnackedMessagesOnSubscription",
			options: limit("--max-unacked-messages-per-subscription -c"), topicOptions: limit("--maxNum -m"),
		},
		{what: "the limit on topics", onNamespace: "max-topics-per-namespace maxTopicsPerNamespace", options: limit("--max-topics-per-namespace -t")},
		{what: "the limit on a message's size", onTopic: "max-message-size maxMessageSize", options: only("--max-message-size -m", aSize(1), "such as 512K")},
	}
}

func ratePolicies() []policy {
	dispatch := []option{
		flag("--msg-dispatch-rate -md", aNumber, "messages in a period; -1 is no limit").field("dispatchThrottlingRateInMsg").or("-1"),
		flag("--byte-dispatch-rate -bd", aSize(1), "bytes in a period; -1 is no limit").field("dispatchThrottlingRateInByte").or("-1"),
		flag("--dispatch-rate-period -dt", aDuration(time.Second), "the period").field("ratePeriodInSecond").or("1s"),
		flag("--relative-to-publish-rate -rp", aSwitch, "on top of what is being published").field("relativeToPublishRate"),
	}
	return []policy{
		{what: "the limit on a topic's publishing", onNamespace: "publish-rate publishRate", onTopic: "publish-rate publishRate", options: []option{
			flag("--msg-publish-rate -m", aNumber, "messages in a second; -1 is no limit").field("publishThrottlingRateInMsg").or("-1"),
			flag("--byte-publish-rate -b", aSize(1), "bytes in a second; -1 is no limit").field("publishThrottlingRateInByte").or("-1"),
		}},
		{what: "the limit on a topic's delivery", onNamespace: "dispatch-rate dispatchRate", onTopic: "dispatch-rate dispatchRate", options: dispatch},
		{
			what: "the limit on a subscription's delivery", options: dispatch,
			onNamespace: "subscription-dispatch-rate subscriptionDispatchRate", onTopic: "subscription-dispatch-rate subscriptionDispatchRate",
		},
		{what: "how often a consumer may subscribe", onNamespace: "subscribe-rate subscribeRate", onTopic: "subscribe-rate subscribeRate", options: []option{
			flag("--subscribe-rate -sr", aNumber, "times in a period; -1 is no limit").field("subscribeThrottlingRatePerConsumer").or("-1"),
			flag("--subscribe-rate-period -st", aDuration(time.Second), "the period").field("ratePeriodInSecond").or("30s"),
		}},
	}
}

func lifePolicies() []policy {
	return []policy{
		{what: "whether a client's first use creates a topic", onNamespace: "auto-topic-creation autoTopicCreation", oneOf: enableOrDisable, options: append(switches(toField, "allowAutoTopicCreation"),
			flag("--type -t", oneOf("non-partitioned", "partitioned"), "non-partitioned or partitioned").field("topicType").or("non-partitioned"),
			flag("--num-partitions -n", aCount, "for a partitioned one").field("defaultNumPartitions"),
		)},
		{
			what:        "whether a consumer's first use creates a subscription",
			onNamespace: "auto-subscription-creation autoSubscriptionCreation", onTopic: "auto-subscription-creation autoSubscriptionCreation",
			options: []option{flag("--enable -e", aSwitch, "turn it on; without this, off").field("allowAutoSubscriptionCreation").or("false")},
		},
		{what: "when unused subscriptions are deleted", onNamespace: "subscription-expiration-time subscriptionExpirationTime", options: only("--time -t", aCount, "in minutes; 0 is never")},
		{
			what: "when unused topics are deleted", onNamespace: "inactive-topic-policies inactiveTopicPolicies", onTopic: "inactive-topic-policies inactiveTopicPolicies",
			oneOf: []string{"enable-delete-while-inactive", "disable-delete-while-inactive"},
			options: []option{
				flag("--enable-delete-while-inactive -e", aSwitch, "delete them").field("deleteWhileInactive"),
				flag("--disable-delete-while-inactive -d", aNegation, "keep them").field("deleteWhileInactive"),
				flag("--max-inactive-duration -t", aDuration(time.Second), "after how long, such as 5h or 3d").field("maxInactiveDurationSeconds").must(),
				flag("--delete-mode -m", oneOf("delete_when_no_subscriptions", "delete_when_subscriptions_caught_up"),
					"delete_when_no_subscriptions or delete_when_subscriptions_caught_up").field("inactiveTopicDeleteMode").must(),
			},
		},
	}
}

func schemaPolicies() []policy {
	const strategyHelp = "FULL, BACKWARD, FORWARD, those with _TRANSITIVE, ALWAYS_COMPATIBLE or ALWAYS_INCOMPATIBLE"
	strategy := oneOf("FULL", "BACKWARD", "FORWARD", "FULL_TRANSITIVE", "BACKWARD_TRANSITIVE", "FORWARD_TRANSITIVE", "ALWAYS_COMPATIBLE", "ALWAYS_INCOMPATIBLE", "UNDEFINED")
	return []policy{
		{
			what: "which changes of schema are allowed", method: "PUT",
			onNamespace: "schema-compatibility-strategy schemaCompatibilityStrategy", onTopic: "schema-compatibility-strategy schemaCompatibilityStrategy",
			options: only("--compatibility -c", strategy, strategyHelp), topicOptions: only("--strategy -s", strategy, strategyHelp),
		},
		{what: "whether clients may register schemas", onNamespace: "is-allow-auto-update-schema isAllowAutoUpdateSchema", options: switches(toBody, ""), oneOf: enableOrDisable},
		{
			what: "whether producers must have a schema", options: switches(toBody, ""), oneOf: enableOrDisable,
			onNamespace: "schema-validation-enforce schemaValidationEnforced", onTopic: "schema-validation-enforce schemaValidationEnforced",
		},
	}
}

func applied() []option {
	return []option{flag("--applied -a -ap", aSwitch, "what is in force, wherever it is set").query("applied")}
}

func (p policy) verbs(level, holder, method string, options []option) []verb {
	name, path, present := strings.Cut(level, " ")
	if !present {
		return nil
	}
	path = " " + holder + "/" + path
	return []verb{
		{name: "get-" + name, purpose: "Show " + p.what, route: "GET" + path, options: applied()},
		{name: "set-" + name, purpose: "Set " + p.what, route: cmp.Or(method, "POST") + path, options: options, oneOf: p.oneOf},
		{name: "remove-" + name, purpose: "Unset " + p.what, route: "DELETE" + path},
	}
}

func namespacePolicyVerbs() []verb {
	verbs := quotaVerbs("get-backlog-quotas", "namespaces/{}")
	for _, p := range policies() {
		verbs = append(verbs, p.verbs(p.onNamespace, "namespaces/{}", p.method, p.options)...)
	}
	// Pulsar's own name for this one breaks the pattern.
	verbs = append(verbs, verb{name: "delete-bookie-affinity-group", purpose: "Unset the groups of bookies", route: "DELETE namespaces/{}/persistence/bookieAffinity", hidden: true})
	return about(aNamespace, verbs)
}

func topicPolicyVerbs() []verb {
	verbs := quotaVerbs("get-backlog-quota", "{}")
	for _, p := range policies() {
		if p.topicOptions == nil {
			p.topicOptions = p.options
		}
		verbs = append(verbs, p.verbs(p.onTopic, "{}", cmp.Or(p.topicMethod, p.method), p.topicOptions)...)
	}
	return about(aTopic, verbs)
}
