//go:build !linux

package threads

func adviseKernel() {}
