package wal

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"pontoon/internal/binenc"
	"pontoon/raftlog/internal/format"
)

// The manifest lists the segments in use, so that the loss of any one shows.
// It is replaced whole, by a rename.
const (
	manifestName  = "manifest"
	manifestDraft = "manifest.new"
	manifestMagic = "PTNM"
	// maxManifestBytes is far above any real manifest; a larger file is not read.
	maxManifestBytes = 16 << 20
)

// extent is what the manifest knows of a segment.
type extent struct {
	number uint64
	salt   uint64
	size   int64
	end    int64 // synced at least this far; exact once a later segment exists
}

func (w *WAL) path(name string) string { return filepath.Join(w.cfg.Dir, name) }

func segmentName(number uint64) string { return fmt.Sprintf("%012d%s", number, segmentSuffix) }

func (w *WAL) extents() []extent {
	w.mu.Lock()
	defer w.mu.Unlock()
	extents := make([]extent, len(w.segments))
	for i, seg := range w.segments {
		extents[i] = seg.extent
	}
	return extents
}

// recordExtents brings the manifest up to date. The caller holds files.
func (w *WAL) recordExtents() error {
	if extents := w.extents(); !slices.Equal(extents, w.recorded) {
		return w.withReserve(func() error { return w.writeManifest(extents) })
	}
	return nil
}

// manifestDamage returns what has happened to the manifest since it was last written, or nil.
func (w *WAL) manifestDamage() *format.DamageError {
	if w.recorded == nil { // the first is being written
		return nil
	}
	_, err := w.readManifest()
	damage, _ := errors.AsType[*format.DamageError](err)
	return damage
}

func (w *WAL) writeManifest(extents []extent) error {
	b := binenc.AppendCount(format.Header(manifestMagic), len(extents))
	for _, e := range extents {
		for _, v := range []uint64{e.number, e.salt, uint64(e.size), uint64(e.end)} {
			b = binenc.AppendUvarint(b, v)
		}
	}
	f, err := w.cfg.FS.Create(w.path(manifestDraft))
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(format.AppendSum(b), 0); err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	// Only now, or damage done during the sync would be replaced unreported.
	if damage := w.manifestDamage(); damage != nil {
		w.cfg.Logger.Warn("rewriting the journal's manifest", "cause", damage)
	}
	if err := w.cfg.FS.Rename(w.path(manifestDraft), w.path(manifestName)); err != nil {
		return err
	}
	if err := w.cfg.FS.SyncDir(w.cfg.Dir); err != nil {
		return err
	}
	w.recorded = extents
	return nil
}

func (w *WAL) readManifest() ([]extent, error) {
	path := w.path(manifestName)
	size, err := w.cfg.FS.Size(path)
	if err != nil {
		return nil, format.ReadError(path, 0, err)
	}
	f, err := w.cfg.FS.Open(path)
	if err != nil {
		return nil, format.ReadError(path, 0, err)
	}
	defer f.Close()
	b := make([]byte, min(size, maxManifestBytes))
	if _, err := f.ReadAt(b, 0); err != nil {
		return nil, format.ReadError(path, 0, err)
	}
	if err := format.CheckHeader(bytes.NewReader(b), path, manifestMagic); err != nil {
		return nil, err
	}
	b, ok := format.CutSum(b)
	if !ok || len(b) < format.HeaderBytes {
		return nil, format.Damage(path, format.HeaderBytes, "the list of segments fails its checksum")
	}
	r := binenc.NewReader(b[format.HeaderBytes:])
	extents := make([]extent, r.Count())
	for i := range extents {
		extents[i] = extent{number: r.Uvarint(), salt: r.Uvarint(), size: int64(r.Uvarint()), end: int64(r.Uvarint())}
	}
	if r.Err() != nil {
		return nil, format.Damage(path, format.HeaderBytes, "the list of segments is malformed")
	}
	return extents, nil
}
