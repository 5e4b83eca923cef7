//go:build soak

package node

import (
	"testing"
	"time"
)

func TestSelectorFindsAMatchBehindAMillion(t *testing.T) {
	nodes := ownCluster(t, 3, nil).nodes
	search, stall := findBehind(t, nodes[0], nodes[1], nodes[2], 1_000_000)
	t.Logf("the match came after %v; the other consumer waited at most %v", search, stall)
	if stall > max(search/4, 100*time.Millisecond) {
		t.Error("the search held up the other consumer")
	}
}
