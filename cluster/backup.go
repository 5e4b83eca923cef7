package cluster

import (
	"context"
	"fmt"

	"pontoon/cluster/internal/envelope"
	"pontoon/cluster/internal/wire"
	"pontoon/internal/amqp"
)

// importBytes is about the most that one log entry of an import carries.
const importBytes = 1 << 20

// A StoredMessage is a message with what its queue knows of it.
type StoredMessage struct {
	Body []byte
	// Count is how often it may have been delivered.
	Count uint32
	// Due and Expiry are Unix milliseconds, or 0.
	Due, Expiry int64
}

// ExportMessages calls each, in the order of arrival, with the messages that are
// in a queue now, held ones too, unless they leave before they are reached.
func (c *Cluster) ExportMessages(ctx context.Context, queue string, each func(StoredMessage) error) error {
	_, q, err := c.queueNamed(ctx, queue)
	if err != nil {
		return err
	}
	for request := (wire.Request{Verb: wire.Export}); ; {
		reply, err := c.data.ask(ctx, q.ID, request)
		if err != nil {
			return err
		}
		for _, m := range reply.Messages {
			if err := each(StoredMessage{Body: m.Body, Count: m.Count, Due: m.Due, Expiry: m.Expiry}); err != nil {
				return err
			}
		}
		if reply.Next >= reply.End {
			return nil
		}
		request.From, request.End = reply.Next, reply.End
	}
}

// ImportMessages adds messages to a queue, with no routing and no filter, and
// returns once they are durable.
func (c *Cluster) ImportMessages(ctx context.Context, queue string, messages []StoredMessage) error {
	_, q, err := c.queueNamed(ctx, queue)
	if err != nil {
		return err
	}
	envelopes := make([]envelope.Envelope, len(messages))
	for i, stored := range messages {
		m, err := amqp.ParseMessage(stored.Body)
		if err != nil {
			return fmt.Errorf("%w: message %d for queue %q: %w", ErrInvalid, i+1, queue, err)
		}
		e := envelope.Unchanged(m)
		e.Head, e.Tail = m.RewriteHead(nil, amqp.Edit{AddDeliveryCount: stored.Count})
		e.Meta.Due, e.Meta.Expiry = stored.Due, stored.Expiry
		envelopes[i] = e
	}
	for len(envelopes) > 0 {
		n, size := 1, envelopes[0].Size()
		for ; n < len(envelopes) && size+envelopes[n].Size() <= importBytes; n++ {
			size += envelopes[n].Size()
		}
		if err := await(ctx, func(done func(error)) { c.data.gateway.Import(q.ID, envelopes[:n], done) }); err != nil {
			return err
		}
		envelopes = envelopes[n:]
	}
	return nil
}
