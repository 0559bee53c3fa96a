//go:build !crashpoints

package atomicfile

// step marks a point at which a crash leaves another state on disk.
func step(string) {}
