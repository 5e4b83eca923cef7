package threads

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestShortSlicesLeaveAnOperatorsChoicesAlone(t *testing.T) {
	attrOf := func(id int) unix.SchedAttr {
		t.Helper()
		attr, err := unix.SchedGetAttr(id, 0)
		if err != nil {
			t.Fatal(err)
		}
		return *attr
	}
	ids := threadIDs()[:3] // the runtime always has more
	nicer, batch := attrOf(ids[1]), attrOf(ids[2])
	nicer.Nice, batch.Policy = min(nicer.Nice+1, 19), unix.SCHED_BATCH
	want := map[int]unix.SchedAttr{ids[0]: attrOf(ids[0]), ids[1]: nicer, ids[2]: batch}
	for id, attr := range want {
		if err := unix.SchedSetAttr(id, &attr, 0); err != nil {
			t.Fatal(err)
		}
	}
	shortenSlices()
	for id, attr := range want {
		if attr.Policy == unix.SCHED_NORMAL && attr.Runtime != 0 { // an older kernel reports none
			attr.Runtime = uint64(timeSlice)
		}
		if got := attrOf(id); got != attr {
			t.Errorf("thread %d is scheduled with %+v, want %+v", id, got, attr)
		}
	}
}
