package peer

import (
	"context"
	"fmt"
	"net"
)

// HandleStream sets the receiver of one kind of stream. It runs on its own
// goroutine, and the stream is closed when it returns.
func (m *Mesh) HandleStream(kind Kind, handle func(from ID, stream net.Conn)) {
	m.streams[kind].Store(&handle)
}

// OpenStream opens a connection of its own to another node, for a bulk copy. It
// takes the route of the session and is closed with it, so neither end waits for
// ever on a dead peer. ctx bounds only the opening. The caller closes the stream.
//
// To the far end a broken stream can look like a closed one, so the data must
// mark its own end.
func (m *Mesh) OpenStream(ctx context.Context, to ID, kind Kind) (net.Conn, error) {
	r, s := m.remote(to), m.session(to)
	if r == nil || s == nil {
		return nil, downError(to)
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	c, err := m.dialPeer(ctx, r, s.via(), hello{Purpose: forStream, Kind: kind})
	if err != nil {
		if s.ctx.Err() != nil {
			return nil, downError(to)
		}
		return nil, fmt.Errorf("open a stream to node %s: %w", to, err)
	}
	c.established()
	return &stream{conn: c, release: c.closeWith(s.ctx)}, nil
}

type stream struct {
	*conn
	release func() bool
}

func (s *stream) Close() error {
	s.release()
	return s.conn.Close()
}

func (m *Mesh) acceptStream(ctx context.Context, c *conn) error {
	handle := m.streams[c.peer.Kind].Load()
	if handle == nil {
		return m.refuse(c, fmt.Errorf("no handler for streams of kind %d", c.peer.Kind))
	}
	s := m.awaitSession(ctx, c.peer.From)
	if s == nil {
		return m.refuse(c, downError(c.peer.From))
	}
	select {
	case s.streams <- struct{}{}:
		defer func() { <-s.streams }()
	default:
		return m.refuse(c, fmt.Errorf("already serving %d streams from that node", maxStreams))
	}
	if err := m.welcome(c); err != nil {
		return err
	}
	c.established()
	defer c.closeWith(s.ctx)()
	(*handle)(c.peer.From, c)
	return c.Close()
}
