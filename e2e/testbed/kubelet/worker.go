package kubelet

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	runtimecdi "tags.cncf.io/container-device-interface/pkg/cdi"
)

// worker takes one Pod from its binding to its removal.
type worker struct {
	*Kubelet

	pod       *corev1.Pod
	terminate context.CancelFunc
	// specs holds what CDI has given each container, once the Pod has started.
	specs   atomic.Pointer[map[string]oci.Spec]
	process atomic.Pointer[os.Process]
}

// Container returns what CDI has given a container of a Pod that has started here.
func (k *Kubelet) Container(pod *corev1.Pod, name string) oci.Spec {
	k.t.Helper()
	w := k.worker(pod.UID)
	require.NotNil(k.t, w, "Pod %s is not on node %s", pod.Name, k.Name)
	specs := w.specs.Load()
	require.NotNil(k.t, specs, "Pod %s has not started", pod.Name)
	require.Contains(k.t, *specs, name)
	return (*specs)[name]
}

// run returns once the node has stopped, or the Pod is no longer wanted and has been removed.
func (w *worker) run(node, wanted context.Context) {
	if w.retry(wanted, "FailedMount", w.mountVolumes) && w.retry(wanted, "FailedPrepareDynamicResources", w.start) {
		if w.hasProgram() {
			w.retry(wanted, "Failed", w.runProgram)
		} else {
			w.retry(wanted, "Failed", w.reportContainers)
		}
	}
	<-wanted.Done()
	w.retry(node, "FailedKillPod", func(ctx context.Context) error {
		if err := w.claims.unprepare(ctx, w.pod.UID); err != nil {
			return err
		}
		return w.remove(ctx, w.pod)
	})
}

// retry tells whether step passed before ctx ended. Each new failure becomes an event of the Pod.
func (w *worker) retry(ctx context.Context, reason string, step func(context.Context) error) bool {
	told := ""
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := step(ctx)
		if err != nil && err.Error() != told && w.warn(ctx, reason, err) == nil {
			told = err.Error()
		}
		return err == nil, nil
	}) == nil
}

func (w *worker) start(ctx context.Context) error {
	ids, err := w.claims.prepare(ctx, w.pod)
	if err != nil {
		return fmt.Errorf("prepare dynamic resources: %w", err)
	}
	devices, err := runtimecdi.NewCache(runtimecdi.WithSpecDirs(w.onHost("/var/run/cdi")),
		runtimecdi.WithAutoRefresh(false))
	if err != nil {
		return err
	}
	specs := map[string]oci.Spec{}
	for _, container := range slices.Concat(w.pod.Spec.InitContainers, w.pod.Spec.Containers) {
		spec := oci.Spec{Process: &oci.Process{}, Linux: &oci.Linux{Resources: &oci.LinuxResources{}}}
		if _, err := devices.InjectDevices(&spec, ids[container.Name]...); err != nil {
			return fmt.Errorf("CDI device injection failed: %w", err)
		}
		specs[container.Name] = spec
	}
	w.specs.Store(&specs)
	return nil
}
