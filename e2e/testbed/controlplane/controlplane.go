// Package controlplane starts a real API server, scheduler and controller manager on loopback for a test.
package controlplane

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
)

// Start skips the test under -short. Gates is a --feature-gates value, or empty.
func Start(t *testing.T, gates string) apiserver.Server {
	t.Helper()
	server := apiserver.Start(t, gates)
	run(t, server, "kube-scheduler", "--feature-gates="+gates)
	// Nodes here send no heartbeats, and nothing reads Endpoints.
	run(t, server, "kube-controller-manager", "--feature-gates="+gates, "--kube-api-qps=500", "--kube-api-burst=500",
		"--controllers=*,-node-lifecycle-controller,-endpoints-controller")
	return server
}

func run(t *testing.T, server apiserver.Server, program string, args ...string) {
	t.Helper()
	path, err := server.Tools.Program(t.Context(), program)
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), program+".log"))
	require.NoError(t, err)
	defer log.Close()

	// The test's own context ends before its cleanups, which still need the controllers.
	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, path,
		append(args, "--kubeconfig", server.Kubeconfig, "--leader-elect=false", "--secure-port=0")...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	t.Cleanup(stop)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait()
		if cmd.ProcessState.Exited() {
			said, _ := os.ReadFile(log.Name())
			t.Errorf("%s ended by itself:\n%s", program, said[max(0, len(said)-4000):])
		}
	})
}
