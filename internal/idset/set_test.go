package idset

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const modelIDs = 6 * pageIDs

// drawSet returns a set and a plain model of it, both of ids from base on.
func drawSet(t *rapid.T, base uint64) (*Set, []bool) {
	s, model := new(Set), make([]bool, modelIDs)
	point := rapid.OneOf(
		rapid.Uint64Range(0, modelIDs-1),
		rapid.SampledFrom([]uint64{0, 63, 64, pageIDs - 1, pageIDs, 2*pageIDs - 1, 2 * pageIDs, 4*pageIDs - 1, 4 * pageIDs, modelIDs - 1}),
	)
	for range rapid.IntRange(0, 12).Draw(t, "changes") {
		first, last, member := point.Draw(t, "first"), point.Draw(t, "last"), rapid.Bool().Draw(t, "member")
		stride := rapid.SampledFrom([]uint64{1, 1, 1, 10, 100}).Draw(t, "stride")
		change, changeRange := s.Remove, s.RemoveRange
		if member {
			change, changeRange = s.Add, s.AddRange
		}
		for id := first; id <= last; id += stride {
			if model[id] = member; stride > 1 {
				change(base + id)
			}
		}
		if stride == 1 {
			changeRange(base+first, base+last)
		}
	}
	return s, model
}

func members(base uint64, in func(i int) bool) (ids []uint64) {
	for i := range modelIDs {
		if in(i) {
			ids = append(ids, base+uint64(i))
		}
	}
	return ids
}

func check(t *rapid.T, what string, s *Set, want []uint64) {
	if got := slices.Collect(s.All()); !slices.Equal(got, want) || s.Len() != uint64(len(want)) {
		t.Fatalf("%s is %v with Len %d, want %d ids", what, s, s.Len(), len(want))
	}
	rebuilt := new(Set)
	for _, id := range want {
		rebuilt.Add(id)
	}
	if !s.Equal(rebuilt) || !bytes.Equal(s.Append(nil), rebuilt.Append(nil)) {
		t.Fatalf("%s differs from the same ids added one by one", what)
	}
}

func TestSetMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom([]uint64{0, 1 << 40, math.MaxUint64 - modelIDs + 1}).Draw(t, "base")
		a, inA := drawSet(t, base)
		b, inB := drawSet(t, base)
		want := members(base, func(i int) bool { return inA[i] })
		for i, in := range inA {
			at, _ := slices.BinarySearch(want, base+uint64(i))
			next, ok := a.Next(base + uint64(i))
			if a.Contains(base+uint64(i)) != in || ok != (at < len(want)) || ok && next != want[at] {
				t.Fatalf("Contains or Next is wrong at %d in %v", base+uint64(i), a)
			}
		}
		if last, ok := a.Last(); ok != (len(want) > 0) || ok && last != want[len(want)-1] {
			t.Fatalf("Last = %d, %v in %v", last, ok, a)
		}
		both := members(base, func(i int) bool { return inA[i] && inB[i] })
		check(t, "the intersection", a.Intersection(b), both)
		if n := a.IntersectionLen(b); n != uint64(len(both)) {
			t.Fatalf("IntersectionLen = %d, want %d", n, len(both))
		}
		check(t, "the difference", a.Difference(b), members(base, func(i int) bool { return inA[i] && !inB[i] }))
		b.AddSet(a)
		check(t, "the union", b, members(base, func(i int) bool { return inA[i] || inB[i] }))
		decoded, rest, err := Decode(append(a.Append(nil), 7))
		if err != nil || !bytes.Equal(rest, []byte{7}) {
			t.Fatalf("Decode leaves %v, %v", rest, err)
		}
		check(t, "the decoded set", decoded, want)
		check(t, "the set", a, want)
	})
}

func TestLargeSetsStaySmall(t *testing.T) {
	var s Set
	for first := uint64(1); first < 100_000_000; first += 250 {
		s.AddRange(first, first+249)
	}
	if s.String() != "1-100000000" || len(s.spans) != 3 || len(s.Append(nil)) > 24 {
		t.Errorf("%v takes %d spans and %d bytes", &s, len(s.spans), len(s.Append(nil)))
	}
	if holed := withHoles(); holed.Len() != 900_000 || len(holed.Append(nil)) > 130_000 {
		t.Errorf("%d ids with holes take %d bytes", holed.Len(), len(holed.Append(nil)))
	}
}

func withHoles() *Set {
	s := new(Set)
	s.AddRange(1, 1_000_000)
	for id := uint64(10); id <= 1_000_000; id += 10 {
		s.Remove(id)
	}
	return s
}

func FuzzDecode(f *testing.F) {
	s := new(Set)
	s.AddRange(5, 5000)
	for id := uint64(6000); id < 6200; id += 2 {
		s.Add(id)
	}
	f.Add(s.Append(nil))
	f.Add([]byte{2, 0, formFull, 0, 0, formFull, 0}) // two runs that should be one
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, b []byte) {
		s, rest, err := Decode(b)
		if err != nil {
			if !errors.Is(err, ErrMalformed) {
				t.Fatal(err)
			}
			return
		}
		rebuilt := new(Set)
		rebuilt.AddSet(s)
		if rebuilt.Len() != s.Len() || !bytes.Equal(append(rebuilt.Append(nil), rest...), b) {
			t.Fatalf("%x decodes to %v, which is encoded otherwise", b, s)
		}
	})
}

func BenchmarkQueueOrder(b *testing.B) {
	var s Set
	s.AddRange(0, 100_000_000)
	for id := uint64(0); b.Loop(); id++ {
		s.Add(id + 100_000_001)
		s.Remove(id)
	}
}

func BenchmarkPunchHolesInAMillion(b *testing.B) {
	for b.Loop() {
		withHoles()
	}
}
