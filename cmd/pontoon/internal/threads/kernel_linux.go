package threads

import (
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// timerSlack is how late the kernel may end a thread's sleep. Go's own timers
	// are no finer than a millisecond.
	timerSlack = time.Millisecond
	// timeSlice is the shortest turn on a core that a thread may ask for.
	timeSlice = 100 * time.Microsecond
)

// adviseKernel says how this process's threads, and those to come, are best run.
// It is only advice, so a refusal is no error.
func adviseKernel() {
	relaxTimers()
	shortenSlices()
}

// relaxTimers slows the runtime's monitor thread, which each disk write wakes and which
// then polls as fast as the kernel lets it: every 70 µs, by default.
//
// The call stops the world until every thread answers, so it must not be made
// while one may be waiting for a disk. A binary that uses cgo refuses it.
func relaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(timerSlack), 0)
}

// shortenSlices has a thread that wakes for a message run at once, where it would
// wait out another's turn of some milliseconds. Kernels before 6.12 ignore it.
//
// It goes thread by thread, for an operator may have given them different
// priorities or policies, and those stay. New threads take after their makers.
func shortenSlices() {
	for _, id := range threadIDs() {
		if attr, err := unix.SchedGetAttr(id, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
			attr.Runtime = uint64(timeSlice)
			_ = unix.SchedSetAttr(id, attr, 0)
		}
	}
}

func threadIDs() (ids []int) {
	threads, _ := os.ReadDir("/proc/self/task") // no list, no advice
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}
