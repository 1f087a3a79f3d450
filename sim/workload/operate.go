package workload

import (
	"fmt"
	"slices"
	"strings"

	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/wire"
	"geminga/model"
)

// Operator administers the cluster, through whichever broker will do. A call that fails may have
// taken effect, but takes none once a repeat of it has succeeded. Repeating a call is not an error.
type Operator interface {
	CreateNamespace(t *env.Task, namespace string) error
	// CreateTopic makes a plain topic if partitions is zero.
	CreateTopic(t *env.Task, topic wire.Topic, partitions int) error
	Grow(t *env.Task, topic wire.Topic, partitions int) error
	SetTopicPolicy(t *env.Task, topic wire.Topic, p Policy) error
	SetNamespacePolicy(t *env.Task, namespace string, p Policy) error
	// Unload and Terminate take one partition.
	Unload(t *env.Task, topic wire.Topic) error
	Terminate(t *env.Task, topic wire.Topic) error
}

// topicState is a topic as the operator's confirmed calls have left it.
type topicState struct {
	Topic
	name wire.Topic
}

// topic returns nil for a name that is not valid.
func (r *Run) topic(name string) *topicState {
	parsed, err := wire.ParseTopic(name)
	if err != nil {
		return nil
	}
	i := slices.IndexFunc(r.topics, func(s *topicState) bool { return s.name == parsed.Base() })
	if i < 0 {
		i, r.topics = len(r.topics), append(r.topics, &topicState{name: parsed.Base()})
	}
	return r.topics[i]
}

// exists is false for a partition that the operator has not made.
func (r *Run) exists(partition string) bool {
	parsed, err := wire.ParseTopic(partition)
	if err != nil {
		return false
	}
	count, index := r.topic(partition).Partitions, int(parsed.Partition())
	return index < count && (index != wire.NoPartition || count == 0)
}

// awaitPartition reports whether the partition came to exist.
func (a *actor) awaitPartition(partition string) bool {
	for a.doing = "waiting for " + partition; !a.run.exists(partition); a.task.Sleep(tick) {
		if a.run.operator.finished {
			return false
		}
	}
	return true
}

// persist repeats a call until it succeeds, so that its outcome is known.
func (a *actor) persist(doing string, call func(Operator) error) {
	for a.doing = doing; a.failed(call(a.run.site.Operator)); {
		a.task.Sleep(tick)
	}
}

func (a *actor) setUpTopics() {
	namespaces := []string{wire.DefaultNamespace}
	for _, s := range a.run.topics {
		if namespace := s.name.Namespace(); !slices.Contains(namespaces, namespace) {
			namespaces = append(namespaces, namespace)
			a.persist("creating "+namespace, func(o Operator) error { return o.CreateNamespace(a.task, namespace) })
		}
	}
	for _, wanted := range a.run.plan.Topics {
		s := a.run.topic(wanted.Name)
		if s == nil || s.Name != "" {
			continue
		}
		if wanted.Partitions > 0 || wanted.Policy != (Policy{}) { // Clients make the others.
			a.persist("creating "+wanted.Name, func(o Operator) error { return o.CreateTopic(a.task, s.name, wanted.Partitions) })
		}
		s.Name, s.Partitions, s.ViaNamespace = wanted.Name, wanted.Partitions, wanted.ViaNamespace
		a.setPolicy(s, wanted.Policy)
	}
}

func (a *actor) operate() {
	for _, action := range a.run.plan.Actions {
		a.doing = "pausing"
		if a.pause(action.Pause); a.run.healed {
			break
		}
		if s := a.run.topic(action.Topic); s != nil && a.act(action, s) {
			a.run.site.OnAction(action.Kind, action.Topic)
		}
	}
	a.acted = true
	for a.doing = "waiting for faults to stop"; !a.run.healed; {
		a.task.Sleep(tick)
	}
	for _, s := range a.run.topics {
		if lifted := s.Policy; lifted.QuotaAction != policy.EvictTheBacklog {
			lifted.QuotaAction, lifted.QuotaBytes, lifted.QuotaAge = "", 0, 0
			a.setPolicy(s, lifted)
		}
	}
}

// act reports whether the action is known to have had an effect.
func (a *actor) act(action Action, s *topicState) bool {
	partition := s.name
	if s.Partitions > 0 {
		partition = s.name.WithPartition(a.env.Rand.Int32N(int32(s.Partitions)))
	}
	a.doing = fmt.Sprintf("waiting for the %s of %s", action.Kind, partition)
	switch {
	case action.Kind == Unload:
		return !a.failed(a.run.site.Operator.Unload(a.task, partition))
	case action.Kind == Termination:
		return a.terminate(partition)
	case action.Kind == PolicyChange:
		a.persist("creating "+action.Topic, func(o Operator) error { return o.CreateTopic(a.task, s.name, s.Partitions) })
		return a.setPolicy(s, action.Policy)
	case action.Kind == PartitionIncrease && s.Partitions > 0:
		if j, added := a.run.journal, s.name.WithPartition(int32(s.Partitions)).String(); a.run.site.GrowthSubscribes {
			operator := j.openOperator(added)
			j.record(model.Event{Kind: model.Grow, Attachment: operator})
		}
		a.persist("growing "+action.Topic, func(o Operator) error { return o.Grow(a.task, s.name, s.Partitions+1) })
		s.Partitions++
		return true
	}
	return false
}

func (a *actor) terminate(partition wire.Topic) (succeeded bool) {
	j := a.run.journal
	operator := j.openOperator(partition.String())
	call := j.record(model.Event{Kind: model.Terminate, Attachment: operator})
	if a.failed(a.run.site.Operator.Terminate(a.task, partition)) {
		return false
	}
	j.record(model.Event{Kind: model.Confirmed, Attachment: operator, Call: call})
	return true
}

func (a *actor) setPolicy(s *topicState, p Policy) (changed bool) {
	if p == s.Policy {
		return false
	}
	scope, namespace := s.name.String(), s.name.Namespace()
	call := func(o Operator) error { return o.SetTopicPolicy(a.task, s.name, p) }
	if s.ViaNamespace {
		scope = strings.TrimSuffix(scope, s.name.Local())
		call = func(o Operator) error { return o.SetNamespacePolicy(a.task, namespace, p) }
	}
	defaults := a.run.site.Defaults
	confirm := a.run.journal.configure(scope, s.Policy.settings(defaults), p.settings(defaults))
	a.persist("setting the policy of "+scope, call)
	confirm()
	s.Policy = p
	return true
}

// Settings is the value of each setting that the checkers must know of.
type Settings [model.Settings]int64

func (p Policy) settings(s Settings) Settings {
	if p.Deduplication {
		s[model.Deduplication] = 1
	}
	s[model.TTL] = int64(p.TTL)
	if p.QuotaAction == policy.EvictTheBacklog {
		s[model.EvictAbove], s[model.EvictAfter] = p.QuotaBytes, int64(p.QuotaAge)
	}
	if p.RetainBytes == 0 {
		s[model.RetainFor] = int64(p.RetainFor)
	}
	s[model.UnackedLimit] = max(s[model.UnackedLimit], p.UnackedPerConsumer, p.UnackedPerSubscription)
	return s
}

// fullName is how the wire spells a topic.
func fullName(topic string) string {
	if parsed, err := wire.ParseTopic(topic); err == nil {
		return parsed.String()
	}
	return topic
}
