package drill

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A workload is one pattern of traffic: an address that every node's producer
// sends to, and the consumers of the queues that it feeds.
type workload struct {
	address    string
	capability string // "queue" or "topic", as a JMS client would say
	consumers  []consumer
}

// consumer is one client of a queue.
type consumer struct {
	queue string
	// home is the node that it starts on, counted around the cluster.
	home int
	// roams makes it change nodes all the time. Otherwise it leaves home only
	// while it must, so that it sits through the faults of other nodes.
	roams bool
}

// workloads makes each workload, given a prefix for names and the node count.
var workloads = map[string]func(prefix string, nodes int) workload{
	// One consumer, so that any change of order shows.
	"queue": func(prefix string, _ int) workload {
		name := prefix + ".queue"
		return workload{name, "queue", []consumer{{queue: name, home: 1}}}
	},
	// Competing consumers, one on each node.
	"shared": func(prefix string, nodes int) workload {
		w := workload{address: prefix + ".shared", capability: "queue"}
		for home := range nodes {
			w.consumers = append(w.consumers, consumer{queue: w.address, home: home})
		}
		return w
	},
	// A virtual topic whose subscribers keep changing nodes.
	"topic": func(prefix string, _ int) workload {
		w := workload{address: "VirtualTopic." + prefix, capability: "topic"}
		for home, subscriber := range []string{"a", "b"} {
			w.consumers = append(w.consumers, consumer{queue: "Consumer." + subscriber + "." + w.address, home: home, roams: true})
		}
		return w
	},
}

// Workloads returns the names of all workloads.
func Workloads() []string { return slices.Sorted(maps.Keys(workloads)) }

// queues returns the queues that each message of the workload belongs in.
func (w workload) queues() []string {
	var names []string
	for _, c := range w.consumers {
		if !slices.Contains(names, c.queue) {
			names = append(names, c.queue)
		}
	}
	return names
}

// checkNames fails unless chosen is a set of one or more known names.
func checkNames(what string, chosen, known []string) error {
	if len(chosen) == 0 {
		return fmt.Errorf("no %s chosen; there are %s", what, strings.Join(known, ", "))
	}
	for i, name := range chosen {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown %s %q; there are %s", what, name, strings.Join(known, ", "))
		}
		if slices.Contains(chosen[:i], name) {
			return fmt.Errorf("the %s %q is given twice", what, name)
		}
	}
	return nil
}
