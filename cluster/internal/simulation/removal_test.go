package simulation

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pontoon/cluster/internal/dispatch"
	"pontoon/cluster/internal/gateway"
	"pontoon/cluster/internal/wire"
	"pontoon/internal/topology"
)

// Time stands still here until the end, so a removal that waits for it stays undone.
func TestAcceptedMessagesDoNotFillAQueue(t *testing.T) {
	type sizes struct {
		limit  topology.Size
		bodies []int // in turn
	}
	cases := []sizes{{10_000, []int{4000, 6500}}, {10_000, []int{1000, 1000, 1000, 9000}}}
	for limit := topology.Size(2500); limit < 12_000; limit += 500 {
		cases = append(cases, sizes{limit, []int{1000}})
	}
	for _, c := range cases {
		limit := c.limit
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, 0)
			queue := w.declare(topology.Queue{Name: "q", QueueOptions: topology.QueueOptions{MaxSize: &limit, WhenFull: new(topology.Drop)}}, 1)
			w.open()
			received := 0
			w.client(0, func(n *node) error {
				return receive(n, queue, 1, func(c *gateway.Consumer, d dispatch.Delivery) error {
					received++
					c.Settle(d.ID, wire.Accepted)
					return nil
				})
			})
			for sent := range 30 {
				w.fill("q", text(strings.Repeat("x", c.bodies[sent%len(c.bodies)])))
				if held := len(strings.Join(w.contents(queue), "")); received != sent+1 || held >= int(limit)/2 {
					t.Fatalf("with max-size %d, %d of %d messages came, and %d accepted bytes remain", limit, received, sent+1, held)
				}
			}
			w.pass(time.Second)
			w.expect(queue)
		})
	}
}
