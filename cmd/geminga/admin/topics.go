package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"geminga/cmd/geminga/text"
)

func topicVerbs() []verb {
	partitions := flag("--partitions -p", aCount, "how many partitions it has").must()
	properties := flag("--metadata -m", aMap, "its properties")
	deletion := []option{
		force("even while clients are attached"),
		flag("--deleteSchema -d", aSwitch, "has no effect here: its schemas always go").query("deleteSchema"),
	}
	stats := []option{
		flag("--get-precise-backlog -gpb", aSwitch, "has no effect here: backlogs are always exact").query("getPreciseBacklog"),
		flag("--get-subscription-backlog-size -sbs", aSwitch, "has no effect here: their sizes are always given").query("subscriptionBacklogSize"),
		flag("--get-earliest-time-in-backlog -etb", aSwitch, "give the time of each backlog's oldest message").query("getEarliestTimeInBacklog"),
		flag("--exclude-publishers -ep", aSwitch, "leave out the producers").query("excludePublishers"),
		flag("--exclude-consumers -ec", aSwitch, "leave out the consumers").query("excludeConsumers"),
	}
	verbs := slices.Concat(permissionVerbs(" {}"), messageVerbs(), []verb{
		{name: "create", purpose: "Create a plain topic", route: "PUT {}", options: []option{properties.body()}},
		{name: "delete", purpose: "Delete a plain topic", route: "DELETE {}", options: deletion},
		{name: "create-partitioned-topic", purpose: "Create a partitioned topic", route: "PUT {}/partitions", adjust: markAsMetadata, options: []option{
			partitions.field("partitions"), properties.field("properties"),
		}},
		{name: "update-partitioned-topic", purpose: "Add partitions", route: "POST {}/partitions", options: []option{partitions.body()}},
		{name: "get-partitioned-topic-metadata", purpose: "Show how many partitions a topic has", route: "GET {}/partitions"},
		{name: "delete-partitioned-topic", purpose: "Delete a partitioned topic", route: "DELETE {}/partitions", options: deletion},
		{name: "lookup", purpose: "Show the broker that serves a topic", route: "GET /lookup/v2/topic/{}", run: lookUp},
		{name: "unload", purpose: "Close a topic, whose clients attach again", route: "PUT {}/unload"},
		{name: "terminate", purpose: "End publishing to a topic, for good", route: "POST {}/terminate"},
		{name: "partitioned-terminate", purpose: "End publishing to every partition", route: "POST {}/terminate/partitions"},
		{name: "truncate", purpose: "Drop all of a topic's messages", route: "DELETE {}/truncate"},
		{name: "bundle-range", purpose: "Show the bundle that a topic is in", route: "GET /lookup/v2/topic/{}/bundle"},
		{name: "stats", purpose: "Show a topic's rates, clients and backlogs", route: "GET {}/stats", options: stats},
		{name: "partitioned-stats", purpose: "Show the sums of a partitioned topic's statistics", route: "GET {}/partitioned-stats", options: slices.Concat(stats, []option{
			flag("--per-partition", aSwitch, "and those of each partition").query("perPartition").or("false"),
		})},
		{name: "stats-internal", purpose: "Show a topic's ledgers and cursors", route: "GET {}/internalStats"},
		{name: "partitioned-stats-internal", purpose: "Show each partition's ledgers and cursors", route: "GET {}/partitioned-internalStats"},
		{name: "info-internal", purpose: "Show a topic's stored layout", route: "GET {}/internal-info"},
		{name: "compact", purpose: "Start a compaction", route: "PUT {}/compaction"},
		{name: "compaction-status", purpose: "Show how the last compaction went, and fail if it did", route: "GET {}/compaction", run: showCompaction, options: []option{
			flag("--wait-complete -w", aSwitch, "wait while it runs").named("wait"),
		}},
		{name: "get-properties", purpose: "Show a topic's properties", route: "GET {}/properties"},
		{name: "update-properties", purpose: "Add or change properties", route: "PUT {}/properties", options: []option{
			flag("--property -p", aMap, "the properties").body().must(),
		}},
		{name: "remove-properties", purpose: "Remove one property", route: "DELETE {}/properties", options: []option{
			flag("--key -k", aName, "its key").query("key").must(),
		}},
	})
	return append(about(aTopic, verbs),
		verb{name: "list", purpose: "List a namespace's topics and partitions", on: aNamespace, run: listTopics(""), options: []option{
			flag("--topic-domain -td", oneOf(domains...), "only persistent or non-persistent ones").named("domain"),
		}},
		verb{name: "list-partitioned-topics", purpose: "List a namespace's partitioned topics", on: aNamespace, run: listTopics("/partitioned")},
	)
}

var domains = []string{"persistent", "non-persistent"}

func listTopics(suffix string) func(*invocation) error {
	return func(call *invocation) error {
		var paths []string
		for _, domain := range domains {
			if only := call.values["domain"]; only == nil || textOf(only) == domain {
				paths = append(paths, domain+"/"+call.subject+suffix)
			}
		}
		names, err := call.lists(call.ctx, paths...)
		if err != nil {
			return err
		}
		return printValue(call, names)
	}
}

func markAsMetadata(call *invocation) error {
	call.request.contentType = "application/vnd.partitioned-topic-metadata+json"
	return nil
}

func lookUp(call *invocation) error {
	if call.json {
		return call.sendAndPrint()
	}
	found, err := ask[struct{ BrokerURL, BrokerURLTLS string }](call.ctx, call.client, call.request)
	if err != nil {
		return err
	}
	if found.BrokerURL == "" || found.BrokerURLTLS != "" && call.secure() {
		return printValue(call, found.BrokerURLTLS)
	}
	return printValue(call, found.BrokerURL)
}

func showCompaction(call *invocation) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, pollPeriod) {
		answer, err := call.send(call.ctx, call.request)
		if err != nil {
			return err
		}
		var compaction struct{ Status, LastError string }
		if err := json.Unmarshal(answer.body, &compaction); err != nil {
			return fmt.Errorf("the answer of %s: %w", call.url, err)
		}
		if compaction.Status == "ERROR" {
			return errors.New("the compaction failed: " + text.Printable(compaction.LastError))
		}
		if compaction.Status != "RUNNING" || !call.on("wait") {
			return call.print(answer.body)
		}
		time.Sleep(pause)
	}
}
