package replica

import (
	"pontoon/cluster/internal/dispatch"
	"pontoon/cluster/internal/queue"
	"pontoon/cluster/internal/wire"
)

// verdicts sorts a consumer's settlements by the command that records them.
type verdicts struct {
	remove   []queue.Ref
	condemn  []uint64
	giveBack []queue.Returned
}

func (l *leader) update(s *session, f *wire.Update) {
	c := s.consumers[f.Consumer]
	if c == nil {
		return
	}
	c.SetFlow(f.Flow)
	if len(f.Settlements) == 0 {
		return
	}
	v := verdicts{remove: make([]queue.Ref, 0, len(f.Settlements))}
	for _, settlement := range f.Settlements {
		if hold, ok := l.dispatch.Settle(&c.Consumer, settlement.ID); ok {
			if settlement.Outcome.NotHere() {
				l.dispatch.Refuse(&c.Consumer, settlement.ID)
			}
			l.judge(&v, settlement, hold)
		}
	}
	l.remove(v.remove, nil)
	if len(v.condemn) > 0 {
		l.propose(&queue.Condemn{IDs: v.condemn}, func(queue.Result) {
			for _, id := range v.condemn {
				l.dispatch.Committed(id)
			}
		})
	}
	if len(v.giveBack) > 0 {
		l.giveBack(&queue.Return{Messages: v.giveBack}, v.giveBack, func() {})
	}
	l.answerWhenCommitted(s, &wire.Settled{Consumer: c.id, Through: f.Through})
}

func (l *leader) judge(v *verdicts, s wire.Settlement, hold dispatch.Hold) {
	ref, settings := queue.Ref{ID: s.ID, Size: hold.Size}, &l.info.Settings
	if s.Outcome == wire.Accepted {
		v.remove = append(v.remove, ref)
		return
	}
	again := queue.Redelivery{Count: hold.Count, Attempts: l.machine.Redelivery(s.ID).Attempts}
	if !s.Outcome.IsRelease() {
		again.Count++
	}
	spent := s.Outcome == wire.Failed || s.Outcome == wire.FailedNotHere
	if spent {
		again.Attempts++
	}
	if delay := settings.Backoff(int(again.Attempts)); delay > 0 && s.Outcome != wire.Interrupted && l.machine.Totals().Returned < maxDelayed {
		again.Due = l.now.Add(delay).UnixMilli() + 1
	}
	dead := s.Outcome == wire.Rejected || spent && settings.MaxDeliveryAttempts >= 0 && int(again.Attempts) >= settings.MaxDeliveryAttempts
	switch {
	case dead && settings.DeadLetterAddress == "":
		v.remove = append(v.remove, ref)
	case dead:
		v.condemn = append(v.condemn, s.ID)
	case s.Outcome.IsRelease() && again.Due == 0:
		l.dispatch.Restore(s.ID, hold)
	default:
		v.giveBack = append(v.giveBack, queue.Returned{ID: s.ID, Redelivery: again})
	}
}

// remove deletes messages that dispatch has let go of. then may be nil.
func (l *leader) remove(refs []queue.Ref, then func()) {
	if len(refs) == 0 {
		return
	}
	l.propose(&queue.Remove{Refs: refs}, func(queue.Result) {
		for _, ref := range refs {
			l.dispatch.Committed(ref.ID)
		}
		if then != nil {
			then()
		}
	})
}
