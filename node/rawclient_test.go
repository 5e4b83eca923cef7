package node

import (
	"cmp"
	"context"
	"net"
	"testing"

	"pontoon/internal/amqp"
)

// rawClient is our own engine in its client role, for the frames that go-amqp
// cannot send or will not show.
type rawClient struct {
	t      testing.TB
	sock   net.Conn
	conn   *amqp.Conn
	opened chan *amqp.Open
	ended  chan error
}

func dialRaw(t testing.TB, n *Node, open amqp.Open) *rawClient {
	t.Helper()
	sock, err := net.Dial("tcp", n.AMQPAddr())
	ok(t, err)
	if open.ContainerID == "" {
		open.ContainerID = unique(t)
	}
	c := &rawClient{t: t, sock: sock, opened: make(chan *amqp.Open, 1), ended: make(chan error, 1)}
	c.conn = amqp.NewClient(sock, amqp.Config{Open: open}, c)
	go func() {
		c.ended <- c.conn.Run(context.Background())
		close(c.ended)
	}()
	t.Cleanup(func() {
		c.conn.Close(nil)
		for range c.ended { //nolint:revive // only the end matters
		}
	})
	return c
}

func (c *rawClient) Opened(_ *amqp.Conn, remote *amqp.Open) { c.opened <- remote }
func (c *rawClient) SenderRequested(s *amqp.Sender)         { s.Refuse(nil) }
func (c *rawClient) ReceiverRequested(r *amqp.Receiver)     { r.Refuse(nil) }
func (c *rawClient) Flush()                                 {}
func (c *rawClient) Closed(_ amqp.Ending, done func())      { done() }

// leave returns once the broker has answered the close.
func (c *rawClient) leave() {
	c.t.Helper()
	c.conn.Close(nil)
	ok(c.t, await(c.t, "the close", c.ended))
}

// rawLink is a link of either role, on a session of its own, as ArtemisNetClient makes them.
type rawLink struct {
	t          testing.TB
	sender     *amqp.Sender
	receiver   *amqp.Receiver
	attached   chan *amqp.Attach
	detached   chan amqp.Ending
	deliveries chan amqp.Delivery
	drained    chan struct{}
	outgoing   chan amqp.Outgoing
	outcomes   chan amqp.Outcome
}

func (c *rawClient) newLink() (*rawLink, *amqp.Session) {
	const buffered = 1000
	session, err := c.conn.Begin()
	ok(c.t, err)
	return &rawLink{
		t: c.t, attached: make(chan *amqp.Attach, 1), detached: make(chan amqp.Ending, 1), drained: make(chan struct{}, 1),
		deliveries: make(chan amqp.Delivery, buffered), outgoing: make(chan amqp.Outgoing, buffered), outcomes: make(chan amqp.Outcome, buffered),
	}, session
}

// receiver and sender do not wait for the broker's answer.
func (c *rawClient) receiver(a amqp.Attach, credit uint32) *rawLink {
	l, session := c.newLink()
	a.Name, a.Target = cmp.Or(a.Name, unique(c.t)), &amqp.Target{}
	var err error
	l.receiver, err = session.AttachReceiver(a, l, func(remote *amqp.Attach) { l.attached <- remote })
	ok(c.t, err)
	l.receiver.SetCredit(credit)
	return l
}

func (c *rawClient) sender(a amqp.Attach) *rawLink {
	l, session := c.newLink()
	a.Name, a.Source = unique(c.t), &amqp.Source{}
	var err error
	l.sender, err = session.AttachSender(a, l, func(remote *amqp.Attach) { l.attached <- remote })
	ok(c.t, err)
	return l
}

func (c *rawClient) from(address string, credit uint32) *rawLink {
	return c.receiver(amqp.Attach{Source: &amqp.Source{Address: address}}, credit)
}

func (c *rawClient) to(address string) *rawLink {
	return c.sender(amqp.Attach{Target: &amqp.Target{Address: address}})
}

// answer returns the broker's attach, or fails the test with its refusal.
func (l *rawLink) answer() *amqp.Attach {
	l.t.Helper()
	select {
	case a := <-l.attached:
		return a
	case e := <-l.detached:
		l.t.Fatalf("the link was refused: %v", e.Err)
	case <-within(l.t).Done():
		l.t.Fatal("the attach was not answered")
	}
	return nil
}

func (l *rawLink) refusal() error {
	l.t.Helper()
	return await(l.t, "the detach", l.detached).Err
}

func (l *rawLink) Deliver(d amqp.Delivery) { l.deliveries <- d }
func (l *rawLink) Drained()                { l.drained <- struct{}{} }
func (l *rawLink) Credit(uint32, bool)     {}
func (l *rawLink) Outcome(o amqp.Outcome)  { l.outcomes <- o }

func (l *rawLink) Detached(e amqp.Ending, done func()) {
	l.detached <- e
	done()
}

func (l *rawLink) Next() (amqp.Outgoing, bool) {
	select {
	case m := <-l.outgoing:
		return m, true
	default:
		return amqp.Outgoing{}, false
	}
}

func (l *rawLink) post(m amqp.Outgoing) {
	l.outgoing <- m
	l.sender.Wake()
}

func (l *rawLink) outcome() amqp.State {
	l.t.Helper()
	return await(l.t, "an outcome", l.outcomes).State
}

// send returns the outcome of a message whose body is the value.
func (l *rawLink) send(value any, txnID string) amqp.State {
	l.t.Helper()
	l.post(amqp.Outgoing{Body: (&amqp.Builder{Value: value}).Bytes(), TxnID: txnID})
	return l.outcome()
}

// next returns the id and the delivery count of the next message, if it has that body.
func (l *rawLink) next(body string) (id, count uint32) {
	l.t.Helper()
	d := await(l.t, "message "+body, l.deliveries)
	m, err := amqp.ParseMessage(d.Payload)
	ok(l.t, err)
	got, _ := m.BodyValue().Text()
	equal(l.t, "body", got, body)
	return d.ID, m.Header().DeliveryCount
}

func (l *rawLink) expect(bodies ...string) {
	l.t.Helper()
	for _, body := range bodies {
		id, _ := l.next(body)
		l.receiver.Settle(id, amqp.State{Kind: amqp.Accepted})
	}
}

// drain returns how many messages came before the broker said that it has no more.
func (l *rawLink) drain(credit uint32) int {
	l.t.Helper()
	l.receiver.SetCredit(credit)
	l.receiver.Drain()
	await(l.t, "the end of the drain", l.drained)
	return len(l.deliveries)
}
