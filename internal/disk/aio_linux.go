package disk

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

// writeParked is pwrite for a direct descriptor, but waits in Go's poller.
//
// A goroutine that waits in a system call keeps its processor until the runtime's
// monitor notices, which on a fast disk takes as long as the write. Meanwhile
// sockets go unread. So this uses the kernel's asynchronous I/O where it may.
func writeParked(fd int, p []byte, offset int64) (int, error) {
	if a := takeAIO(); a != nil {
		if a.submit(fd, p, offset) {
			return a.finish()
		}
		a.release()
	}
	return syscall.Pwrite(fd, p, offset)
}

// An aio is a kernel context for one write at a time.
type aio struct {
	context uintptr
	bell    *os.File // an eventfd, which the kernel rings at the end of a write
	poller  syscall.RawConn
	request iocb
	pinner  runtime.Pinner
}

// iocb and ioEvent are the structures of linux/aio_abi.h. Fields whose order
// depends on the machine's are left zero.
type (
	iocb struct {
		_, _           uint64
		opcode         uint16
		_              int16
		fd             uint32
		buffer, length uint64
		offset         int64
		_              uint64
		flags, bell    uint32
	}
	ioEvent struct {
		_, _   uint64
		result int64
		_      int64
	}
)

const (
	opcodePwrite = 1
	flagRingBell = 1
)

// aios are kept for the life of the process, since to destroy one takes tens of
// milliseconds. There are as many as writes were ever under way at once.
var aios struct {
	sync.Mutex
	idle      []*aio
	abandoned []*aio // with their buffers still pinned
}

// takeAIO returns nil if the kernel has none to give.
func takeAIO() *aio {
	aios.Lock()
	defer aios.Unlock()
	n := len(aios.idle)
	if n == 0 {
		return newAIO()
	}
	a := aios.idle[n-1]
	aios.idle = aios.idle[:n-1]
	return a
}

func (a *aio) release() {
	a.pinner.Unpin()
	aios.Lock()
	defer aios.Unlock()
	aios.idle = append(aios.idle, a)
}

func newAIO() *aio {
	a := new(aio)
	if _, _, errno := syscall.Syscall(syscall.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&a.context)), 0); errno != 0 {
		return nil
	}
	if fd, _, errno := syscall.Syscall(syscall.SYS_EVENTFD2, 0, syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0); errno == 0 {
		a.bell = os.NewFile(fd, "eventfd")
		a.request.bell = uint32(fd)
		if a.bell.SetDeadline(time.Time{}) == nil { // so the poller has it
			a.poller, _ = a.bell.SyscallConn() // it fails only for a nil file
			return a
		}
		a.bell.Close()
	}
	_, _, _ = syscall.Syscall(syscall.SYS_IO_DESTROY, a.context, 0, 0)
	return nil
}

// submit reports whether the kernel has taken the write.
func (a *aio) submit(fd int, p []byte, offset int64) bool {
	buffer, r := unsafe.SliceData(p), &a.request
	a.pinner.Pin(buffer)
	r.opcode, r.flags, r.fd = opcodePwrite, flagRingBell, uint32(fd)
	r.buffer, r.length, r.offset = uint64(uintptr(unsafe.Pointer(buffer))), uint64(len(p)), offset
	taken, _, _ := syscall.Syscall(syscall.SYS_IO_SUBMIT, a.context, 1, uintptr(unsafe.Pointer(&r)))
	return taken == 1
}

// finish waits for the write. It never reads the bell: the poller is woken by each
// ring, whatever the count.
func (a *aio) finish() (int, error) {
	var event ioEvent
	var failure error
	err := a.poller.Read(func(uintptr) (finished bool) {
		finished, failure = a.collect(&event)
		return finished || failure != nil
	})
	if err = errors.Join(err, failure); err != nil {
		// The write may yet end, and must not pass for another's. So a is not used again.
		aios.Lock()
		defer aios.Unlock()
		aios.abandoned = append(aios.abandoned, a)
		return 0, fmt.Errorf("wait for the kernel: %s", err.Error()) // unwrapped, so that nobody tries again
	}
	a.release()
	if event.result < 0 {
		return 0, syscall.Errno(-event.result)
	}
	return int(event.result), nil
}

// collect takes the write's event, if it is there.
func (a *aio) collect(event *ioEvent) (bool, error) {
	var noWait syscall.Timespec
	for {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_IO_GETEVENTS, a.context, 0, 1, uintptr(unsafe.Pointer(event)), uintptr(unsafe.Pointer(&noWait)), 0)
		if errno == 0 {
			return n == 1, nil
		} else if errno != syscall.EINTR { // which it gives even with no time to wait
			return false, errno
		}
	}
}
