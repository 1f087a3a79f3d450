package admin

import (
	"encoding/json"
	"errors"
	"time"
)

func subscription() option {
	return flag("--subscription -s", aName, "the subscription").named("subscription").must()
}

func subscriptionVerbs() []verb {
	const s = " {}/subscription/{subscription}"
	age := flag("--expireTime -t", aFiniteDuration(time.Second), "the age from which messages go, such as 90s or 2d").named("age").must()
	return about(aTopic, []verb{
		{name: "subscriptions", purpose: "List a topic's subscriptions", route: "GET {}/subscriptions"},
		{name: "create-subscription", purpose: "Create a durable subscription", route: "PUT" + s, options: []option{
			subscription(), flag("--messageId -m", aPosition, "where it starts: earliest, latest or LEDGER:ENTRY").body().or("latest"),
			flag("--replicated -r", aSwitch, "tell other clusters of its acks").query("replicated"),
		}},
		{name: "get-replicated-subscription-status", purpose: "Show whether a subscription is replicated", route: "GET" + s + "/replicatedSubscriptionStatus", options: []option{subscription()}},
		{
			name: "set-replicated-subscription-status", purpose: "Start or stop telling other clusters of a subscription's acks", route: "POST" + s + "/replicatedSubscriptionStatus",
			options: append(switches(toBody, ""), subscription()), oneOf: enableOrDisable,
		},
		{name: "unsubscribe", purpose: "Delete a subscription", route: "DELETE" + s, options: []option{subscription(), force("even while consumers are attached")}},
		{name: "reset-cursor", purpose: "Move a subscription to a message or a time", route: "POST" + s + "/resetcursor/{time}", adjust: excludeTarget, options: []option{
			subscription(),
			flag("--time -t", anAge, "how far back from now, such as 90s, 3h or 2d").named("time"),
			flag("--messageId -m", aPosition, "earliest, latest or LEDGER:ENTRY").body(),
			flag("--exclude-reset-position -e", aSwitch, "go on after that message, not with it").named("excluded"),
		}, oneOf: []string{"time", "messageId"}},
		{name: "skip", purpose: "Ack the oldest entries of a backlog", route: "POST" + s + "/skip/{count}", options: []option{
			subscription(), flag("--count -n", aCount, "how many").named("count").must(),
		}},
		{name: "clear-backlog", purpose: "Ack all of a backlog", route: "POST" + s + "/skip_all", options: []option{subscription()}},
		{name: "expire-messages", purpose: "Ack a subscription's old messages", route: "POST" + s + "/expireMessages/{age}", options: []option{subscription(), age}},
		{name: "expire-messages-all-subscriptions", purpose: "Ack every subscription's old messages", route: "POST {}/all_subscription/expireMessages/{age}", options: []option{age}},
	})
}

func excludeTarget(call *invocation) (err error) {
	if !call.on("excluded") {
		return nil
	}
	var target position
	if json.Unmarshal(call.request.body, &target) != nil {
		return errors.New("--exclude-reset-position needs --messageId")
	}
	target.Excluded = true
	call.request.body, err = json.Marshal(target)
	return err
}
