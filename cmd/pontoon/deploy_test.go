//go:build interop

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"
)

var readyCheck = struct{ Test []string }{[]string{"CMD", "/pontoon", "ready"}}

// TestSystemdUnit has systemd check the unit. Then it runs the unit's command
// and environment, with the environment file of docs/deploy.md, on three hosts.
func TestSystemdUnit(t *testing.T) {
	unit, img := repositoryFile(t, "deploy/pontoon.service"), buildImage(t)
	installed := writeFile(t, "pontoon.service", strings.ReplaceAll(unit, "/usr/local/bin", img.built))
	output(t, exec.Command("chmod", "644", installed))
	if out, err := exec.Command("systemd-analyze", "verify", "--recursive-errors=no", installed).CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}

	unit = strings.NewReplacer("/usr/local/bin", "", "%S", "/data", "%d", "/credentials").Replace(unit)
	settings := func(text, pattern string) [][]string {
		return regexp.MustCompile(`(?m)^`+pattern+`$`).FindAllStringSubmatch(text, -1)
	}
	img.env, img.entrypoint = nil, strings.Fields(settings(unit, `ExecStart=(.*)`)[0][1])
	services := make(map[string]service)
	for _, host := range []string{"mq1", "mq2", "mq3"} {
		env := map[string]string{"PONTOON_PASSWORD_FILE": "/credentials/admin-password"}
		fromDocs := settings(strings.ReplaceAll(repositoryFile(t, "docs/deploy.md"), "$(hostname)", host), `(PONTOON_\w+)=(\S+)`)
		for _, s := range append(settings(unit, `Environment=(\w+)=(.*)`), fromDocs...) {
			env[s[1]] = s[2]
		}
		services[host] = service{Hostname: host, Environment: env, Healthcheck: readyCheck}
	}
	nodes := makeContainers(t, img, services)
	for _, n := range nodes {
		for _, credential := range settings(unit, `LoadCredential=(.*):.*`) {
			n.write("/credentials/"+credential[1], "the value of "+credential[1]+"\n")
		}
	}
	restartInTurn(t, nodes, func(int) {})
}

// TestKubernetesPods runs the StatefulSet's arguments and environment under its
// pods' names. As in Kubernetes, a restarted pod has a new address.
func TestKubernetesPods(t *testing.T) {
	var set struct {
		Metadata struct{ Name string }
		Spec     struct {
			Replicas    int
			ServiceName string `yaml:"serviceName"`
			Template    struct {
				Spec struct {
					Containers []struct {
						Args []string
						Env  []struct{ Name, Value string }
					}
				}
			}
		}
	}
	documents := strings.Split(repositoryFile(t, "deploy/kubernetes.yaml"), "\n---\n")
	i := slices.IndexFunc(documents, func(d string) bool { return strings.Contains(d, "\nkind: StatefulSet\n") })
	if err := yaml.Unmarshal([]byte(documents[i]), &set); err != nil {
		t.Fatal(err)
	}
	pod, env := set.Spec.Template.Spec.Containers[0], make(map[string]string)
	for _, v := range pod.Env {
		env[v.Name] = v.Value
	}
	services := make(map[string]service)
	for ordinal := range set.Spec.Replicas {
		name := fmt.Sprint(set.Metadata.Name, "-", ordinal)
		services[name+"."+set.Spec.ServiceName] = service{Hostname: name, Command: pod.Args, Environment: env, Healthcheck: readyCheck}
	}
	nodes := makeContainers(t, buildImage(t), services)
	for _, n := range nodes {
		for _, key := range []string{"cluster-secret", "admin-password"} {
			n.write(filepath.Join("/secrets", key), "the value of "+key+"\n")
		}
	}
	restartInTurn(t, nodes, func(i int) { nodes[i].moveTo(100+i, nodes) })
}

// restartInTurn starts the nodes and restarts each, as a rolling upgrade does.
// Meanwhile the others take messages, and in the end all are there, in order.
func restartInTurn(t *testing.T, nodes []*container, whileDown func(i int)) {
	for _, n := range nodes {
		n.up()
	}
	waitHealthy(t, nodes...)
	nodes[0].exec("/pontoon", "send", "jobs", "order 1")
	for i, n := range nodes {
		mustEqual(t, n.stop(syscall.SIGTERM), 0)
		whileDown(i)
		nodes[(i+1)%len(nodes)].exec("/pontoon", "send", "jobs", fmt.Sprint("order ", i+2))
		n.up()
		waitHealthy(t, nodes...)
	}
	mustEqual(t, nodes[0].exec("/pontoon", "receive", "jobs", "--count", "4"), numbered(4))
}
