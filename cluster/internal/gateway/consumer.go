package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"pontoon/cluster/internal/dispatch"
	"pontoon/cluster/internal/fault"
	"pontoon/cluster/internal/queue"
	"pontoon/cluster/internal/wire"
)

// Consumer receives the messages of one link.
type Consumer struct {
	ch       *channel
	spec     wire.Attach
	wake     func()
	err      atomic.Pointer[error]
	accepted chan struct{} // closed when the leader has it
	left     chan struct{} // closed when the leader has let go of it, or by end
	closeErr error         // what Close returns, once left

	// The channel's lock guards the rest.
	attached bool
	closing  closing
	pledged  int // how many of held are acknowledged by open transactions
	listed   bool

	credit      int
	drain       uint64 // the drain under way, or 0
	lastDrain   uint64
	leaderDry   bool // the leader has answered the drain
	buffer      []dispatch.Delivery
	bufferBytes uint64
	got         dispatch.Flow // messages and bytes received in this session
	granted     dispatch.Flow // the flow last sent

	held        map[uint64]holding // handed to the link, and not settled
	settlements []settlement       // not known to be committed
	unsent      int                // how many of those, at the end, have not gone out
	lastSettled uint64
	handed      uint64 // how many messages Next has given out
	blamed      bool   // a rollback has spent attempts, and the client has not spoken since

	// The rest of what a new leader needs to know.
	groups  map[uint64]struct{}
	refused []uint64
	served  bool
	cursors [queue.Priorities]uint64
}

type closing uint8

const (
	notClosing closing = iota
	parting            // Detach is sent, but for what is pledged
	detaching
)

type holding struct {
	size, count uint32
	turn        uint64 // its place in the order of delivery
	pledged     bool
	lost        bool         // its client was lost while it was pledged
	onRollback  wire.Outcome // if lost
}

type settlement struct {
	wire.Settlement
	number uint64
	count  uint32
}

// Consume attaches to a queue, and returns once its leader has the consumer.
// wake is called, with no lock held, when Next, Drained or Err may have news.
func (g *Gateway) Consume(ctx context.Context, queueID uint64, spec wire.Attach, wake func()) (*Consumer, error) {
	ch := g.channel(queueID)
	spec.Consumer = g.lastID.Add(1)
	c := &Consumer{
		ch: ch, spec: spec, wake: wake, held: make(map[uint64]holding),
		accepted: make(chan struct{}), left: make(chan struct{}),
	}
	ch.mu.Lock()
	err := ch.ended
	if err == nil {
		if ch.consumers == nil {
			ch.consumers = make(map[uint64]*Consumer)
		}
		ch.consumers[spec.Consumer] = c
		c.restate()
	}
	ch.mu.Unlock()
	if err == nil {
		select {
		case <-c.accepted:
			return c, nil
		case <-c.left:
			err = c.Err()
		case <-ctx.Done():
			c.beginClose(false)
			return nil, fmt.Errorf("the queue's leader did not answer: %w", context.Cause(ctx))
		}
	}
	if errors.Is(err, fault.ErrQueueDeleted) {
		err = fault.ErrNotFound
	}
	return nil, err
}

// SetCredit says how many more messages Next may hand out. With drain, Drained
// reports when the queue has no more for now.
func (c *Consumer) SetCredit(credit int, drain bool) {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	if c.closing != notClosing {
		return
	}
	c.credit, c.drain, c.leaderDry = max(credit, 0), 0, false
	if drain {
		c.lastDrain++
		c.drain = c.lastDrain
	}
	c.touch()
}

// Next returns the next message, if there is one and credit for it.
func (c *Consumer) Next() (d dispatch.Delivery, ok bool) {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	if len(c.buffer) == 0 || c.credit == 0 {
		return d, false
	}
	d, c.buffer[0].Body = c.buffer[0], nil
	c.buffer = c.buffer[1:]
	c.credit--
	c.bufferBytes -= uint64(len(d.Body))
	if !c.spec.Looking {
		c.handed++
		c.held[d.ID] = holding{size: uint32(len(d.Body)), count: d.Count, turn: c.handed}
	}
	if c.flow().Bytes >= c.granted.Bytes+windowBytes/4 {
		c.touch()
	}
	return d, true
}

// Drained reports, once, that a drain is complete. The credit is then zero.
func (c *Consumer) Drained() bool {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	dry := len(c.buffer) == 0 && (c.leaderDry || len(c.held) >= maxUnsettled)
	if c.drain == 0 || c.credit > 0 && !dry {
		return false
	}
	c.credit, c.drain, c.leaderDry = 0, 0, false
	c.touch()
	return true
}

