package sock

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

func pair(t *testing.T) (near, far net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if near, err = net.Dial("tcp", l.Addr().String()); err == nil {
		far, err = Listener{l}.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return Direct(near), far
}

// The batch is far more than a socket holds, and has more parts than one call takes.
func TestABatchArrivesWholeAndInOrder(t *testing.T) {
	near, far := pair(t)
	want := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	var b Batch
	for rest := want[3:]; len(rest) > 0; {
		n := min(len(rest), rand.N(3*borrowBytes))
		b.Add(rest[:n])
		rest = rest[n:]
	}
	b.Prepend(bytes.Clone(want[:3]))
	if b.Len() != len(want) {
		t.Fatalf("the batch holds %d bytes, not %d", b.Len(), len(want))
	}
	written := make(chan error, 1)
	go func() { written <- errors.Join(b.Flush(near), near.Close()) }()
	got, err := io.ReadAll(far)
	if err := errors.Join(err, <-written); err != nil || !bytes.Equal(got, want) || b.Len() != 0 {
		t.Fatalf("%d of %d bytes arrived, %d are left: %v", len(got), len(want), b.Len(), err)
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	expect := func(what string, err, want error) {
		t.Helper()
		if _, fromNet := errors.AsType[*net.OpError](err); !fromNet || !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", what, err, want)
		}
	}
	near, far := pair(t)
	_ = near.SetDeadline(time.Now().Add(50 * time.Millisecond))
	flood := make([]byte, 64<<20)
	n, err := near.Write(flood)
	if expect("a write that nobody reads", err, os.ErrDeadlineExceeded); n < 0 || n >= len(flood) {
		t.Errorf("it wrote %d bytes", n)
	}
	_, err = near.Read(flood)
	expect("a read of nothing", err, os.ErrDeadlineExceeded)

	_ = near.SetDeadline(time.Time{})
	_ = far.(interface{ SetLinger(int) error }).SetLinger(0)
	far.Close()
	_, err = near.Read(flood)
	expect("a read after a reset", err, syscall.ECONNRESET)
	_, err = near.Write(flood)
	expect("a write after a reset", err, syscall.EPIPE)
	_, err = far.Read(flood)
	expect("a read after Close", err, net.ErrClosed)
}
