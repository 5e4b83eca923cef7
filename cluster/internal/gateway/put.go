package gateway

import (
	"fmt"
	"time"

	"pontoon/cluster/internal/envelope"
	"pontoon/cluster/internal/fault"
	"pontoon/cluster/internal/queue"
	"pontoon/internal/amqp"
	"pontoon/routing"
)

// Put adds a message that has been in a queue before to one queue, with no
// routing. What would make that queue drop or hide it again is not in force.
func (t *Txn) Put(queueID uint64, m *amqp.Message) error {
	ch := t.g.channel(queueID)
	info := ch.queue()
	if info == nil {
		return fault.ErrNotFound
	}
	if ch.full.Load() {
		return fmt.Errorf("%w: queue %q holds its max-size", fault.ErrFull, info.Name)
	}
	now := time.Now().UnixMilli()
	e := envelope.Open(m, now)
	e.Duplicate, e.Meta.Due = queue.Hash{}, 0
	if e.Meta.Expiry <= now {
		e.Meta.Expiry = 0
	}
	return t.record(&route{g: t.g, channels: map[uint64]*channel{queueID: ch}}, &e, []routing.Target{{Queue: queueID}})
}
