package control

import (
	"errors"

	"pontoon/raftlog"
)

// Fail ends the node for a fault of the data plane. It does not block.
func (p *Plane) Fail(err error) {
	// The journal has reported damage itself, and that ends in a rejoin.
	if damage := new(raftlog.DamageError); !errors.As(err, &damage) {
		p.fail(err)
	}
}
