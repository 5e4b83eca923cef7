package link

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"pontoon/cluster"
	"pontoon/internal/amqp"
)

// Outbound feeds one link from one queue, and takes its outcomes back.
type Outbound struct {
	scope    *Scope
	consumer *cluster.Consumer
	sender   atomic.Pointer[amqp.Sender] // nil until the link is attached
	options  cluster.ConsumerOptions
	ended    Ended

	// These are set if the peer is another cluster's bridge.
	origins    Origins
	succession *succession

	presettled bool
	maxSize    uint64 // the peer's limit on a message, or 0
	head       []byte // the rewritten header of the latest message that needed one
}

// NewOutbound joins a queue's consumers, and returns the handler for a sender.
// Accept comes next. Ended may be nil. Errors are those of cluster.Consume.
func (s *Scope) NewOutbound(ctx context.Context, queue string, o cluster.ConsumerOptions, ended Ended) (*Outbound, error) {
	out := &Outbound{scope: s, options: o, ended: ended}
	consumer, origins, err := Consume(ctx, s.cluster, queue, o, out.wake)
	if err != nil {
		return nil, err
	}
	out.consumer, out.origins = consumer, origins
	return out, nil
}

// Accept answers the peer's attach.
func (out *Outbound) Accept(s *amqp.Sender, reply amqp.Attach) {
	if out.options.Browse || !slices.Contains(s.Remote().DesiredCapabilities, CapOrigins) {
		out.origins = Origins{}
	}
	if out.origins != (Origins{}) {
		out.succession = newSuccession(out)
		defer out.succession.look()
	}
	s.Accept(reply, out)
	out.presettled, out.maxSize = s.Presettled(), s.Remote().MaxMessageSize
	out.sender.Store(s)
	out.wake()
}

func (out *Outbound) wake() {
	sender := out.sender.Load()
	if sender == nil {
		return
	}
	switch err := out.consumer.Err(); {
	case err == nil:
		sender.Wake()
	case errors.Is(err, cluster.ErrQueueDeleted):
		sender.Close(AsError(err, amqp.CondResourceDeleted))
	default:
		// Clients recover a connection by themselves, but few recover a link.
		sender.Conn().Close(Forced(err))
	}
}

// Credit implements amqp.SenderHandler.
func (out *Outbound) Credit(credit uint32, drain bool) {
	if out.succession != nil {
		out.succession.setCredit(int(min(credit, maxCredit)), drain)
		return
	}
	out.consumer.SetCredit(int(min(credit, maxCredit)), drain)
}

// Next implements amqp.SenderHandler.
func (out *Outbound) Next() (amqp.Outgoing, bool) {
	sender := out.sender.Load()
	if sender == nil {
		return amqp.Outgoing{}, false // Accept wakes the link
	}
	d, ok := out.consumer.Next()
	if !ok {
		if out.consumer.Drained() {
			sender.Drained()
		}
		return amqp.Outgoing{}, false
	}
	next := amqp.Outgoing{Body: d.Body, Tag: d.ID}
	var m amqp.Message
	if (d.Count > 0 || out.origins != Origins{}) && m.Parse(d.Body) == nil {
		edit := amqp.Edit{AddDeliveryCount: d.Count, DeliveryAnnotations: out.origins.Of(d.ID, &m)}
		out.head, next.Body = m.RewriteHead(out.head[:0], edit)
		next.Head = out.head
	}
	// A message that the peer cannot take ends the link instead, and must stay in the queue.
	if out.presettled && (out.maxSize == 0 || uint64(len(next.Head)+len(next.Body)) <= out.maxSize) {
		out.consumer.Settle(d.ID, cluster.Accepted)
	}
	return next, true
}

// Outcome implements amqp.SenderHandler.
func (out *Outbound) Outcome(o amqp.Outcome) {
	if o.State.Transactional() {
		out.acknowledge(o)
	} else if outcome, ok := outcomeOf(&o.State); ok {
		out.consumer.Settle(o.Tag, outcome)
	}
}

// acknowledge takes an outcome inside a transaction, where only accepting has a meaning.
func (out *Outbound) acknowledge(o amqp.Outcome) {
	sender := out.sender.Load()
	t, err := out.scope.transaction(o.State.TxnID)
	if err != nil {
		sender.Close(AsError(err, CondFailed))
		return
	}
	if o.State.Kind != amqp.Accepted {
		return
	}
	if !out.options.Browse {
		t.txn.Accept(out.consumer, o.Tag, o.Settled)
	}
	if !o.Settled {
		t.unsettled = append(t.unsettled, delivery{sender, o.ID})
	}
}

// outcomeOf reports false for a state that is no outcome: the link keeps that
// message until it ends.
func outcomeOf(s *amqp.State) (cluster.Outcome, bool) {
	modified := s.Kind == amqp.Modified
	switch {
	case s.Kind == amqp.Accepted:
		return cluster.Accepted, true
	case s.Kind == amqp.Rejected:
		return cluster.Rejected, true
	case modified && s.DeliveryFailed && s.UndeliverableHere:
		return cluster.FailedNotHere, true
	case modified && s.DeliveryFailed:
		return cluster.Failed, true
	case modified && s.UndeliverableHere:
		return cluster.ReleasedNotHere, true
	}
	return cluster.Released, modified || s.Kind == amqp.Released
}

// Detached implements amqp.SenderHandler. An answered detach promises that
// nothing settled before it comes back, so the answer waits for the commit.
func (out *Outbound) Detached(e amqp.Ending, done func()) {
	out.scope.goDetach(func(ctx context.Context) {
		defer done()
		failed := !e.Clean()
		if out.succession != nil {
			out.succession.close()
			failed = false // no message is to blame for the loss of a bridge
		}
		err := out.consumer.Close(ctx, failed)
		if sender := out.sender.Load(); sender != nil && err != nil && !errors.Is(err, cluster.ErrQueueDeleted) {
			sender.Conn().Close(Forced(err))
		}
		if out.ended != nil {
			out.ended(ctx, e)
		}
	})
}
