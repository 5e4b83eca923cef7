package bench

import "time"

const (
	// maxLinks caps the connections of a run, as each has buffers and a histogram.
	maxLinks = 10_000
	// maxWindow caps the send times that a producer keeps.
	maxWindow = 1 << 20
	maxSize   = 100<<20 - 1<<10 // the largest message, less its head

	// minCredit keeps the consumer from being what a small window measures.
	minCredit = 1000

	// patience is how long the broker may do nothing before what is missing counts as lost.
	patience         = 15 * time.Second
	progressInterval = 100 * time.Millisecond

	// Latencies are kept to two digits, up to longestLatency.
	longestLatency = time.Hour
	latencyDigits  = 2
)
