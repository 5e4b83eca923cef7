package link

import "pontoon/internal/amqp"

// ClusterProperty is the property of an open frame in which a Pontoon node gives
// its cluster's id.
const ClusterProperty amqp.Symbol = "pontoon-cluster"
