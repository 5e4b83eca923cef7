package disk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// Without O_DSYNC a direct write may still lie in the disk's cache.
func TestDirectWritesAreDurable(t *testing.T) {
	f, path := allocated(t, PageBytes)
	must(t, f.WriteThrough(randomPages(1), 0))
	var stat syscall.Statfs_t
	must(t, syscall.Statfs(path, &stat))
	direct := f.(*osFile).direct.file
	if trusted := stat.Type == ext4Magic || stat.Type == xfsMagic; trusted != (direct != nil) {
		t.Fatalf("on file system %#x, the direct descriptor is %v", stat.Type, direct)
	}
	if direct != nil {
		const want = syscall.O_DIRECT | syscall.O_DSYNC
		if flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, direct.Fd(), syscall.F_GETFL, 0); errno != 0 || flags&want != want {
			t.Errorf("its flags are %#o (%v)", flags, errno)
		}
	}
}

func TestParkedWriteReportsItsError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, nil, 0o600))
	for _, c := range []struct {
		path string
		flag int
		want error
	}{
		{path, os.O_RDONLY, syscall.EBADF},
		{"/dev/full", os.O_WRONLY, syscall.ENOSPC},
	} {
		f, err := os.OpenFile(c.path, c.flag, 0)
		must(t, err)
		if n, err := writeParked(int(f.Fd()), Pages(1), 0); !errors.Is(err, c.want) {
			t.Errorf("a write to %s gives %d, %v; want %v", c.path, n, err, c.want)
		}
		must(t, f.Close())
	}
}
