package amqp

// StateKind names a delivery state.
type StateKind uint8

// The delivery states. Those from Accepted on are outcomes.
const (
	NoState StateKind = iota
	Received
	Accepted
	Rejected
	Released
	Modified
	Declared
)

var stateDescriptors = [...]byte{
	Received: descReceived, Accepted: descAccepted, Rejected: descRejected,
	Released: descReleased, Modified: descModified, Declared: descDeclared,
}

func (k StateKind) String() string {
	return [...]string{"no state", "received", "accepted", "rejected", "released", "modified", "declared"}[k]
}

// State is a delivery state.
type State struct {
	Kind StateKind

	DeliveryFailed    bool   // of Modified
	UndeliverableHere bool   // of Modified
	SectionNumber     uint32 // of Received
	SectionOffset     uint64 // of Received
	Annotations       Map    // of Modified
	Error             *Error // of Rejected

	// TxnID is the new transaction if Kind is Declared. With any other kind it
	// makes this a transactional state, whose outcome is Kind.
	TxnID string
}

// Transactional reports whether the state takes effect only with a commit.
func (s *State) Transactional() bool { return s.TxnID != "" && s.Kind != Declared }

// mergeable reports whether one disposition can stand for both states.
func (s *State) mergeable(o *State) bool {
	return s.Kind == o.Kind && s.TxnID == o.TxnID && s.Error == o.Error && s.Kind != Received &&
		s.DeliveryFailed == o.DeliveryFailed && s.UndeliverableHere == o.UndeliverableHere &&
		s.Annotations == nil && o.Annotations == nil
}

func (w *listWriter) state(s *State) {
	if !s.Transactional() {
		w.plainState(s)
		return
	}
	n := w.nested(descTxnState)
	n.binary(s.TxnID)
	n.plainState(s)
	w.adopt(&n)
}

func (w *listWriter) plainState(s *State) {
	if !w.present(s.Kind != NoState) {
		return
	}
	n := w.nested(stateDescriptors[s.Kind])
	switch s.Kind {
	case Received:
		n.uint(s.SectionNumber)
		n.any(s.SectionOffset)
	case Rejected:
		n.error(s.Error)
	case Modified:
		n.bool(s.DeliveryFailed)
		n.bool(s.UndeliverableHere)
		n.fields(s.Annotations)
	case Declared:
		n.binary(s.TxnID)
	}
	w.adopt(&n)
}

func (r *listReader) state() (s State) {
	n, desc, ok := r.nested()
	if ok && desc == descTxnState {
		if s.TxnID = n.string(); s.TxnID == "" {
			n.fail(Errorf(CondInvalidField, "a transactional state has no txn-id"))
		}
		outer := n
		n, desc, ok = outer.nested()
		r.fail(outer.err)
	}
	if !ok {
		return s
	}
	switch desc {
	case descReceived:
		s.Kind, s.SectionNumber, s.SectionOffset = Received, n.uint().N, n.ulong()
	case descAccepted:
		s.Kind = Accepted
	case descRejected:
		s.Kind, s.Error = Rejected, n.error()
	case descReleased:
		s.Kind = Released
	case descModified:
		s.Kind, s.DeliveryFailed, s.UndeliverableHere, s.Annotations = Modified, n.bool(), n.bool(), n.fields()
	case descDeclared:
		s.Kind, s.TxnID = Declared, n.string()
	default:
		n.fail(Errorf(CondNotImplemented, "unknown delivery state %#x", desc))
	}
	r.fail(n.err)
	return s
}

// TxnRequest is the body of a message to a transaction coordinator: a declare,
// or else a discharge.
type TxnRequest struct {
	Declare  bool
	GlobalID any    // of a declare; set only for a distributed transaction
	TxnID    string // of a discharge
	Fail     bool   // of a discharge: roll back
}

// ParseTxnRequest reads the amqp-value body of a message to a coordinator.
func ParseTxnRequest(body Value) (t TxnRequest, err error) {
	r, desc, _ := cutComposite(body)
	if desc == descDeclare {
		t.Declare, t.GlobalID = true, r.any()
	} else {
		r.expect(desc, descDischarge)
		t.TxnID, t.Fail = r.string(), r.bool()
	}
	if r.err != nil {
		return TxnRequest{}, malformed("a coordinator takes a declare or a discharge: %v", r.err)
	}
	return t, nil
}

// Value returns the request as an amqp-value body.
func (t TxnRequest) Value() Value {
	if t.Declare {
		w := newListWriter(nil, descDeclare)
		w.any(t.GlobalID)
		return w.finish()
	}
	w := newListWriter(nil, descDischarge)
	w.binary(t.TxnID)
	w.bool(t.Fail)
	return w.finish()
}
