package idset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
)

// An encoded set is a count of spans, then for each the number of pages
// skipped before it, a form, and what that form needs. Numbers are uvarints.
const (
	formFull   = 0 // the number of further full pages follows
	formBitmap = 1 // 128 bytes follow
	// Form n+1 is a page of n runs, each as a gap and a length.
	maxRuns = 32 // beyond this a bitmap is about as short, and faster

	lastPage = math.MaxUint64 / pageIDs
)

// ErrMalformed reports bytes that Append cannot have written.
var ErrMalformed = errors.New("malformed id set")

// Append appends the set's encoding to b. Equal sets have equal encodings, and
// an encoding marks its own end.
func (s *Set) Append(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(s.spans)))
	var page uint64
	for _, sp := range s.spans {
		b = binary.AppendUvarint(b, sp.first-page)
		page = sp.last + 1
		if sp.bits == nil {
			b = binary.AppendUvarint(append(b, formFull), sp.last-sp.first)
		} else {
			b = sp.bits.append(b)
		}
	}
	return b
}

func (b *bitmap) append(out []byte) []byte {
	runs := b.runs()
	if runs > maxRuns {
		out = append(out, formBitmap)
		for _, word := range b {
			out = binary.LittleEndian.AppendUint64(out, word)
		}
		return out
	}
	out = binary.AppendUvarint(out, runs+1)
	var at uint64
	for range runs {
		start := b.next(at, true)
		end := b.next(start, false)
		out = binary.AppendUvarint(binary.AppendUvarint(out, start-at), end-start)
		at = end
	}
	return out
}

// Decode reads one set from the front of b and returns what follows it. It
// accepts only what Append writes, and allocates in proportion to the bytes it
// has read, whatever they claim.
func Decode(b []byte) (s *Set, rest []byte, err error) {
	d := decoder{rest: b}
	s = new(Set)
	var page uint64
	for n := d.number(lastPage); n > 0 && !d.failed; n-- {
		first := page + d.number(lastPage)
		last, bits := first, (*bitmap)(nil)
		if form := d.number(maxRuns + 1); form == formFull {
			last += d.number(lastPage)
		} else {
			bits = d.bitmap(form)
		}
		if d.failed || last > lastPage {
			return nil, nil, ErrMalformed
		}
		if bits == nil {
			s.assignPages(first, last, true)
		} else if n := bits.count(); n > 0 && n < pageIDs {
			s.spans = append(s.spans, span{first, last, bits})
			s.count += n
		}
		page = last + 1
	}
	overflowed := s.count == 0 && len(s.spans) > 0
	if d.failed || overflowed || !bytes.Equal(s.Append(nil), b[:len(b)-len(d.rest)]) {
		return nil, nil, ErrMalformed
	}
	return s, d.rest, nil
}

// decoder remembers its first failure, and yields zeros from then on.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number(limit uint64) uint64 {
	v, n := binary.Uvarint(d.rest)
	if d.failed = d.failed || n <= 0 || v > limit; d.failed {
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) bitmap(form uint64) *bitmap {
	b := new(bitmap)
	if form == formBitmap {
		if d.failed = d.failed || len(d.rest) < pageIDs/8; !d.failed {
			for w := range b {
				b[w], d.rest = binary.LittleEndian.Uint64(d.rest), d.rest[8:]
			}
		}
		return b
	}
	var at uint64
	for range form - 1 {
		start := at + d.number(pageIDs-at)
		if at = start + d.number(pageIDs-start); at > start {
			b.assign(start, at-1, true)
		}
	}
	return b
}
