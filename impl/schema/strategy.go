package schema

import (
	"fmt"

	"geminga/impl/env"
	"geminga/impl/policy"
	"geminga/impl/wire"
)

// demand is what a strategy asks of a schema, with regard to the versions that a topic has.
type demand struct {
	reads, isRead bool
	ofAll         bool // And not of the latest alone.
	unchanged     bool
}

func demandOnWriters(strategy policy.Compatibility) demand {
	switch strategy {
	case policy.AlwaysCompatible:
		return demand{}
	case policy.Backward, policy.BackwardTransitive:
		return demand{reads: true, ofAll: strategy == policy.BackwardTransitive}
	case policy.Forward, policy.ForwardTransitive:
		return demand{isRead: true, ofAll: strategy == policy.ForwardTransitive}
	case policy.Full, policy.FullTransitive:
		return demand{reads: true, isRead: true, ofAll: strategy == policy.FullTransitive}
	default:
		return demand{unchanged: true}
	}
}

func demandOnReaders(strategy policy.Compatibility) demand {
	switch strategy {
	case policy.Backward, policy.Forward, policy.ForwardTransitive, policy.Full:
		return demand{reads: true}
	default:
		return demandOnWriters(strategy)
	}
}

// CheckWriter fails with ErrIncompatible unless messages may be written with a schema: it is one of
// the versions, or may be the next.
func (h *History) CheckWriter(t *env.Task, s *Parsed, strategy policy.Compatibility) error {
	if h.Empty() || h.Find(s) != wire.NoSchemaVersion {
		return nil
	}
	return h.check(t, s, strategy, demandOnWriters(strategy))
}

// CheckReader fails with ErrIncompatible unless a consumer may have a schema.
func (h *History) CheckReader(t *env.Task, s *Parsed, strategy policy.Compatibility) error {
	if h.Empty() && strategy != policy.AlwaysCompatible {
		return fmt.Errorf("%w: it is in use with no schema, so subscribe with none", ErrIncompatible)
	}
	return h.check(t, s, strategy, demandOnReaders(strategy))
}

// check reads one version at a time, which bounds its memory and lets the loop do other work between.
func (h *History) check(t *env.Task, s *Parsed, strategy policy.Compatibility, d demand) error {
	oldest := h.Latest()
	if d == (demand{}) {
		return nil
	} else if d.ofAll {
		oldest = h.First()
	}
	for number := h.Latest(); number >= oldest; number-- {
		switch {
		case h.head.Digests[number-h.First()] == s.digest:
			continue
		case d.unchanged:
			return fmt.Errorf("%w: under %s, it must be the same as version %d", ErrIncompatible, strategy, number)
		}
		version, err := h.readInTurn(t, number)
		if err != nil {
			return err
		}
		stored, err := Parse(version.Schema)
		if err == nil {
			err = d.judge(s, stored, number)
		}
		if err != nil {
			return fmt.Errorf("%w: under %s, %.600s", ErrIncompatible, strategy, err.Error())
		}
	}
	return nil
}

func (h *History) readInTurn(t *env.Task, number wire.SchemaVersion) (Version, error) {
	h.comparing.Enter(t)
	defer h.comparing.Leave()
	return h.read(t, number)
}

func (d demand) judge(s, stored *Parsed, number wire.SchemaVersion) error {
	if d.reads {
		if err := s.reads(stored); err != nil {
			return fmt.Errorf("it must be able to read version %d, but %w", number, err)
		}
	}
	if d.isRead {
		if err := stored.reads(s); err != nil {
			return fmt.Errorf("version %d must be able to read it, but %w", number, err)
		}
	}
	return nil
}
