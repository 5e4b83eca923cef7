package check

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// The kinds of Pause that are not a kind of Fault.
const (
	// Overlapping covers faults that came in pairs, and may have cost the
	// majority. The pause is then the longest time in which no node accepted
	// anything, and lasts as long as the drill chooses.
	Overlapping = "overlapping"
	// Overall covers the whole of a history whose faults are unknown.
	Overall = "overall"
)

// Pause is the longest wait, for an acceptance or a message, that one kind of
// fault caused the clients of other nodes.
type Pause struct {
	Kind      string  `json:"kind"`
	Faults    int     `json:"faults"`
	LongestMS float64 `json:"longest_ms"`
}

func pauses(h History) []Pause {
	accepted := acceptances(h.Sends)
	if h.FaultsUnknown {
		return []Pause{{Kind: Overall, LongestMS: milliseconds(longestSilence(accepted, 0, math.MaxInt64))}}
	}
	all, waits := []Pause{}, waits(h)
	for _, f := range h.Faults {
		kind, longest := f.Kind, longestWait(waits, f)
		if overlapped(h.Faults, f) {
			kind, longest = Overlapping, longestSilence(accepted, f.Start, f.Recovered)
		}
		i := slices.IndexFunc(all, func(p Pause) bool { return p.Kind == kind })
		if i < 0 {
			i, all = len(all), append(all, Pause{Kind: kind})
		}
		all[i].Faults++
		all[i].LongestMS = max(all[i].LongestMS, milliseconds(longest))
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

// A wait is a time in which a client was owed an answer or a message.
type wait struct {
	from, to time.Duration
	// producer and client are nodes: a fault on either excuses the wait.
	producer, client string
}

// waits returns those of producers for an acceptance, and of idle consumers for
// a message that was free to go to them.
func waits(h History) (all []wait) {
	note := func(w wait) {
		if w.to-w.from >= shortestWait {
			all = append(all, w)
		}
	}
	for _, s := range h.Sends {
		if node := h.Links[s.Link].Node; s.Outcome == Accepted && !s.Resent {
			note(wait{s.At, s.Answered, node, node})
		}
	}
	busy := make([]time.Duration, len(h.Links)) // when each last had a message
	for _, d := range h.Deliveries {
		link := h.Links[d.Link]
		idle := max(busy[d.Link], link.Start)
		busy[d.Link] = d.At
		if d.Redelivered || d.Message < 0 || d.Message >= len(h.Sends) {
			continue
		}
		// A group, or a message yet to be rejected, may have to wait for another consumer.
		if s := h.Sends[d.Message]; s.Group == "" && !s.Resent && s.DeadLetterQueue != link.Queue {
			note(wait{max(idle, s.At+s.Delay), d.At, h.Links[s.Link].Node, link.Node})
		}
	}
	return all
}

// longestWait returns the longest that a bystander waited from the fault's
// start, in a wait that began before the cluster had recovered.
func longestWait(waits []wait, f Fault) (longest time.Duration) {
	for _, w := range waits {
		if w.from <= f.Recovered && !slices.Contains(f.Nodes, w.producer) && !slices.Contains(f.Nodes, w.client) {
			longest = max(longest, w.to-max(w.from, f.Start))
		}
	}
	return longest
}

// acceptances returns the times at which sends were accepted, in order.
func acceptances(sends []Send) (times []time.Duration) {
	for _, s := range sends {
		if s.Outcome == Accepted {
			times = append(times, s.Answered)
		}
	}
	slices.Sort(times)
	return times
}

// longestSilence returns the longest gap between acceptances that touches the given time.
func longestSilence(acceptances []time.Duration, from, to time.Duration) (longest time.Duration) {
	i, _ := slices.BinarySearch(acceptances, from)
	for i = max(i, 1); i < len(acceptances) && acceptances[i-1] <= to; i++ {
		longest = max(longest, acceptances[i]-acceptances[i-1])
	}
	return longest
}

func milliseconds(d time.Duration) float64 { return float64(d.Round(time.Millisecond).Milliseconds()) }
