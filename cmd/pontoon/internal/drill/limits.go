package drill

import "time"

const (
	// sendWindow caps a producer's unanswered sends, and credit a consumer's
	// unread messages. Both are wide enough for every fault to catch some.
	sendWindow, credit = 256, 128
	// retryDelay is the wait before a client tries the next node.
	retryDelay = 50 * time.Millisecond
	// linkTimeout bounds an attach, a detach, and the last answers to a producer.
	linkTimeout = 20 * time.Second
	// roamInterval is how long a roaming subscriber stays on one node.
	roamInterval = 700 * time.Millisecond
	// startTimeout bounds the wait for every client's first attach.
	startTimeout = 30 * time.Second
	// recoveryTimeout bounds the wait for a whole cluster after a fault. Past
	// it, the cluster has failed to heal itself.
	recoveryTimeout = 90 * time.Second
	// drainPatience is how long consumers may get nothing at the end before
	// what is missing counts as lost.
	drainPatience = 30 * time.Second
	// linger is how long fresh consumers listen at the end for what was settled.
	linger = time.Second
	// calm is the traffic between two faults.
	calm = 500 * time.Millisecond
	// maxSamples caps the points of the throughput chart.
	maxSamples = 1200
)
