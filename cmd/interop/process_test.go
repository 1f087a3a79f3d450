package interop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/cmd/interop/cluster"
)

const (
	// patience bounds every wait for something that must happen.
	patience   = 90 * time.Second
	pollPeriod = 5 * time.Millisecond
	anyPort    = "127.0.0.1:0"
)

var (
	binary        string
	listeningLine = regexp.MustCompile(`msg=listening url=pulsar://(\S+) http_url=http://(\S+) `)
)

func TestMain(m *testing.M) {
	directory, err := os.MkdirTemp("", "geminga-interop-")
	if err == nil {
		binary = filepath.Join(directory, "geminga")
		err = cluster.BuildGeminga("../..", binary)
	}
	code := 1
	if err == nil {
		code = m.Run()
	}
	if err = errors.Join(err, os.RemoveAll(directory)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

type exit struct {
	code           int
	stdout, stderr string
}

// geminga runs a command to its end.
func geminga(t *testing.T, stdin string, args ...string) exit {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	command := exec.CommandContext(ctx, binary, args...)
	command.Dir, command.Stdin, command.Stdout, command.Stderr = t.TempDir(), strings.NewReader(stdin), &stdout, &stderr
	if err := command.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return exit{code: command.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
}

// server is a standalone process, which keeps its directory and its port over restarts.
type server struct {
	t                    testing.TB
	dataDir              string
	address, httpAddress string
	flags                []string
	process              *os.Process
	exited               chan struct{}
	exitCode             int
	log                  *syncBuffer
}

func startServer(t testing.TB, flags ...string) *server {
	s := &server{t: t, dataDir: filepath.Join(t.TempDir(), "new", "data"), address: anyPort, flags: flags}
	s.start()
	return s
}

func (s *server) url() string { return "pulsar://" + s.address }

func (s *server) start() {
	s.t.Helper()
	command := exec.Command(binary, slices.Concat(cluster.StandaloneArgs(s.dataDir, s.address, anyPort), s.flags)...)
	log, exited := new(syncBuffer), make(chan struct{})
	command.Stderr = log
	require.NoError(s.t, command.Start())
	s.process, s.log, s.exited = command.Process, log, exited
	go func() {
		_ = command.Wait() // The exit code tells.
		s.exitCode = command.ProcessState.ExitCode()
		close(exited)
	}()
	kill := func() { _ = command.Process.Kill() } // It may have ended already.
	if test, is := s.t.(*testing.T); is {
		if deadline, limited := test.Deadline(); limited {
			time.AfterFunc(time.Until(deadline)-time.Second, kill) // A test that times out runs no cleanup.
		}
	}
	s.t.Cleanup(func() {
		kill()
		<-exited
		if s.t.Failed() {
			s.t.Logf("server log:\n%s", log)
		}
	})
	waitUntil(s.t, "the server is ready", func() bool {
		s.requireAlive()
		bound := listeningLine.FindStringSubmatch(log.String())
		if bound == nil {
			return false
		}
		s.address, s.httpAddress = bound[1], bound[2]
		return s.ready()
	})
}

func (s *server) ready() bool {
	response, err := (&http.Client{Timeout: patience}).Get("http://" + s.httpAddress + "/ready")
	require.NoError(s.t, err)
	require.NoError(s.t, response.Body.Close())
	return response.StatusCode == http.StatusOK
}

func (s *server) requireAlive() {
	select {
	case <-s.exited:
		require.FailNow(s.t, "the server has exited", "code %d", s.exitCode)
	default:
	}
}

// stop sends a signal, and returns the exit code.
func (s *server) stop(signal syscall.Signal) int {
	s.t.Helper()
	s.requireAlive()
	require.NoError(s.t, s.process.Signal(signal))
	select {
	case <-s.exited:
	case <-time.After(patience):
		require.FailNow(s.t, "the server did not exit")
	}
	return s.exitCode
}

func waitUntil(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(pollPeriod) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

type syncBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
