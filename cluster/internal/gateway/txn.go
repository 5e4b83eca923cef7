package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"pontoon/cluster/internal/envelope"
	"pontoon/cluster/internal/fault"
	"pontoon/cluster/internal/queue"
	"pontoon/cluster/internal/wire"
	"pontoon/internal/topology"
	"pontoon/routing"
)

var errTxnOver = errors.New("the transaction is over")

// Txn gathers sends and acknowledgements on this node. No queue hears of them
// before Commit.
type Txn struct {
	g        *Gateway
	timer    *time.Timer
	maxBytes int64

	mu       sync.Mutex
	err      error // why it can only roll back
	over     bool
	timedOut bool // what it acknowledges returns at once
	bytes    int64
	parts    []*part // in the order of first use
	byID     map[uint64]*part
	acks     []ack
	parked   int           // sends that wait for the routing lease
	routed   chan struct{} // closed when parked falls to 0, if Commit waits for that
}

// A part is a transaction's work on one queue.
type part struct {
	ch      *channel
	batches []*queue.Enqueue
	acks    []queue.Ref
	epoch   uint64
}

type ack struct {
	consumer *Consumer
	id       uint64
	settled  bool
}

// Begin starts a transaction. Commit or Rollback must follow.
func (g *Gateway) Begin() *Txn {
	table, _ := g.catalog.Routable()
	rules := table.Rules()
	lifetime := time.Duration(topology.Or(rules.TransactionTimeout, topology.Duration(txnLifetime)))
	t := &Txn{g: g, byID: make(map[uint64]*part), maxBytes: int64(topology.Or(rules.MaxTransactionSize, txnBytes))}
	t.timer = time.AfterFunc(lifetime, func() {
		t.fail(fmt.Errorf("the transaction lasted longer than its transaction-timeout of %v", lifetime))
		t.mu.Lock()
		acks := t.acks
		t.acks, t.timedOut = nil, true
		t.mu.Unlock()
		requeue(acks)
	})
	return t
}

// fail dooms the transaction, if there is one, and frees its messages.
func (t *Txn) fail(cause error) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil && !t.over {
		t.err = cause
		t.g.inTxns.Add(-t.bytes)
		t.parts, t.byID, t.bytes = nil, nil, 0
	}
}

// expect counts sends, of the transaction if there is one, that are parked.
func (t *Txn) expect(n int) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.parked += n; t.parked == 0 && t.routed != nil {
		close(t.routed)
		t.routed = nil
	}
}

func (t *Txn) part(ch *channel) *part {
	p := t.byID[ch.id]
	if p == nil {
		p = &part{ch: ch, batches: []*queue.Enqueue{{}}}
		t.byID[ch.id], t.parts = p, append(t.parts, p)
	}
	return p
}

func (t *Txn) record(r *route, e *envelope.Envelope, targets []routing.Target) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	size, together := int64(e.Size()*len(targets)), max(nodeTxnBytes, 2*t.maxBytes)
	switch {
	case t.over:
		return errTxnOver
	case t.err != nil:
		return t.err
	case t.bytes+size > t.maxBytes:
		return fmt.Errorf("%w: the max-transaction-size is %v, counting each queue's copy", fault.ErrFull, topology.Size(t.maxBytes))
	case t.g.inTxns.Load()+size > together:
		return fmt.Errorf("%w: a node's open transactions may hold %v together", fault.ErrFull, topology.Size(together))
	}
	t.bytes += size
	t.g.inTxns.Add(size)
	for _, target := range targets {
		ch, m := r.copyFor(e, target)
		p := t.part(ch)
		if last := p.batches[len(p.batches)-1]; last.Count > 0 && len(last.Batch)+e.Size() > 4*batchBytes {
			p.batches = append(p.batches, new(queue.Enqueue))
		}
		m.AddTo(p.batches[len(p.batches)-1])
	}
	return nil
}

// Accept acknowledges a message as part of the transaction. If the client has
// settled it, a rollback returns it to the queue; if not, it stays with c.
func (t *Txn) Accept(c *Consumer, id uint64, settled bool) {
	if c.spec.Looking {
		return
	}
	c.ch.mu.Lock()
	_, held := c.held[id]
	pledged := c.pledge(id, true) // not again, if the client repeats itself
	c.ch.mu.Unlock()
	if !held && !errors.Is(c.Err(), fault.ErrQueueDeleted) {
		t.fail(errNotHeld)
	}
	if !pledged {
		return
	}
	t.mu.Lock()
	over := t.over || t.timedOut
	if !over {
		t.acks = append(t.acks, ack{c, id, settled})
	}
	t.mu.Unlock()
	if over {
		requeue([]ack{{c, id, settled}})
	}
}

// Rollback discards the transaction. After Commit it does nothing.
func (t *Txn) Rollback() {
	t.fail(errTxnOver)
	acks, _ := t.close()
	requeue(acks)
}

// close stops the transaction from taking work, and hands over its acks.
func (t *Txn) close() ([]ack, error) {
	t.timer.Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return nil, errTxnOver
	}
	acks := t.acks
	t.over, t.acks = true, nil
	return acks, t.err
}

// requeue undoes acknowledgements that will never be committed.
func requeue(acks []ack) {
	release(acks, func(a ack) {
		if a.settled {
			a.consumer.settle(a.id, wire.Failed)
			a.consumer.blamed = true
		} else if held := a.consumer.held[a.id]; held.lost {
			a.consumer.settle(a.id, held.onRollback)
		}
	})
}

// release ends the pledges of acks, and calls then for each under its channel's lock.
func release(acks []ack, then func(ack)) {
	// One lock for a run of acks gets them to the leader together, and in order.
	for len(acks) > 0 {
		c := acks[0].consumer
		c.ch.mu.Lock()
		for ; len(acks) > 0 && acks[0].consumer == c; acks = acks[1:] {
			if c.pledge(acks[0].id, false) {
				then(acks[0])
			}
		}
		c.transactionEnded()
		c.ch.mu.Unlock()
	}
}

// Commit makes the transaction's work durable, on every queue or on none.
// fault.ErrOutcomeUnknown means either; any other error means none.
func (t *Txn) Commit(ctx context.Context) error {
	if err := t.awaitRouting(ctx); err != nil {
		t.fail(err)
	}
	acks, err := t.close()
	if err != nil {
		requeue(acks)
		return err
	}
	defer t.g.inTxns.Add(-t.bytes)
	c := &commit{g: t.g, acks: acks}
	err = c.gather(t)
	if err == nil {
		err = c.run(ctx)
	}
	c.conclude(err)
	return err
}

func (t *Txn) awaitRouting(ctx context.Context) error {
	t.mu.Lock()
	if t.parked == 0 {
		t.mu.Unlock()
		return nil
	}
	routed := make(chan struct{})
	t.routed = routed
	t.mu.Unlock()
	select {
	case <-routed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("this node could not route the transaction's messages: %w", context.Cause(ctx))
	}
}
