//go:build interop

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pontoon/internal/testcluster"
)

const repository = "../.."

// service is what Compose's config command makes of one service.
type service struct {
	Hostname    string
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Target string }
}

// TestCompose does by hand what a container engine would do with the Dockerfile
// and the Compose file: each service gets a root directory with only the binary
// and its volume, a network namespace, a host name and the image's user.
func TestCompose(t *testing.T) {
	var project struct{ Services map[string]service }
	compose := exec.Command(cmp.Or(os.Getenv("DOCKER_COMPOSE"), "docker-compose"), "config", "--format", "json")
	compose.Dir, compose.Env = repository, []string{"HOME=" + t.TempDir()}
	if err := json.Unmarshal([]byte(output(t, compose)), &project); err != nil || len(project.Services) != 3 {
		t.Fatalf("%d services, %v", len(project.Services), err)
	}
	for name, s := range project.Services {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
	}
	nodes := makeContainers(t, buildImage(t), project.Services)
	for _, n := range nodes {
		n.up()
	}
	waitHealthy(t, nodes...)

	const subscription = "Consumer.billing.VirtualTopic.Orders"
	nodes[1].exec("/pontoon", "receive", subscription, "--count", "0")
	nodes[0].exec("/pontoon", "send", "VirtualTopic.Orders", "order {n}", "--count", "100")
	nodes[1].stop(syscall.SIGKILL)
	got := nodes[2].exec("/pontoon", "receive", subscription, "--count", "50")

	// As after "docker compose down" and "up": the volumes are all that is left.
	for _, n := range []*container{nodes[0], nodes[2]} {
		mustEqual(t, n.stop(syscall.SIGTERM), 0)
	}
	for _, n := range nodes {
		n.up()
	}
	waitHealthy(t, nodes...)
	got += nodes[0].exec("/pontoon", "receive", subscription, "--count", "50", "--url", "amqp://node2:5672")
	mustEqual(t, got, numbered(100))
	mustHave(t, nodes[0].exec("/pontoon", "status"), "node1", "node2", "node3")
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var errOut strings.Builder
	cmd.Stderr = &errOut
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &errOut)
	}
	return string(out)
}

// image is what the Dockerfile describes.
type image struct {
	built           string // the builder's /out
	copies          [][]string
	user            string
	env, entrypoint []string
}

// buildImage runs the Dockerfile's build command, and reads its last stage.
func buildImage(t *testing.T) image {
	text, err := os.ReadFile(filepath.Join(repository, "Dockerfile"))
	if err != nil {
		t.Fatal(err)
	}
	builder, final, ok := strings.Cut(strings.ReplaceAll(string(text), "\\\n", ""), "FROM scratch\n")
	if !ok {
		t.Fatal("the image is not built on scratch")
	}
	instructions := func(stage, name string) (args []string) {
		for _, match := range regexp.MustCompile(`(?m)^`+name+` (.*)$`).FindAllStringSubmatch(stage, -1) {
			args = append(args, match[1])
		}
		return args
	}
	img := image{
		built: t.TempDir(),
		user:  strings.Join(instructions(final, "USER"), ""),
		env:   strings.Fields(strings.Join(instructions(final, "ENV"), " ")),
	}
	if uid, _, _ := strings.Cut(img.user, ":"); uid == "" || uid == "0" || uid == "root" {
		t.Fatalf("the image's user is %q", img.user)
	}
	if err := json.Unmarshal([]byte(strings.Join(instructions(final, "ENTRYPOINT"), "")), &img.entrypoint); err != nil {
		t.Fatal(err)
	}
	for _, args := range instructions(final, "COPY") {
		img.copies = append(img.copies, strings.Fields(strings.ReplaceAll(args, "/out", img.built)))
	}
	for _, script := range instructions(builder, "RUN") {
		run := exec.Command("sh", "-ec", strings.ReplaceAll(script, "/out", img.built))
		run.Dir = repository
		output(t, run)
	}
	return img
}

