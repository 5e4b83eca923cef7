package threads

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"
)

// calmUntilSingle returns how many intervals without strain g takes to choose one processor.
func calmUntilSingle(g *governor) (intervals int) {
	for ; !g.single; intervals++ {
		g.observe(false)
	}
	return intervals
}

func TestPatienceGrowsWhileOneProcessorIsTooFew(t *testing.T) {
	g := &governor{patience: minPatience}
	for _, want := range []int{5, 10, 20, 40, 80, 160, 320, 320} {
		if got := calmUntilSingle(g); got != want {
			t.Errorf("chose one processor after %d intervals, want %d", got, want)
		}
		if !g.observe(true) || g.single {
			t.Fatal("strain did not bring back all processors")
		}
	}

	calmUntilSingle(g)
	for range minPatience {
		if g.observe(false) {
			t.Fatal("the choice changed without strain")
		}
	}
	g.observe(true)
	for range minPatience - 1 {
		g.observe(false)
	}
	g.observe(true)
	if got := calmUntilSingle(g); got != minPatience {
		t.Errorf("after a burst it took %d intervals, want %d", got, minPatience)
	}
}

func TestStrain(t *testing.T) {
	for name, c := range map[string]struct {
		load
		onOne, onAll bool
	}{
		"idle, with a late timer":      {load{interval, interval / 100, 2, 1}, false, false},
		"a lone sender":                {load{interval, interval / 2, 300, 5}, false, false},
		"a lone sender on a busy host": {load{interval, interval / 3, 136, 19}, false, true},
		"a fifth of them slow":         {load{interval, interval / 2, 300, 60}, false, true},
		"goroutines that queue":        {load{interval, interval / 2, 300, 100}, true, true},
		"one long computation":         {load{interval, interval, 0, 0}, true, true},
	} {
		if onOne, onAll := c.strained(true), c.strained(false); onOne != c.onOne || onAll != c.onAll {
			t.Errorf("%s: strained = %v on one processor, and %v on all", name, onOne, onAll)
		}
	}
}

func TestProcessorsFollowTheLoad(t *testing.T) {
	runtime.SetDefaultGOMAXPROCS()
	all := runtime.GOMAXPROCS(0)
	await := func(want int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); runtime.GOMAXPROCS(0) != want; time.Sleep(interval / 2) {
			if time.Now().After(deadline) {
				t.Fatalf("running on %d processors, want %d", runtime.GOMAXPROCS(0), want)
			}
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running.Go(func() { govern(ctx) })
	await(1)

	busy, rest := context.WithCancel(ctx)
	defer rest()
	for range 8 {
		running.Go(func() {
			for ; busy.Err() == nil; runtime.Gosched() {
				for began := time.Now(); time.Since(began) < slowWait; {
				}
			}
		})
	}
	await(all)
	rest()
	await(1)
	stop()
	await(all)
}
