package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// releasedCommit is the oldest that an upgrade may start from.
const releasedCommit = "7548a98"

// Released returns a folder with the source of that commit, from the checkout's history.
func (c *Cache) Released(ctx context.Context) (string, error) {
	return c.Entry(ctx, "released", []string{releasedCommit}, func(dir string) error {
		archive := filepath.Join(dir, "source.tar")
		defer os.Remove(archive)
		if err := Run(Command(ctx, "git", "-C", c.Checkout, "archive", "--output", archive,
			releasedCommit)); err != nil {
			return fmt.Errorf("%w; the upgrade test needs a clone with its history", err)
		}
		return Run(Command(ctx, "tar", "-xf", archive, "-C", dir))
	})
}
