package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"geminga/cmd/geminga/access"
	"geminga/impl/client"
	"geminga/sim/live"
	"geminga/sim/workload"
)

type checkFlags struct {
	check     live.Check
	url, out  string
	access    access.Flags
	json, log bool
}

func newCheckCommand() *cobra.Command {
	var f checkFlags
	command := &cobra.Command{
		Use:   "check --url pulsar://HOST:PORT --admin-url URL",
		Short: "Run the simulator's workloads against a live cluster, and check every guarantee",
		Long: "Each seed expands into clients that work for about half a minute, in namespaces that are removed afterwards.\n" +
			"The cluster may be hurt until --duration has passed, and must then make progress. It exits 1 if any seed fails.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	flags, c := command.Flags(), &f.check
	flags.StringVar(&f.url, "url", "", "service `URL`, which may name several brokers")
	flags.StringSliceVar(&c.AdminURLs, "admin-url", nil, "`URL` of the admin routes, or several with commas between")
	f.access.Register(flags)
	flags.StringVar(&c.Tenant, "tenant", "public", "make the namespaces in the tenant `NAME`")
	flags.DurationVar(&c.Duration, "duration", time.Minute, "start plans for this long")
	flags.Uint64Var(&c.First, "seed", 0, "start at the seed `N`, not at random; without --duration, run only that one")
	flags.StringVar(&c.Workload, "workload", "", "use the workload `NAME` for every seed: "+strings.Join(workload.Names(), ", "))
	flags.IntVar(&c.Jobs, "jobs", 4, "run `N` seeds at once")
	flags.DurationVar(&c.Patience, "patience", 3*time.Minute, "how long a plan may go on after its scripts and --duration have ended")
	flags.DurationVar(&c.ClockSkew, "clock-skew", time.Second, "the most by which a broker's clock may differ from this machine's")
	flags.StringVar(&f.out, "out", "check-failures", "save the plans and histories of failing seeds in `DIR`")
	flags.BoolVar(&f.json, "json", false, "print one JSON object per seed, and no summary")
	flags.BoolVar(&f.log, "log", false, "print the clients' logs, to standard error")
	return command
}

func (f *checkFlags) complete(command *cobra.Command) (err error) {
	c, changed := &f.check, command.Flags().Changed
	switch {
	case f.url == "" || len(c.AdminURLs) == 0:
		return usageErrorf("--url and --admin-url are required")
	case c.Jobs < 1 || c.Duration <= 0 || c.Patience <= 0:
		return usageErrorf("--jobs, --duration and --patience must be positive")
	case c.ClockSkew < 0:
		return usageErrorf("--clock-skew must not be negative")
	case !regexp.MustCompile(`^\w[-=:.\w]*$`).MatchString(c.Tenant):
		return usageErrorf("--tenant %q is not the name of a tenant", c.Tenant)
	case c.Workload != "" && !slices.Contains(workload.Names(), c.Workload):
		return usageErrorf("--workload %q is not one of %s", c.Workload, strings.Join(workload.Names(), ", "))
	case !changed("seed"):
		c.First = rand.Uint64N(1e12)
	case !changed("duration"):
		c.Duration = 0
	}
	for _, text := range c.AdminURLs {
		if u, err := url.Parse(text); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return usageErrorf("--admin-url %q is not a URL such as http://127.0.0.1:8080", text)
		}
	}
	service, err := client.ConfigFor(f.url)
	if err != nil {
		return usageErrorf("--url: %w", err)
	}
	c.Addresses, c.Secure = service.ServiceAddresses, service.Secure
	id, err := openAccess(f.access, c.Secure || slices.ContainsFunc(c.AdminURLs, func(u string) bool { return strings.HasPrefix(u, "https:") }))
	if err != nil {
		return err
	}
	c.Credentials, c.TLS = id.Credentials, id.TLS
	if c.Log = slog.New(slog.DiscardHandler); f.log {
		c.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return nil
}

func (f *checkFlags) run(command *cobra.Command) error {
	if err := f.complete(command); err != nil {
		return err
	}
	ctx, stop := untilSignal(command.Context())
	defer stop()
	reporter := newSimReporter(command, &simOutput{json: f.json})
	err := f.check.Run(ctx, func(o live.Outcome) error {
		if o.Result.OK {
			return reporter.add(o.Result, "")
		}
		return reporter.add(o.Result, f.evidence(o))
	})
	summary := &reporter.summary
	if !f.json && summary.Seeds() > 0 {
		_, failure := io.WriteString(reporter.stdout, summary.LiveText(time.Since(reporter.began)))
		err = errors.Join(err, failure)
	}
	if failed := len(summary.Failed); failed > 0 {
		err = errors.Join(fmt.Errorf("%d of %d seeds failed", failed, summary.Seeds()), err)
	}
	return err
}

// evidence saves what a failing seed did, since a real cluster may never do the same again.
func (f *checkFlags) evidence(o live.Outcome) string {
	text := fmt.Sprintf("Its clients run again, with other timing, if you give geminga check --seed %d --workload %s\n  ", o.Result.Seed, o.Result.Workload)
	base := filepath.Join(f.out, fmt.Sprintf("seed-%d", o.Result.Seed))
	if err := saveOutcome(base, o); err != nil {
		return text + fmt.Sprintf("(the plan and the history were not saved: %v)", err)
	}
	return text + "The plan is in " + base + ".json, and all that the clients saw in " + base + ".history"
}

func saveOutcome(base string, o live.Outcome) error {
	plan, err := json.MarshalIndent(o.Plan, "", "  ")
	if err != nil {
		return err
	}
	var history []byte
	if o.History != nil {
		history = []byte(o.History.Text())
	}
	if err := os.MkdirAll(filepath.Dir(base), 0o755); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(base+".json", plan, 0o644), os.WriteFile(base+".history", history, 0o644))
}
