package admin

import (
	"errors"
	"fmt"
	"time"
)

func quotaVerbs(getName, holder string) []verb {
	const actions = "producer_request_hold, producer_exception or consumer_backlog_eviction"
	kind := flag("--type -t", oneOf(sizeQuota, ageQuota), sizeQuota+" or "+ageQuota).query(quotaTypeKey)
	return []verb{
		{name: getName, purpose: "Show the limits on backlogs", route: "GET " + holder + "/backlogQuotaMap", options: applied()},
		{name: "set-backlog-quota", purpose: "Set a limit on backlogs", route: "POST " + holder + "/backlogQuota", adjust: chooseQuota, options: []option{
			flag("--limit -l", aSize(1), "on their size, such as 10M or 16G").field("limitSize"),
			flag("--limitTime -lt", aDuration(time.Second), "on their age, such as 3600 or 2d").field("limitTime"),
			flag("--policy -p", oneOf("producer_request_hold", "producer_exception", "consumer_backlog_eviction"), actions).field("policy").must(),
			kind,
		}},
		{name: "remove-backlog-quota", purpose: "Unset a limit on backlogs", route: "DELETE " + holder + "/backlogQuota", options: []option{kind.or(sizeQuota)}},
	}
}

const (
	quotaTypeKey = "backlogQuotaType"
	sizeQuota    = "destination_storage"
	ageQuota     = "message_age"
)

// chooseQuota wants just the limit of its type. The server takes a missing one for no limit, and ignores the other.
func chooseQuota(call *invocation) error {
	size, age, query := call.values["limitSize"] != nil, call.values["limitTime"] != nil, call.request.query
	if size && age {
		return errors.New("--limit and --limitTime are two quotas: set each with a command of its own")
	}
	if !query.Has(quotaTypeKey) && age {
		query.Set(quotaTypeKey, ageQuota)
	}
	if byAge := query.Get(quotaTypeKey) == ageQuota; byAge && !age || !byAge && !size {
		return fmt.Errorf("give --limit for %s, or --limitTime for %s", sizeQuota, ageQuota)
	}
	return nil
}
