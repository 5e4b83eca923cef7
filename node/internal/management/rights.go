package management

import (
	"cmp"
	"slices"

	"pontoon/internal/topology"
	"pontoon/node/internal/auth"
)

// Each operation needs the manage right on the addresses that it touches, and a
// list shows what the user has any right on.

func (c *call) allowAddress(name string) error { return unauthorized(c.user.Allow(auth.Manage, name)) }

// allowQueue is for the queue of that name, or for q if there is none.
func (c *call) allowQueue(q topology.Queue) error {
	if existing, ok := c.view.Queue(q.Name); ok {
		q = existing.Queue
	}
	q.Address = cmp.Or(q.Address, q.Name)
	return unauthorized(c.user.AllowQueue(auth.Manage, c.view.Table().Rules(), q))
}

func (c *call) visibleAddresses(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return c.user.Allow(auth.Any, name) != nil })
}

func (c *call) visibleQueues(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		q, _ := c.view.Queue(name)
		return c.user.AllowQueue(auth.Any, c.view.Table().Rules(), q.Queue) != nil
	})
}

func unauthorized(denial error) error {
	if denial == nil {
		return nil
	}
	return failure(229032, "%v", denial)
}
