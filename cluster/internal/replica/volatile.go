package replica

import (
	"bytes"
	"maps"
	"sync/atomic"

	"pontoon/cluster/internal/group"
	"pontoon/internal/idset"
	"pontoon/raftlog"
)

// A volatile queue runs the same machine and dispatch as any other, on one node,
// with a log that commits at once and a store in memory.

func (h *Host) openVolatile(queueID uint64) {
	store := &memoryStore{messages: make(map[uint64]storedMessage), nodeBytes: &h.volatileBytes}
	r := h.Open(queueID, store)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machine.AllowGaps, store.live = true, r.machine.Live()
	r.log, r.term = &memoryLog{replica: r, store: store}, 1
	r.startLeading()
}

func (r *Replica) volatile() bool {
	_, ok := r.store.(*memoryStore)
	return ok
}

// memoryLog is used only under its replica's lock.
type memoryLog struct {
	replica *Replica
	store   *memoryStore
	index   uint64
}

func (m *memoryLog) Propose(term uint64, data []byte) bool {
	m.index++
	entry := group.Entry{Index: m.index, Term: term, Data: data}
	if l := m.replica.host.leader(m.replica.id); l != nil {
		l.post(func() {
			m.replica.apply(entry)
			m.store.sweep(m.replica.machine.Bytes())
		})
	}
	return true
}

func (m *memoryLog) Status() group.Status { return group.Status{Leading: true, Term: 1} }

type memoryStore struct {
	messages  map[uint64]storedMessage
	live      *idset.Set
	bytes     uint64
	nodeBytes *atomic.Int64
}

type storedMessage struct {
	meta raftlog.Meta
	body []byte
}

func (s *memoryStore) Add(firstID uint64, count int, entry group.Entry, batchOffset int) {
	batch := raftlog.ReadBatch(entry.Data[batchOffset:])
	for id := firstID; id < firstID+uint64(count); id++ {
		meta, body, _ := batch.Next()
		if count > 1 {
			body = bytes.Clone(body) // one unsettled message must not pin its whole batch
		}
		s.messages[id] = storedMessage{meta, body}
		s.bytes += uint64(len(body))
		s.nodeBytes.Add(int64(len(body)))
	}
}

// sweep frees removed messages once they are half of what is stored.
func (s *memoryStore) sweep(liveBytes uint64) {
	if s.bytes <= 2*liveBytes {
		return
	}
	before := s.bytes
	maps.DeleteFunc(s.messages, func(id uint64, m storedMessage) bool {
		if s.live.Contains(id) {
			return false
		}
		s.bytes -= uint64(len(m.body))
		return true
	})
	s.nodeBytes.Add(-int64(before - s.bytes))
	if len(s.messages) == 0 {
		s.messages = make(map[uint64]storedMessage) // a map never shrinks
	}
}

func (s *memoryStore) release() { s.nodeBytes.Add(-int64(s.bytes)) }

func (s *memoryStore) Scan(fromID uint64, visit func(uint64, raftlog.Meta) bool) error {
	for id, ok := s.live.Next(fromID); ok && visit(id, s.messages[id].meta); {
		id, ok = s.live.Next(id + 1)
	}
	return nil
}

func (s *memoryStore) Read(id uint64) (raftlog.Meta, []byte, error) {
	m, ok := s.messages[id]
	if !ok {
		return m.meta, nil, raftlog.ErrNoMessage
	}
	return m.meta, m.body, nil
}
