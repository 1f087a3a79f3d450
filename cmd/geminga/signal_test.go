package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASecondSignalEndsACommandWhoseStopIsHeldUp(t *testing.T) {
	const childVariable = "GEMINGA_TEST_HELD_UP"
	if os.Getenv(childVariable) != "" {
		ctx, stop := untilSignal(t.Context())
		defer stop()
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
		<-ctx.Done()
		fmt.Println("stopping")
		for range 1000 {
			require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
			time.Sleep(10 * time.Millisecond)
		}
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	output, err := child.Output()
	require.EqualError(t, err, "signal: terminated")
	require.Equal(t, "stopping\n", string(output))
}
