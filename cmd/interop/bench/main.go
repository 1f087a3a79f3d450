// Bench measures Geminga beside NATS JetStream, Apache Kafka and Apache Pulsar, each as real processes
// on 127.0.0.1, and writes the figures into docs/performance.md. It runs from cmd/interop, on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"geminga/cmd/geminga/perf"
)

const (
	// A quick look must not replace the figures that took half an hour.
	wholeResults, partResults = "../../bin/bench.json", "../../bin/bench-part.json"

	exitFailed = 1
	exitUsage  = 2

	pagePath = "../../docs/performance.md"
)

// options are saved with the results, as far as they shape the figures.
type options struct {
	Rounds     int           `json:"rounds"`
	Duration   time.Duration `json:"duration_ns"`
	Sustain    time.Duration `json:"sustain_ns"`
	Window     int           `json:"window"`
	Rate       float64       `json:"rate"`
	CacheMiB   int           `json:"cache_mib"`
	Active     int           `json:"active_topics"`
	Million    int           `json:"million_topics"`
	DiskGiB    float64       `json:"disk_gib"`
	Settings   []string      `json:"settings,omitempty"`
	rows       []row
	systems    []*system
	everything bool

	server, dir, out            string
	serverProfile, loadProfile  string
	serve, render, renew        string
	serveFor, millionTimeAtMost time.Duration
}

func main() {
	o, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		exit(exitUsage, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	perf.SpareCollector()
	err = run(ctx, o)
	if stop(); err != nil {
		exit(exitFailed, err)
	}
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "bench:", err)
	os.Exit(code)
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	rowList := flags.String("rows", "", "measure only these `rows`, with commas between: "+strings.Join(names(rows(), row.key), ", "))
	systemList := flags.String("systems", "", "measure only these `systems`: "+strings.Join(names(systems(), (*system).key), ", "))
	quick := flags.String("quick", "", "measure one round of this `row`, for Geminga alone")
	flags.IntVar(&o.Rounds, "rounds", 3, "`number` of runs of each system in each row")
	flags.DurationVar(&o.Duration, "duration", 2*time.Second, "how long a run publishes")
	flags.DurationVar(&o.Sustain, "sustain", sustainWanted, "the same in the row sustained")
	flags.IntVar(&o.Window, "window", 8000, "`messages` that may be unconfirmed, or sent ahead to a consumer")
	flags.Float64Var(&o.Rate, "rate", 10_000, "`messages` a second in the row backlog, and in the paced rows without Pulsar")
	flags.IntVar(&o.CacheMiB, "cache", 64, "`MiB` of each of Geminga's two caches in the row backlog")
	flags.IntVar(&o.Active, "active", activeWanted, "`number` of topics in the row topics")
	flags.IntVar(&o.Million, "million", millionWanted, "`number` of topics in the row million; 0 leaves the row out")
	flags.DurationVar(&o.millionTimeAtMost, "million-time", time.Hour, "the time limit of that row")
	flags.Float64Var(&o.DiskGiB, "disk", 0, "`GiB` that the data may take; 0 for 60% of what is free")
	flags.Func("set", "give Geminga, or the Pulsar of -serve, the setting `KEY=VALUE`; repeatable", func(setting string) error {
		if !strings.Contains(setting, "=") {
			return errors.New("expected KEY=VALUE")
		}
		o.Settings = append(o.Settings, setting)
		return nil
	})
	flags.StringVar(&o.server, "server", "../../bin/geminga", "Geminga's `binary`")
	flags.StringVar(&o.dir, "dir", "../../bin", "keep the data below this `directory`, on the disk to measure")
	flags.StringVar(&o.out, "out", "", "save every run's figures in this `file` (default "+wholeResults+", or "+partResults+" for only some rows or systems)")
	flags.StringVar(&o.serverProfile, "server-profile", "", "save CPU profiles of Geminga's processes in this `directory`")
	flags.StringVar(&o.loadProfile, "load-profile", "", "save CPU profiles of the load generator in this `directory`")
	flags.StringVar(&o.render, "render", "", "measure nothing, and write the page from the figures in this `file`")
	flags.StringVar(&o.renew, "renew", "", "put the -rows in place of those in this `file` of a whole run, and write the page from it")
	flags.StringVar(&o.serve, "serve", "", "measure nothing, and run this `system` (pulsar or geminga) on 127.0.0.1:6650 and 8080")
	flags.DurationVar(&o.serveFor, "serve-for", time.Hour, "when that ends, if Ctrl-C does not come first")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.out == "" {
		if o.out = partResults; *quick+*rowList+*systemList == "" {
			o.out = wholeResults
		}
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag: see -help", flags.Arg(0))
	case min(o.Rounds, o.Window, o.CacheMiB, o.Active) < 1 || min(o.Duration, o.Sustain, o.serveFor, o.millionTimeAtMost) <= 0 || !(o.Rate > 0):
		return o, errors.New("counts, rates and times must be positive")
	case o.Million < 0 || !(o.DiskGiB >= 0):
		return o, errors.New("-million and -disk must not be negative")
	case !slices.Contains([]string{"", pulsar, geminga}, o.serve):
		return o, errors.New("-serve takes pulsar or geminga")
	case o.renew != "" && (*rowList == "" || *systemList != "" || filepath.Clean(o.renew) == filepath.Clean(o.out)):
		return o, errors.New("-renew needs -rows, all systems, and another file for -out")
	case *quick != "" && *rowList+*systemList != "":
		return o, errors.New("-quick goes with neither -rows nor -systems")
	case *quick != "":
		*rowList, *systemList, o.Rounds = *quick, geminga+","+geminga3, 1
	}
	o.everything = *rowList+*systemList == ""
	if o.systems, err = choose(systems(), (*system).key, *systemList); err != nil {
		return o, fmt.Errorf("-systems: %w", err)
	}
	if o.rows, err = choose(rows(), row.key, *rowList); err != nil {
		return o, fmt.Errorf("-rows: %w", err)
	}
	o.rows = slices.DeleteFunc(o.rows, func(r row) bool { return r.name == million && o.Million == 0 || len(o.systemsOf(r)) == 0 })
	for _, r := range o.rows {
		if r.peakOf != "" && slices.Contains(names(o.systems, (*system).key), pulsar) && !slices.Contains(names(o.rows, row.key), r.peakOf) {
			return o, fmt.Errorf("the row %s takes its rate from the row %s: add that to -rows", r.name, r.peakOf)
		}
	}
	if len(o.rows) == 0 {
		return o, errors.New("none of these rows has any of these systems")
	}
	return o, nil
}

