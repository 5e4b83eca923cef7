package raftlog

import (
	"bytes"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"pontoon/internal/binenc"
	"pontoon/raftlog/internal/chunk"
	"pontoon/raftlog/internal/wal"
)

// A record's head starts with its kind and its log's id. Each record states a
// whole fact, so that it can be copied forward on its own.
const (
	kindEntry    = 1 // the entry at one index
	kindDelete   = 2 // earlier entries in a range of indexes are gone
	kindState    = 3 // the label and the stable keys
	kindSnapshot = 4 // the snapshot and its chunks
	kindImports  = 5 // the chunks fetched for snapshots still to come
	kindDestroy  = 6 // all that came before is gone
)

func appendHead(b []byte, kind byte, log uint64) []byte {
	return binenc.AppendUvarint(append(b, kind), log)
}

// newRecord returns a record whose successor of the same kind will replace it.
func newRecord(kind byte, log uint64, data []byte) (*wal.Record, []wal.Write) {
	r := &wal.Record{Owner: log}
	return r, []wal.Write{wal.NewWrite(r, appendHead(nil, kind, log), data)}
}

func entryWrite(log uint64, from *raft.Log) (entry, wal.Write) {
	e := entry{
		record: &wal.Record{Owner: log, Index: from.Index},
		term:   from.Term, kind: from.Type, size: uint32(len(from.Data)), extensions: from.Extensions,
	}
	if !from.AppendedAt.IsZero() {
		e.appendedAt = from.AppendedAt.UnixNano()
	}
	head := append(appendHead(make([]byte, 0, 64), kindEntry, log), byte(e.kind))
	head = binenc.AppendUvarint(head, from.Index)
	head = binenc.AppendUvarint(head, e.term)
	head = binenc.AppendVarint(head, e.appendedAt)
	head = binenc.AppendBytes(head, e.extensions)
	return e, wal.NewWrite(e.record, head, from.Data)
}

func readEntry(record *wal.Record, head *binenc.Reader, data []byte) entry {
	e := entry{record: record, size: uint32(len(data)), kind: raft.LogType(head.Byte())}
	record.Index = head.Uvarint()
	e.term, e.appendedAt, e.extensions = head.Uvarint(), head.Varint(), bytes.Clone(head.Bytes())
	return e
}

func deleteWrite(log, first, last uint64) wal.Write {
	head := appendHead(nil, kindDelete, log)
	return wal.NewWrite(nil, binenc.AppendUvarint(binenc.AppendUvarint(head, first), last), nil)
}

func (s state) encode() []byte {
	b := binenc.AppendCount(binenc.AppendBytes(nil, s.label), len(s.keys))
	for _, key := range slices.Sorted(maps.Keys(s.keys)) {
		b = binenc.AppendBytes(binenc.AppendString(b, key), s.keys[key])
	}
	return b
}

func decodeState(r *binenc.Reader) (state, error) {
	s := state{label: r.Bytes(), keys: make(map[string][]byte)}
	for range r.Count() {
		key := r.String()
		s.keys[key] = r.Bytes()
	}
	return s, r.Err()
}

func (s *snapshot) encode() []byte {
	var b []byte
	for _, v := range []uint64{uint64(s.meta.Version), s.meta.Index, s.meta.Term, s.meta.ConfigurationIndex, uint64(s.meta.Size)} {
		b = binenc.AppendUvarint(b, v)
	}
	b = binenc.AppendCount(b, len(s.meta.Configuration.Servers))
	for _, server := range s.meta.Configuration.Servers {
		b = append(b, byte(server.Suffrage))
		b = binenc.AppendString(binenc.AppendString(b, string(server.ID)), string(server.Address))
	}
	b = binenc.AppendCount(s.body.Append(b), len(s.chunks))
	for _, c := range s.chunks {
		b = c.Append(b)
	}
	return b
}

func decodeSnapshot(store *chunk.Store, log uint64, r *binenc.Reader) (s *snapshot, err error) {
	s = &snapshot{meta: raft.SnapshotMeta{
		Version: raft.SnapshotVersion(r.Uvarint()), Index: r.Uvarint(), Term: r.Uvarint(),
		ConfigurationIndex: r.Uvarint(), Size: int64(r.Uvarint()),
	}}
	s.meta.ID = snapshotID(s.meta.Term, s.meta.Index)
	for range r.Count() {
		s.meta.Configuration.Servers = append(s.meta.Configuration.Servers, raft.Server{
			Suffrage: raft.ServerSuffrage(r.Byte()), ID: raft.ServerID(r.String()), Address: raft.ServerAddress(r.String()),
		})
	}
	if s.body, err = store.Decode(log, r); err != nil {
		return nil, err
	}
	s.chunks = make([]*chunk.Chunk, r.Count())
	for i := range s.chunks {
		if s.chunks[i], err = store.Decode(log, r); err != nil {
			return nil, err
		}
	}
	return s, r.Err()
}

func encodeImports(imports []imported) []byte {
	b := binenc.AppendCount(nil, len(imports))
	for _, imp := range imports {
		b = binenc.AppendBytes(binenc.AppendUvarint(b, imp.index), imp.chunk.Append(nil))
	}
	return b
}

// decodeImports leaves out what the snapshot at index has since taken over or dropped.
func decodeImports(store *chunk.Store, log, index uint64, r *binenc.Reader) (imports []imported, err error) {
	for range r.Count() {
		imp, description := imported{index: r.Uvarint()}, r.Bytes()
		if imp.index <= index {
			continue
		}
		if imp.chunk, err = store.Decode(log, binenc.NewReader(description)); err != nil {
			return nil, err
		}
		imports = append(imports, imp)
	}
	return imports, r.Err()
}
