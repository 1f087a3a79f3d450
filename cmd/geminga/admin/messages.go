package admin

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"geminga/cmd/geminga/text"
	"geminga/impl/wire"
)

func messageVerbs() []verb {
	return []verb{
		{name: "last-message-id", purpose: "Show the id of a topic's last message", route: "GET {}/lastMessageId"},
		{name: "get-message-id", purpose: "Show the id of the first message at or after a time", route: "GET {}/messageid/{time}", options: []option{
			flag("--datetime -d", aDate, "the time, such as 2026-06-28T16:53:08Z").named("time").must(),
		}},
		{name: "get-message-by-id", purpose: "Show the messages of one entry", route: "GET {}/ledger/{ledger}/entry/{entry}", run: showEntry, options: []option{
			flag("--ledgerId -l", aCount, "its ledger").named("ledger").must(), flag("--entryId -e", aCount, "its number there").named("entry").must(),
		}},
		{name: "examine-messages", purpose: "Show the messages of an entry, counted from either end", route: "GET {}/examinemessage", run: showEntry, options: []option{
			flag("--initialPosition -i", oneOf("earliest", "latest"), "the end: earliest or latest").query("initialPosition").or("latest"),
			flag("--messagePosition -m", aCount, "the count, from 1").query("messagePosition").or("1"),
		}},
		{name: "peek-messages", purpose: "Show the front of a backlog, and leave it there", route: "GET {}/subscription/{subscription}/position", run: peek, options: []option{
			subscription(), flag("--count -n", aCount, "at most this many messages").named("count").or("1"),
		}},
	}
}

// message names its fields as `geminga consume --json` does.
type message struct {
	ID          string `json:"id"`
	PublishTime string `json:"publish_time"`
	text.Content
}

func (m *message) setKey(key []byte, isBase64 bool) {
	if isBase64 {
		if decoded, err := base64.StdEncoding.DecodeString(string(key)); err == nil { // A producer may claim it falsely.
			key = decoded
		}
	}
	m.SetKey(key)
}

func showEntry(call *invocation) error {
	messages, err := readEntry(call, call.request)
	if err != nil {
		return err
	}
	return printValue(call, messages)
}

func peek(call *invocation) error {
	count, err := strconv.Atoi(string(call.values["count"]))
	if err != nil {
		return err
	}
	// The route answers 404 alike for the end of a backlog and for a mistyped name.
	if err := requireSubscription(call); err != nil {
		return err
	}
	all := []message{}
	for n := 1; len(all) < count; n++ {
		messages, err := readEntry(call, request{method: http.MethodGet, path: call.request.path + "/" + strconv.Itoa(n)})
		if isNotFound(err) {
			break
		} else if err != nil {
			return err
		}
		all = append(all, messages...)
	}
	if len(all) == 0 {
		_, err = fmt.Fprintln(call.out, "[]")
		return err
	}
	return printValue(call, all[:min(len(all), count)])
}

func requireSubscription(call *invocation) error {
	names, err := get[[]string](call.ctx, call.client, call.subject+"/subscriptions")
	if name := textOf(call.values["subscription"]); err == nil && !slices.Contains(names, name) {
		return fmt.Errorf("the topic has no subscription %q", name)
	}
	return err
}

func readEntry(call *invocation, r request) ([]message, error) {
	answer, err := call.send(call.ctx, r)
	if err != nil {
		return nil, err
	}
	header := func(name string) string { return answer.header.Get("X-Pulsar-" + name) }
	whole := message{ID: header("Message-ID"), PublishTime: header("publish-time")}
	if header("num-batch-message") != "" && header("Is-Encrypted") != "true" {
		return splitBatch(whole, answer.body)
	}
	if properties := header("PROPERTY"); properties != "" {
		if err := json.Unmarshal([]byte(properties), &whole.Properties); err != nil {
			return nil, fmt.Errorf("the properties of %s: %w", whole.ID, err)
		}
	}
	if keys := answer.header.Values("X-Pulsar-partition-key"); len(keys) > 0 {
		whole.setKey([]byte(keys[0]), header("partition-key-b64-encoded") == "true")
	}
	whole.SetValue(answer.body)
	return []message{whole}, nil
}

func splitBatch(whole message, body []byte) (messages []message, err error) {
	for index := 0; len(body) > 0; index++ {
		var member wire.BatchMember
		if body, err = member.Parse(body); err != nil {
			return nil, fmt.Errorf("the batch %s: %w", whole.ID, err)
		}
		if member.CompactedOut {
			continue
		}
		m := message{ID: fmt.Sprintf("%s:%d", whole.ID, index), PublishTime: whole.PublishTime, Content: text.Content{Properties: map[string]string{}}}
		if member.Key != nil {
			m.setKey(member.Key, member.KeyIsBase64)
		}
		for _, property := range member.Properties() {
			m.Properties[property.Key] = property.Value
		}
		m.SetValue(member.Value)
		messages = append(messages, m)
	}
	return messages, nil
}
