// Package raftlog owns the files that all queue replicas on a node share: their
// format, when they are synced, their recovery and the return of their space.
// What it reports durable survives power loss. Entries and messages are opaque
// bytes here.
//
// A [Journal] is one log for the node. Each replica sees its own part as a
// [Log], which implements hashicorp/raft's three stores, and finds the bodies
// of its queue in [Messages]. A message lies in the entry that brought it until
// a snapshot covers that entry; if still alive then, it moves to a chunk.
//
// docs/storage.md draws the formats.
package raftlog
