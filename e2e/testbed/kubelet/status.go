package kubelet

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func running() corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
}

func ended(status int, message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: int32(status), Message: message, FinishedAt: metav1.Now(),
	}}
}

func (w *worker) report(ctx context.Context, state corev1.ContainerState, ready bool) error {
	return w.write(ctx, w.status(state, ready))
}

// status gives every container of the Pod one state. Init containers have ended well and said nothing,
// so no probe is ever taken to have proved a grant.
func (w *worker) status(state corev1.ContainerState, ready bool) corev1.PodStatus {
	// Nothing listens there. A Pod without an address is in no Service.
	digest := sha256.Sum256([]byte(w.pod.UID))
	address := netip.AddrFrom4([4]byte{198, 18, digest[0], digest[1]}).String()
	status := corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address, PodIPs: []corev1.PodIP{{IP: address}}}
	if end := state.Terminated; end != nil && w.pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		status.Phase = corev1.PodFailed
		if end.ExitCode == 0 {
			status.Phase = corev1.PodSucceeded
		}
	}
	for kind, holds := range map[corev1.PodConditionType]bool{
		corev1.PodReadyToStartContainers: true, corev1.PodInitialized: true, corev1.ContainersReady: ready,
		corev1.PodReady: ready,
	} {
		condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
		if holds {
			condition.Status = corev1.ConditionTrue
		}
		status.Conditions = append(status.Conditions, condition)
	}
	for _, c := range w.pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, State: ended(0, ""), Ready: true,
		})
	}
	for _, c := range w.pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, State: state, Ready: ready,
		})
	}
	return status
}

func (w *worker) write(ctx context.Context, status corev1.PodStatus) error {
	patch, err := json.Marshal(struct {
		Status corev1.PodStatus `json:"status"`
	}{status})
	if err == nil {
		_, err = w.server.Client.CoreV1().Pods(w.pod.Namespace).
			Patch(ctx, w.pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return err
}

func (w *worker) warn(ctx context.Context, reason string, cause error) error {
	pod := w.pod
	_, err := w.server.Client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: pod.Name + "."},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		},
		Type: corev1.EventTypeWarning, Reason: reason, Message: cause.Error(),
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}, metav1.CreateOptions{})
	return err
}

// remove ends a Pod's deletion.
func (k *Kubelet) remove(ctx context.Context, pod *corev1.Pod) error {
	// A Pod that is deleted in the foreground waits for its claim, which waits for the Pod's last phase.
	pods := k.server.Client.CoreV1().Pods(pod.Namespace)
	ended := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "status": {"phase": "Failed"}}`, pod.UID)
	_, err := pods.Patch(ctx, pod.Name, types.MergePatchType, ended, metav1.PatchOptions{}, "status")
	if err == nil {
		err = pods.Delete(ctx, pod.Name,
			metav1.DeleteOptions{
				GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
			})
	}
	// The last two mean that another Pod has its name now.
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return err
}
