package queue

const (
	// maxDuplicateWindow caps the duplicate ids that a queue remembers, whatever
	// its policy asks. Each costs about 60 bytes on every replica.
	maxDuplicateWindow = 1_000_000
	// maxLastValues caps the keys of a last-value queue. A message with a further
	// key is kept as an ordinary one: nothing replaces it.
	maxLastValues = 500_000
)

// duplicateWindow remembers the latest duplicate ids.
type duplicateWindow struct {
	order []Hash // oldest first
	seen  map[Hash]struct{}
}

func (w *duplicateWindow) has(h Hash) bool {
	_, ok := w.seen[h]
	return ok
}

// add reports false if h is a repeat.
func (w *duplicateWindow) add(h Hash, size uint32) bool {
	if h == (Hash{}) {
		return true
	}
	if w.has(h) {
		return false
	}
	put(&w.seen, h, struct{}{})
	w.order = append(w.order, h)
	for len(w.order) > int(min(size, maxDuplicateWindow)) {
		delete(w.seen, w.order[0])
		w.order = w.order[1:]
	}
	return true
}

// lastValues finds the live message that has a key, and the reverse.
type lastValues struct {
	byKey map[Hash]Ref
	byID  map[uint64]Hash
}

// replace makes ref the key's message and returns the one before it.
func (v *lastValues) replace(key Hash, ref Ref) (old Ref, ok bool) {
	old, ok = v.byKey[key]
	if key == (Hash{}) || !ok && len(v.byKey) >= maxLastValues {
		return Ref{}, false
	}
	delete(v.byID, old.ID)
	put(&v.byKey, key, ref)
	put(&v.byID, ref.ID, key)
	return old, ok
}

func (v *lastValues) forget(id uint64) {
	if key, ok := v.byID[id]; ok {
		delete(v.byID, id)
		delete(v.byKey, key)
	}
}
