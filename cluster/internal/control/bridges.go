package control

import (
	"pontoon/cluster/internal/catalog"
	"pontoon/internal/beat"
)

// keepBridgesOwned moves the bridges of a member that can no longer run them.
func (l *leadership) keepBridgesOwned() {
	assign := func(s *catalog.State, c catalog.Conditions) (catalog.Change, error) {
		return catalog.AssignBridges(s, c), nil
	}
	for l.reign.Err() == nil {
		changed := l.changed.next()
		if change, _ := assign(l.State(), l.Conditions()); !change.IsZero() {
			l.submit(l.reign, assign)
		}
		pause(l.reign, beat.Next(healthInterval), changed) // a member turns absent with no signal
	}
}
