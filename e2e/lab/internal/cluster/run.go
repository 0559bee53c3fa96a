package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fabric-dra/fabric-dra/e2e/lab/internal/artifact"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// Run boots a lab, runs a command against it and ends it. If the command fails, the
// lab's logs are saved in logDir first.
func (l *Lab) Run(ctx context.Context, options Options, logDir string, command []string) (err error) {
	if err := l.Up(ctx, options); err != nil {
		return err
	}
	defer func() {
		_ = l.supervisorStdin.Close()
		err = errors.Join(err, l.removeState(context.WithoutCancel(ctx)))
	}()

	cmd := tools.Command(ctx, command[0], command[1:]...)
	// In a group of its own, a script's children end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd.Env = append(os.Environ(), "FABRIC_E2E_LAB="+self, "KUBECONFIG="+l.Kubeconfig(),
		"FABRIC_E2E_IMAGE="+artifact.Image, "FABRIC_E2E_STANDIN="+artifact.StandInImage, "FABRIC_E2E_LOGS="+logDir)
	if artifact.HasLibraries() {
		cmd.Env = append(cmd.Env, "FABRIC_E2E_LIBRARIES="+artifact.LibrariesImage)
	}
	err = cmd.Run()
	if err != nil && ctx.Err() == nil {
		return errors.Join(fmt.Errorf("%s: %w; the logs are in %s", command[0], err, logDir), l.SaveLogs(ctx, logDir))
	}
	return err
}

// Env returns the shell command that points kubectl, helm and the checkout's programs at the lab.
func (l *Lab) Env(ctx context.Context) (string, error) {
	dirs := []string{filepath.Join(l.cache.Checkout, "bin")}
	for _, program := range []string{"kubectl", "helm"} {
		path, err := l.cache.Program(ctx, program)
		if err != nil {
			return "", err
		}
		dirs = append(dirs, filepath.Dir(path))
	}
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	return fmt.Sprintf(`export KUBECONFIG=%s PATH=%s:"$PATH"`, quote(l.Kubeconfig()),
		quote(strings.Join(dirs, ":"))), nil
}
