package cluster

import (
	"context"

	"pontoon/cluster/internal/gateway"
)

// A Txn is a set of sends and acknowledgements that take effect together, on any
// number of queues, or not at all. By default it may hold 256 MiB and last five minutes.
type Txn struct{ t *gateway.Txn }

// Begin starts a transaction. Commit or Rollback must follow.
func (c *Cluster) Begin() *Txn { return &Txn{c.data.gateway.Begin()} }

// Accept acknowledges a delivery as part of the transaction. If the client has
// settled it, a rollback returns it to its queue; if not, it stays with c.
func (t *Txn) Accept(c *Consumer, id uint64, settled bool) { t.t.Accept(c.c, id, settled) }

// Commit returns nil once the work is durable. After [ErrOutcomeUnknown] it may
// or may not be; after any other error it has been rolled back.
func (t *Txn) Commit(ctx context.Context) error { return t.t.Commit(ctx) }

// Rollback discards the transaction. After Commit it does nothing.
func (t *Txn) Rollback() { t.t.Rollback() }
