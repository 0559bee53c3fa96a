package kubelet

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// Kill ends a Pod's process with SIGKILL. It is restarted if the Pod's policy says so.
func (k *Kubelet) Kill(pod *corev1.Pod) {
	k.t.Helper()
	process := k.worker(pod.UID).process.Load()
	require.NotNil(k.t, process, "Pod %s has no process", pod.Name)
	require.NoError(k.t, process.Kill())
}

func (w *worker) program() string {
	if command := w.pod.Spec.Containers[0].Command; len(command) > 0 {
		return filepath.Join(w.Programs, command[0])
	}
	return ""
}

func (w *worker) hasProgram() bool {
	_, err := os.Stat(w.program())
	return err == nil
}

// runProgram runs the Pod's first container once. An error asks for a restart.
func (w *worker) runProgram(ctx context.Context) error {
	s, err := w.newSandbox(ctx)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := tools.Command(ctx, w.program(), s.args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = s.env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	w.process.Store(cmd.Process)

	alive, exited := context.WithCancel(ctx)
	probed := make(chan struct{})
	go func() {
		defer close(probed)
		w.reportReadiness(alive, s.healthAddress)
	}()
	_ = cmd.Wait()
	exited()
	<-probed

	said, _ := os.ReadFile(log.Name())
	message := string(said[max(0, len(said)-2000):])
	if ctx.Err() != nil {
		if w.t.Failed() {
			w.t.Logf("Pod %s on %s said:\n%s", w.pod.Name, w.Name, message)
		}
		return nil
	}
	if err := w.report(ctx, ended(cmd.ProcessState.ExitCode(), message), false); err != nil ||
		w.pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		return err
	}
	return fmt.Errorf("%s: %s", cmd.ProcessState, message)
}

// reportReadiness reports the Pod as running, and as ready from the first time that its probe passes.
func (w *worker) reportReadiness(ctx context.Context, address string) {
	state := running()
	probe := w.pod.Spec.Containers[0].ReadinessProbe
	for _, ready := range []bool{false, true} {
		_ = wait.PollUntilContextCancel(ctx, tick, true, func(ctx context.Context) (bool, error) {
			if ready && probe != nil && !answers(ctx, "http://"+address+probe.HTTPGet.Path) {
				return false, nil
			}
			return w.report(ctx, state, ready) == nil, nil
		})
	}
}

func answers(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
