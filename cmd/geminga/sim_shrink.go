package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"geminga/sim"
	"geminga/sim/shrink"
)

const shrinkTimeDefault = time.Minute

func newSimShrinkCommand() *cobra.Command {
	var out string
	var limit time.Duration
	command := &cobra.Command{
		Use:   "shrink PLAN",
		Short: "Make a failing plan small, while the same guarantee still fails",
		Long:  "It stops when nothing more can go, when its time is up or on Ctrl-C, and saves the smallest plan so far.",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if limit <= 0 {
				return usageErrorf("--shrink-time must be positive")
			}
			plan, err := loadPlan(args[0])
			if err != nil {
				return err
			}
			if out == "" {
				out = shrunkPath(args[0])
			}
			defer sim.RelaxCollector()()
			ctx, stop := untilSignal(command.Context())
			defer stop()
			shrunk, err := shrinkAndSave(ctx, plan, limit, out)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "before  %v\nafter   %v\nruns    %d\n\n%s",
				shrink.SizeOf(plan), shrink.SizeOf(shrunk.Plan), shrunk.Runs, failureReport(shrunk.Result, simReproduce+replayCommand(out)+htmlBeside(out, shrunk.Plan)))
			return err
		},
	}
	command.Flags().StringVar(&out, "out", "", "save the smaller plan as `FILE` (default: beside PLAN, ending in .shrunk.json)")
	command.Flags().DurationVar(&limit, "shrink-time", shrinkTimeDefault, "stop after this long")
	return command
}

func shrunkPath(path string) string { return strings.TrimSuffix(path, ".json") + ".shrunk.json" }

func shrinkAndSave(ctx context.Context, plan sim.Plan, limit time.Duration, path string) (shrink.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	shrunk, err := shrink.Plan(ctx, plan, sim.Runner(sim.TimedRun).Within(seedTimeoutDefault))
	if err == nil {
		_, err = savePlan(filepath.Dir(path), filepath.Base(path), shrunk.Plan)
	}
	return shrunk, err
}

// shrinkAfterFailure draws the smallest plan that it has, and returns lines to add to the failure's report.
func shrinkAfterFailure(ctx context.Context, plan sim.Plan, limit time.Duration, savedAt string) string {
	path := shrunkPath(savedAt)
	switch shrunk, err := shrinkAndSave(ctx, plan, limit, path); {
	case errors.Is(err, shrink.ErrPasses):
		return htmlBeside(savedAt, plan)
	case err != nil:
		return fmt.Sprintf("\n  (the plan was not shrunk: %v)", err) + htmlBeside(savedAt, plan)
	default:
		return fmt.Sprintf("\n  %s   # shrunk to %v", replayCommand(path), shrink.SizeOf(shrunk.Plan)) + htmlBeside(path, shrunk.Plan)
	}
}

func loadPlan(path string) (sim.Plan, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return sim.Plan{}, err
	}
	plan, err := sim.ParsePlan(data)
	if err != nil {
		return plan, fmt.Errorf("%s: %w", path, err)
	}
	return plan, nil
}
