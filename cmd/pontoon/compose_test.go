//go:build interop

package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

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
	img := buildImage(t)
	nodes := makeContainers(t, img, project.Services)
	for _, n := range nodes {
		if len(n.Volumes) != 1 || n.Volumes[0].Type != "volume" || !slices.Contains(img.env, "PONTOON_DATA_DIR="+n.Volumes[0].Target) {
			t.Errorf("%s keeps its data outside its volumes %v", n.Hostname, n.Volumes)
		}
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
