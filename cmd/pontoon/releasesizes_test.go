//go:build interop && !soak

package main

// Another platform means compiling everything again.
var foreignPlatforms []string
