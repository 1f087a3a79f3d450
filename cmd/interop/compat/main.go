// Compat runs the official Go client's own tests against a standalone server, and prints the passes
// per group. It runs from cmd/interop, whose go.mod pins the client's version.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

type options struct {
	server   string
	running  bool
	parallel int
	timeout  time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.server, "server", "../../bin/geminga", "the server's `binary`")
	flag.BoolVar(&o.running, "running", false, "start no server, and use the one on 127.0.0.1:6650 and 8080; the tests delete topics and change policies there")
	flag.IntVar(&o.parallel, "parallel", 12, "`number` of tests to run side by side")
	flag.DurationVar(&o.timeout, "timeout", 3*time.Minute, "limit for one test")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: compat [flags] [GROUP|TEST ...]\nGroups: %s. The default is all of them.\n", strings.Join(groups, ", "))
		flag.PrintDefaults()
	}
	flag.Parse()
	if o.parallel < 1 || o.timeout <= 0 {
		exit(exitUsage, errors.New("-parallel and -timeout must be positive"))
	}
	allowed, err := parseSuite(allowedText, excusedText)
	if err != nil {
		exit(exitFailed, err)
	}
	tests, err := choose(allowed, flag.Args())
	if err != nil {
		exit(exitUsage, err)
	}
	if err := run(o, tests); err != nil {
		exit(exitFailed, err)
	}
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "compat:", err)
	os.Exit(code)
}

func run(o options, tests []test) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := buildClient(ctx, packagesOf(tests))
	if err != nil {
		return err
	}
	release, err := reservePorts(o.running)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	logs, err := os.MkdirTemp("", "geminga-compat-")
	if err != nil {
		return err
	}
	fmt.Printf("Running %d tests of %s %s. Logs: %s\n", len(tests), clientModule, client.version, logs)

	r := runner{options: o, client: client, logs: logs}
	if o.running {
		return report(os.Stdout, r.runAll(ctx, tests))
	}

	// Once the server is gone its ports may be anyone's, so the tests end with it.
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s, err := startServer(ctx, o.server, logs, client.fixtureSettings(), abort)
	if err != nil {
		return err
	}
	if err := client.grantFixtureRights(ctx); err != nil {
		return errors.Join(err, stopServer(s))
	}
	results := r.runAll(ctx, tests)
	return errors.Join(context.Cause(ctx), stopServer(s), report(os.Stdout, results))
}
