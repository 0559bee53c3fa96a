package kubelet

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// FaultAnnotation is the start of a key that ends in a container's name, and gives that container a Fault.
const FaultAnnotation = "stand-in.example.com/"

// Fault is a failure that a Pod has to ask for, since nothing of it is pulled or run here.
type Fault string

// The faults. Each is reported as the real kubelet does once it backs off.
const (
	NoImage     Fault = "NoImage"
	Crash       Fault = "Crash"
	OutOfMemory Fault = "OutOfMemory"
)

func waiting(reason, format string, args ...any) corev1.ContainerState {
	state := corev1.ContainerStateWaiting{Reason: reason, Message: fmt.Sprintf(format, args...)}
	return corev1.ContainerState{Waiting: &state}
}

// failure returns the status of a container that does not start or stay up, or nil.
func (w *worker) failure(ctx context.Context, c corev1.Container) *corev1.ContainerStatus {
	status := &corev1.ContainerStatus{Name: c.Name, Image: c.Image}
	end := ended(1, "")
	switch Fault(w.pod.Annotations[FaultAnnotation+c.Name]) {
	case NoImage:
		status.State = waiting("ImagePullBackOff", "Back-off pulling image %q", c.Image)
		return status
	case Crash:
		end.Terminated.Reason = "Error"
	case OutOfMemory:
		end.Terminated.Reason, end.Terminated.ExitCode = "OOMKilled", 137
	default:
		if err := w.findVariables(ctx, c); err != nil {
			status.State = waiting("CreateContainerConfigError", "%v", err)
			return status
		}
		return nil
	}
	if w.pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		status.State = end
		return status
	}
	status.State = waiting("CrashLoopBackOff", "back-off 10s restarting failed container=%s pod=%s_%s(%s)",
		c.Name, w.pod.Name, w.pod.Namespace, w.pod.UID)
	status.LastTerminationState, status.RestartCount = end, 1
	return status
}

// reportContainers reports the Pod as ready, unless a container fails. Those after a failed init container wait.
func (w *worker) reportContainers(ctx context.Context) error {
	spec := w.pod.Spec
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		failed := w.failure(ctx, c)
		if failed == nil {
			continue
		}
		status := w.status(running(), false)
		isInit := i < len(spec.InitContainers)
		all := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
		all[i] = *failed
		for later := i + 1; isInit && later < len(all); later++ {
			all[later].State, all[later].Ready = waiting("PodInitializing", ""), false
		}
		status.InitContainerStatuses = all[:len(spec.InitContainers)]
		status.ContainerStatuses = all[len(spec.InitContainers):]
		if failed.State.Terminated != nil {
			status.Phase = corev1.PodFailed
		} else if isInit || failed.RestartCount == 0 {
			status.Phase = corev1.PodPending
		}
		return w.write(ctx, status)
	}
	return w.report(ctx, running(), true)
}

// mountVolumes fails while a volume's Secret is missing.
func (w *worker) mountVolumes(ctx context.Context) error {
	secrets := w.server.Client.CoreV1().Secrets(w.pod.Namespace)
	for _, volume := range w.pod.Spec.Volumes {
		if s := volume.Secret; s != nil && !ptr.Deref(s.Optional, false) {
			if _, err := secrets.Get(ctx, s.SecretName, metav1.GetOptions{}); err != nil {
				return fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", volume.Name, err)
			}
		}
	}
	return nil
}

// findVariables fails if a variable's ConfigMap is missing.
func (w *worker) findVariables(ctx context.Context, c corev1.Container) error {
	configMaps := w.server.Client.CoreV1().ConfigMaps(w.pod.Namespace)
	for _, variable := range c.Env {
		key := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{}).ConfigMapKeyRef
		if key != nil && !ptr.Deref(key.Optional, false) {
			if _, err := configMaps.Get(ctx, key.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}
