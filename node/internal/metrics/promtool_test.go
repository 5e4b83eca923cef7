//go:build interop

package metrics_test

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestPromtoolAcceptsMetricsAndRules(t *testing.T) {
	scraped := scrapeBusyNode(t)
	for _, args := range []string{"check metrics", "check rules ../../../docs/alerts.yml", "test rules testdata/alerts_test.yml"} {
		cmd := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("PROMTOOL"), "promtool"), strings.Fields(args)...)
		cmd.Stdin = strings.NewReader(scraped)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}
