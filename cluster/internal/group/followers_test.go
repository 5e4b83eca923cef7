package group

import "testing"

func TestOnlyFewAndSmallEntriesAreATrickle(t *testing.T) {
	c := newCluster(t, 1)
	r := c.found(1, c.nodes...)[0]
	for _, want := range []struct {
		count, size int
		trickle     bool
	}{
		{20, 1 << 10, true},
		{maxAppendEntries / 2, 10, false},
		{2, restBytes / 4, false},
	} {
		from := r.raft.LastIndex()
		r.write(want.count, want.size)
		if got := r.store.trickle(from, r.raft.LastIndex()); got != want.trickle {
			t.Errorf("%d entries of %d bytes: trickle = %v", want.count, want.size, got)
		}
	}
}
