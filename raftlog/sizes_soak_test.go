//go:build soak

package raftlog

const simulationSeeds = 60

var backlogShapes = []backlogShape{{1_000_000, 256}, {10_000_000, 256}, {5 << 30 / 4096, 4096}, {10, 100 << 20}}
