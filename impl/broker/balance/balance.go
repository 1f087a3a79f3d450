// Package balance decides where bundles should be. Each broker decides for its own bundles, from
// the loads that the others publish, so there is no leader. It is pure arithmetic.
package balance

import (
	"cmp"
	"slices"

	"github.com/twmb/murmur3"
)

// Load is work per second, in units of one small message.
type Load int64

// Broker is one that is up, with the load that it last published.
type Broker struct {
	Address string
	Load    Load
}

// Bundle is one that this broker could give away.
type Bundle struct {
	Name string
	Load Load
}

// Place chooses the owner of a vacant bundle: the less loaded of the two brokers that rank first for
// it. Brokers agree on that without talking. Always taking the least loaded would send all of a
// dead broker's bundles to one survivor, since loads are published late.
func Place(bundle string, brokers []Broker) Broker {
	rank := func(b Broker) uint64 { return murmur3.StringSum64(bundle + "@" + b.Address) }
	ranked := slices.SortedFunc(slices.Values(brokers), func(a, b Broker) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Address, b.Address))
	})
	if len(ranked) > 1 && uneven(ranked[0].Load, ranked[1].Load) {
		return ranked[1]
	}
	return ranked[0]
}

// gapMin is the least difference that is worth making clients attach again.
const gapMin = 50

// uneven reports whether one load is more than a third above another.
func uneven(higher, lower Load) bool { return higher-lower >= max(gapMin, higher/4) }

// Shed returns the bundle to hand to the least loaded of the others, if any.
//
// It moves at most three quarters of the gap. So each move at least halves the gap or leaves it
// pointing the same way, and a bundle that is the whole imbalance by itself stays where it is
// instead of going round.
func Shed(own Load, bundles []Bundle, others []Broker) (shed Bundle, to Broker, worthIt bool) {
	if len(others) == 0 {
		return shed, to, false
	}
	to = slices.MinFunc(others, func(a, b Broker) int {
		return cmp.Or(cmp.Compare(a.Load, b.Load), cmp.Compare(a.Address, b.Address))
	})
	if !uneven(own, to.Load) {
		return shed, to, false
	}
	gap := own - to.Load
	gapAfter := func(b Bundle) Load { return max(gap-2*b.Load, 2*b.Load-gap) }
	for _, b := range bundles {
		if b.Load > 0 && b.Load >= gap/100 && 4*b.Load <= 3*gap && (!worthIt || gapAfter(b) < gapAfter(shed)) {
			shed, worthIt = b, true
		}
	}
	return shed, to, worthIt
}
