//go:build soak

package simulation

const seeds, storms = 10, 5000
