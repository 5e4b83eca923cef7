//go:build interop

package interop

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pontoon/internal/testcluster"
)

func golang(ctx context.Context, _ *testing.T, source string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "go", append([]string{"run", source}, args...)...)
}

// TestSnippetsInTheDocs changes nothing in them but the ports.
func TestSnippetsInTheDocs(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/clients.md")
	must(t, err)
	c := testcluster.Start(t, testcluster.Config{})
	nodes := c.Nodes()
	ports := strings.NewReplacer("5672", port(nodes[0]), "5673", port(nodes[1]), "5674", port(nodes[2]))
	for _, snippet := range []struct {
		name, fence, file string
		run               language
	}{
		{"Go", "go", "hello.go", golang},
		{"Java", "java", "Hello.java", java},
		{"Python", "python", "hello.py", python},
		{"Node.js", "js", "hello.js", nodeJS},
	} {
		t.Run(snippet.name, func(t *testing.T) {
			code := regexp.MustCompile("(?s)```" + snippet.fence + "\n(.*?)```").FindSubmatch(page)
			if code == nil {
				t.Fatal("the page has no such snippet")
			}
			source := filepath.Join(t.TempDir(), snippet.file)
			must(t, os.WriteFile(source, []byte(ports.Replace(string(code[1]))), 0o644))
			snippet.run(t.Context(), t, source) // installing does not count against the program's time
			cmd := snippet.run(testcluster.Context(t), t, source)
			cmd.Stderr = t.Output()
			out, err := cmd.Output()
			if want := "hello from " + snippet.name + "\n"; err != nil || string(out) != want {
				t.Errorf("printed %q (%v), want %q", out, err, want)
			}
			q, err := c.API().Queue(t.Context(), "greetings")
			if err != nil || q.Ready+q.InFlight != 0 {
				t.Errorf("the snippet leaves %d messages behind (%v)", q.Ready+q.InFlight, err)
			}
		})
	}
}
