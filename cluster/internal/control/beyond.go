package control

import "context"

// Beyond waits until this node's catalog is past an index.
func (p *Plane) Beyond(ctx context.Context, index uint64) error {
	return p.until(ctx, func() bool { return p.State().Index > index })
}
