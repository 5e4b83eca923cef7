package replica

import (
	"context"
	"fmt"
	"iter"
	"time"

	"pontoon/cluster/internal/peer"
	"pontoon/cluster/internal/queue"
	"pontoon/cluster/internal/wire"
)

// answer serves a wire.Request.
func (h *Host) answer(ctx context.Context, _ peer.ID, payload []byte) ([]byte, error) {
	request, err := wire.Unmarshal[wire.Request](payload)
	if err != nil {
		return nil, err
	}
	if request.Verb < wire.Describe || request.Verb > wire.Digest {
		return nil, fmt.Errorf("unknown request %d", request.Verb)
	}
	replies := make([]wire.Reply, len(request.Queues))
	for i, id := range request.Queues {
		if request.Verb == wire.Digest {
			replies[i], err = h.digest(ctx, id, request.Nonce)
		} else {
			replies[i], err = h.askLeader(ctx, id, &request)
		}
		if err != nil {
			return nil, err
		}
	}
	return wire.Marshal(replies), nil
}

// DescribeLed yields the queues that this node leads. It leaves out one whose
// leader is still finding its consumers.
func (h *Host) DescribeLed(ctx context.Context) iter.Seq2[uint64, *wire.Description] {
	return func(yield func(uint64, *wire.Description) bool) {
		for _, id := range h.queues() {
			if r := h.Replica(id); r != nil && ctx.Err() == nil {
				if d := r.describe(); d != nil && !yield(id, d) {
					return
				}
			}
		}
	}
}

func (r *Replica) describe() *wire.Description {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader == nil || !r.leader.ready() {
		return nil
	}
	r.leader.step()
	if r.leader == nil {
		return nil
	}
	return new(r.leader.describe())
}

func (h *Host) askLeader(ctx context.Context, queueID uint64, request *wire.Request) (wire.Reply, error) {
	l := h.leader(queueID)
	if l == nil {
		return wire.Reply{Objection: wire.NotLeader}, nil
	}
	replies := make(chan wire.Reply, 1)
	l.post(func() { l.whenReady(nil, func() { l.answer(request, func(r wire.Reply) { replies <- r }) }) })
	select {
	case reply := <-replies:
		return reply, nil
	case <-l.resigned:
		select {
		case reply := <-replies:
			return reply, nil
		default:
			return wire.Reply{Objection: wire.NotLeader}, nil
		}
	case <-ctx.Done():
		return wire.Reply{}, context.Cause(ctx)
	}
}

func (l *leader) answer(request *wire.Request, reply func(wire.Reply)) {
	l.recordAccepted()
	end := request.End
	if end == 0 {
		end = l.machine.NextID()
	}
	switch request.Verb {
	case wire.Describe:
		reply(wire.Reply{Description: l.describe()})
	case wire.Export:
		reply(l.export(request.From, end, request.Limit))
	case wire.Purge:
		refs, next := l.dispatch.TakeRange(request.From, end, purgeMessages)
		l.remove(refs, nil)
		l.afterCommit(func() { reply(wire.Reply{Purged: len(refs), Next: next, End: end}) })
	case wire.Retire:
		l.retireIfAllowed(request, reply)
	}
}

func (l *leader) retireIfAllowed(request *wire.Request, reply func(wire.Reply)) {
	if request.IfUnused && len(l.dispatch.Consumers()) > 0 && !l.machine.Retired() {
		reply(wire.Reply{Objection: wire.HasConsumers})
		return
	}
	l.retire(request.IfEmpty, func(result queue.Result) {
		if result == queue.NotEmpty {
			reply(wire.Reply{Objection: wire.HasMessages})
			return
		}
		l.whenNothingOwed(func() { reply(wire.Reply{}) })
	})
}

func (l *leader) describe() wire.Description {
	l.dispatch.Tick(l.now.UnixMilli())
	counts, totals := l.dispatch.Counts(), l.machine.Totals()
	d := wire.Description{
		Leader: l.host.net.ID(), Members: l.replica.log.Status().Members,
		Ready: counts.Ready, Held: counts.Held, Scheduled: counts.Scheduled, Prepared: len(l.machine.Prepared()),
		Groups: counts.Groups, Moving: int(l.machine.Condemned().Len() + l.dispatch.Expired().Len()),
		Bytes: totals.Bytes, Added: totals.Added, Removed: totals.Removed, Full: l.status.Full,
	}
	for _, move := range l.machine.OpenMoves() {
		d.Moving += len(move.Refs)
	}
	if oldest, ok := l.machine.Live().Next(0); ok {
		d.OldestAge = max(l.now.Sub(time.UnixMilli(l.machine.Arrival(oldest))), 0)
	}
	for _, attached := range l.dispatch.Consumers() {
		c := attached.Owner.(*consumer)
		d.Consumers = append(d.Consumers, wire.ConsumerDescription{
			Node: c.session.node, Client: c.client, Selector: c.Selector, Priority: c.Priority,
			Browse: c.Browse, Closed: c.remnant, Standing: l.dispatch.Standing(attached),
		})
	}
	return d
}

// export returns the next messages, whoever holds them.
func (l *leader) export(from, end uint64, limit int) wire.Reply {
	reply, bytes := wire.Reply{Next: end, End: end}, 0
	for id, ok := l.machine.Live().Next(from); ok && id < end; id, ok = l.machine.Live().Next(id + 1) {
		if l.machine.Uncommitted(id) {
			continue
		}
		meta, body, err := l.replica.store.Read(id)
		if err != nil {
			l.replica.fail(err)
			return wire.Reply{Objection: wire.NotLeader}
		}
		if n := len(reply.Messages); n > 0 && (bytes+len(body) > exportBytes || n == limit) {
			reply.Next = id
			break
		}
		bytes += len(body)
		reply.Messages = append(reply.Messages, wire.StoredMessage{
			ID: id, Body: body, Count: l.machine.DeliveryCount(id, meta.Priority),
			Due: max(meta.Due, l.machine.Redelivery(id).Due), Expiry: meta.Expiry,
		})
	}
	return reply
}
