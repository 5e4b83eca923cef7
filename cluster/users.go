package cluster

import (
	"context"

	"pontoon/cluster/internal/catalog"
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

// PutUser adds a user, or changes the keys that u sets. Its password must be
// hashed already. A mistake in it gives ErrInvalid.
func (c *Cluster) PutUser(ctx context.Context, u topology.User) error {
	_, err := c.ctl.Do(ctx, catalog.Request{PutUser: &catalog.PutUser{User: u}})
	return err
}

// DeleteUser deletes a user, if there is one of that name.
func (c *Cluster) DeleteUser(ctx context.Context, name string) error {
	_, err := c.ctl.Do(ctx, catalog.Request{PutUser: &catalog.PutUser{User: topology.User{Name: name}, Drop: true}})
	return err
}
