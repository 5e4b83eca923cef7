package load

import (
	"cmp"
	"context"
	"fmt"

	"pontoon/internal/amqp"
)

// Producer sends durable messages, numbered from First. It runs once.
type Producer struct {
	Endpoint
	// Count is how many to send. Zero sends until the context ends.
	Count int
	First int
	// Size is that of each body, and at least MinSize.
	Size int
	// Window is how many may await their outcome: DefaultWindow if zero.
	Window int
	// Anonymous attaches with no address, and puts it in each message instead.
	Anonymous bool
	// Edit, if set, changes all of message n but its body before it is sent.
	Edit func(n int, m *amqp.Builder)
	// Accepted, if set, is told of each message that the broker accepts.
	// Neither function may block, and their calls never overlap.
	Accepted func(n int)

	run
}

// Run returns once every message is accepted. Any other outcome is an error,
// and so is the end of ctx.
func (p *Producer) Run(ctx context.Context) (Result, error) {
	h := &sending{Producer: p, window: cmp.Or(p.Window, DefaultWindow), fillers: fillersFor(max(p.Size, MinSize))}
	target := &amqp.Target{Address: p.Address, Capabilities: p.Capabilities}
	if p.Anonymous {
		target.Address = ""
	}
	return p.drive(ctx, p.Endpoint, func(s *amqp.Session, name string) (err error) {
		h.link, err = s.AttachSender(amqp.Attach{Name: name, Source: &amqp.Source{}, Target: target}, h, p.attached)
		return err
	})
}

// sending handles a Producer's link.
type sending struct {
	*Producer
	link    *amqp.Sender
	window  int
	sent    int
	blocked bool // by the window

	fillers fillers
	header  amqp.Header
	message amqp.Builder
	head    []byte
}

func (s *sending) Next() (amqp.Outgoing, bool) {
	if s.blocked = s.sent-s.Done() >= s.window; s.blocked || s.sent == s.Count && s.Count > 0 {
		return amqp.Outgoing{}, false
	}
	n := s.First + s.sent
	s.sent++
	s.header = amqp.Header{Durable: true, Priority: amqp.DefaultPriority}
	s.message = amqp.Builder{Header: &s.header}
	if s.Anonymous {
		s.message.Properties.To = s.Address
	}
	if s.Edit != nil {
		s.Edit(n, &s.message)
	}
	s.head = s.fillers.appendHead(s.head[:0], &s.message, n)
	return amqp.Outgoing{Head: s.head, Body: s.fillers.of(n), Tag: uint64(n)}, true
}

func (s *sending) Outcome(o amqp.Outcome) {
	switch {
	case o.State.Error != nil:
		s.end(fmt.Errorf("message %d was %v: %w", o.Tag, o.State.Kind, o.State.Error))
		return
	case o.State.Kind != amqp.Accepted:
		s.end(fmt.Errorf("message %d was %v", o.Tag, o.State.Kind))
		return
	}
	if s.Accepted != nil {
		s.Accepted(int(o.Tag))
	}
	if s.advance() == s.Count {
		s.end(nil)
	} else if s.blocked {
		s.blocked = false
		s.link.Wake()
	}
}

func (s *sending) Credit(_ uint32, drain bool) {
	if drain {
		s.link.Drained()
	}
}

func (s *sending) Detached(e amqp.Ending, done func()) { s.detached(e, done) }
