//go:build !linux

package threads

func relaxTimers() {}
