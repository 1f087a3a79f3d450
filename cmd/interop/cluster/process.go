package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"
)

const pollPeriod = 10 * time.Millisecond

// readyLine is what every kind of process logs once it serves, as text or as JSON.
var readyLine = regexp.MustCompile(`(?m)msg=ready$|"msg":"ready"`)

// Process is one member of a cluster, or a server on its own. Program and Args may be changed while it is down.
type Process struct {
	Name    string
	Address string // HOST:PORT of its own protocol.
	HTTPURL string // Empty for etcd.
	DataDir string // A broker never creates it.
	LogPath string
	Program string
	Args    []string
	// OnCrash, if set, is called from another goroutine when it ends other than by Kill or Terminate.
	OnCrash func(error)

	life *life // The latest.
}

type life struct {
	command  *exec.Cmd
	logStart int64
	doomed   atomic.Bool // It has been told to end.
	exited   chan struct{}
	outcome  error // Set when it has exited.
}

// StartAll starts processes together, and waits until each is ready.
func StartAll(ctx context.Context, processes ...*Process) error {
	for _, p := range processes {
		if err := p.Launch(); err != nil {
			return err
		}
	}
	for _, p := range processes {
		if err := p.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Start starts the process, for the first time or again, and waits until it is ready.
func (p *Process) Start(ctx context.Context) error { return StartAll(ctx, p) }

// Launch is Start without the wait.
func (p *Process) Launch() error {
	if p.Running() {
		return fmt.Errorf("%s is running already", p.Name)
	}
	log, err := os.OpenFile(p.LogPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	l := &life{command: exec.Command(p.Program, p.Args...), exited: make(chan struct{})}
	l.command.Stdout, l.command.Stderr, l.command.SysProcAttr = log, log, childAttributes()
	if l.logStart, err = log.Seek(0, io.SeekEnd); err == nil {
		err = l.command.Start()
	}
	if err == nil {
		p.life = l
		go func() {
			l.outcome = l.command.Wait()
			close(l.exited)
			if p.OnCrash != nil && !l.doomed.Load() {
				p.OnCrash(fmt.Errorf("%s ended with %s: see %s", p.Name, l.command.ProcessState, p.LogPath))
			}
		}()
	}
	return errors.Join(err, log.Close())
}

// WaitReady waits for the process to log that it serves. Unlike an answer on its port, that cannot
// come from another process.
func (p *Process) WaitReady(ctx context.Context) error {
	for {
		log, err := p.Log()
		if err != nil || readyLine.MatchString(log) {
			return err
		}
		select {
		case <-p.life.exited:
			log, err = p.Log()
			return errors.Join(fmt.Errorf("%s ended with %s:\n%s", p.Name, p.life.command.ProcessState, log), err)
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", p.Name, ctx.Err(), log)
		case <-time.After(pollPeriod):
		}
	}
}

// Log returns what the process has written since it was last started.
func (p *Process) Log() (string, error) {
	if p.life == nil {
		return "", fmt.Errorf("%s was never started", p.Name)
	}
	log, err := os.ReadFile(p.LogPath)
	return string(log[min(int64(len(log)), p.life.logStart):]), err
}

// Running reports whether the process is alive, paused or not.
func (p *Process) Running() bool {
	if p.life == nil {
		return false
	}
	select {
	case <-p.life.exited:
		return false
	default:
		return true
	}
}

// PID is the id of the process, or zero if it is not running.
func (p *Process) PID() int {
	if !p.Running() {
		return 0
	}
	return p.life.command.Process.Pid
}

// Pause sends SIGSTOP.
func (p *Process) Pause() error { return p.signal(syscall.SIGSTOP) }

// Resume sends SIGCONT.
func (p *Process) Resume() error { return p.signal(syscall.SIGCONT) }

// Kill sends SIGKILL to the process, if it is running, and waits until it has gone.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.end(syscall.SIGKILL) // It may be ending by itself.
		<-p.life.exited
	}
}

// Terminate sends SIGTERM and waits. An exit status other than zero is an error. If the context ends
// first, the process is killed.
func (p *Process) Terminate(ctx context.Context) error {
	if err := errors.Join(p.Resume(), p.end(syscall.SIGTERM)); err != nil {
		return err
	}
	select {
	case <-p.life.exited:
	case <-ctx.Done():
		p.Kill()
	}
	if p.life.outcome != nil {
		return fmt.Errorf("stop %s: %w", p.Name, p.life.outcome)
	}
	return nil
}

func (p *Process) end(signal syscall.Signal) error {
	if p.Running() {
		p.life.doomed.Store(true)
	}
	return p.signal(signal)
}

func (p *Process) signal(signal syscall.Signal) error {
	if !p.Running() {
		return fmt.Errorf("%s is not running", p.Name)
	}
	return p.life.command.Process.Signal(signal)
}