// Err returns why the cluster ended the consumer, or nil.
func (c *Consumer) Err() error {
	if err := c.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Settle gives the outcome of a message from Next. Any other id is ignored.
func (c *Consumer) Settle(id uint64, outcome wire.Outcome) {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	c.blamed = false
	c.settle(id, outcome)
}

func (c *Consumer) settle(id uint64, outcome wire.Outcome) {
	held, ok := c.held[id]
	if !ok || held.pledged {
		return
	}
	delete(c.held, id)
	if outcome.NotHere() {
		c.refused = append(c.refused[max(len(c.refused)+1-maxRefused, 0):], id)
	}
	c.lastSettled++
	c.settlements = append(c.settlements, settlement{wire.Settlement{ID: id, Outcome: outcome}, c.lastSettled, held.count})
	c.unsent++
	c.touch()
}

// pledge marks, or unmarks, a held message as acknowledged by a transaction. It
// reports whether that changed anything.
func (c *Consumer) pledge(id uint64, on bool) bool {
	held, ok := c.held[id]
	if !ok || held.pledged == on {
		return false
	}
	held.pledged = on
	c.held[id] = held
	if on {
		c.pledged++
		c.blamed = false
	} else {
		c.pledged--
	}
	return true
}

// Close gives back what the consumer holds, except what open transactions have
// acknowledged, and waits until every settlement is
// committed. failed says that the client was lost, and may have seen it all. If
// ctx ends first, the closing goes on without the caller.
func (c *Consumer) Close(ctx context.Context, failed bool) error {
	c.beginClose(failed)
	select {
	case <-c.left:
		return c.closeErr
	case <-ctx.Done():
		return fmt.Errorf("%w: the queue's leader did not answer: %w", fault.ErrOutcomeUnknown, context.Cause(ctx))
	}
}

func (c *Consumer) beginClose(failed bool) {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	if c.closing != notClosing || c.ch.consumers[c.spec.Consumer] == nil {
		return
	}
	if failed {
		c.failHeld()
	}
	maps.DeleteFunc(c.held, func(_ uint64, held holding) bool { return !held.pledged })
	c.credit, c.drain, c.buffer, c.bufferBytes = 0, 0, nil, 0
	c.closing, c.spec.Remnant, c.groups, c.served = parting, true, nil, false
	if c.pledged == 0 {
		c.closing = detaching
	}
	c.sendUpdate()
	c.sendDetach()
}

// failHeld gives back what a lost client had. The message that it got first is the
// likeliest to have killed it. That one alone spends an attempt, or it would take
// its neighbours to the dead-letter queue.
func (c *Consumer) failHeld() {
	byTurn := func(a, b uint64) int { return cmp.Compare(c.held[a].turn, c.held[b].turn) }
	outcome := wire.Failed
	if c.blamed { // the same loss has rolled back what the client was working on
		outcome = wire.Interrupted
	}
	for _, id := range slices.SortedFunc(maps.Keys(c.held), byTurn) {
		if held := c.held[id]; held.pledged {
			held.lost, held.onRollback = true, outcome
			c.held[id] = held
		} else {
			c.settle(id, outcome)
		}
		outcome = wire.Interrupted
	}
}

// transactionEnded follows the release of pledges.
func (c *Consumer) transactionEnded() {
	c.sendUpdate()
	if c.closing == parting && c.pledged == 0 && c.attached {
		c.closing = detaching
		clear(c.held)
		c.sendDetach()
	}
}

// leave lets Close return.
func (c *Consumer) leave(closeErr error) {
	select {
	case <-c.left:
	default:
		c.closeErr = closeErr
		close(c.left)
	}
}

// end is the last that happens to a consumer. cause is nil if it asked to go.
func (c *Consumer) end(cause error, after *afterwards) {
	delete(c.ch.consumers, c.spec.Consumer)
	if cause != nil {
		c.err.Store(&cause)
		// An outcome for what it holds may be on its way, and will be ignored.
		if len(c.settlements)+len(c.held) > 0 && !errors.Is(cause, fault.ErrQueueDeleted) {
			c.leave(fmt.Errorf("%w: %w", fault.ErrOutcomeUnknown, cause))
		}
		if c.attached && c.closing == notClosing {
			after.add(c.wake)
		}
	}
	c.attached, c.buffer, c.settlements, c.unsent, c.pledged = false, nil, nil, 0, 0
	clear(c.held)
	c.leave(nil)
}
