package cluster

import (
	"context"

	"pontoon/internal/topology"
)

// Users returns the users. The caller must not change them. Two views give the
// same slice for as long as no rule changes.
func (v View) Users() []topology.User { return v.state.Table.Rules().Users }

// ViewAfter waits until this node has a later view than v, and returns it.
func (c *Cluster) ViewAfter(ctx context.Context, v View) (View, error) {
	err := c.ctl.Beyond(ctx, v.Index())
	return c.View(), err
}
