//go:build !soak

package raftlog

const simulationSeeds = 3

var backlogShapes = []backlogShape{{1_000_000, 256}}
