package replica

import (
	"context"
	"slices"
	"time"

	"pontoon/cluster/internal/peer"
)

// traffic counts a queue's new messages by the node that sent them.
type traffic struct {
	since  time.Time
	total  int
	byNode map[peer.ID]int
}

// add counts messages. Once in each trafficWindow it names the node that sent
// nearly all, if the queue was busy and there is one.
func (t *traffic) add(from peer.ID, messages int, now time.Time) (main peer.ID) {
	if t.byNode == nil {
		t.since, t.byNode = now, map[peer.ID]int{}
	}
	t.total += messages
	t.byNode[from] += messages
	elapsed := now.Sub(t.since)
	if elapsed < trafficWindow {
		return ""
	}
	if total := float64(t.total); total >= busyRate*elapsed.Seconds() && float64(t.byNode[from]) >= mainShare*total {
		main = from
	}
	*t = traffic{}
	return main
}

// followProducers asks for the queue to be led by the node that its messages
// come through. That spares each a round trip, and a copy over the network.
func (l *leader) followProducers(from peer.ID, messages int) {
	main := l.traffic.add(from, messages, l.now)
	if l.rehoming || main == l.host.net.ID() || !slices.Contains(l.info.Replicas, main) {
		return
	}
	l.rehoming = true
	l.host.spawn(func() {
		ctx, cancel := context.WithTimeout(l.host.ctx, catalogWait)
		defer cancel()
		_ = l.host.catalog.Rehome(ctx, l.id, main) // if it failed, the next window asks again
		l.post(func() { l.rehoming = false })
	})
}
