package driver

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

// installHook copies the hook into dir by rename, since containers may be starting meanwhile.
// It runs the copy first: one that is broken or on a noexec mount would fail every container start.
func installHook(ctx context.Context, records store.Store, options Options) error {
	source := options.HookSource
	dir := cmp.Or(options.HookMount, options.HookDir)
	program, err := os.ReadFile(source)
	if err != nil {
		return fmt.Errorf("read the hook: %w; put %s beside the driver, or set --hook-source", err, hook.Name)
	}
	unlock, err := records.LockFile(ctx, hook.Name)
	if err != nil {
		return err
	}
	defer unlock()

	const fix = "choose a host folder that is writable and not mounted noexec (--hook-dir; the chart's paths.hook)"
	path := filepath.Join(dir, hook.Name)
	trial := path + ".new"
	// Also those that a killed driver has left.
	defer func() { _ = atomicfile.Remove(trial) }()
	// A restart must not need room on the disk.
	installed, _ := os.ReadFile(path)
	if bytes.Equal(installed, program) && exec.CommandContext(ctx, path, hook.SelfTestFlag).Run() == nil {
		return nil
	}
	err = os.MkdirAll(dir, 0o755)
	if err == nil {
		err = atomicfile.Write(trial, program, 0o755)
	}
	if err != nil {
		return fmt.Errorf("install the hook as %s: %w; %s", options.hookPath(), err, fix)
	}
	if err := exec.CommandContext(ctx, trial, hook.SelfTestFlag).Run(); err != nil {
		return fmt.Errorf("run the hook %s: %w; %s", options.hookPath(), err, fix)
	}
	return os.Rename(trial, path)
}
