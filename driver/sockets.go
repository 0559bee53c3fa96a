package driver

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// removeDeadSockets clears what killed drivers have left, which the kubelet would try for ever.
func removeDeadSockets(ctx context.Context, dir, pattern string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if matches, _ := filepath.Match(pattern, entry.Name()); !matches {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
}
