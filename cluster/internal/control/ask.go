package control

import (
	"context"
	"fmt"
	"sync"

	"pontoon/cluster/internal/peer"
	"pontoon/internal/binenc"
)

// A Reply is one node's answer to a question.
type Reply struct {
	Node string
	Data []byte
	Err  error
}

// Answer sets how this node answers questions on a topic.
func (p *Plane) Answer(topic string, answer func(question []byte) []byte) {
	p.answers.Store(topic, answer)
}

// Ask puts a question to every member that is up, this node too, and returns
// their replies in order of name.
func (p *Plane) Ask(ctx context.Context, topic string, question []byte) []Reply {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	request := append(binenc.AppendString(nil, topic), question...)
	members := p.State().Members()
	replies := make([]Reply, 0, len(members))
	var calls sync.WaitGroup
	for _, m := range members {
		if p.mesh.Up(m.ID) {
			replies = append(replies, Reply{Node: m.Name})
			reply := &replies[len(replies)-1]
			calls.Go(func() { reply.Data, reply.Err = p.mesh.Call(ctx, m.ID, kindAsk, request) })
		}
	}
	calls.Wait()
	return replies
}

func (p *Plane) serveAsk(_ context.Context, _ peer.ID, request []byte) ([]byte, error) {
	r := binenc.NewReader(request)
	topic := r.String()
	answer, ok := p.answers.Load(topic)
	if !ok {
		return nil, fmt.Errorf("node %q does not answer questions about %q", p.name, topic)
	}
	return answer.(func([]byte) []byte)(r.Rest()), nil
}
