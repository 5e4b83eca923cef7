package disk

import (
	"errors"
	"io/fs"
	"syscall"
)

func (f *osFile) Allocate(size int64) error {
	err := f.call("fallocate", func(fd int) error { return syscall.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.fillWithZeros(size)
	}
	return err
}

// Sync skips the time stamps, which would cost a second write.
func (f *osFile) Sync() error { return f.call("fdatasync", syscall.Fdatasync) }

func (f *osFile) call(op string, fn func(fd int) error) error {
	for {
		if err := fn(int(f.Fd())); err == nil {
			return nil
		} else if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}
