//go:build !race

package sock

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// maxVectors is Linux's limit on the slices of one write.
const maxVectors = 1024

// Direct returns c with reads and writes that the Go runtime does not watch.
//
// The runtime takes every system call for one that may block, and wakes its
// monitor thread, which then polls every 20 µs. On a lightly loaded node that
// costs more than the message does. These calls never block: they wait for the
// socket in the runtime's poller, with its deadlines, as any others do.
func Direct(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c
	}
	d := &direct{TCPConn: tcp, raw: raw}
	d.in.attempt, d.out.attempt = d.in.read, d.out.write
	return d
}

type direct struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// A transfer is the call under way in one direction. It is kept, so that a call allocates nothing.
type transfer struct {
	sync.Mutex
	attempt func(fd uintptr) (finished bool)
	single  [1][]byte
	parts   [][]byte // what is left to write
	vectors []syscall.Iovec
	n       int
	errno   syscall.Errno
}

func (d *direct) Read(p []byte) (int, error) {
	t := &d.in
	t.Lock()
	defer t.Unlock()
	t.single[0], t.n, t.errno = p, 0, 0
	err := d.explain("read", d.raw.Read(t.attempt), t.errno)
	t.single[0] = nil
	if err == nil && t.n == 0 && len(p) > 0 {
		err = io.EOF
	}
	return t.n, err
}

func (t *transfer) read(fd uintptr) bool {
	p := t.single[0]
	n, errno := call(syscall.SYS_READ, fd, unsafe.Pointer(unsafe.SliceData(p)), len(p))
	t.n, t.errno = n, errno
	return errno != syscall.EAGAIN
}

func (d *direct) Write(p []byte) (int, error) {
	d.out.Lock()
	defer d.out.Unlock()
	d.out.single[0] = p
	return d.send(d.out.single[:])
}

// WriteParts implements PartsWriter.
func (d *direct) WriteParts(parts [][]byte) error {
	d.out.Lock()
	defer d.out.Unlock()
	_, err := d.send(parts)
	return err
}

func (d *direct) send(parts [][]byte) (int, error) {
	t := &d.out
	t.parts, t.n, t.errno = parts, 0, 0
	err := d.explain("write", d.raw.Write(t.attempt), t.errno)
	t.parts, t.single[0] = nil, nil
	return t.n, err
}

func (t *transfer) write(fd uintptr) bool {
	for len(t.parts) > 0 {
		for _, part := range t.parts[:min(len(t.parts), maxVectors)] {
			v := syscall.Iovec{Base: unsafe.SliceData(part)}
			v.SetLen(len(part))
			t.vectors = append(t.vectors, v)
		}
		n, errno := call(syscall.SYS_WRITEV, fd, unsafe.Pointer(&t.vectors[0]), len(t.vectors))
		clear(t.vectors)
		if t.vectors, t.errno = t.vectors[:0], errno; errno != 0 {
			return errno != syscall.EAGAIN
		}
		for t.n += n; len(t.parts) > 0 && len(t.parts[0]) <= n; t.parts = t.parts[1:] {
			n -= len(t.parts[0])
		}
		if n > 0 {
			t.parts[0] = t.parts[0][n:]
		}
	}
	return true
}

func call(trap, fd uintptr, p unsafe.Pointer, count int) (int, syscall.Errno) {
	for {
		switch n, _, errno := syscall.RawSyscall(trap, fd, uintptr(p), uintptr(count)); errno {
		case 0:
			return int(n), 0
		case syscall.EINTR:
		default:
			return 0, errno
		}
	}
}

// explain returns the error that package net would.
func (d *direct) explain(op string, waiting error, errno syscall.Errno) error {
	if waiting == nil && errno == 0 {
		return nil
	}
	cause := errors.Unwrap(waiting)
	if cause == nil {
		cause = os.NewSyscallError(op, errno)
	}
	return &net.OpError{Op: op, Net: "tcp", Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: cause}
}
