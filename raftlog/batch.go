package raftlog

import "pontoon/raftlog/internal/batch"

// Meta is what is known of a message without reading its body: Size (int),
// Priority and Flags (uint8), Due and Expiry (Unix milliseconds, 0 for none)
// and Key (uint64). Flags and Key mean nothing here.
type Meta = batch.Meta

// Summary describes a block of messages: Priorities (a bit for each that
// occurs), MinDue, MaxDue, MinExpiry (0 if none expires) and Flags (their union).
type Summary = batch.Summary

// AppendMessage appends one message to a batch. Its body is the parts joined,
// and meta.Size is set from them. Two batches joined are a batch.
func AppendMessage(b []byte, meta Meta, bodyParts ...[]byte) []byte {
	meta.Size = 0
	for _, part := range bodyParts {
		meta.Size += len(part)
	}
	b = batch.AppendMeta(b, meta)
	for _, part := range bodyParts {
		b = append(b, part...)
	}
	return b
}

// BatchReader walks a batch without copying or allocating.
type BatchReader struct {
	rest []byte
}

// ReadBatch returns a reader at the first message of b.
func ReadBatch(b []byte) BatchReader { return BatchReader{rest: b} }

// Next returns the next message, whose body is a part of the batch. It reports
// false at the end, and at bytes that are not a message: Err tells which.
func (r *BatchReader) Next() (meta Meta, body []byte, ok bool) {
	meta, body, rest, ok := batch.Cut(r.rest)
	if ok {
		r.rest = rest
	}
	return meta, body, ok
}

// Rest returns the messages not yet read, as a batch.
func (r *BatchReader) Rest() []byte { return r.rest }

// Err returns, once Next has reported false, whether the batch was malformed.
func (r *BatchReader) Err() error {
	if len(r.rest) > 0 {
		return batch.ErrMalformed
	}
	return nil
}
