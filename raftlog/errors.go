package raftlog

import (
	"errors"

	"pontoon/raftlog/internal/chunk"
	"pontoon/raftlog/internal/format"
	"pontoon/raftlog/internal/wal"
)

// DamageError reports that bytes which were once synced are wrong or gone. Its
// fields are File, Offset and Reason. A node with a damaged journal may have
// forgotten a vote or an entry, so it must not rejoin under the same identity.
type DamageError = format.DamageError

var (
	// ErrClosed reports a write to a closed journal or a destroyed log.
	ErrClosed = wal.ErrClosed
	// ErrNewerFormat reports a file or a peer's bytes from a later release.
	ErrNewerFormat = format.ErrNewer
	// ErrNoMessage reports an id that was never added, or that a snapshot dropped.
	ErrNoMessage = chunk.ErrNoMessage
	// ErrStaleSnapshot reports a snapshot older than the one that is stored.
	ErrStaleSnapshot = errors.New("a newer snapshot is already stored")
	// ErrMissingMessages reports a snapshot that names messages which are not held.
	ErrMissingMessages = errors.New("the snapshot names messages that this replica does not hold")
)
