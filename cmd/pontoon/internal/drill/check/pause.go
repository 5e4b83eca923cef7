package check

import (
	"cmp"
	"slices"
	"time"
)

// The kinds of Pause that are not a kind of Fault.
const (
	// Overlapping covers faults that came in pairs, and may have cost the
	// majority. A pause then lasts as long as the drill chooses.
	Overlapping = "overlapping"
	// Overall covers the whole of a history whose faults are unknown.
	Overall = "overall"
)

// Pause is the longest wait for an acceptance that one kind of fault caused
// the producers on other nodes.
type Pause struct {
	Kind      string  `json:"kind"`
	Faults    int     `json:"faults"`
	LongestMS float64 `json:"longest_ms"`
}

func pauses(h History) []Pause {
	if h.FaultsUnknown {
		return []Pause{{Kind: Overall, LongestMS: milliseconds(longestSilence(h.Sends))}}
	}
	all := []Pause{}
	for _, f := range h.Faults {
		kind := f.Kind
		if overlapped(h.Faults, f) {
			kind = Overlapping
		}
		i := slices.IndexFunc(all, func(p Pause) bool { return p.Kind == kind })
		if i < 0 {
			i, all = len(all), append(all, Pause{Kind: kind})
		}
		all[i].Faults++
		all[i].LongestMS = max(all[i].LongestMS, milliseconds(longestWait(h, f)))
	}
	slices.SortFunc(all, func(a, b Pause) int { return cmp.Compare(a.Kind, b.Kind) })
	return all
}

// overlapped reports whether another fault struck before the cluster had
// recovered from f, or f before it had recovered from another.
func overlapped(faults []Fault, f Fault) bool {
	return slices.ContainsFunc(faults, func(o Fault) bool {
		return o.Start != f.Start && o.Start < f.Recovered && f.Start < o.Recovered
	})
}

// longestWait returns the longest that a bystander waited for an acceptance
// from the fault's start until the cluster had recovered.
func longestWait(h History, f Fault) (longest time.Duration) {
	// Sends are in order of time. One from just before the fault may be caught by it.
	from, _ := slices.BinarySearchFunc(h.Sends, f.Start-noticeGrace, func(s Send, t time.Duration) int { return cmp.Compare(s.At, t) })
	for _, s := range h.Sends[from:] {
		if s.At > f.Recovered {
			break
		}
		if s.Outcome == Accepted && !s.Resent && s.Answered >= f.Start && !slices.Contains(f.Nodes, h.Links[s.Link].Node) {
			longest = max(longest, s.Answered-max(s.At, f.Start))
		}
	}
	return longest
}

// longestSilence returns the longest time in which no node accepted anything.
func longestSilence(sends []Send) (longest time.Duration) {
	var times []time.Duration
	for _, s := range sends {
		if s.Outcome == Accepted {
			times = append(times, s.Answered)
		}
	}
	slices.Sort(times)
	for i := 1; i < len(times); i++ {
		longest = max(longest, times[i]-times[i-1])
	}
	return longest
}

func milliseconds(d time.Duration) float64 { return float64(d.Round(time.Millisecond).Milliseconds()) }
