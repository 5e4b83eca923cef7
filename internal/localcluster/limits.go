package localcluster

import "time"

const (
	// Ports come from below every system's ephemeral range, so that no outgoing
	// connection can take the port of a node while it is down.
	firstPort, lastPort = 20000, 32000
	// pollInterval is how often a wait looks again.
	pollInterval = 25 * time.Millisecond
	// stopTimeout is how long a node may take to exit after SIGTERM before it is killed.
	stopTimeout = 30 * time.Second
	// lookTimeout bounds one question to the cluster during a wait.
	lookTimeout = 10 * time.Second
	// tailBytes is how much of a log LogTail returns.
	tailBytes = 16 << 10
)
