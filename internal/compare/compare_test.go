//go:build soak

package compare

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	rounds     = flag.Int("rounds", 3, "runs of each workload, of which the median counts")
	duration   = flag.Duration("duration", 4*time.Second, "how long each run is measured")
	warmup     = flag.Duration("warmup", time.Second, "how long each run sends before that")
	idleQueues = flag.Int("queues", 1000, "how many queues to create and leave idle; 0 leaves those rows out")
)

var (
	oneQueue   = workload{"one", 1, 1, usualWindow, messageBytes}
	manyQueues = workload{"many", 32, 1, 64, messageBytes}
	fanOut     = workload{"fan", 1, 10, usualWindow, messageBytes}
	oneAtATime = workload{"single", 1, 1, 1, messageBytes}
	large      = workload{"large", 1, 1, 200, 64 << 10}
)

// A row is one figure. For a rate more is better, and for the others less.
type row string

const (
	oneRate    row = "One queue, window 1,000 (/s)"
	oneCPU     row = "The same, broker CPU per message (µs)"
	goAMQP     row = "The same, with go-amqp as the client (/s)"
	manyRate   row = "32 queues, window 64 each (/s)"
	fanRate    row = "Fan-out to 10 queues, deliveries (/s)"
	confirmP50 row = "One at a time, confirm p50 (ms)"
	confirmP99 row = "One at a time, confirm p99 (ms)"
	creation   row = "Creating the idle queues (s)"
	idleRSS    row = "Idle queues, RSS per node (MiB)"
	idleCPU    row = "Idle queues, CPU per node (% of a core)"
	coldStart  row = "Cold start to first confirm (s)"
)

var rows = []row{oneRate, oneCPU, goAMQP, manyRate, fanRate, confirmP50, confirmP99, creation, idleRSS, idleCPU, coldStart}

// samples holds one peer's measurements.
type samples map[row][]float64

func (s samples) add(r row, value float64) { s[r] = append(s[r], value) }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkPeers measures each broker in turn, alone on the machine, and prints a table.
func BenchmarkPeers(b *testing.B) {
	var names []string
	var results []samples
	for _, p := range peers {
		b.Run(p.name, func(b *testing.B) {
			s, start := samples{}, p.prepare(b)
			names, results = append(names, p.name), append(results, s)
			b.Run("load", func(b *testing.B) { measureLoad(b, s.coldStart(b, start), s) })
			b.Run("idle", func(b *testing.B) { measureIdle(b, s.coldStart(b, start), s) })
			b.Run("start", func(b *testing.B) { s.coldStart(b, start) })
			for _, r := range rows {
				fmt.Printf("    %s: %.4g\n", r, s[r])
			}
		})
	}
	printTable(names, results)
}

func (s samples) coldStart(b *testing.B, start func(*testing.B) *cluster) *cluster {
	began := time.Now()
	c := start(b)
	c.create("first", 1)
	s.add(coldStart, time.Since(began).Seconds())
	return c
}

func measureLoad(b *testing.B, c *cluster, s samples) {
	one, many, fan, single := c.command(oneQueue), c.command(manyQueues), c.command(fanOut), c.command(oneAtATime)
	for began := time.Now(); time.Since(began) < c.warmFor; {
		for _, command := range [][]string{one, many, fan, single} {
			generate(b, command)
		}
	}
	generate(b, one)
	for range *rounds {
		before := cpuTime(b, c.pids)
		r := generate(b, one)
		s.add(oneCPU, float64((cpuTime(b, c.pids)-before).Microseconds())/float64(r.Accepted))
		s.add(oneRate, r.Delivery.PerSecond)
		if c.goAMQP != nil {
			s.add(goAMQP, c.goAMQP(10_000*int(max(duration.Seconds(), 1))))
		}
		s.add(manyRate, generate(b, many).Delivery.PerSecond)
		s.add(fanRate, generate(b, fan).Delivery.PerSecond)
		r = generate(b, single)
		s.add(confirmP50, r.Confirm.P50)
		s.add(confirmP99, r.Confirm.P99)
	}
}

func measureIdle(b *testing.B, c *cluster, s samples) {
	const settling, watching = 5 * time.Second, 10 * time.Second
	if *idleQueues == 0 {
		return
	}
	began := time.Now()
	c.create("idle", *idleQueues)
	s.add(creation, time.Since(began).Seconds())
	time.Sleep(settling)
	before, nodes := cpuTime(b, c.pids), float64(len(c.pids))
	time.Sleep(watching)
	s.add(idleCPU, 100*float64(cpuTime(b, c.pids)-before)/float64(watching)/nodes)
	s.add(idleRSS, residentMiB(b, c.pids)/nodes)
}

// printTable puts after each figure the first peer's as a multiple of it.
func printTable(names []string, results []samples) {
	fmt.Printf("\n| Workload | %s |\n|---%s|\n", strings.Join(names, " | "), strings.Repeat("|--:", len(names)))
	for _, r := range rows {
		cells := make([]string, len(results))
		for i, s := range results {
			if len(s[r]) > 0 {
				cells[i] = threeDigits(median(s[r]))
			}
			if i > 0 && len(s[r]) > 0 && len(results[0][r]) > 0 {
				cells[i] += fmt.Sprintf(" (%.2f×)", median(results[0][r])/median(s[r]))
			}
		}
		fmt.Printf("| %s | %s |\n", r, strings.Join(cells, " | "))
	}
}

func threeDigits(v float64) string {
	magnitude := int(math.Floor(math.Log10(max(v, 0.1)))) - 2
	unit := math.Pow10(magnitude)
	return fmt.Sprintf("%.*f", max(-magnitude, 0), math.Round(v/unit)*unit)
}

// BenchmarkLargeMessages holds three copies of 64 KiB messages against the disk's own rate.
func BenchmarkLargeMessages(b *testing.B) {
	command := pontoon(b)(b).command(large)
	var disk, written []float64
	for range *rounds {
		disk = append(disk, diskRate(b))
		written = append(written, generate(b, command).Delivery.PerSecond*3*float64(large.size)/(1<<20))
	}
	b.ReportMetric(median(disk), "disk-MiB/s")
	b.ReportMetric(median(written), "written-MiB/s")
	b.ReportMetric(median(written)/median(disk), "of-disk")
}
