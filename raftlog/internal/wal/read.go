package wal

import (
	"unsafe"
	"weak"
)

// Read returns the data of a live record, which the caller must not change.
func (w *WAL) Read(r *Record) ([]byte, error) {
	w.mu.Lock()
	if r.size >= largeBytes && r.inMemory() == nil {
		// Those who want a large record tend to come together. One reads it for all.
		w.mu.Unlock()
		w.readingLarge.Lock()
		defer w.readingLarge.Unlock()
		w.mu.Lock()
	}
	data, seg, offset, size := r.inMemory(), r.segment, r.offset, r.size
	switch {
	case r.released:
		w.mu.Unlock()
		return nil, ErrReleased
	case data != nil || seg == nil:
		w.mu.Unlock()
		return data, nil
	case w.closed:
		w.mu.Unlock()
		return nil, ErrClosed
	}
	seg.readers.Add(1)
	w.mu.Unlock()
	write, err := seg.read(offset, size, r.sum)
	seg.readers.Done()
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !r.released && r.data == nil {
		r.data = write.data
		w.remember(r)
	}
	return write.data, nil
}

// remember counts r's data as cached, and forgets the oldest data over the
// bound. The newest stays whatever its size: its readers are about to come.
func (w *WAL) remember(r *Record) {
	w.cache = append(w.cache, r)
	w.cacheBytes += int(r.size) + cacheOverhead
	for w.cacheBytes > w.cfg.CacheBytes && len(w.cache) > 1 {
		oldest := w.cache[0]
		w.cache[0], w.cache = nil, w.cache[1:]
		w.cacheBytes -= int(oldest.size) + cacheOverhead
		if len(oldest.data) >= largeBytes {
			oldest.evicted = &weakBytes{weak.Make(&oldest.data[0]), len(oldest.data)}
		}
		oldest.data = nil
	}
}

// weakBytes finds a slice again for as long as someone else keeps it alive.
type weakBytes struct {
	first  weak.Pointer[byte]
	length int
}

// inMemory returns a record's data if that needs no read. A large one that has
// left the cache may still be on its way to a peer, and is not worth a second copy.
func (r *Record) inMemory() []byte {
	if r.data != nil || r.evicted == nil {
		return r.data
	}
	if first := r.evicted.first.Value(); first != nil {
		return unsafe.Slice(first, r.evicted.length)
	}
	return nil
}
