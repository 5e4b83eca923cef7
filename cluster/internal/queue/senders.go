package queue

import "slices"

// senderRow is all that the queue remembers of a sender.
type senderRow struct {
	boot, seq uint64
	// refusals holds the results other than OK that the sender may not have
	// heard yet, so that a resend gets the same answer.
	refusals []refusal
}

type refusal struct {
	seq    uint64
	result Result
}

// sequenced applies c once, and only in its sender's order.
func (m *Machine) sequenced(c *Enqueue, fx *Effects) {
	row := m.senders[c.Sender]
	if row == nil || c.Boot > row.boot {
		row = &senderRow{boot: c.Boot}
	}
	switch {
	case c.Boot < row.boot:
		fx.Result = Stale
	case c.Seq <= row.seq:
		fx.Result = row.resultOf(c.Seq)
	case m.retired:
		fx.Result = Retired
	case c.Seq > row.seq+1 && !m.AllowGaps && c.Sender.Queue == 0: // a move must not stall after a recovery
		fx.Result = Gap
	default:
		if c.Txn == nil {
			m.reveal(m.admit(c, fx), c.Tags, c.Window, fx)
		} else {
			fx.Result = m.prepare(c, fx)
		}
		row.record(c.Origin, fx.Result)
		put(&m.senders, c.Sender, row)
	}
}

func (r *senderRow) resultOf(seq uint64) Result {
	for _, refusal := range r.refusals {
		if refusal.seq == seq {
			return refusal.result
		}
	}
	return OK
}

func (r *senderRow) record(o Origin, result Result) {
	r.seq = o.Seq
	r.refusals = slices.DeleteFunc(r.refusals, func(f refusal) bool { return f.seq < o.Floor })
	if result != OK {
		r.refusals = append(r.refusals, refusal{o.Seq, result})
	}
}

// SendingQueues returns the queues that have moved messages here, in no order.
func (m *Machine) SendingQueues() (queues []uint64) {
	for sender := range m.senders {
		if sender.Queue != 0 {
			queues = append(queues, sender.Queue)
		}
	}
	return queues
}

func (m *Machine) prune(queues []uint64) {
	for _, id := range queues {
		delete(m.senders, Sender{Queue: id})
	}
}
