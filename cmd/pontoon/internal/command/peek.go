package command

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"pontoon/cmd/pontoon/internal/screen"
	"pontoon/internal/api"
)

func (a *app) queuePeek() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "peek NAME",
		Short: "Show a queue's first waiting messages, and leave them there",
		Long: `Show a queue's first waiting messages, and leave them there.

Messages that a consumer holds, or that are not due yet, are not shown.`,
		Example: `  pontoon queue peek DLQ
  pontoon queue peek jobs --count 1 --full --selector "region = 'EU'"`,
	}
	count := cmd.Flags().IntP("count", "n", 10, "show at most this many")
	selector := cmd.Flags().String("selector", "", "show only what this JMS `selector` matches")
	bodyBytes := cmd.Flags().Int("body-bytes", 4096, "fetch at most this much of each body")
	full := cmd.Flags().Bool("full", false, "show every field and the whole fetched body, not one line for each message")
	return overHTTP(cmd, func(ctx context.Context, client *api.Client, args []string) error {
		found, err := client.Peek(ctx, args[0], *selector, *count, *bodyBytes)
		if err != nil {
			return err
		}
		if found.More {
			defer a.note("There are more; use --count or --selector to see them.")
		}
		return a.print(found, func() error {
			if *full {
				return a.printInFull(found.Messages)
			}
			table := screen.NewTable(a.out, "ID", "SIZE", "DELIVERIES", "ORIGIN", "BODY")
			for _, m := range found.Messages {
				table.Row(m.ID, screen.Size(int64(m.Size)), m.DeliveryCount, m.Origin, glimpse(m))
			}
			return table.Flush()
		})
	})
}

func glimpse(m api.Message) string {
	const width = 60
	if m.Encoding == api.EncodingBase64 {
		return "(binary)"
	}
	start := fmt.Sprintf("%.*s", width, m.Body)
	if m.Truncated || start != m.Body {
		start += "…"
	}
	return start
}

func (a *app) printInFull(messages []api.Message) error {
	for _, m := range messages {
		fmt.Fprintf(a.out, "Message %d: %s, priority %d, delivery count %d\n", m.ID, screen.Size(int64(m.Size)), m.Priority, m.DeliveryCount)
		table := screen.NewTable(a.out)
		list := func(kind string, values map[string]any) {
			for _, key := range slices.Sorted(maps.Keys(values)) {
				table.Row("  "+kind, key, values[key])
			}
		}
		list("field", m.Fields)
		list("property", m.Properties)
		list("annotation", m.Annotations)
		if err := table.Flush(); err != nil {
			return err
		}
		form := m.Encoding
		if m.Truncated {
			form += ", cut short"
		}
		// The indent keeps a body from passing itself off as the next message.
		fmt.Fprintf(a.out, "  body (%s)\n    %s\n\n", screen.Line(form), strings.ReplaceAll(screen.Text(m.Body), "\n", "\n    "))
	}
	return nil
}
