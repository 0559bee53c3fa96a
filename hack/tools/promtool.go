package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Promtool returns the path of promtool: from PATH, or else out of Debian's package, which is
// not installed because that would start a server.
func (c *Cache) Promtool(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	dir, err := c.Entry(ctx, "promtool", nil, func(dir string) error {
		// Lists of our own need no root. Before Debian 13, the program is in the server's package.
		const script = `mkdir -p lists/partial cache; apt="apt-get -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD/cache"
			$apt update || true
			$apt download promtool || $apt download prometheus
			dpkg-deb --extract ./*.deb tree`
		work := filepath.Join(dir, "work")
		defer os.RemoveAll(work)
		cmd := Command(ctx, "sh", "-ec", script)
		cmd.Dir = work
		if err := errors.Join(os.Mkdir(work, 0o755), Run(cmd)); err != nil {
			return fmt.Errorf("%w; put promtool on PATH", err)
		}
		return os.Rename(filepath.Join(work, "tree/usr/bin/promtool"), filepath.Join(dir, "promtool"))
	})
	return filepath.Join(dir, "promtool"), err
}