// unpack carries out the image's COPY instructions.
func (img image) unpack(t *testing.T, root string) {
	for _, args := range img.copies {
		from, to := args[len(args)-2], filepath.Join(root, args[len(args)-1])
		output(t, exec.Command("cp", "-a", from, to))
		for _, arg := range args {
			if owner, ok := strings.CutPrefix(arg, "--chown="); ok {
				output(t, exec.Command("chown", "-R", owner, to))
			}
		}
	}
}

type container struct {
	service
	t               *testing.T
	image           image
	root, namespace string
	main            *exec.Cmd
}

// makeContainers joins one namespace for each service to a bridge in a namespace of its own.
func makeContainers(t *testing.T, img image, services map[string]service) (nodes []*container) {
	ip := func(format string, args ...any) {
		output(t, exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...))
	}
	namespace := func(name string) string {
		name = fmt.Sprintf("pontoon-compose-%d-%s", os.Getpid(), name)
		ip("netns add %s", name)
		t.Cleanup(func() { ip("netns delete %s", name) })
		return name
	}
	bridge := namespace("bridge")
	ip("-n %s link add name br0 up type bridge", bridge)
	names, hosts := slices.Sorted(maps.Keys(services)), "127.0.0.1 localhost\n"
	for i, name := range names {
		hosts += fmt.Sprintf("172.30.0.%d %s\n", i+2, name)
	}
	for i, name := range names {
		c := &container{service: services[name], t: t, image: img, root: t.TempDir(), namespace: namespace(name)}
		ip("-n %s link add name veth%d master br0 up type veth peer name eth0 netns %s", bridge, i, c.namespace)
		ip("-n %s address add 172.30.0.%d/24 dev eth0", c.namespace, i+2)
		ip("-n %s link set eth0 up", c.namespace)
		ip("-n %s link set lo up", c.namespace)

		img.unpack(t, c.root)
		if len(c.Volumes) != 1 || c.Volumes[0].Type != "volume" || !slices.Contains(img.env, "PONTOON_DATA_DIR="+c.Volumes[0].Target) {
			t.Errorf("%s keeps its data outside its volumes %v", name, c.Volumes)
		}
		etc := filepath.Join(c.root, "etc")
		if err := cmp.Or(os.Chmod(c.root, 0o755), os.Mkdir(etc, 0o755), os.WriteFile(filepath.Join(etc, "hosts"), []byte(hosts), 0o644)); err != nil {
			t.Fatal(err)
		}
		nodes = append(nodes, c)
	}
	return nodes
}

// command runs a program in the container. Each wrapper execs the next, so signals reach it.
func (c *container) command(argv ...string) *exec.Cmd {
	const enter = `hostname "$1" && user=$2 root=$3 && shift 3 && exec chroot --userspec="$user" "$root" "$@"`
	wrappers := []string{"netns", "exec", c.namespace, "unshare", "--uts", "sh", "-c", enter, "sh", c.Hostname, c.image.user, c.root}
	cmd := exec.CommandContext(testcluster.Context(c.t), "ip", append(wrappers, argv...)...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, c.image.env...)
	for name, value := range c.Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func (c *container) exec(argv ...string) string {
	c.t.Helper()
	return output(c.t, c.command(argv...))
}

func (c *container) up() {
	cmd := c.command(slices.Concat(c.image.entrypoint, c.Command)...)
	cmd.Stderr = c.t.Output()
	if err := cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	c.main = cmd
}

func (c *container) stop(sig syscall.Signal) (status int) {
	if err := c.main.Process.Signal(sig); err != nil {
		c.t.Fatal(err)
	}
	_ = c.main.Wait() // the status says it
	return c.main.ProcessState.ExitCode()
}

func waitHealthy(t *testing.T, nodes ...*container) {
	for _, n := range nodes {
		if len(n.Healthcheck.Test) < 2 || n.Healthcheck.Test[0] != "CMD" {
			t.Fatalf("the health check %q cannot run without a shell", n.Healthcheck.Test)
		}
		testcluster.Eventually(t, func() error {
			if out, err := n.command(n.Healthcheck.Test[1:]...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", n.Hostname, err, out)
			}
			return nil
		})
	}
}
