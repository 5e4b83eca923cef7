//go:build interop && soak

package main

var foreignPlatforms = []string{"darwin/arm64"}
