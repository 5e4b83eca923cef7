//go:build soak

package main

import (
	"time"

	"pontoon/internal/amqp"
)

// The connections idle for as long as it takes to drop a silent one.
const idleConnections, idleTime, refusalTime = 10_000, amqp.DefaultIdleTimeout, time.Second
