package simulation

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pontoon/cluster/internal/gateway"
	"pontoon/cluster/internal/wire"
	"pontoon/internal/amqp"
	"pontoon/internal/topology"
)

// A holder is a consumer on node 0 that holds every message of a queue led by node 1.
type holder struct {
	*gateway.Consumer
	w     *world
	queue uint64
	ids   []uint64
}

func hold(t *testing.T, options topology.QueueOptions, messages int) *holder {
	h := &holder{w: newWorld(t, 0)}
	h.queue = h.w.declare(topology.Queue{Name: "q", QueueOptions: options}, 1)
	h.w.open()
	h.w.fill("q", slices.Repeat([]amqp.Builder{text("a")}, messages)...)
	h.w.client(0, func(n *node) (err error) {
		if h.Consumer, err = n.gateway.Consume(n.ctx, h.queue, wire.Attach{}, func() {}); err == nil {
			h.SetCredit(2*messages, false)
		}
		return err
	})
	h.w.settle()
	for d, ok := h.Next(); ok; d, ok = h.Next() {
		h.ids = append(h.ids, d.ID)
	}
	if h.w.settle(); len(h.ids) != messages {
		t.Fatalf("the consumer got %d messages of %d", len(h.ids), messages)
	}
	return h
}

func (h *holder) accept(ids []uint64) {
	for _, id := range ids {
		h.Settle(id, wire.Accepted)
		synctest.Wait()
	}
}

// told returns how many frames are on their way to the leader.
func (h *holder) told() int {
	synctest.Wait()
	h.w.mu.Lock()
	defer h.w.mu.Unlock()
	return len(h.w.links[0][1].frames)
}

func TestAcceptancesTravelTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hold(t, topology.QueueOptions{}, 6)
		for batch := range slices.Chunk(h.ids, 3) {
			if h.accept(batch); h.told() != 0 {
				t.Fatalf("%d frames left at once", h.told())
			}
			if time.Sleep(10 * time.Millisecond); h.told() != 1 {
				t.Fatalf("%d frames left within 10 ms, want 1", h.told())
			}
			h.w.pass(time.Second)
		}
		h.w.expect(h.queue)
	})
}

func TestAcceptancesWaitForNothingThatNeedsThem(t *testing.T) {
	for name, c := range map[string]struct {
		options  topology.QueueOptions
		messages int
		then     func(*holder)
	}{
		"a full queue": {topology.QueueOptions{MaxSize: new(topology.Size(1))}, 2, func(*holder) {}},
		"many of them": {messages: 33, then: func(*holder) {}},
		"a release":    {messages: 2, then: func(h *holder) { h.Settle(h.ids[0], wire.Released) }},
		"more credit":  {messages: 2, then: func(h *holder) { h.SetCredit(100, false) }},
		"a question": {messages: 2, then: func(h *holder) {
			h.w.nodes[0].gateway.Ask(context.Background(), wire.Request{Queues: []uint64{h.queue}})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := hold(t, c.options, c.messages)
				h.accept(h.ids[1:])
				if c.then(h); h.told() != 1 {
					t.Fatalf("%d frames left at once, want 1", h.told())
				}
				h.w.pass(time.Second)
				h.w.expect(h.queue, "a")
			})
		})
	}
}
