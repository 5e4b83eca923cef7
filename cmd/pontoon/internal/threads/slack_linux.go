package threads

import (
	"syscall"
	"time"
)

// timerSlack is how late the kernel may end a thread's sleep. Go's own timers
// are no finer than a millisecond.
const timerSlack = time.Millisecond

// relaxTimers slows the runtime's monitor thread, which each disk write wakes and which
// then polls as fast as the kernel lets it: every 70 µs, by default.
//
// The call stops the world until every thread answers, so it must not be made
// while one may be waiting for a disk. A binary that uses cgo refuses it.
func relaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(timerSlack), 0)
}
