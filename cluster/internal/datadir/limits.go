package datadir

import "time"

const (
	// boltLockWait bounds bbolt's wait for its own lock, which the directory's
	// lock should make needless.
	boltLockWait = time.Second
	// scrubBytesPerSecond paces the checks of a running node's whole catalog, which
	// hold up its writes: a file of 2 MiB is read every 16 s.
	scrubBytesPerSecond = 128 << 10
)
