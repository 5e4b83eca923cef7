package control

import (
	"context"
	"sync"
	"time"

	"pontoon/cluster/internal/fault"
)

// A signal wakes all who wait for it. Take the channel before looking at what
// it guards, and no change is missed.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// until waits for a condition that changes only with p.changed.
func (p *Plane) until(ctx context.Context, holds func() bool) error {
	for {
		changed := p.changed.next()
		if holds() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-p.ctx.Done():
			return fault.ErrClosed
		}
	}
}

// pause waits for d or for wake, which may be nil. It reports whether ctx lives on.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
