// Package tools finds, builds or downloads the programs that the tests and the lab run,
// and caches them outside the checkout.
package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// Cache is a folder of things that take long to make.
type Cache struct {
	Dir string
	// Checkout is the root of the repository.
	Checkout string
	// Kubernetes is the version of its programs: $FABRIC_KUBERNETES, or else the oldest.
	Kubernetes Kubernetes
	// Progress is told of each slow step.
	Progress io.Writer
}

// Open returns the cache in $FABRIC_CACHE, or else in the user's cache folder.
func Open(progress io.Writer) (*Cache, error) {
	dir := os.Getenv("FABRIC_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%w; set FABRIC_CACHE to a folder", err)
		}
		dir = filepath.Join(base, "fabric-dra")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	checkout, err := Checkout()
	if err != nil {
		return nil, err
	}
	kubernetes, err := ChosenKubernetes()
	if err != nil {
		return nil, err
	}
	return &Cache{Dir: dir, Checkout: checkout, Kubernetes: kubernetes, Progress: progress}, os.MkdirAll(dir, 0o755)
}

// Checkout returns the root of the repository that holds the working directory.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "tools")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not in a checkout of fabric-dra")
}

// Entry returns the folder for name and inputs. If there is none, fill makes its contents;
// a failed or interrupted fill leaves no entry.
func (c *Cache) Entry(ctx context.Context, name string, inputs []string, fill func(dir string) error) (string, error) {
	sum := sha256.Sum256([]byte(strings.Join(inputs, "\x00")))
	dir := filepath.Join(c.Dir, fmt.Sprintf("%s-%x", name, sum[:6]))

	lock := flock.New(filepath.Join(c.Dir, name+".lock"))
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another process to make %s: %w", name, err)
	}
	defer lock.Close()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}

	partial := dir + ".partial"
	defer os.RemoveAll(partial)
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return "", err
	}
	if err := c.Step("making "+name+" (once)", func() error { return fill(partial) }); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

// Step runs work, and tells Progress of its start and its duration.
func (c *Cache) Step(what string, work func() error) error {
	start := time.Now()
	program := filepath.Base(os.Args[0])
	fmt.Fprintf(c.Progress, "%s: %s ...\n", program, what)
	if err := work(); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	fmt.Fprintf(c.Progress, "%s: %s took %s\n", program, what, time.Since(start).Round(time.Second))
	return nil
}

// Command is exec.CommandContext, but lets the program clean up when ctx ends.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 20 * time.Second
	return cmd
}

// Run runs cmd quietly, and puts the end of its output into the error.
func Run(cmd *exec.Cmd) error {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, out[max(0, len(out)-4000):])
	}
	return nil
}
