package server_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/impl/host"
	"geminga/impl/server"
)

const patience = 30 * time.Second

func testConfig(t testing.TB) server.Config {
	config := server.StandaloneConfig()
	config.DataDir, config.Listen, config.HTTPListen = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	return config
}

func start(t *testing.T, config server.Config) (*server.Server, error) {
	s, err := server.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return s, s.WaitReady(ctx)
}

func mustStart(t *testing.T, config server.Config) *server.Server {
	s, err := start(t, config)
	require.NoError(t, err)
	return s
}

func status(t *testing.T, url string) int {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestStopGivesEverythingBack(t *testing.T) {
	goroutines, config := runtime.NumGoroutine(), testConfig(t)
	for range 2 {
		s, err := start(t, config)
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, status(t, s.HTTPURL()+"/ready"))
		require.Equal(t, http.StatusNotFound, status(t, s.HTTPURL()+"/other"))
		config.Listen, config.HTTPListen = strings.TrimPrefix(s.URL(), "pulsar://"), strings.TrimPrefix(s.HTTPURL(), "http://")
		require.NoError(t, s.Stop())
	}
	for deadline := time.Now().Add(patience); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			stacks := make([]byte, 1<<20)
			t.Fatalf("there were %d goroutines, and these are left:\n%s", goroutines, stacks[:runtime.Stack(stacks, true)])
		}
	}
}

func TestAFailedStartGivesEverythingBack(t *testing.T) {
	first := testConfig(t)
	running, err := start(t, first)
	require.NoError(t, err)
	_, err = server.Start(t.Context(), first)
	require.ErrorIs(t, err, host.ErrLocked)

	second := testConfig(t)
	clashing := second
	clashing.Listen = strings.TrimPrefix(running.URL(), "pulsar://")
	_, err = server.Start(t.Context(), clashing)
	require.ErrorIs(t, err, syscall.EADDRINUSE)
	_, err = start(t, second)
	require.NoError(t, err)
}

func TestStopDuringRecovery(t *testing.T) {
	config := testConfig(t)
	for range 5 {
		s, err := server.Start(t.Context(), config)
		require.NoError(t, err)
		require.NoError(t, s.Stop())
	}
	_, err := start(t, config)
	require.NoError(t, err)
}

func TestANodesFailureIsReported(t *testing.T) {
	config := testConfig(t)
	s, err := start(t, config)
	require.NoError(t, err)
	require.NoError(t, s.Stop())
	require.NoError(t, os.Remove(filepath.Join(config.DataDir, "metadata.db")))

	s, err = start(t, config)
	require.ErrorContains(t, err, "cluster")
	require.Equal(t, err, s.Wait(t.Context()))
	require.Equal(t, http.StatusServiceUnavailable, status(t, s.HTTPURL()+"/ready"))
}
