package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"geminga/sim"
)

const (
	simDefaultSeeds    = "1..50"
	simReproduce       = "Reproduce it (add --log or --history to see more):\n  "
	seedTimeoutDefault = 2 * time.Minute
	repeatEveryDefault = 50
	// failuresShrunkMax keeps a campaign in which everything fails from spending hours on it.
	failuresShrunkMax = 3
)

// simOutput is the flags that a campaign and a replay share.
type simOutput struct {
	json, log, history bool
	filter             sim.LogFilter
	html               string
}

func (o *simOutput) register(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&o.json, "json", false, "print one JSON object per seed, and no summary")
	flags.BoolVar(&o.log, "log", false, "print node logs, faults and marks in simulated time, to standard error")
	flags.BoolVar(&o.history, "history", false, "print all that the clients saw, to standard error")
	flags.StringVar(&o.html, "html", "", "draw the run of --seed, or of the plan, as a timeline in `FILE`")
	flags.StringSliceVar(&o.filter.Nodes, "node", nil, "print the log of the machines `NAME,...` only, such as broker-1 or metadata")
	flags.StringVar(&o.filter.Text, "topic", "", "print only the log lines that name the topic `NAME`")
	flags.DurationVar(&o.filter.From, "from", 0, "print the log from this simulated time on, such as 8.3s")
	flags.DurationVar(&o.filter.Until, "until", 0, "print the log up to this simulated time")
}

func (o *simOutput) runOptions(stderr io.Writer) (options sim.RunOptions, err error) {
	f := &o.filter
	if f.From < 0 || f.Until < 0 || f.Until > 0 && f.Until < f.From {
		return options, usageErrorf("--from %v and --until %v are not a stretch of the run", f.From, f.Until)
	}
	if o.log || len(f.Nodes) > 0 || f.Text != "" || f.From > 0 || f.Until > 0 {
		f.To, options.Log = stderr, f
	}
	if o.history {
		options.History = stderr
	}
	return options, nil
}

type simFlags struct {
	simOutput
	campaign     sim.Campaign
	seed         uint64
	seeds        string
	out          string
	printPlan    bool
	shard, junit string
	shrinkTime   time.Duration
	shrunk       int
	everyMark    bool
}

