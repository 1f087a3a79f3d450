package fuzz

import (
	"runtime/metrics"

	"github.com/stretchr/testify/require"
)

// requireAllocatesAtMost allows two mebibytes more, since the runtime counts small objects late and in bulk.
func requireAllocatesAtMost(t require.TestingT, bytesMax int, work func()) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	work()
	metrics.Read(sample)
	require.LessOrEqual(t, int(sample[0].Value.Uint64()-before), bytesMax+2<<20, "bytes allocated")
}
