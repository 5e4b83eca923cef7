package replica

import (
	"maps"
	"time"

	"pontoon/cluster/internal/peer"
	"pontoon/cluster/internal/queue"
)

// settler finishes the transactions that their coordinating node has left.
type settler struct {
	prepared, decided map[queue.TxnID]*unsettled
	sweep             uint64
}

type unsettled struct {
	since   time.Time
	taken   bool // this leader is settling it
	sweptAt uint64
}

func (l *leader) settleTransactions() {
	s := &l.settler
	s.sweep++
	for _, p := range l.machine.Prepared() {
		if l.abandoned(&s.prepared, p.ID, stalePrepared) {
			l.resolve(p)
		}
	}
	for _, d := range l.machine.Decisions() {
		if l.abandoned(&s.decided, d.ID, staleDecision) {
			l.passOn(d)
		}
	}
	gone := func(_ queue.TxnID, u *unsettled) bool { return u.sweptAt != s.sweep }
	maps.DeleteFunc(s.prepared, gone)
	maps.DeleteFunc(s.decided, gone)
}

// abandoned reports, once, that a transaction is this queue's to settle.
func (l *leader) abandoned(known *map[queue.TxnID]*unsettled, id queue.TxnID, limit time.Duration) bool {
	u := (*known)[id]
	if u == nil {
		if *known == nil {
			*known = make(map[queue.TxnID]*unsettled)
		}
		u = &unsettled{since: l.now}
		(*known)[id] = u
	}
	u.sweptAt = l.settler.sweep
	coordinator := l.sessions[peer.ID(id.Node)]
	if u.taken || coordinator != nil && coordinator.boot == id.Boot && !l.reached(u.since.Add(limit)) {
		return false
	}
	u.taken = true
	return true
}

// resolve learns a prepared transaction's fate from its decider. A decider that
// is gone did not commit, or it would have told this queue first.
func (l *leader) resolve(p queue.Prepared) {
	l.submitTo(p.Decider, &queue.Resolve{ID: p.ID}, func(result queue.Result, gone error) {
		l.propose(&queue.Finish{ID: p.ID, Commit: gone == nil && result == queue.OK}, func(queue.Result) {
			delete(l.settler.prepared, p.ID) // a late part of it must be resolved anew
		})
	})
}

// passOn tells a commit to the other queues, and only then forgets it.
func (l *leader) passOn(d queue.Decision) {
	left := len(d.Others)
	for _, other := range d.Others {
		l.submitTo(other, &queue.Finish{ID: d.ID, Commit: true}, func(queue.Result, error) {
			if left--; left == 0 {
				l.propose(&queue.Forget{ID: d.ID}, nil)
			}
		})
	}
}
