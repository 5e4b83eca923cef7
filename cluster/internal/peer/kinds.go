package peer

// A Kind says which handler receives a message, call or stream. The three have
// separate handlers, so one Kind may name one of each. Kinds are part of the
// wire format: never renumber or reuse one.
type Kind uint8

// Each user of the mesh declares its kinds within its own range.
const (
	FirstGroupKind   Kind = 1  // 1–15: Raft traffic and elections
	FirstControlKind Kind = 16 // 16–31: founding, membership and the catalog
	FirstQueueKind   Kind = 32 // 32–47: publishing, dispatch and transactions
)
