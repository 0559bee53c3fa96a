package tools

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"strings"
)

// Chart is the folder of the checkout's chart.
func (c *Cache) Chart() string { return filepath.Join(c.Checkout, "deployments", "helm", "fabric-dra") }

// Helm runs it, with a document of values unless that is empty, and returns its output.
func (c *Cache) Helm(ctx context.Context, values string, args ...string) ([]byte, error) {
	program, err := c.Program(ctx, "helm")
	if err != nil {
		return nil, err
	}
	cmd := Command(ctx, program, args...)
	if values != "" {
		cmd.Args = append(cmd.Args, "--values=-")
	}
	var stderr bytes.Buffer
	cmd.Stdin = strings.NewReader(values)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm %s: %w: %s%s", args[0], err, out, &stderr)
	}
	return out, nil
}
