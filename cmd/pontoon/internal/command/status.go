package command

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"pontoon/cmd/pontoon/internal/screen"
	"pontoon/internal/api"
)

// clusterStatus is what status prints.
type clusterStatus struct {
	api.Cluster
	Queues    int `json:"queues"`
	Messages  int `json:"messages"`
	Consumers int `json:"consumers"`
	// Degraded queues work, but have a replica that is down or behind.
	Degraded []string `json:"degraded"`
	// Unavailable queues have no leader that answers.
	Unavailable []string `json:"unavailable"`
	// Error says why the queues could not be looked at.
	Error string `json:"error,omitempty"`
}

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes, and sum up the queues",
		Long: `Show the nodes, and sum up the queues.

It fails if the cluster has no majority or a queue has no leader. A node that is
down is shown, but is no failure while the others serve.`,
		Example: `  pontoon status
  pontoon status --api http://mq1:8161,http://mq2:8161 --json`,
	}
	return overHTTP(cmd, func(ctx context.Context, client *api.Client, _ []string) error {
		members, err := client.Cluster(ctx)
		if err != nil {
			return err
		}
		queues, failure := client.Queues(ctx)
		s := summarize(members, queues)
		if failure != nil {
			s.Error = failure.Error()
		} else if len(s.Unavailable) > 0 {
			failure = fmt.Errorf("no leader answers for %s", few(s.Unavailable))
		}
		if err := a.print(s, func() error { return a.printStatus(s) }); err != nil {
			return err
		}
		return failure
	})
}

func summarize(members api.Cluster, queues []api.Queue) clusterStatus {
	s := clusterStatus{Cluster: members, Queues: len(queues), Degraded: []string{}, Unavailable: []string{}}
	for _, q := range queues {
		s.Messages += q.Messages()
		s.Consumers += q.Consumers
		if q.Error != "" {
			s.Unavailable = append(s.Unavailable, q.Name)
		} else if q.Degraded() {
			s.Degraded = append(s.Degraded, q.Name)
		}
	}
	return s
}

func (a *app) printStatus(s clusterStatus) error {
	if s.ID == "" {
		fmt.Fprintln(a.out, "This node is not in a cluster yet.")
		return nil
	}
	fmt.Fprintf(a.out, "Cluster %s\n\n", screen.Line(s.ID))
	if err := a.printNodes(s.Nodes); err != nil || s.Error != "" {
		return err
	}
	fmt.Fprintf(a.out, "\n%s, %s, %s.\n", screen.Count(s.Queues, "queue"), screen.Count(s.Messages, "message"), screen.Count(s.Consumers, "consumer"))
	if len(s.Degraded) > 0 {
		fmt.Fprintf(a.out, "A replica is down or behind for %s.\n", screen.Line(few(s.Degraded)))
	}
	return nil
}

// few names the first of many.
func few(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func (a *app) ready() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ready",
		Short: "Exit with status 0 if a node is ready, as a health check does",
		Example: `  pontoon ready
  pontoon ready --api http://mq1:8161 --wait 30s`,
	}
	wait := cmd.Flags().Duration("wait", 0, "keep asking for this long")
	return overHTTP(cmd, func(ctx context.Context, client *api.Client, _ []string) error {
		deadline := time.Now().Add(*wait)
		for err := client.Ready(ctx); err != nil; err = client.Ready(ctx) {
			if time.Now().After(deadline) || sleep(ctx, pollInterval) != nil {
				return err
			}
		}
		return a.report(map[string]bool{"ready": true}, "ready")
	})
}
