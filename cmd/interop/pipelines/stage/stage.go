//go:build pipelines

// Package stage gives a pipeline's test its processes, on loopback, and ends them with the test.
package stage

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/cmd/interop/cluster"
	"geminga/cmd/interop/tool"
	"geminga/impl/pulsar"
)

const (
	// Interop is the module's directory, as seen from a pipeline's.
	Interop = "../.."

	patience     = 5 * time.Minute // Only a failing test waits so long.
	pollPeriod   = 20 * time.Millisecond
	logTailBytes = 6000
)

// Stage is a directory, and the processes that work in it.
type Stage struct {
	*testing.T
	// Ctx ends with the test, or when that has taken far too long.
	Ctx     context.Context
	Dir     string
	geminga string
}

// New builds Geminga. Fetch what else the test needs before, because its time runs from here.
func New(t *testing.T) *Stage {
	s := &Stage{T: t, Dir: t.TempDir()}
	s.geminga = filepath.Join(s.Dir, "geminga")
	require.NoError(t, cluster.BuildGeminga(filepath.Join(Interop, "..", ".."), s.geminga))
	var cancel context.CancelFunc
	s.Ctx, cancel = context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return s
}

func (s *Stage) process(name, program string, args []string) *cluster.Process {
	p := &cluster.Process{Name: name, LogPath: filepath.Join(s.Dir, name+".log"), Program: program, Args: args}
	s.Cleanup(func() {
		p.Kill()
		if log, err := os.ReadFile(p.LogPath); err == nil && s.Failed() {
			s.Logf("the log of %s ends:\n%s", name, log[max(0, len(log)-logTailBytes):])
		}
	})
	return p
}

// Geminga returns a command of the binary, not yet started.
func (s *Stage) Geminga(name string, args ...string) *cluster.Process {
	return s.process(name, s.geminga, args)
}

// Java returns a small JVM, not yet started.
func (s *Stage) Java(name, classPath string, args ...string) *cluster.Process {
	options := []string{"-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + s.Dir, "-classpath", classPath}
	return s.process(name, "java", slices.Concat(tool.CheapJVM, options, args))
}

// Await polls for a condition, which the given processes must live to bring about.
func (s *Stage) Await(what string, holds func() bool, needed ...*cluster.Process) {
	s.Helper()
	for ; !holds(); time.Sleep(pollPeriod) {
		require.NoError(s, s.Ctx.Err(), "waiting for %s", what)
		for _, p := range needed {
			require.True(s, p.Running(), "%s ended before %s", p.Name, what)
		}
	}
}

// Listen starts a peer, and returns once it takes connections at its address, and on loopback alone.
func (s *Stage) Listen(p *cluster.Process) {
	s.Helper()
	require.NoError(s, p.Launch())
	s.Await(p.Name+" listens", func() bool {
		conn, err := net.Dial("tcp", p.Address)
		return err == nil && conn.Close() == nil
	}, p)
	s.CheckLoopback(p)
}

// CheckLoopback fails the test if a process listens anywhere else, where the system can tell.
func (s *Stage) CheckLoopback(p *cluster.Process) {
	if runtime.GOOS == "linux" {
		require.NoError(s, p.CheckLoopback())
	}
}

// Broker is a standalone, with a client that outlives its restarts.
type Broker struct {
	*cluster.Process
	URL    string
	Client pulsar.Client
	stage  *Stage
}

// Standalone returns one that is ready. Each setting is KEY=VALUE.
func (s *Stage) Standalone(name string, settings ...string) *Broker {
	ports, err := cluster.FreePorts(2)
	require.NoError(s, err)
	address, httpAddress, data := "127.0.0.1:"+ports[0], "127.0.0.1:"+ports[1], filepath.Join(s.Dir, name)
	p := s.Geminga(name, cluster.StandaloneArgs(data, address, httpAddress, settings...)...)
	p.Address, p.HTTPURL, p.DataDir = address, "http://"+httpAddress, data
	require.NoError(s, p.Start(s.Ctx))
	b := &Broker{Process: p, URL: "pulsar://" + address, stage: s}
	b.Client, err = pulsar.NewClient(pulsar.ClientOptions{URL: b.URL})
	require.NoError(s, err)
	s.Cleanup(b.Client.Close)
	return b
}

// Admin makes a call that must succeed. The path is what follows /admin/.
func (b *Broker) Admin(method, path, body string) []byte {
	s := b.stage
	s.Helper()
	request, err := http.NewRequestWithContext(s.Ctx, method, b.HTTPURL+"/admin/"+path, strings.NewReader(body))
	require.NoError(s, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	answer, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	require.NoError(s, response.Body.Close())
	require.Less(s, response.StatusCode, http.StatusMultipleChoices, "%s %s: %s", method, path, answer)
	return answer
}
