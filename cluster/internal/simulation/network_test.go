package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"pontoon/cluster/internal/peer"
)

// A link carries frames one way, in order. It loses those it holds when it goes down.
type link struct {
	up     bool
	frames []frame
}

type frame struct {
	kind    peer.Kind
	payload []byte
}

// endpoint is a directory.Network.
type endpoint struct {
	w        *world
	index    int
	boot     uint64
	handlers map[peer.Kind]func(peer.ID, []byte)
	watchers []func(peer.Event)
}

func idOf(index int) peer.ID { return peer.ID(fmt.Sprint("n", index)) }
func indexOf(id peer.ID) int { return int(id[1] - '0') }

func (e *endpoint) ID() peer.ID                                 { return idOf(e.index) }
func (e *endpoint) Boot() uint64                                { return e.boot }
func (e *endpoint) Queued(peer.ID) int                          { return 0 }
func (e *endpoint) Handle(k peer.Kind, f func(peer.ID, []byte)) { e.handlers[k] = f }
func (e *endpoint) Serve(peer.Kind, peer.Server)                {}
func (e *endpoint) Watch(f func(peer.Event))                    { e.watchers = append(e.watchers, f) }

func (e *endpoint) Call(context.Context, peer.ID, peer.Kind, ...[]byte) ([]byte, error) {
	return nil, errors.ErrUnsupported
}

func (e *endpoint) Up(to peer.ID) bool {
	e.w.mu.Lock()
	defer e.w.mu.Unlock()
	return e.w.links[e.index][indexOf(to)].up
}

func (e *endpoint) Send(to peer.ID, kind peer.Kind, parts ...[]byte) bool {
	e.w.mu.Lock()
	defer e.w.mu.Unlock()
	l := &e.w.links[e.index][indexOf(to)]
	if l.up {
		l.frames = append(l.frames, frame{kind, bytes.Join(parts, nil)})
	}
	return l.up
}

func (e *endpoint) tell(event peer.Event) {
	for _, watch := range e.watchers {
		watch(event)
	}
}

// setLinks reports whether that changed them.
func (w *world) setLinks(i, j int, up bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.links[i][j].up == up {
		return false
	}
	w.links[i][j], w.links[j][i] = link{up: up}, link{up: up}
	return true
}

func (w *world) connect(i, j int) {
	a, b := w.nodes[i], w.nodes[j]
	if b != nil && a.alive() && b.alive() && w.setLinks(i, j, true) && i != j {
		a.tell(peer.Event{Peer: b.ID(), Boot: b.boot, Up: true})
		b.tell(peer.Event{Peer: a.ID(), Boot: a.boot, Up: true})
	}
}

// disconnect parts two nodes. gone says that the first has ended.
func (w *world) disconnect(i, j int, gone bool) {
	if a, b := w.nodes[i], w.nodes[j]; w.setLinks(i, j, false) && i != j {
		a.tell(peer.Event{Peer: b.ID(), Boot: b.boot})
		b.tell(peer.Event{Peer: a.ID(), Boot: a.boot, Gone: gone})
	}
}

// deliveries returns a step for each link that holds a frame.
func (w *world) deliveries() (steps []func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for from := range w.links {
		for to := range w.links[from] {
			if l := &w.links[from][to]; len(l.frames) > 0 {
				steps = append(steps, func() {
					w.mu.Lock()
					f := l.frames[0]
					l.frames = l.frames[1:]
					w.mu.Unlock()
					w.nodes[to].handlers[f.kind](idOf(from), f.payload)
				})
			}
		}
	}
	return steps
}
