package dispatch

import (
	"cmp"
	"container/heap"
	"slices"

	"pontoon/internal/idset"
	"pontoon/raftlog"
)

// timers makes scheduled messages due and old ones expire, with or without a
// consumer. It keeps the nearest times in memory and leaves the rest in the index.
type timers struct {
	waiting     idset.Set // known not to be due yet
	nearest     timerHeap
	horizon     int64  // if not 0, times from here on were left out of nearest
	cursor      uint64 // the index has been read up to here
	lastDelayed uint64 // the highest id with a redelivery delay
}

type timer struct {
	at       int64
	id       uint64
	priority uint8
	expiry   bool
}

// Tick does what is due at now, in Unix milliseconds. It returns when to call it
// next: now if work is left, 0 if nothing is pending.
func (d *Dispatcher) Tick(now int64) (next int64) {
	d.now = now
	t := &d.timers
	if d.machine.Live().Len() == 0 {
		*t = timers{cursor: d.machine.NextID()}
		return 0
	}
	work := workPerRound
	for ; len(t.nearest) > 0 && t.nearest[0].at <= now; work-- {
		if work == 0 {
			return now
		}
		d.fire(heap.Pop(&t.nearest).(timer))
	}
	end := max(d.machine.LastTimed(), t.lastDelayed) + 1
	if t.horizon != 0 && t.horizon <= now && t.cursor >= end {
		t.nearest, t.horizon, t.cursor = nil, 0, 0
	}
	if t.cursor < end {
		t.cursor = d.scan(t.cursor, end, func(id uint64, meta raftlog.Meta) bool {
			d.watch(id, meta)
			work--
			return work > 0
		})
	}
	switch {
	case t.cursor < end && d.err == nil:
		return now
	case len(t.nearest) > 0:
		return t.nearest[0].at
	}
	return t.horizon
}

// watch starts the timers of a message found in the index.
func (d *Dispatcher) watch(id uint64, meta raftlog.Meta) {
	if d.timers.waiting.Contains(id) {
		d.start(timer{at: d.due(id, meta), id: id, priority: meta.Priority})
	} else if d.free(id) {
		d.setAside(id, meta)
	}
	if meta.Expiry != 0 {
		d.start(timer{at: meta.Expiry, id: id, expiry: true})
	}
}

func (d *Dispatcher) due(id uint64, meta raftlog.Meta) int64 {
	return max(meta.Due, d.machine.Redelivery(id).Due)
}

// setAside takes a free message out of dispatch if it has expired or is not due.
func (d *Dispatcher) setAside(id uint64, meta raftlog.Meta) bool {
	if meta.Expiry != 0 && meta.Expiry <= d.now {
		d.expire(id)
		return true
	}
	due := d.due(id, meta)
	if due <= d.now {
		return false
	}
	d.timers.waiting.Add(id)
	d.start(timer{at: due, id: id, priority: meta.Priority})
	return true
}

func (d *Dispatcher) expire(id uint64) {
	d.timers.waiting.Remove(id)
	d.taken.Add(id)
	d.expired.Add(id)
}

func (d *Dispatcher) fire(t timer) {
	switch {
	case t.expiry && d.free(t.id): // a held message expires when it comes back
		d.expire(t.id)
	case !t.expiry && d.timers.waiting.Contains(t.id):
		// Early, as a stale timer may be, does no harm: lanes check the time.
		d.timers.waiting.Remove(t.id)
		d.offer(t.id, t.priority, true)
	}
}

func (d *Dispatcher) start(next timer) {
	t := &d.timers
	if next.at <= d.now {
		d.fire(next)
		return
	}
	if len(t.nearest) == maxTimers {
		d.shedTimers()
	}
	if t.horizon == 0 || next.at < t.horizon {
		t.nearest = append(t.nearest, next)
		heap.Fix(&t.nearest, len(t.nearest)-1)
	}
}

// shedTimers makes room by dropping the timers of removed messages, and then
// the farthest.
func (d *Dispatcher) shedTimers() {
	t := &d.timers
	t.nearest = slices.DeleteFunc(t.nearest, func(old timer) bool { return !d.machine.Live().Contains(old.id) })
	slices.SortFunc(t.nearest, func(a, b timer) int { return cmp.Compare(a.at, b.at) }) // sorted is a heap
	if keep := maxTimers / 2; len(t.nearest) > keep {
		t.horizon, t.nearest = t.nearest[keep].at, t.nearest[:keep]
	}
}

type timerHeap []timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].at < h[j].at }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(t any)        { *h = append(*h, t.(timer)) }

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
