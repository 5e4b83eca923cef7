package disk

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"unsafe"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func allocated(t *testing.T, size int) (File, string) {
	path := filepath.Join(t.TempDir(), "file")
	f, err := OS{}.Create(path)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	must(t, f.Allocate(int64(size)))
	return f, path
}

func randomPages(count int) []byte {
	p := Pages(count * PageBytes)
	rand.Read(p)
	return p
}

func TestPagesAreWholeAndAligned(t *testing.T) {
	for size, want := range map[int]int{1: PageBytes, PageBytes: PageBytes, PageBytes + 1: 2 * PageBytes, 1 << 20: 1 << 20} {
		if p := Pages(size); len(p) != want || uintptr(unsafe.Pointer(&p[0]))%PageBytes != 0 {
			t.Errorf("Pages(%d) is %d bytes at %p", size, len(p), p)
		}
	}
}

// Each write lands on pages that a read has just cached, or that an earlier write left there.
func TestReadsSeeWhatIsWrittenThrough(t *testing.T) {
	const size = 8 * PageBytes
	f, path := allocated(t, size)
	want, got := make([]byte, size), make([]byte, size)
	for _, c := range []struct {
		name   string
		p      []byte
		offset int64
	}{
		{"whole pages", randomPages(3), 0},
		{"the last of them again", randomPages(2), 2 * PageBytes},
		{"part of a page", randomPages(1)[:100], PageBytes},
		{"that page whole", randomPages(1), PageBytes},
		{"an odd offset", randomPages(1), 7},
		{"odd memory", randomPages(2)[1:][:PageBytes], 3 * PageBytes},
		{"the whole file", randomPages(8), 0},
	} {
		must(t, f.WriteThrough(c.p, c.offset))
		copy(want[c.offset:], c.p)
		if _, err := f.ReadAt(got, 0); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("after %s, the file holds other bytes (%v)", c.name, err)
		}
	}
	if stored, err := os.ReadFile(path); err != nil || !bytes.Equal(stored, want) {
		t.Errorf("opened again, the file holds other bytes (%v)", err)
	}
}

func TestWriteThroughFollowsARename(t *testing.T) {
	f, path := allocated(t, PageBytes)
	must(t, OS{}.Rename(path, path+".new"))
	must(t, os.WriteFile(path, []byte("another"), 0o600))
	p := randomPages(1)
	must(t, f.WriteThrough(p, 0))
	for name, want := range map[string][]byte{path + ".new": p, path: []byte("another")} {
		if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s holds other bytes (%v)", name, err)
		}
	}
}

func TestFilesAreWrittenThroughAtOnce(t *testing.T) {
	const pages = 50
	var writers sync.WaitGroup
	defer writers.Wait()
	for i := range 8 {
		f, path := allocated(t, pages*PageBytes)
		writers.Go(func() {
			want := randomPages(pages)
			for at := 0; at < len(want); at += PageBytes {
				if err := f.WriteThrough(want[at:][:PageBytes], int64(at)); err != nil {
					t.Error(err)
				}
			}
			if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
				t.Errorf("file %d holds other bytes (%v)", i, err)
			}
		})
	}
}