func newSimCommand() *cobra.Command {
	var f simFlags
	command := &cobra.Command{
		Use:   "sim",
		Short: "Run simulated clusters under faults, and check every guarantee",
		Long: "Each seed expands into a cluster, its clients and a schedule of faults, and always runs the same way.\n" +
			"With no flags it runs seeds " + simDefaultSeeds + ". It exits 1 if any seed fails.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	flags := command.Flags()
	flags.Uint64Var(&f.seed, "seed", 0, "run the one seed `N`")
	flags.StringVar(&f.seeds, "seeds", simDefaultSeeds, "run the seeds `FIRST..LAST`")
	flags.DurationVar(&f.campaign.Duration, "duration", 0, "run seeds from a random start for this long, such as 10m")
	flags.StringVar(&f.campaign.Workload, "workload", "", "use the workload `NAME` for every seed: "+strings.Join(sim.WorkloadNames(), ", "))
	flags.IntVar(&f.campaign.Jobs, "jobs", runtime.GOMAXPROCS(0), "run `N` seeds at once")
	flags.StringVar(&f.out, "out", "sim-failures", "save the plans of failing seeds in `DIR`")
	flags.BoolVar(&f.printPlan, "plan", false, "print the plan of --seed, and do not run it")
	flags.StringVar(&f.shard, "shard", "1/1", "run only part `I/N` of the seeds, for a CI matrix")
	flags.StringVar(&f.junit, "junit", "", "also write the results as JUnit XML to `FILE`")
	flags.DurationVar(&f.shrinkTime, "shrink-time", shrinkTimeDefault, "shrink each of the first three failures for up to this long; 0 for not at all")
	flags.DurationVar(&f.campaign.SeedTimeout, "seed-timeout", seedTimeoutDefault, "report a seed as hung after this wall time; 0 for never")
	flags.Uint64Var(&f.campaign.RepeatEvery, "repeat-every", repeatEveryDefault, "run one in `N` seeds twice, to check that it runs the same way; 0 for none")
	flags.BoolVar(&f.everyMark, "every-mark", false, "fail unless the campaign reaches every mark")
	f.register(command)
	command.MarkFlagsMutuallyExclusive("seed", "seeds", "duration")
	command.AddCommand(newSimReplayCommand(), newSimShrinkCommand())
	return command
}

func (f *simFlags) run(command *cobra.Command) error {
	if err := f.completeCampaign(command); err != nil {
		return err
	}
	if f.printPlan {
		plan, err := sim.NewPlan(f.seed, f.campaign.Workload)
		if err != nil {
			return err
		}
		return writePlan(command.OutOrStdout(), plan)
	}
	if f.junit != "" { // So that a bad path fails at once, and an older file cannot pass for this run's.
		if err := os.WriteFile(f.junit, nil, 0o644); err != nil {
			return err
		}
	}
	defer sim.RelaxCollector()()
	ctx, stop := untilSignal(command.Context())
	defer stop()
	reporter := newSimReporter(command, &f.simOutput)
	err := f.campaign.Run(ctx, func(plan sim.Plan, result sim.Result) error {
		if err := saveHTML(f.html, plan); err != nil {
			return err
		}
		if result.OK {
			return reporter.add(result, "")
		}
		return reporter.add(result, simReproduce+f.reproduction(ctx, plan, result))
	})
	if err == nil && f.junit != "" {
		err = reporter.saveJUnit(f.junit)
	}
	if err == nil {
		err = reporter.finish()
	}
	if err == nil && ctx.Err() != nil {
		return fmt.Errorf("interrupted after %d seeds", reporter.summary.Seeds())
	}
	if missed := len(reporter.summary.NeverReached()); err == nil && f.everyMark && missed > 0 {
		return fmt.Errorf("%d marks were never reached", missed)
	}
	return err
}

func (f *simFlags) completeCampaign(command *cobra.Command) (err error) {
	c, changed := &f.campaign, command.Flags().Changed
	if c.Shard, c.Shards, err = parseShard(f.shard); err != nil {
		return err
	}
	switch {
	case c.Jobs < 1:
		return usageErrorf("--jobs must be at least 1")
	case c.SeedTimeout < 0 || f.shrinkTime < 0:
		return usageErrorf("--seed-timeout and --shrink-time cannot be negative")
	case c.Workload != "" && !slices.Contains(sim.WorkloadNames(), c.Workload):
		return usageErrorf("--workload %q is not one of %s", c.Workload, strings.Join(sim.WorkloadNames(), ", "))
	case f.printPlan && !changed("seed"):
		return usageErrorf("--plan needs --seed")
	case f.html != "" && !changed("seed"):
		return usageErrorf("--html needs --seed")
	case changed("duration") && c.Duration <= 0:
		return usageErrorf("--duration must be positive")
	case changed("duration"):
		c.First, c.Last = rand.Uint64N(1e12), math.MaxUint64
	case changed("seed"):
		c.First, c.Last = f.seed, f.seed
	default:
		if c.First, c.Last, err = parseSeedRange(f.seeds); err != nil {
			return err
		}
	}
	// A job that runs nothing must not look like one that passed.
	if skipped := (c.Shard + c.Shards - c.First%c.Shards) % c.Shards; skipped > c.Last-c.First {
		return usageErrorf("--shard %s has none of the seeds %d..%d", f.shard, c.First, c.Last)
	}
	if c.Options, err = f.runOptions(command.ErrOrStderr()); c.Options.Log != nil || f.history {
		c.Jobs = 1
	}
	return err
}

func parseSeedRange(text string) (first, last uint64, err error) {
	firstText, lastText, _ := strings.Cut(text, "..")
	first, firstErr := strconv.ParseUint(firstText, 10, 64)
	last, lastErr := strconv.ParseUint(lastText, 10, 64)
	if firstErr != nil || lastErr != nil || first > last {
		return 0, 0, usageErrorf("--seeds %q is not a rising range such as 1..100", text)
	}
	return first, last, nil
}

func parseShard(text string) (remainder, shards uint64, err error) {
	indexText, shardsText, _ := strings.Cut(text, "/")
	index, indexErr := strconv.ParseUint(indexText, 10, 16)
	shards, shardsErr := strconv.ParseUint(shardsText, 10, 16)
	if indexErr != nil || shardsErr != nil || index < 1 || index > shards {
		return 0, 0, usageErrorf("--shard %q is not a part such as 1/4", text)
	}
	return index % shards, shards, nil
}

// reproduction saves a failing plan, and returns the commands that run it again.
func (f *simFlags) reproduction(ctx context.Context, plan sim.Plan, result sim.Result) string {
	again, name := fmt.Sprintf("geminga sim --seed %d", plan.Seed), fmt.Sprintf("seed-%d", plan.Seed)
	if f.campaign.Workload != "" {
		again, name = again+" --workload "+f.campaign.Workload, name+"-"+f.campaign.Workload
	}
	if result.Failures[0].Guarantee == sim.FailedNondeterministic { // One run of its plan would pass.
		return again + " --repeat-every 1"
	}
	path, err := savePlan(f.out, name+".json", plan)
	if err != nil {
		return fmt.Sprintf("%s\n  (the plan was not saved: %v)", again, err)
	}
	again += "\n  " + replayCommand(path)
	if result.Failures[0].Guarantee == sim.FailedHung {
		return again
	}
	if f.shrinkTime > 0 && f.shrunk < failuresShrunkMax {
		f.shrunk++
		return again + shrinkAfterFailure(ctx, plan, f.shrinkTime, path)
	}
	return again + htmlBeside(path, plan)
}

func newSimReplayCommand() *cobra.Command {
	var output simOutput
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "replay PLAN",
		Short: "Run a saved, and perhaps edited, plan",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options, err := output.runOptions(command.ErrOrStderr())
			if err != nil {
				return err
			}
			plan, err := loadPlan(args[0])
			if err != nil {
				return err
			}
			reporter, run := newSimReporter(command, &output), sim.Runner(sim.Replay)
			if timeout > 0 {
				run = run.Within(timeout)
			}
			result, err := run(plan, options)
			if err == nil {
				err = reporter.add(result, simReproduce+replayCommand(args[0]))
			}
			if err == nil {
				err = saveHTML(output.html, plan)
			}
			if err != nil {
				return err
			}
			return reporter.finish()
		},
	}
	output.register(command)
	command.Flags().DurationVar(&timeout, "seed-timeout", seedTimeoutDefault, "report the run as hung after this wall time; 0 for never")
	return command
}

func newSimReporter(command *cobra.Command, output *simOutput) *simReporter {
	return &simReporter{stdout: command.OutOrStdout(), stderr: command.ErrOrStderr(), json: output.json, log: &output.filter, began: time.Now()}
}
