package command

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"pontoon/cmd/pontoon/internal/drill"
	"pontoon/internal/api"
	"pontoon/internal/localcluster"
)

type drillFlags struct {
	drill.Config
	nodes            int
	failureTimeout   time.Duration
	url, api, report string
	login            *login
}

func (a *app) drill() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drill",
		Short: "Break a cluster under load, and check that its promises hold",
		Long: `Break a cluster under load, and check that its promises hold.

The drill starts a throwaway cluster of real processes and sends numbered messages
through every node, while it kills, pauses, restarts, wipes and partitions them. It
exits with status 0 only if nothing was lost, invented, reordered or wrongly repeated.

With --url it breaks nothing: it loads and checks any AMQP 1.0 cluster while you do.
Ctrl-C ends a drill early, with a verdict.`,
		Example: `  pontoon drill
  pontoon drill --faults 100 --seed 42 --report drill.html
  pontoon drill --kinds kill,pause --duration 20s --json
  pontoon drill --url amqp://127.0.0.1:5672,amqp://127.0.0.1:5673,amqp://127.0.0.1:5674`,
		Args: asUsed,
	}
	d, f := new(drillFlags), cmd.Flags()
	f.DurationVar(&d.Duration, "duration", time.Minute, "end after this long; no limit if only --faults is given")
	f.IntVar(&d.Faults, "faults", 0, "end after this many faults")
	f.Uint64Var(&d.Seed, "seed", 0, "draw the faults from this `number` (default: random)")
	f.StringSliceVar(&d.Kinds, "kinds", drill.FaultKinds(), "the `kinds` of fault")
	f.StringSliceVar(&d.Workloads, "workloads", drill.Workloads(), "the `patterns` of traffic; with --url, "+strings.Join(drill.PlainWorkloads(), ",")+" unless given")
	f.IntVar(&d.nodes, "nodes", 3, "the size of the throwaway cluster")
	f.DurationVar(&d.failureTimeout, "failure-timeout", 0, "give its nodes this --failure-timeout, on a busy machine (default: that of serve)")
	f.IntVar(&d.Rate, "rate", 1000, "messages sent per second, in all")
	f.IntVar(&d.Size, "size", 256, "the `bytes` in each message body")
	f.StringVar(&d.Prefix, "prefix", "drill", "the `text` that the drill's addresses are named after")
	f.StringVar(&d.report, "report", "", "write a timeline of throughput and faults to this HTML `file`")
	// No variables stand in for these two: a drill must never find a real cluster by accident.
	f.StringVar(&d.url, "url", "", "load the cluster at these AMQP `URLs`, and inject no faults")
	f.StringVar(&d.api, "api", "", "with --url, compare replicas at the end through these HTTP `URLs`")
	d.login = addLogin(cmd)
	for _, faultFlag := range []string{"faults", "seed", "kinds", "nodes", "failure-timeout"} {
		cmd.MarkFlagsMutuallyExclusive("url", faultFlag)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !f.Changed("seed") && d.url == "" {
			d.Seed = uint64(rand.Uint32())
		}
		if d.url != "" && !f.Changed("workloads") {
			d.Workloads = drill.PlainWorkloads()
		}
		if d.Faults > 0 && !f.Changed("duration") {
			d.Duration = 0
		}
		return a.runDrill(cmd.Context(), d)
	}
	return cmd
}

func (a *app) runDrill(ctx context.Context, d *drillFlags) error {
	switch err := d.Validate(); {
	case err != nil:
		return usageError{err}
	case d.nodes < 3 || d.nodes > 9:
		return misuse("--nodes must be from 3 to 9")
	case d.failureTimeout < 0:
		return misuse("--failure-timeout cannot be negative")
	case d.Size > maxBodyBytes:
		return misuse("--size must be at most %d", maxBodyBytes)
	case d.api != "" && d.url == "":
		return misuse("--api needs --url")
	}
	var page *os.File
	if d.report != "" { // fail now, not after an hour
		var err error
		if page, err = os.Create(d.report); err != nil {
			return err
		}
		defer page.Close()
	}
	d.Narration = a.err
	run := a.drillLocal
	if d.url != "" {
		run = drillRemote
	}
	report, err := run(ctx, d)
	if err != nil {
		return err
	}
	err = a.print(report, func() error { return report.WriteText(a.out) })
	if page != nil {
		err = errors.Join(err, report.WriteHTML(page), page.Close())
	}
	if !report.Passed {
		err = errors.Join(err, errors.New("the drill failed"))
	}
	return err
}

func (a *app) drillLocal(ctx context.Context, d *drillFlags) (*drill.Report, error) {
	dir, err := os.MkdirTemp("", "pontoon-drill-")
	if err != nil {
		return nil, err
	}
	a.note("Starting %d nodes. The seed is %d; --seed %[2]d repeats these faults.", d.nodes, d.Seed)
	var report *drill.Report
	c, err := startLocal(ctx, localcluster.Config{
		Dir: dir, Nodes: d.nodes, AllowFaults: true, Args: []string{"--failure-timeout", d.failureTimeout.String()},
	})
	if err == nil {
		report, err = drill.Break(ctx, d.Config, c)
		c.Close()
	}
	if err == nil && report.Passed {
		return report, os.RemoveAll(dir)
	}
	if err == nil {
		if err := report.SaveHistory(filepath.Join(dir, "history.json")); err != nil {
			a.note("%v", err)
		}
	}
	a.note("The nodes' logs and data are kept in %s.", dir)
	return report, err
}

func drillRemote(ctx context.Context, d *drillFlags) (*drill.Report, error) {
	brokers, err := d.login.brokers(d.url)
	if err != nil {
		return nil, err
	}
	var client *api.Client
	if d.api != "" {
		if client, err = d.login.client(d.api); err != nil {
			return nil, err
		}
	}
	return drill.Watch(ctx, d.Config, brokers, client)
}
