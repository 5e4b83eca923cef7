package replica

import (
	"context"
	"slices"
	"time"

	"pontoon/cluster/internal/peer"
)

// traffic counts the messages sent to a queue, by node, one window at a time.
type traffic struct {
	since  time.Time
	total  int
	byNode map[peer.ID]int

	main    peer.ID       // the node that sent nearly all of a busy queue's, if any
	mainFor time.Duration // in the windows so far
}

// add counts messages, and reports whether that ended a window.
func (t *traffic) add(from peer.ID, messages int, now time.Time) (ended bool) {
	if t.byNode == nil {
		t.since, t.byNode = now, map[peer.ID]int{}
	}
	t.total += messages
	t.byNode[from] += messages
	elapsed := now.Sub(t.since)
	if elapsed < trafficWindow {
		return false
	}
	var main peer.ID
	// A window that ends late had a gap, whatever its average.
	if total := float64(t.total); elapsed < 2*trafficWindow && total >= busyRate*elapsed.Seconds() {
		for node, count := range t.byNode {
			if float64(count) >= mainShare*total {
				main = node
			}
		}
	}
	if main != t.main {
		t.main, t.mainFor = main, 0
	}
	t.mainFor += elapsed
	t.since, t.total = now, 0
	clear(t.byNode)
	return true
}

// followProducers asks for the queue to be led by the node that its messages
// come through. That spares each a round trip, and a copy over the network.
func (l *leader) followProducers(from peer.ID, messages int) {
	if !l.traffic.add(from, messages, l.now) || l.rehoming || l.info.Followed && l.traffic.mainFor < followAgainAfter {
		return
	}
	main := l.traffic.main
	if main == l.host.net.ID() || !slices.Contains(l.info.Replicas, main) {
		return
	}
	l.rehoming = true
	l.host.spawn(func() {
		ctx, cancel := context.WithTimeout(l.host.ctx, catalogWait)
		defer cancel()
		_ = l.host.catalog.Rehome(ctx, l.id, main) // if refused, the next window asks again
		l.post(func() { l.rehoming = false })
	})
}
