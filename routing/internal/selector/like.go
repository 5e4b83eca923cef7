package selector

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	noEscape rune = -1
	anyRune  rune = -2 // "_"
)

// likePattern is a LIKE pattern, split at each "%". The first part must start
// the value and the last must end it. Those between are found left to right,
// each as early as it can be, so matching never goes back.
type likePattern []likePart

type likePart struct {
	runes []rune
	text  string // the same, if there is no "_"
	// Only for a middle part with "_": bit i of a rune's mask says that the rune
	// fits position i. Runes that the part does not name have the mask "others".
	masks  map[rune]bitSet
	others bitSet
}

type bitSet [searchWords]uint64

func compileLike(pattern string, escape rune) (likePattern, error) {
	parts, escaped := likePattern{{}}, false
	for i, r := range pattern {
		next, _ := utf8.DecodeRuneInString(pattern[i+utf8.RuneLen(r):])
		switch last := &parts[len(parts)-1]; {
		case escaped:
			last.runes, escaped = append(last.runes, r), false
		case r == escape && (next == '%' || next == '_' || next == escape): // elsewhere it stands for itself
			escaped = true
		case r == '%':
			parts = append(parts, likePart{})
		case r == '_':
			last.runes = append(last.runes, anyRune)
		default:
			last.runes = append(last.runes, r)
		}
	}
	for i := 1; i < len(parts)-1; i++ {
		if err := parts[i].prepareSearch(); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func (p *likePart) prepareSearch() error {
	if !slices.Contains(p.runes, anyRune) {
		p.text = string(p.runes)
		return nil
	}
	if len(p.runes) > maxSearchRunes {
		return fmt.Errorf("a part of a pattern that holds _ and lies between two %% may have at most %d characters", maxSearchRunes)
	}
	p.masks = make(map[rune]bitSet)
	for i, r := range p.runes {
		mask := p.masks[r]
		mask[i/64] |= 1 << (i % 64)
		p.masks[r] = mask
	}
	p.others = p.masks[anyRune]
	return nil
}

func (p likePattern) matches(s string) bool {
	s, ok := p[0].cutPrefix(s)
	if !ok || len(p) == 1 {
		return ok && s == ""
	}
	s, ok = p[len(p)-1].cutSuffix(s)
	for i := 1; ok && i < len(p)-1; i++ {
		s, ok = p[i].cutThrough(s)
	}
	return ok
}

func (p *likePart) cutPrefix(s string) (string, bool) {
	for _, want := range p.runes {
		r, size := utf8.DecodeRuneInString(s)
		if size == 0 || want != anyRune && want != r {
			return "", false
		}
		s = s[size:]
	}
	return s, true
}

func (p *likePart) cutSuffix(s string) (string, bool) {
	for _, want := range slices.Backward(p.runes) {
		r, size := utf8.DecodeLastRuneInString(s)
		if size == 0 || want != anyRune && want != r {
			return "", false
		}
		s = s[:len(s)-size]
	}
	return s, true
}

// cutThrough returns what follows the first place where the part fits.
func (p *likePart) cutThrough(s string) (string, bool) {
	if p.masks == nil {
		_, after, found := strings.Cut(s, p.text)
		return after, found
	}
	// Shift-and: bit i of fits says that the part's first i+1 runes end here.
	var fits bitSet
	last := len(p.runes) - 1
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		s = s[size:]
		mask, carry := p.masks[r], uint64(1)
		for w := range last/64 + 1 {
			fits[w], carry = (fits[w]<<1|carry)&(mask[w]|p.others[w]), fits[w]>>63
		}
		if fits[last/64]>>(last%64)&1 != 0 {
			return s, true
		}
	}
	return "", false
}
