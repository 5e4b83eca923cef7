package peer

import (
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"pontoon/internal/sock"
)

// A Direction selects the traffic between this node and a peer.
type Direction uint8

// The directions for [Mesh.Block].
const (
	None     Direction = 0
	Inbound  Direction = 1
	Outbound Direction = 2
	Both               = Inbound | Outbound
)

// Block black-holes this node's traffic with a peer, for tests and drills; None
// heals the link. It acts like a broken network: packets vanish, connections
// stall with no error, and a third node may relay around it. Blocking on one of
// the two nodes is enough.
func (m *Mesh) Block(peer ID, dir Direction) { m.faults.set(peer, dir) }

// Heal undoes every Block.
func (m *Mesh) Heal() { m.faults.clear() }

type faults struct {
	any     atomic.Bool // keeps the lock off the healthy path
	mu      sync.Mutex
	blocked map[ID]Direction
	unshut  map[ID][]net.Conn // closed here, but the peer must not hear of it yet
}

func (f *faults) set(peer ID, dir Direction) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.setLocked(peer, dir)
}

func (f *faults) clear() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for peer := range f.blocked {
		f.setLocked(peer, None)
	}
}

func (f *faults) setLocked(peer ID, dir Direction) {
	if f.blocked == nil {
		f.blocked, f.unshut = map[ID]Direction{}, map[ID][]net.Conn{}
	}
	f.blocked[peer] = dir
	if dir == None {
		delete(f.blocked, peer)
	}
	if dir&Outbound == 0 {
		for _, c := range f.unshut[peer] {
			c.Close()
		}
		delete(f.unshut, peer)
	}
	f.any.Store(len(f.blocked) > 0)
}

func (f *faults) blocks(peer ID, dir Direction) bool {
	if !f.any.Load() {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.blocked[peer]&dir != 0
}

// close closes c, or only interrupts it while the peer cannot be reached.
func (f *faults) close(peer ID, c net.Conn) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.blocked[peer]&Outbound == 0 || len(f.unshut[peer]) >= maxUnshut {
		return c.Close()
	}
	f.unshut[peer] = append(f.unshut[peer], c)
	return c.SetDeadline(time.Unix(1, 0))
}

// A socket is a TCP connection that obeys the fault hook.
type socket struct {
	net.Conn
	faults *faults
	hop    atomic.Value // the ID of the node at the far end, once known
	closed atomic.Bool

	readBy, writeBy atomic.Pointer[time.Time]
}

func (s *socket) peer() ID {
	id, _ := s.hop.Load().(ID)
	return id
}

func (s *socket) Read(p []byte) (int, error) {
	if s.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := s.Conn.Read(p)
	if stalled := s.stall(Inbound, &s.readBy); stalled != nil {
		return 0, stalled
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if err := s.stall(Outbound, &s.writeBy); err != nil {
		return 0, err
	}
	return s.Conn.Write(p)
}

func (s *socket) WriteParts(parts [][]byte) error {
	if err := s.stall(Outbound, &s.writeBy); err != nil {
		return err
	}
	return sock.WriteParts(s.Conn, parts)
}

// stall waits while traffic in one direction is blocked.
func (s *socket) stall(dir Direction, deadline *atomic.Pointer[time.Time]) error {
	for !s.closed.Load() {
		if !s.faults.blocks(s.peer(), dir) {
			return nil
		}
		if by := deadline.Load(); by != nil && !by.IsZero() && time.Now().After(*by) {
			return os.ErrDeadlineExceeded
		}
		time.Sleep(pollInterval)
	}
	return net.ErrClosed
}

func (s *socket) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	return s.faults.close(s.peer(), s.Conn)
}

func (s *socket) SetDeadline(t time.Time) error {
	s.readBy.Store(&t)
	s.writeBy.Store(&t)
	return s.Conn.SetDeadline(t)
}

func (s *socket) SetReadDeadline(t time.Time) error {
	s.readBy.Store(&t)
	return s.Conn.SetReadDeadline(t)
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	s.writeBy.Store(&t)
	return s.Conn.SetWriteDeadline(t)
}
