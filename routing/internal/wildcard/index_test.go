package wildcard

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pontoon/internal/topology"
)

func TestIndexAgreesWithMatchingEachPattern(t *testing.T) {
	dotted := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "", "*", "#"}), 1, 4), func(words []string) string {
		return strings.Join(words, ".")
	})
	rapid.Check(t, func(t *rapid.T) {
		patterns := rapid.SliceOfDistinct(dotted, rapid.ID).Draw(t, "patterns")
		var index Index[string]
		for _, pattern := range patterns {
			index = index.With(pattern, nil, pattern)
		}
		for i, removed := range patterns {
			name := dotted.Draw(t, "name")
			want := slices.DeleteFunc(slices.Clone(patterns[i:]), func(p string) bool { return !topology.Match(p, name) })
			got := index.Match(name, nil)
			slices.Sort(want)
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("%q matches %q, want %q", name, got, want)
			}
			index = index.Without(removed, nil)
		}
		if index.root != nil {
			t.Fatal("an emptied index still holds nodes")
		}
	})
}
