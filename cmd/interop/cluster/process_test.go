package cluster

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyAnEndThatWasNotAskedForIsACrash(t *testing.T) {
	crashes := make(chan error, 2)
	p := &Process{
		Name: "sleeper", LogPath: filepath.Join(t.TempDir(), "log"), Program: "sh", Args: []string{"-c", "echo msg=ready; exec sleep 60"},
		OnCrash: func(err error) { crashes <- err },
	}
	t.Cleanup(p.Kill)
	require.NoError(t, p.Start(t.Context()))
	p.Kill()
	require.NoError(t, p.Start(t.Context()))
	require.NoError(t, p.signal(syscall.SIGTERM))
	require.ErrorContains(t, <-crashes, "sleeper ended with signal: terminated")
	require.Empty(t, crashes)
}
