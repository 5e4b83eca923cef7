package idset

import "math/bits"

// pageIDs is how many ids share a bitmap. At 128 bytes a page, a lone id is
// cheap and a million scattered ones need only a thousand pages.
const pageIDs = 1024

type bitmap [pageIDs / 64]uint64

func (b *bitmap) has(bit uint64) bool { return b[bit/64]>>(bit%64)&1 != 0 }

// assign sets or clears bits lo through hi and returns how many changed.
func (b *bitmap) assign(lo, hi uint64, set bool) (changed uint64) {
	for w := lo / 64; w <= hi/64; w++ {
		mask := ^uint64(0)
		if w == lo/64 {
			mask <<= lo % 64
		}
		if w == hi/64 {
			mask &= ^uint64(0) >> (63 - hi%64)
		}
		if set {
			mask &^= b[w]
		} else {
			mask &= b[w]
		}
		b[w] ^= mask
		changed += uint64(bits.OnesCount64(mask))
	}
	return changed
}

// next returns the first bit at or after from that is set (or clear), or pageIDs.
func (b *bitmap) next(from uint64, set bool) uint64 {
	for ; from < pageIDs; from = from/64*64 + 64 {
		word := b[from/64]
		if !set {
			word = ^word
		}
		if word >>= from % 64; word != 0 {
			return from + uint64(bits.TrailingZeros64(word))
		}
	}
	return pageIDs
}

// highest returns the last set bit of a bitmap that is not empty.
func (b *bitmap) highest() uint64 {
	w := len(b) - 1
	for b[w] == 0 {
		w--
	}
	return uint64(w*64 + bits.Len64(b[w]) - 1)
}

func (b *bitmap) count() (n uint64) {
	for _, word := range b {
		n += uint64(bits.OnesCount64(word))
	}
	return n
}

// runs returns the number of maximal runs of set bits.
func (b *bitmap) runs() (n uint64) {
	var carry uint64
	for _, word := range b {
		n += uint64(bits.OnesCount64(word &^ (word<<1 | carry)))
		carry = word >> 63
	}
	return n
}
