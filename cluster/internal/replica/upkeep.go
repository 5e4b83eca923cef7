package replica

import (
	"context"
	"time"

	"pontoon/cluster/internal/queue"
)

// upkeep is the leader's part in emptying and deleting its queue.
type upkeep struct {
	unattended          bool   // purge-on-no-consumers has taken effect
	purgeNext, purgeEnd uint64 // the ids that it has yet to look at
	purging             bool

	unusedSince time.Time
	retiring    bool // a Retire is on its way to the log
	dropAt      time.Time
	dropping    bool
	debtors     []func() // wait until the queue owes nothing
}

func (l *leader) keepUp() {
	l.purgeIfUnattended()
	l.retireIfUnused()
	if l.machine.OwesOthers() {
		return
	}
	for _, f := range l.upkeep.debtors {
		f()
	}
	l.upkeep.debtors = nil
	l.dropIfRetired()
}

// whenNothingOwed runs f once no other queue depends on this one.
func (l *leader) whenNothingOwed(f func()) { l.upkeep.debtors = append(l.upkeep.debtors, f) }

// purgeIfUnattended empties the queue when its last consumer leaves. A purge that
// has begun goes on even if another comes.
func (l *leader) purgeIfUnattended() {
	u := &l.upkeep
	if l.consumers > 0 {
		u.unattended = false
	} else if l.info.Settings.PurgeOnNoConsumers && l.returning == 0 {
		if !u.unattended {
			u.unattended, u.purgeNext = true, 0
		}
		u.purgeEnd = l.machine.NextID()
	}
	if u.purging || u.purgeNext >= u.purgeEnd {
		return
	}
	var refs []queue.Ref
	refs, u.purgeNext = l.dispatch.TakeRange(u.purgeNext, u.purgeEnd, purgeMessages)
	if u.purging = len(refs) > 0; u.purging {
		l.remove(refs, func() { u.purging = false })
	} else if u.purgeNext < u.purgeEnd {
		l.wakeBy(l.now)
	}
}

func (l *leader) retireIfUnused() {
	u, settings := &l.upkeep, &l.info.Settings
	few := settings.AutoDeleteMessageCount < 0 || l.machine.Totals().Messages <= settings.AutoDeleteMessageCount
	if !settings.AutoDelete || len(l.dispatch.Consumers()) > 0 || !l.machine.Used() || l.machine.Retired() || u.retiring {
		u.unusedSince = time.Time{}
		return
	}
	if u.unusedSince.IsZero() {
		u.unusedSince = l.now
	}
	if few && len(l.proposals) == 0 && l.reached(u.unusedSince.Add(settings.AutoDeleteDelay)) {
		l.retire(settings.AutoDeleteMessageCount == 0, func(result queue.Result) {
			if result == queue.OK {
				u.dropAt = l.now
			}
		})
	}
}

// retire holds attaches back until the log has said whether the queue goes.
func (l *leader) retire(ifEmpty bool, then func(queue.Result)) {
	l.upkeep.retiring = true
	l.propose(&queue.Retire{IfEmpty: ifEmpty}, func(result queue.Result) {
		l.upkeep.retiring = false
		then(result)
	})
}

// dropIfRetired makes a half-deleted queue finish by itself.
func (l *leader) dropIfRetired() {
	u := &l.upkeep
	if !l.machine.Retired() || u.dropping {
		return
	}
	if u.dropAt.IsZero() {
		u.dropAt = l.now.Add(dropPause)
	}
	if u.dropping = l.reached(u.dropAt); !u.dropping {
		return
	}
	l.host.spawn(func() {
		ctx, cancel := context.WithTimeout(l.host.ctx, catalogWait)
		defer cancel()
		_ = l.host.catalog.Drop(ctx, l.id) // if it failed, this replica lives to ask again
		l.post(func() { u.dropping, u.dropAt = false, time.Time{} })
	})
}
