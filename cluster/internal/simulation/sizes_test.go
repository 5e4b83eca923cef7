//go:build !soak

package simulation

const seeds, storms = 1, 100
