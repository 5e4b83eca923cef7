package catalog

import (
	"fmt"

	"pontoon/internal/topology"
)

// checkRoom refuses a change that adds queues or addresses beyond their limits.
func (s *State) checkRoom(c *Change) error {
	queues, addresses := 0, 0
	for i := range c.Queues {
		if s.Queue(c.Queues[i].ID) == nil {
			queues++
		}
	}
	for i := range c.Addresses {
		if s.Address(c.Addresses[i].Name) == nil {
			addresses++
		}
	}
	switch {
	case queues > 0 && s.queues.Len()+queues > topology.MaxQueues:
		return fmt.Errorf("%w: a cluster may have at most %d queues; delete some first", ErrInvalid, topology.MaxQueues)
	case addresses > 0 && s.addresses.Len()+addresses > topology.MaxAddresses:
		return fmt.Errorf("%w: a cluster may have at most %d addresses; delete some first", ErrInvalid, topology.MaxAddresses)
	}
	return nil
}
