package cluster

// Withdraw is Close for a sender whose unconfirmed messages will be sent again,
// perhaps through another node. Left alone, they would be stored whenever this
// node next reaches their queues, which may be long after those have forgotten
// their ids. Each may still be stored: if a leader has it already, or if it
// shares a batch with another publisher's.
func (p *Publisher) Withdraw() { p.p.Withdraw() }
