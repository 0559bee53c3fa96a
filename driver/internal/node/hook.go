package node

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

// InstallHook copies the hook into dir by rename, since containers may be starting meanwhile.
// It runs the copy first: one that is broken or on a noexec mount would fail every container start.
func (n *Node) InstallHook(ctx context.Context, source, dir string) error {
	program, err := os.ReadFile(source)
	if err != nil {
		return fmt.Errorf("read the hook: %w; put %s beside the driver, or set --hook-source", err, hook.Name)
	}
	unlock, err := n.Store.LockFile(ctx, hook.Name)
	if err != nil {
		return err
	}
	defer unlock()

	const fix = "choose a host folder that is writable and not mounted noexec (--hook-dir; the chart's paths.hook)"
	path := filepath.Join(dir, hook.Name)
	// A restart must not need room on the disk.
	if installed, _ := os.ReadFile(path); bytes.Equal(installed, program) && exec.CommandContext(ctx, path, hook.SelfTestFlag).Run() == nil {
		return nil
	}
	trial := path + ".new"
	defer os.Remove(trial)
	if err = os.MkdirAll(dir, 0o755); err == nil {
		err = atomicfile.Write(trial, program, 0o755)
	}
	if err != nil {
		return fmt.Errorf("install the hook as %s: %w; %s", n.Specs.HookPath, err, fix)
	}
	if err := exec.CommandContext(ctx, trial, hook.SelfTestFlag).Run(); err != nil {
		return fmt.Errorf("run the hook %s: %w; %s", n.Specs.HookPath, err, fix)
	}
	return os.Rename(trial, path)
}
