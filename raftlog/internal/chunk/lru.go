package chunk

import (
	"container/list"
	"sync"
)

// lru is a cache bounded by the total cost of its values.
type lru[K comparable, V any] struct {
	limit   int
	evicted func(V) // optional; called with the lock held

	mu    sync.Mutex
	items map[K]*list.Element
	order list.List // of *lruItem, most recently used first
	cost  int
}

type lruItem[K comparable, V any] struct {
	key   K
	value V
	cost  int
}

func (c *lru[K, V]) get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.items[key]
	if !ok {
		return value, false
	}
	c.order.MoveToFront(e)
	return e.Value.(*lruItem[K, V]).value, true
}

func (c *lru[K, V]) put(key K, value V, cost int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.items == nil {
		c.items = make(map[K]*list.Element)
	}
	c.evict(c.items[key])
	c.items[key] = c.order.PushFront(&lruItem[K, V]{key, value, cost})
	for c.cost += cost; c.cost > c.limit; {
		c.evict(c.order.Back())
	}
}

func (c *lru[K, V]) remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(c.items[key])
}

func (c *lru[K, V]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.items {
		c.evict(e)
	}
}

func (c *lru[K, V]) evict(e *list.Element) {
	if e == nil {
		return
	}
	item := c.order.Remove(e).(*lruItem[K, V])
	delete(c.items, item.key)
	c.cost -= item.cost
	if c.evicted != nil {
		c.evicted(item.value)
	}
}
