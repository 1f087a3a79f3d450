package rate

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/env"
	"geminga/impl/policy"
)

func TestABucketHoldsOnePeriodsWorthAndIsPaidBackWhatAnEntryOverdraws(t *testing.T) {
	var b Bucket
	now := env.Instant(-time.Hour)
	b.Set(now, policy.Rate{Messages: 10, Period: 5 * time.Second})
	now = now.Add(time.Minute)
	for range 10 {
		require.Zero(t, b.Wait(now))
		b.Spend(now, 1, 1<<20)
	}
	require.Equal(t, 500*time.Millisecond, b.Wait(now))
	now = now.Add(b.Wait(now))
	require.Zero(t, b.Wait(now))
	b.Spend(now, 100, 0)
	require.Equal(t, 50*time.Second, b.Wait(now))
}

func TestExtremeRatesDoNotOverflow(t *testing.T) {
	var b Bucket
	b.Set(0, policy.Rate{Bytes: 1, Period: math.MaxInt64})
	require.Zero(t, b.Wait(0))
	b.Spend(0, 1, 32<<20)
	require.Equal(t, spanMax, b.Wait(0))

	b.Set(0, policy.Rate{Messages: math.MaxInt64, Bytes: math.MaxInt64, Period: time.Second, RelativeToPublish: true})
	b.Follow(math.MaxFloat64, 1)
	b.Spend(0, math.MaxInt32, 32<<20)
	require.Zero(t, b.Wait(0))
}

type stoppedClock struct{}

func (stoppedClock) Read() (env.Instant, env.WallTime) { return 0, 0 }

func TestALineWithNoRateStillLeavesTheRestOfALongTurnToOthers(t *testing.T) {
	loop := env.NewLoop(stoppedClock{})
	var line Line
	line.Start(loop.Root())
	var places [4]Place
	var sent [4]int
	for i := range places {
		places[i].Call = func() {
			for line.Admit(&places[i]) {
				line.Handle(1 << 20)
				line.Spend(1, 1<<20)
				sent[i]++
			}
		}
	}
	loop.Turn(func() {
		for i := range places {
			places[i].Call()
		}
	})
	require.Equal(t, [4]int{4, 0, 0, 0}, sent)
	line.Leave(&places[2])
	for range 3 {
		loop.Turn(nil)
	}
	require.Equal(t, [4]int{8, 4, 0, 4}, sent)
}