func (o *options) systemsOf(r row) []*system {
	return slices.DeleteFunc(slices.Clone(o.systems), func(s *system) bool { return !slices.Contains(r.systems, s.name) })
}

func names[T any](all []T, name func(T) string) (listed []string) {
	for _, each := range all {
		listed = append(listed, name(each))
	}
	return listed
}

func choose[T any](all []T, name func(T) string, list string) ([]T, error) {
	if list == "" {
		return all, nil
	}
	known, wanted := names(all, name), strings.Split(list, ",")
	for _, each := range wanted {
		if !slices.Contains(known, each) {
			return nil, fmt.Errorf("%q is not one of %s", each, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(all, func(each T) bool { return !slices.Contains(wanted, name(each)) }), nil
}

func run(ctx context.Context, o options) (err error) {
	if o.render != "" {
		saved, err := loadResults(o.render)
		if err != nil {
			return err
		}
		return writePage(pagePath, saved)
	}
	if runtime.GOOS != "linux" {
		return errors.New("it reads /proc, so it needs Linux")
	}
	b, err := newBench(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	if o.serve != "" {
		return b.keepServing(ctx)
	}
	if err := b.measure(ctx); err != nil {
		return err
	}
	fmt.Print(b.results.targetTable(true), "\n", b.results.rowTables())
	if o.everything {
		err = writePage(pagePath, b.results)
	} else if o.renew != "" {
		err = renewPage(o.renew, b.results, names(o.rows, row.key))
	}
	if failed := len(b.results.Failures); failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d runs failed; the servers' logs are in %s", failed, b.logs))
	}
	return err
}
