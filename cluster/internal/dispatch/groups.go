package dispatch

import (
	"maps"

	"pontoon/cluster/internal/queue"
	"pontoon/internal/idset"
	"pontoon/raftlog"
)

// exact marks the number of a group that is tracked alone; buckets count from 1.
const exact = 1 << 63

func isBucket(group uint64) bool { return group&exact == 0 }

// groups binds each message group to the consumer that had it first.
type groups struct{ owners map[uint64]*Consumer }

// groupOf returns the group, or the bucket of groups, that binds the message to
// one consumer; 0 if it may go to any.
func (d *Dispatcher) groupOf(c *Consumer, meta raftlog.Meta) uint64 {
	switch buckets := d.Rules.GroupBuckets; {
	case meta.Key == 0 || buckets == 0 || d.Rules.Exclusive || c.Looking:
		return 0
	case buckets > 0:
		return 1 + meta.Key%uint64(buckets)
	}
	group, bucket := meta.Key|exact, 1+meta.Key%overflowBuckets
	if d.groups.owner(group) == nil && (len(d.groups.owners) >= maxGroups || d.groups.owner(bucket) != nil) {
		return bucket
	}
	return group
}

// Rebalance frees every group, to be bound anew by its next message.
func (d *Dispatcher) Rebalance() {
	d.groups.owners = nil
	for _, c := range d.consumers {
		c.groups, c.reserved = 0, nil
	}
	d.rewind(0)
}

func (g *groups) owner(group uint64) *Consumer { return g.owners[group] }

func (g *groups) bind(group uint64, c *Consumer) {
	if g.owners == nil {
		g.owners = make(map[uint64]*Consumer)
	}
	if g.owners[group] == nil {
		g.owners[group] = c
		c.groups++
	}
}

func (g *groups) unbind(group uint64) {
	g.owners[group].groups--
	delete(g.owners, group)
}

func (g *groups) unbindAll(c *Consumer) {
	maps.DeleteFunc(g.owners, func(_ uint64, owner *Consumer) bool { return owner == c })
}

func (c *Consumer) reserve(m candidate) {
	if c.reserved == nil {
		c.reserved = new([queue.Priorities]idset.Set)
	}
	c.reserved[m.meta.Priority].Add(m.id)
}
