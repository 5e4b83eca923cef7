// Package batch owns the encoding of messages inside a Raft entry.
//
// A batch is messages end to end, so two batches joined are a batch:
//
//	present:1 size:uvarint [priority:1] [flags:1] [due:varint] [expiry:varint] [key:8] body
//
// The bits of present say which bracketed fields follow; the others are zero.
package batch

import (
	"encoding/binary"
	"errors"
	"math"
)

// Meta is what dispatch may know about a message without reading its body.
type Meta struct {
	Size     int    // bytes in the body
	Due      int64  // Unix milliseconds before which it is not delivered; 0 for none
	Expiry   int64  // Unix milliseconds at which it expires; 0 for none
	Key      uint64 // opaque
	Priority uint8
	Flags    uint8 // opaque
}

// ErrMalformed reports bytes that are not a batch.
var ErrMalformed = errors.New("malformed message batch")

const (
	hasPriority = 1 << iota
	hasFlags
	hasDue
	hasExpiry
	hasKey
	knownFields = 1<<iota - 1
)

// AppendMeta appends the encoding of m to b.
func AppendMeta(b []byte, m Meta) []byte {
	present := len(b)
	b = binary.AppendUvarint(append(b, 0), uint64(m.Size))
	if m.Priority != 0 {
		b[present] |= hasPriority
		b = append(b, m.Priority)
	}
	if m.Flags != 0 {
		b[present] |= hasFlags
		b = append(b, m.Flags)
	}
	if m.Due != 0 {
		b[present] |= hasDue
		b = binary.AppendVarint(b, m.Due)
	}
	if m.Expiry != 0 {
		b[present] |= hasExpiry
		b = binary.AppendVarint(b, m.Expiry)
	}
	if m.Key != 0 {
		b[present] |= hasKey
		b = binary.LittleEndian.AppendUint64(b, m.Key)
	}
	return b
}

// CutMeta decodes the Meta at the front of b and returns what follows it.
func CutMeta(b []byte) (m Meta, rest []byte, ok bool) {
	if len(b) == 0 || b[0]&^knownFields != 0 {
		return Meta{}, nil, false
	}
	present := b[0]
	size, n := binary.Uvarint(b[1:])
	if n <= 0 || size > math.MaxInt32 {
		return Meta{}, nil, false
	}
	m.Size, b, ok = int(size), b[1+n:], true
	if present&hasPriority != 0 {
		m.Priority, b, ok = cutByte(b)
	}
	if ok && present&hasFlags != 0 {
		m.Flags, b, ok = cutByte(b)
	}
	if ok && present&hasDue != 0 {
		m.Due, b, ok = cutVarint(b)
	}
	if ok && present&hasExpiry != 0 {
		m.Expiry, b, ok = cutVarint(b)
	}
	if ok && present&hasKey != 0 {
		if ok = len(b) >= 8; ok {
			m.Key, b = binary.LittleEndian.Uint64(b), b[8:]
		}
	}
	return m, b, ok
}

// Cut decodes the message at the front of b and returns what follows it.
func Cut(b []byte) (m Meta, body, rest []byte, ok bool) {
	m, b, ok = CutMeta(b)
	if !ok || m.Size > len(b) {
		return Meta{}, nil, nil, false
	}
	return m, b[:m.Size:m.Size], b[m.Size:], true
}

func cutByte(b []byte) (uint8, []byte, bool) {
	if len(b) == 0 {
		return 0, nil, false
	}
	return b[0], b[1:], true
}

func cutVarint(b []byte) (int64, []byte, bool) {
	v, n := binary.Varint(b)
	if n <= 0 {
		return 0, nil, false
	}
	return v, b[n:], true
}

// Summary describes a block of messages, so that a scan can pass over it.
type Summary struct {
	Priorities uint64 // bit p is set if a message has priority p; 63 stands for all above it too
	MinDue     int64  // 0 if a message has no due time
	MaxDue     int64
	MinExpiry  int64 // 0 if no message expires
	Flags      uint8 // every flag that any message has
}

// Include widens s to cover m.
func Include(s *Summary, m Meta) {
	if s.Priorities == 0 {
		s.MinDue, s.MaxDue = m.Due, m.Due
	}
	s.Priorities |= 1 << min(m.Priority, 63)
	s.Flags |= m.Flags
	s.MinDue, s.MaxDue = min(s.MinDue, m.Due), max(s.MaxDue, m.Due)
	if m.Expiry != 0 && (s.MinExpiry == 0 || m.Expiry < s.MinExpiry) {
		s.MinExpiry = m.Expiry
	}
}
