package fuzz

import (
	"bytes"
	"math"
	"math/rand/v2"
)

// choices turns a fuzzer's bytes into decisions, one byte each. Past their end every decision is the first on offer.
type choices []byte

func (c *choices) next() int {
	if len(*c) == 0 {
		return 0
	}
	b := (*c)[0]
	*c = (*c)[1:]
	return int(b)
}

func (c *choices) below(n int) int { return c.next() % n }

// oneIn is false past the end.
func (c *choices) oneIn(n int) bool { return c.below(n) == n-1 }

func pick[T any](c *choices, options ...T) T { return options[c.below(len(options))] }

// mostly picks the first option three times in four.
func mostly[T any](c *choices, options ...T) T {
	if c.oneIn(4) {
		return pick(c, options...)
	}
	return options[0]
}

// number is small, or at an edge of some width.
func (c *choices) number() int64 {
	if c.oneIn(3) {
		return pick[int64](c, -1, -2, 63, 64, 65, 1000, 65535, 65536, math.MaxInt32, math.MinInt32, math.MaxUint32,
			1<<40, math.MaxInt64/1000, math.MaxInt64-1, math.MaxInt64, math.MinInt64)
	}
	return int64(c.below(5))
}

// stepsOf gives each line of a script to one step, so that a mutation in one does not shift the others.
func stepsOf(script []byte, stepsMax int) (steps []choices) {
	for line := range bytes.SplitSeq(script, []byte("\n")) {
		if len(steps) < stepsMax {
			steps = append(steps, line)
		}
	}
	return steps
}

// randomScript is a seed for a target in which any bytes are a valid script.
func randomScript(seed uint64, steps, choicesPerStep int) []byte {
	random, lines := rand.New(rand.NewPCG(seed, 0)), make([][]byte, steps)
	for i := range lines {
		for len(lines[i]) < choicesPerStep {
			if b := byte(random.Uint32()); b != '\n' {
				lines[i] = append(lines[i], b)
			}
		}
	}
	return bytes.Join(lines, []byte("\n"))
}
