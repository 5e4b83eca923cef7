//go:build !soak

package main

import "pontoon/internal/testcluster"

const idleConnections, idleTime, refusalTime = 300, 0, testcluster.Patience
