package gateway

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"pontoon/cluster/internal/envelope"
	"pontoon/cluster/internal/fault"
	"pontoon/internal/amqp"
	"pontoon/routing"
)

// PublisherHandler hears what became of a publisher's sends. Its methods may be
// called from any goroutine, Publish's own too, and must not block.
type PublisherHandler interface {
	// Confirm reports the outcome of sends. The slice is reused.
	Confirm(tags []uint64, err error)
	// Room says that HasRoom may have turned true.
	Room()
}

// Publisher sends the messages of one link, in order.
type Publisher struct {
	g       *Gateway
	handler PublisherHandler
	origin  string
	fixed   routing.Destination

	closed      atomic.Bool
	starved     atomic.Bool  // HasRoom said no for unconfirmed bytes
	unconfirmed atomic.Int64 // bytes

	mu      sync.Mutex
	parked  []send // wait for the routing lease
	routes  routes
	targets []routing.Target
	lastTo  routing.Destination
}

type send struct {
	message *amqp.Message
	to      routing.Destination
	txn     *Txn
	receipt receipt
}

// A receipt stands for one copy of a send, until its queue has answered.
type receipt struct {
	p      *Publisher
	tag    uint64
	size   int
	copies *copies // nil if this is the only one
}

type copies struct {
	left atomic.Int32
	err  atomic.Pointer[error]
}

// errPending is how route says that queues will confirm the send.
var errPending = errors.New("pending")

// NewPublisher returns a publisher for a client's container id. fixed is its
// destination, if it has only one.
func (g *Gateway) NewPublisher(origin string, fixed routing.Destination, h PublisherHandler) *Publisher {
	return &Publisher{g: g, handler: h, origin: origin, fixed: fixed, lastTo: fixed}
}

// NeverDrop makes a full queue that drops block instead. It must be the first call.
func (p *Publisher) NeverDrop() { p.routes.neverDrop = true }

// Publish routes a message, and never blocks. Its bytes must not change until
// it is confirmed.
func (p *Publisher) Publish(m *amqp.Message, to routing.Destination, txn *Txn, tag uint64) {
	s := send{message: m, to: to, txn: txn, receipt: receipt{p: p, tag: tag, size: len(m.Raw())}}
	p.account(s.receipt.size)
	p.mu.Lock()
	table, routable := p.g.catalog.Routable()
	if !routable || len(p.parked) > 0 {
		own := *m
		s.message = &own
		p.parked = append(p.parked, s)
		txn.expect(1)
		p.mu.Unlock()
		p.resume(false)
		return
	}
	var after afterwards
	p.route(table, &s, &after)
	p.mu.Unlock()
	after.run()
}

// resume routes the parked sends if it can, and has HasRoom asked again.
func (p *Publisher) resume(closed bool) {
	var after afterwards
	p.mu.Lock()
	if len(p.parked) > 0 {
		closed = p.g.await(p) || closed
	}
	table, routable := p.g.catalog.Routable()
	if routable || closed {
		for _, s := range p.parked {
			if closed {
				after.add(func() { confirm([]receipt{s.receipt}, fault.ErrClosed) })
				s.txn.fail(fault.ErrClosed)
			} else {
				p.route(table, &s, &after)
			}
			s.txn.expect(-1)
		}
		p.parked = nil
	}
	p.mu.Unlock()
	after.run()
	if routable && !p.closed.Load() {
		p.handler.Room()
	}
}

func (p *Publisher) route(table *routing.Table, s *send, after *afterwards) {
	err := p.distribute(table, s, after)
	if errors.Is(err, errPending) {
		return
	}
	if err != nil {
		s.txn.fail(err)
	}
	r := s.receipt
	after.add(func() { confirm([]receipt{r}, err) })
}

func (p *Publisher) distribute(table *routing.Table, s *send, after *afterwards) error {
	now := time.Now().UnixMilli()
	e := envelope.Open(s.message, now)
	origin := routing.Origin{ContainerID: p.origin, Arrival: now}
	r := p.routes.to(p.g, table, s.to)
	p.lastTo, p.targets = s.to, r.choose(s.message, &e, origin, p.targets[:0])
	if len(p.targets) == 0 && r.deadLetter != "" {
		e = r.unroutable(s.message, now)
		r = p.routes.to(p.g, table, routing.Destination{Address: r.deadLetter})
		p.targets = r.choose(s.message, &e, origin, p.targets)
	}
	if len(p.targets) == 0 {
		p.g.countDropped(s.to.Address, 1)
		return nil
	}
	targets, err := r.admit(p.targets)
	switch {
	case err != nil || len(targets) == 0:
		return err
	case s.txn != nil:
		return s.txn.record(r, &e, targets)
	}
	r.enqueue(&e, targets, s.receipt, after)
	return errPending
}

func (p *Publisher) account(bytes int) {
	p.unconfirmed.Add(int64(bytes))
	p.g.unconfirmed.Add(int64(bytes))
}

// HasRoom reports whether the link should get more credit. An anonymous link is
// judged by where it last sent.
func (p *Publisher) HasRoom() bool {
	if p.overdrawn() {
		if p.starved.Store(true); p.overdrawn() {
			return false
		}
	}
	if !p.blocked() {
		return true
	}
	p.g.await(p)
	return !p.blocked()
}

func (p *Publisher) overdrawn() bool {
	own := p.unconfirmed.Load()
	return own >= publisherBytes || own > 0 && p.g.unconfirmed.Load() >= nodeBytes
}

func (p *Publisher) blocked() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lastTo == (routing.Destination{}) {
		return p.g.withholding.Load() // or each new link would add its first credit to what waits
	}
	table, _ := p.g.catalog.Routable()
	return p.routes.to(p.g, table, p.lastTo).blocked()
}

// Close ends the calls to the handler. Sends under way still complete.
func (p *Publisher) Close() {
	p.closed.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.parked) == 0 {
		p.g.mu.Lock()
		delete(p.g.waiting, p)
		p.g.mu.Unlock()
	}
}

// confirm settles copies, and tells each publisher of the sends that are now whole.
func confirm(receipts []receipt, err error) {
	tags := make([]uint64, 0, len(receipts))
	var bytes int
	for i, r := range receipts {
		if whole, failure := r.settle(err); whole && failure != nil {
			r.p.confirmed([]uint64{r.tag}, r.size, failure)
		} else if whole {
			tags, bytes = append(tags, r.tag), bytes+r.size
		}
		if len(tags) > 0 && (i+1 == len(receipts) || receipts[i+1].p != r.p) {
			r.p.confirmed(tags, bytes, nil)
			tags, bytes = tags[:0], 0
		}
	}
}

func (r receipt) settle(err error) (whole bool, failure error) {
	if r.copies == nil {
		return true, err
	}
	if err != nil {
		failure := err
		r.copies.err.Store(&failure)
	}
	if r.copies.left.Add(-1) > 0 {
		return false, nil
	}
	if stored := r.copies.err.Load(); stored != nil {
		return true, *stored
	}
	return true, nil
}

func (p *Publisher) confirmed(tags []uint64, bytes int, err error) {
	p.account(-bytes)
	if p.closed.Load() {
		return
	}
	p.handler.Confirm(tags, err)
	if p.starved.Swap(false) {
		p.handler.Room()
	}
}
