package web

import "time"

const (
	// headerTimeout drops a client that connects and does not finish asking.
	headerTimeout = 10 * time.Second
	// idleTimeout drops a kept connection that asks nothing more.
	idleTimeout = 2 * time.Minute
	// stallTimeout drops a client that stops sending its body or reading the
	// answer. It renews with each step of a backup or restore.
	stallTimeout = time.Minute
	// maxHeaderBytes has room for the longest name, escaped, and a login.
	maxHeaderBytes = 32 << 10

	// maxBodyBytes caps a declaration; its filter may take 64 KiB, escaped.
	maxBodyBytes = 512 << 10
	// maxTopologyBytes caps a topology; 10,000 queues take about 2 MiB.
	maxTopologyBytes = 16 << 20

	// A page holds defaultPage entries unless ?limit= asks for up to maxPage.
	defaultPage, maxPage = 200, 1000

	// leaseTimeout is how long a request waits out a failover before it is
	// told that the node has no majority.
	leaseTimeout = 5 * time.Second
	// statusTimeout is how long a queue's leader may take to give its counts.
	statusTimeout = 5 * time.Second
	// changeTimeout bounds a declaration, a deletion or a change of members.
	changeTimeout = 30 * time.Second
	// workTimeout bounds what takes longer the larger a queue or topology is.
	workTimeout = 5 * time.Minute

	// A restore hands messages to a queue in batches of these sizes at most, plus one message.
	importBytes, importMessages = 4 << 20, 8192
)
