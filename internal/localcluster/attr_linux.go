package localcluster

import "syscall"

// processAttr gives a node its own process group, so that Ctrl-C reaches only
// the parent, and has the kernel kill it with the parent, even while paused.
func processAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
