package amqp

// Builder describes a new message. Empty sections are left out.
type Builder struct {
	Header                *Header // mind that its zero Priority is 0, not DefaultPriority
	DeliveryAnnotations   Map     // with Symbol keys
	Annotations           Map     // with Symbol keys
	Properties            Properties
	ApplicationProperties Map // with string keys

	// The body is Data as one data section or, if that is nil, Value as an
	// amqp-value.
	Data  []byte
	Value any
}

// Properties holds the properties section of a new message.
type Properties struct {
	MessageID          any // a uint64, UUID, []byte or string, or a Value
	UserID             []byte
	To                 string
	Subject            string
	ReplyTo            string
	CorrelationID      any // like MessageID
	ContentType        Symbol
	ContentEncoding    Symbol
	AbsoluteExpiryTime Timestamp
	CreationTime       Timestamp
	GroupID            string
	GroupSequence      Optional
	ReplyToGroupID     string
}

// Bytes returns the encoded message.
func (m *Builder) Bytes() []byte { return m.AppendTo(nil) }

// AppendTo appends the encoded message to b.
func (m *Builder) AppendTo(b []byte) []byte {
	if m.Header != nil {
		b = m.Header.appendTo(b)
	}
	b = appendMapSection(b, descDeliveryAnnotations, m.DeliveryAnnotations)
	b = appendMapSection(b, descMessageAnnotations, m.Annotations)
	b = m.Properties.appendTo(b)
	b = appendMapSection(b, descApplicationProperties, m.ApplicationProperties)
	if m.Data != nil {
		return appendVariable(appendDescriptor(b, descData), codeBinary8, m.Data)
	}
	return Append(appendDescriptor(b, descValue), m.Value)
}

func appendMapSection(b []byte, desc byte, m Map) []byte {
	if len(m) == 0 {
		return b
	}
	return Append(appendDescriptor(b, desc), m)
}

func (h *Header) appendTo(b []byte) []byte {
	w := newListWriter(b, descHeader)
	w.flag(h.Durable)
	if w.present(h.Priority != DefaultPriority) {
		w.any(h.Priority)
	}
	w.optional(h.TTL)
	w.flag(h.FirstAcquirer)
	w.nonZero(h.DeliveryCount)
	return w.finish()
}

func (p *Properties) appendTo(b []byte) []byte {
	w := newListWriter(b, descProperties)
	w.any(p.MessageID)
	w.binary(string(p.UserID))
	w.string(p.To)
	w.string(p.Subject)
	w.string(p.ReplyTo)
	w.any(p.CorrelationID)
	w.symbol(p.ContentType)
	w.symbol(p.ContentEncoding)
	for _, t := range [...]Timestamp{p.AbsoluteExpiryTime, p.CreationTime} {
		if w.present(t != 0) {
			w.any(t)
		}
	}
	w.string(p.GroupID)
	w.optional(p.GroupSequence)
	w.string(p.ReplyToGroupID)
	if w.keptCount == 0 {
		return b
	}
	return w.finish()
}
