package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"geminga/impl/host"
)

const (
	// garbageBytesMax is how far a server's heap may outgrow what is live, until that is a quarter of it. It is three
	// quarters of what docs/operations.md gives the runtime, which also needs room for part-filled spans and its tables.
	garbageBytesMax = 192 << 20
	gcPercentMin    = 25
	gcPercentUsual  = 100
	gatherPause     = time.Second
)

// tendHeap is for a process that is a server and nothing else.
func tendHeap() {
	if os.Getenv("GOGC") == "" {
		afterEachCollection(boundGarbage)
	}
	collected := make(chan struct{}, 1)
	afterEachCollection(func() {
		select {
		case collected <- struct{}{}:
		default:
		}
	})
	go func() { // Gathering can be slow, and must not hold up the other cleanups.
		for range collected {
			host.GatherHeap()
			time.Sleep(gatherPause)
		}
	}()
}

// boundGarbage keeps full buffers from costing twice their size, as they do under Go's default. A
// fixed memory limit would instead make a server with many topics collect without pause.
func boundGarbage() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercentFor(live[0].Value.Uint64()))
}

func afterEachCollection(run func()) {
	runtime.AddCleanup(new(*int), func(struct{}) {
		afterEachCollection(run)
		run()
	}, struct{}{})
}

func gcPercentFor(liveBytes uint64) int {
	return int(min(max(100*garbageBytesMax/max(liveBytes, 1), gcPercentMin), gcPercentUsual))
}
