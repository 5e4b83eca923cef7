package replica

import (
	"slices"
	"testing"
	"time"

	"pontoon/cluster/internal/peer"
)

func TestMainSender(t *testing.T) {
	for name, c := range map[string]struct {
		senders string // in turn, one message each
		gap     time.Duration
		want    []peer.ID
	}{
		"one busy node":       {"a", time.Millisecond, []peer.ID{"a", "a"}},
		"with a few strays":   {"aaaaaaaaaaaaaaaaaaab", time.Millisecond, []peer.ID{"a", "a"}},
		"a trickle":           {"a", 20 * time.Millisecond, nil},
		"two nodes":           {"ab", time.Millisecond, nil},
		"most, but not quite": {"aaaaab", time.Millisecond, nil},
	} {
		var counts traffic
		var named []peer.ID
		for i := range int(5 * time.Second / c.gap) {
			now := time.Unix(1, 0).Add(time.Duration(i) * c.gap)
			if main := counts.add(peer.ID(c.senders[i%len(c.senders)]), 1, now); main != "" {
				named = append(named, main)
			}
		}
		if !slices.Equal(named, c.want) {
			t.Errorf("%s: in five seconds it named %v, want %v", name, named, c.want)
		}
	}
}
