package link

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"

	"pontoon/cluster"
	"pontoon/internal/amqp"
)

// transaction is a local transaction. Any link of its connection may work in it.
type transaction struct {
	id          string
	txn         *cluster.Txn
	coordinator *coordinator
	sends       sync.WaitGroup // a discharge can arrive while they wait for auto-creation
	failure     atomic.Pointer[amqp.Error]
	unsettled   []delivery // accepted in it, and ours to settle at the commit
}

type delivery struct {
	sender *amqp.Sender
	id     uint32
}

func (s *Scope) transaction(id string) (*transaction, error) {
	if t, ok := s.transactions[id]; ok {
		return t, nil
	}
	return nil, amqp.Errorf(amqp.CondIllegalState, "AMQ119014: Transaction not found: xid=%q", id)
}

// finishSend makes the transaction rollback-only if the send failed.
func (t *transaction) finishSend(err error, address string) {
	if err != nil {
		t.failure.CompareAndSwap(nil, rejection(err, address))
	}
	t.sends.Done()
}

func (t *transaction) rollback() {
	t.sends.Wait()
	t.txn.Rollback()
}

func (t *transaction) commit(ctx context.Context) error {
	t.sends.Wait()
	if failure := t.failure.Load(); failure != nil {
		t.txn.Rollback()
		return amqp.Errorf(amqp.CondTransactionRollback, "rolled back because a send failed: %v", failure)
	}
	if err := t.txn.Commit(ctx); err != nil {
		return err
	}
	for _, d := range t.unsettled {
		d.sender.Settle(d.id, amqp.State{Kind: amqp.Accepted})
	}
	return nil
}

// coordinator serves a link that declares and discharges transactions.
type coordinator struct {
	scope      *Scope
	receiver   *amqp.Receiver
	discharges sync.WaitGroup
	mu         sync.Mutex
	unanswered int
}

// AcceptCoordinator answers the attach of a link whose target is a coordinator.
func (s *Scope) AcceptCoordinator(r *amqp.Receiver) {
	reply := r.Reply()
	reply.Coordinator = &amqp.Coordinator{
		Capabilities: []amqp.Symbol{"amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"},
	}
	r.Accept(reply, &coordinator{scope: s, receiver: r})
	r.SetCredit(coordinatorCredit)
}

func (c *coordinator) Deliver(d amqp.Delivery) {
	defer d.Hold.Release()
	c.mu.Lock()
	c.unanswered++
	c.mu.Unlock()

	var m amqp.Message
	if err := m.Parse(d.Payload); err != nil {
		c.reject(d, err)
		return
	}
	switch request, err := amqp.ParseTxnRequest(m.BodyValue()); {
	case err != nil:
		c.reject(d, err)
	case request.Declare:
		c.declare(d, request)
	default:
		c.discharge(d, request)
	}
}

func (c *coordinator) declare(d amqp.Delivery, request amqp.TxnRequest) {
	s := c.scope
	switch {
	case request.GlobalID != nil:
		c.reject(d, amqp.Errorf(amqp.CondNotImplemented, "distributed transactions are not supported; use local ones"))
	case d.Settled:
		c.reject(d, amqp.Errorf(amqp.CondNotAllowed, "a declare must be sent unsettled, since its outcome carries the transaction id"))
	case len(s.transactions) >= maxTransactions:
		c.reject(d, amqp.Errorf(amqp.CondResourceLimitExceeded,
			"this connection has %d open transactions, which is the limit; commit or roll back some", maxTransactions))
	default:
		s.declared++
		t := &transaction{id: strconv.FormatUint(s.declared, 10), txn: s.cluster.Begin(), coordinator: c}
		s.transactions[t.id] = t
		c.answer(d, amqp.State{Kind: amqp.Declared, TxnID: t.id})
	}
}

func (c *coordinator) discharge(d amqp.Delivery, request amqp.TxnRequest) {
	t, err := c.scope.transaction(request.TxnID)
	if err != nil {
		c.reject(d, err)
		return
	}
	delete(c.scope.transactions, t.id)
	c.discharges.Add(1)
	c.scope.Go(func(ctx context.Context) {
		defer c.discharges.Done()
		var err error
		if request.Fail {
			t.rollback()
		} else {
			err = t.commit(ctx)
		}
		switch {
		case err == nil:
			c.answer(d, amqp.State{Kind: amqp.Accepted})
		case Undecided(err):
			c.receiver.Conn().Close(Forced(err))
		default:
			c.reject(d, err)
		}
	})
}

// reject closes the link if the client asked for no outcome, as the standard says.
func (c *coordinator) reject(d amqp.Delivery, err error) {
	cause := AsError(err, CondFailed)
	if d.Settled {
		c.receiver.Close(cause)
		return
	}
	c.answer(d, amqp.State{Kind: amqp.Rejected, Error: cause})
}

func (c *coordinator) answer(d amqp.Delivery, state amqp.State) {
	if !d.Settled {
		c.receiver.Settle(d.ID, state)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unanswered--
	if credit := coordinatorCredit - c.unanswered; int(c.receiver.Credit()) < credit/2 {
		c.receiver.SetCredit(uint32(credit))
	}
}

func (c *coordinator) Drained() {}

// Detached rolls back the transactions that this link declared.
func (c *coordinator) Detached(_ amqp.Ending, done func()) {
	var open []*transaction
	for id, t := range c.scope.transactions {
		if t.coordinator == c {
			open = append(open, t)
			delete(c.scope.transactions, id)
		}
	}
	c.scope.goDetach(func(context.Context) {
		defer done()
		for _, t := range open {
			t.rollback()
		}
		c.discharges.Wait()
	})
}
