package binenc

import (
	"bytes"
	"errors"
	"testing"
)

func FuzzRoundTrip(f *testing.F) {
	f.Add(uint64(0), int64(0), false, []byte{}, "")
	f.Add(uint64(1<<64-1), int64(-1<<63), true, []byte{1, 2}, "queue")
	f.Add(uint64(128), int64(1<<63-1), true, []byte{0}, "é")
	f.Fuzz(func(t *testing.T, u uint64, i int64, ok bool, p []byte, s string) {
		b := AppendString(AppendBytes(AppendBool(AppendVarint(AppendUvarint(nil, u), i), ok), p), s)
		matches := func(r *Reader) bool {
			return r.Uvarint() == u && r.Varint() == i && r.Bool() == ok && bytes.Equal(r.Bytes(), p) && r.String() == s
		}
		if r := NewReader(b); !matches(r) || r.Err() != nil || r.Len() != 0 {
			t.Fatalf("% x did not read back: %v", b, r.Err())
		}
		if r := NewReader(b[:len(b)-1]); matches(r) && r.Err() == nil {
			t.Fatalf("% x read back without its last byte", b)
		}
	})
}

func TestReaderKeepsItsFirstFailure(t *testing.T) {
	for name, c := range map[string]struct {
		data []byte
		read func(*Reader)
		want error
	}{
		"no byte":         {nil, func(r *Reader) { r.Byte() }, ErrTruncated},
		"cut varint":      {[]byte{0x80}, func(r *Reader) { r.Varint() }, ErrTruncated},
		"long varint":     {bytes.Repeat([]byte{0xff}, 12), func(r *Reader) { r.Uvarint() }, ErrOverflow},
		"bad boolean":     {[]byte{2, 7}, func(r *Reader) { r.Bool() }, ErrBool},
		"excessive count": {[]byte{3, 1, 1}, func(r *Reader) { r.Count() }, ErrTruncated},
	} {
		t.Run(name, func(t *testing.T) {
			r := NewReader(c.data)
			c.read(r)
			if r.Byte() != 0 || r.Rest() != nil || !errors.Is(r.Err(), c.want) {
				t.Fatalf("got %v, want %v and only zero values after it", r.Err(), c.want)
			}
		})
	}
}

func TestAppendingToBytesLeavesTheSourceAlone(t *testing.T) {
	r := NewReader([]byte{1, 'a', 'z'})
	_ = append(r.Bytes(), 'x')
	if got := r.Byte(); got != 'z' {
		t.Fatalf("next byte is %q, want 'z'", got)
	}
}
