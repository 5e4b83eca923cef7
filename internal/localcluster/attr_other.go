//go:build !linux

package localcluster

import "syscall"

// processAttr gives a node its own process group, so that Ctrl-C reaches only
// the parent. When the parent dies, a running node sees its standard input
// close, and a paused one gets SIGHUP as the member of an orphaned group.
func processAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
