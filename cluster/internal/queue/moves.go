package queue

import (
	"slices"

	"pontoon/internal/idset"
)

// OpenMove is a move that some target may not have yet. The queue's leader
// sends it, as an ordinary sender, until all have.
type OpenMove struct {
	Number uint64
	Move
	Seqs []uint64 // this queue's sequence number at each of Targets
}

type moves struct {
	condemned idset.Set
	open      []OpenMove // by rising Number
	last      uint64
	seqs      map[uint64]uint64 // the last sequence number used, by target
}

// Condemned returns the messages that await a Move. Callers must not change it.
func (m *Machine) Condemned() *idset.Set { return &m.moves.condemned }

// OpenMoves returns the moves under way, oldest first.
func (m *Machine) OpenMoves() []OpenMove { return m.moves.open }

func (m *Machine) condemn(ids []uint64) {
	for _, id := range ids {
		if m.Deliverable(id) {
			m.locked.Add(id)
			m.moves.condemned.Add(id)
		}
	}
}

func (m *Machine) startMove(c *Move) {
	move := OpenMove{Move: *c}
	move.Refs = nil
	for _, ref := range c.Refs {
		// A retired queue finishes what it owes, and starts nothing else.
		if m.moves.condemned.Contains(ref.ID) || m.Deliverable(ref.ID) && !m.retired {
			m.moves.condemned.Remove(ref.ID)
			m.locked.Add(ref.ID)
			move.Refs = append(move.Refs, ref)
		}
	}
	if len(move.Refs) == 0 {
		return
	}
	m.moves.last++
	move.Number = m.moves.last
	for _, target := range c.Targets {
		put(&m.moves.seqs, target, m.moves.seqs[target]+1)
		move.Seqs = append(move.Seqs, m.moves.seqs[target])
	}
	m.moves.open = append(m.moves.open, move)
}

func (m *Machine) endMove(number uint64) {
	i := slices.IndexFunc(m.moves.open, func(o OpenMove) bool { return o.Number == number })
	if i < 0 {
		return
	}
	for _, ref := range m.moves.open[i].Refs {
		m.locked.Remove(ref.ID)
		m.remove(ref)
	}
	m.moves.open = slices.Delete(m.moves.open, i, i+1)
}
