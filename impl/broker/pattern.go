package broker

import (
	"regexp"
	"regexp/syntax"
	"strings"

	"geminga/impl/env"
	"geminga/impl/wire"
)

const (
	patternBytesMax = 2048
	// patternStepsMax bounds a pattern with its repetitions written out, as it is compiled.
	patternStepsMax = 4096
	// turnMatchingMax is how many steps, times the bytes of names, are matched before others get a turn.
	turnMatchingMax = 1 << 20
)

// Parsing a range such as (?i)[a-\x{1E900}] takes a look at every letter in it.
var (
	ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	beyondASCII = regexp.MustCompile(`[^\x00-\x7f]|\\x\{`)
)

// pattern must match all of a topic's name, without its scheme and partition.
type pattern struct {
	compiled *regexp.Regexp
	steps    int
	matching int // Since it last let others have a turn.
}

func compilePattern(text string) (*pattern, error) {
	switch {
	case len(text) > patternBytesMax:
		return nil, refusef(ErrInvalid, "a topic pattern has at most %d bytes", patternBytesMax)
	case ignoresCase.MatchString(text) && beyondASCII.MatchString(text):
		return nil, refusef(ErrInvalid, "a topic pattern that ignores case may name only ASCII characters")
	}
	text = strings.NewReplacer("non-persistent://", "", "persistent://", "").Replace(text)
	p := &pattern{}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err == nil {
		if p.steps = stepsOf(tree); p.steps > patternStepsMax {
			return nil, refusef(ErrInvalid, "the topic pattern has %d steps with its repetitions written out, and may have %d", p.steps, patternStepsMax)
		}
		p.compiled, err = regexp.Compile(text)
	}
	if err != nil {
		return nil, refusef(ErrInvalid, "the topic pattern is not one that RE2 accepts: %v", err)
	}
	p.compiled.Longest()
	return p, nil
}

// stepsOf cannot overflow: the parser lets nested repetitions multiply to at most 1000.
func stepsOf(node *syntax.Regexp) int {
	const classBoundsPerStep = 16
	steps := 1 + len(node.Rune)/classBoundsPerStep
	for _, part := range node.Sub {
		steps += stepsOf(part)
	}
	switch node.Op {
	case syntax.OpLiteral:
		return len(node.Rune)
	case syntax.OpRepeat:
		return steps * max(node.Min, node.Max, 1)
	default:
		return steps
	}
}

// matches may first wait for the loop's next turn.
func (p *pattern) matches(t *env.Task, name wire.Topic) bool {
	if p.matching >= turnMatchingMax {
		p.matching = 0
		t.Sleep(0)
	}
	path := name.Namespace() + "/" + name.Local()
	p.matching += p.steps * len(path)
	return p.compiled.FindString(path) == path
}
