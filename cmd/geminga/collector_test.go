package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGarbageIsBoundedUntilItIsAQuarterOfTheHeap(t *testing.T) {
	for liveMiB, percent := range map[uint64]int{0: 100, 192: 100, 384: 50, 768: 25, 100_000: 25} {
		require.Equal(t, percent, gcPercentFor(liveMiB<<20), liveMiB)
	}
}
