package wal

import (
	"errors"
	"io/fs"
)

// witnessName is a file that says how far the newest segment is synced, so that
// damage to the last frame does not pass for a torn write. It is written before a
// frame is acknowledged, but never synced: it outlives the process, and perhaps
// not a power cut. So a missing or garbled one only says nothing.
//
// It holds the header of the empty frame that would follow.
const witnessName = "witness"

// vouch notes that seg is durable up to end. It is for the writer.
func (w *WAL) vouch(seg *segment, end int64) error {
	if w.witnessGone.Swap(false) && w.witness != nil {
		_ = w.witness.Close() // nothing in it matters now
		w.witness = nil
	}
	if w.witness == nil {
		f, err := w.cfg.FS.Open(w.path(witnessName))
		if errors.Is(err, fs.ErrNotExist) {
			f, err = w.cfg.FS.Create(w.path(witnessName))
		}
		if err != nil {
			return err
		}
		w.witness = f
	}
	_, err := w.witness.WriteAt(seg.frameHeader(end, 0, 0), 0)
	return err
}

// vouched returns how far the witness says that seg is durable, or 0.
func (w *WAL) vouched(seg *segment) int64 {
	f, err := w.cfg.FS.Open(w.path(witnessName))
	if err != nil {
		return 0
	}
	defer f.Close()
	header := make([]byte, frameHeaderBytes)
	if _, err := f.ReadAt(header, 0); err != nil {
		return 0
	}
	end := frameOffset(header)
	if _, _, ok := seg.parseFrameHeader(header, end); !ok {
		return 0
	}
	return end
}
