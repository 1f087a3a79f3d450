package linearizability

import (
	"strings"

	"geminga/model"
)

// setting is a value that a topic may have had. It may apply from call on, and no longer to an
// owner that has admitted an attachment which was asked for after replaced.
type setting struct {
	value                 int64
	call, reply, replaced model.Seq
}

func (s setting) mayApply(asked, until model.Seq) bool { return s.call < until && s.replaced > asked }

func (c *checker) indexSettings() {
	for _, t := range c.topics {
		for which := range t.settings {
			t.settings[which] = []setting{{}} // Everything starts off.
		}
		for _, a := range c.attachments {
			if a.Role != model.Operator || !covers(a.Topic, t.name) {
				continue
			}
			for _, at := range a.events {
				if e := c.history.Event(at); e.Kind == model.Configure {
					t.settings[e.Setting] = append(t.settings[e.Setting], setting{value: e.Value, call: at, reply: c.confirmation(at)})
				} else if e.Kind == model.Terminate {
					t.terminated = min(t.terminated, c.confirmation(at))
				} else if e.Kind == model.Grow {
					t.inherits = true
				}
			}
		}
		for _, values := range t.settings {
			findReplacements(values)
		}
	}
}

func covers(scope, topic string) bool {
	return scope == "" || scope == topic || strings.HasPrefix(topic, scope+"-partition-") ||
		strings.HasSuffix(scope, "/") && strings.HasPrefix(topic, scope)
}

// findReplacements leaves a change that was never confirmed in play for good: it may land at any time.
func findReplacements(values []setting) {
	for i := range values {
		values[i].replaced = model.Never
		for _, later := range values {
			if later.call > values[i].reply {
				values[i].replaced = min(values[i].replaced, later.reply)
			}
		}
	}
}

// smallest is the least value above zero that may apply, between an attachment's being asked for and an event.
func (t *topic) smallest(which model.Setting, asked, until model.Seq) (value int64, exists bool) {
	for _, s := range t.settings[which] {
		if s.value > 0 && s.mayApply(asked, until) && (!exists || s.value < value) {
			value, exists = s.value, true
		}
	}
	return value, exists
}

// surelyOnUntil is the first event at which the setting may be off, for an attachment and all after it.
func (t *topic) surelyOnUntil(which model.Setting, asked model.Seq) model.Seq {
	until := model.Never
	for _, s := range t.settings[which] {
		if s.value == 0 && s.replaced > asked {
			until = min(until, s.call)
		}
	}
	return until
}

// everHas reports whether a setting may have been on at any time.
func (t *topic) everHas(which model.Setting) bool {
	_, on := t.smallest(which, 0, model.Never)
	return on
}

func (t *topic) switchesDeduplication(since model.Seq) bool {
	return t.everHas(model.Deduplication) && t.surelyOnUntil(model.Deduplication, since) != model.Never
}

func (t *topic) mayRemove() bool {
	return t.everHas(model.TTL) || t.everHas(model.EvictAbove) || t.everHas(model.EvictAfter)
}
