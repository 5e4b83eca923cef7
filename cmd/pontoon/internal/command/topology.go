package command

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"pontoon/cmd/pontoon/internal/screen"
	"pontoon/internal/api"
	"pontoon/internal/topology"
	"pontoon/internal/topology/topofile"
	"pontoon/routing"
)

// appliedFile is what apply --json prints.
type appliedFile struct {
	api.Applied
	Notes    []topofile.Note `json:"notes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}

func (a *app) apply() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Apply a topology: Pontoon's YAML, Artemis's broker.xml or Classic's activemq.xml",
		Long: `Apply a topology: Pontoon's YAML, Artemis's broker.xml or Classic's activemq.xml.

It adds and updates, all or nothing, and what the file leaves out stays as it is. For
XML, a table says what was carried over, what is not needed and what is not supported.
Variables and includes in the file are resolved here, not on the node.`,
		Example: `  pontoon apply topology.yaml
  pontoon apply broker.xml --dry-run
  pontoon apply topology.yaml --prune`,
	}
	var o api.ApplyOptions
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "only show the difference")
	cmd.Flags().BoolVar(&o.Prune, "prune", false, "also remove what earlier files declared and this one lacks, but no queue that holds messages")
	return overHTTP(a.destructive(cmd), func(ctx context.Context, client *api.Client, args []string) error {
		file, err := topofile.Load(args[0], topofile.Options{CheckFilter: routing.CheckSelector, LookupEnv: os.LookupEnv})
		if err != nil {
			return err
		}
		for _, warning := range file.Warnings {
			a.note("warning: %s", warning)
		}
		if report := file.Report(); report != "" && !a.json {
			fmt.Fprintln(a.out, screen.Text(report))
		}
		if o.Prune && !o.DryRun {
			if err := a.confirmPrune(ctx, client, file); err != nil {
				return err
			}
		}
		applied, err := client.Apply(ctx, &file.Topology, o)
		if err != nil {
			return file.Locate(err)
		}
		return a.print(appliedFile{applied, file.Notes, file.Warnings}, func() error { return a.printChanges(applied) })
	})
}

func (a *app) confirmPrune(ctx context.Context, client *api.Client, file *topofile.File) error {
	preview, err := client.Apply(ctx, &file.Topology, api.ApplyOptions{DryRun: true, Prune: true})
	if err != nil {
		return file.Locate(err)
	}
	var doomed []string
	for _, c := range preview.Changes {
		if topology.Action(c.Action) == topology.Remove {
			doomed = append(doomed, c.Kind+" "+c.Name)
		}
	}
	if len(doomed) == 0 {
		return nil
	}
	return a.confirm(ctx, "delete %s", few(doomed))
}

func (a *app) printChanges(applied api.Applied) error {
	if len(applied.Changes) > 0 {
		table := screen.NewTable(a.out, "ACTION", "KIND", "NAME", "DETAIL")
		for _, c := range applied.Changes {
			table.Row(c.Action, c.Kind, c.Name, c.Detail)
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	changes := len(slices.DeleteFunc(slices.Clone(applied.Changes), func(c api.Change) bool { return topology.Action(c.Action) == topology.Keep }))
	switch {
	case changes == 0:
		return a.report(nil, "There is nothing to change.")
	case applied.DryRun:
		return a.report(nil, "This was a dry run; applying would make %s.", screen.Count(changes, "change"))
	}
	return a.report(nil, "Made %s.", screen.Count(changes, "change"))
}

func (a *app) export() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print the cluster's topology, as YAML that apply takes",
		Example: "  pontoon export > topology.yaml",
	}
	return overHTTP(cmd, func(ctx context.Context, client *api.Client, _ []string) error {
		t, err := client.Export(ctx)
		if err != nil {
			return err
		}
		return a.print(t, func() error {
			yaml := string(topofile.WriteYAML(*t))
			if screen.IsTerminal(a.out) {
				yaml = screen.Text(yaml)
			}
			_, err := fmt.Fprint(a.out, yaml)
			return err
		})
	})
}
