//go:build unix

package sim

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkDefaultSeeds runs seeds 1 to N on one job, planning and checking included. Rates
// are by CPU time, so that other work on the machine counts for less:
//
//	go test ./sim -run '^$' -bench DefaultSeeds -benchtime 200x -cpu 1
func BenchmarkDefaultSeeds(b *testing.B) {
	defer RelaxCollector()()
	began := cpuTime(b)
	var summary Summary
	for seed := uint64(1); b.Loop(); seed++ {
		plan, err := NewPlan(seed, "")
		require.NoError(b, err)
		result, err := Run(plan, RunOptions{})
		require.NoError(b, err)
		summary.Add(result)
	}
	spent := max(cpuTime(b)-began, time.Nanosecond)
	b.ReportMetric(float64(summary.Seeds())/spent.Seconds(), "seeds/cpu-s")
	b.ReportMetric(float64(summary.simulated)/float64(spent), "×real-time")
	b.ReportMetric(float64(summary.medianOperations()), "median-operations")
	b.ReportMetric(float64(summary.medianFaults()), "median-faults")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
