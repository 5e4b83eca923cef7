// Package threads keeps a lightly loaded node from spending more on waking
// threads than on its messages.
//
// A lone message passes through some twenty goroutines. While a processor is
// idle, Go wakes a thread for each of them, which finds nothing to do. So a node
// runs on one processor for as long as its goroutines seldom wait for it.
package threads

import (
	"context"
	"os"
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"

	"pontoon/internal/beat"
)

const (
	// interval is how often the load is judged, and so how long a burst may be
	// kept to one processor.
	interval = 100 * time.Millisecond
	// A node is strained if it takes over maxCores, or if more than one goroutine
	// in slowShare, and at least minSlow of those sampled, waited over slowWait to run.
	// On one processor it is singleSlowShare: a busy host alone delays one in ten,
	// and more threads make that worse, while a backlog of work delays about a third.
	maxCores        = 0.75
	slowWait        = 100 * time.Microsecond
	slowShare       = 10
	singleSlowShare = 4
	minSlow         = 4
	// A node returns to one processor after minPatience intervals without strain.
	// Each time that proves wrong at once, it waits twice as long, up to maxPatience.
	minPatience = 5
	maxPatience = 320
)

// Economize sets how the whole process uses threads, until ctx ends. Call it before
// any file is written. If GOMAXPROCS is set, it does nothing.
func Economize(ctx context.Context) {
	if os.Getenv("GOMAXPROCS") != "" {
		return
	}
	adviseKernel()
	go govern(ctx)
}

func govern(ctx context.Context) {
	defer runtime.SetDefaultGOMAXPROCS()
	g, m := governor{patience: minPatience}, newMeter()
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		switch changed := g.observe(m.read().strained(g.single)); {
		case changed && g.single:
			runtime.GOMAXPROCS(1)
		case changed:
			runtime.SetDefaultGOMAXPROCS()
		}
		timer.Reset(beat.Next(interval))
	}
}

// A governor chooses between one processor and all.
type governor struct {
	single   bool
	calm     int // intervals without strain, since the last change
	patience int
}

// observe takes one interval into account, and reports whether the choice has changed.
func (g *governor) observe(strained bool) (changed bool) {
	switch {
	case !strained:
		if g.calm++; g.single || g.calm < g.patience {
			return false
		}
	case !g.single:
		g.calm = 0
		return false
	case g.calm < minPatience:
		g.patience = min(2*g.patience, maxPatience)
	default:
		g.patience = minPatience
	}
	g.single, g.calm = !g.single, 0
	return true
}

// A load is what the process did in some time.
type load struct {
	elapsed, cpu time.Duration
	waits, slow  uint64 // of the goroutines that the runtime sampled
}

func (l load) strained(single bool) bool {
	share := uint64(slowShare)
	if single {
		share = singleSlowShare
	}
	return l.cpu.Seconds() > maxCores*l.elapsed.Seconds() || l.slow >= minSlow && l.slow*share > l.waits
}

type meter struct {
	began  time.Time
	total  load
	sample [1]metrics.Sample
}

func newMeter() *meter {
	m := &meter{began: time.Now(), sample: [1]metrics.Sample{{Name: "/sched/latencies:seconds"}}}
	m.read()
	return m
}

// read returns the load since the last call.
func (m *meter) read() load {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	was, now := m.total, load{elapsed: time.Since(m.began), cpu: time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
	metrics.Read(m.sample[:])
	waits := m.sample[0].Value.Float64Histogram()
	for i, count := range waits.Counts {
		if now.waits += count; waits.Buckets[i] >= slowWait.Seconds() {
			now.slow += count
		}
	}
	m.total = now
	return load{now.elapsed - was.elapsed, now.cpu - was.cpu, now.waits - was.waits, now.slow - was.slow}
}
