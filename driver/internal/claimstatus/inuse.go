package claimstatus

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
)

// inUse is False only if the kernel has said so of every Pod on this node.
func (r *Reporter) inUse(
	ctx context.Context, namespace string, k *known, d grant.Device, facts Facts,
) metav1.Condition {
	verdict := func(status metav1.ConditionStatus, reason, message string) metav1.Condition {
		return metav1.Condition{Type: v1alpha1.ConditionInUse, Status: status, Reason: reason, Message: message}
	}
	if d.Fake {
		return verdict(metav1.ConditionUnknown, string(v1alpha1.ReasonFake), "a fake device cannot be used")
	}
	ibdevs := facts.stateOf(d).ibdevs
	held := verdict(metav1.ConditionTrue, "HoldsObjects", "a container holds verbs objects on it")
	// One file settles the usual case, in which nothing has changed.
	if k.lastUser != nil && k.lastUser.Holds(ibdevs) {
		return held
	}
	seen, blind := false, false
	for _, pod := range k.pods {
		// A Pod that has ended, or not begun, has no cgroup.
		if _, runs := facts.Cgroups[pod.UID]; !runs {
			continue
		}
		containers, told := facts.Cgroups.Holders(pod.UID, ibdevs)
		for _, container := range containers {
			works, told := r.works(ctx, namespace, pod.Name, container.ID, k)
			if works {
				k.lastUser = &container
				return held
			}
			blind = blind || !told
		}
		seen, blind = true, blind || !told
	}
	if !seen || blind {
		return verdict(metav1.ConditionUnknown, "NotVisible",
			"the rdma cgroup does not tell: no Pod runs yet, or the node lacks that controller")
	}
	return verdict(metav1.ConditionFalse, "HoldsNothing", "no container holds verbs objects on it")
}

// works tells a workload from an init container such as the probe. It asks once for each container.
func (r *Reporter) works(ctx context.Context, namespace, podName, id string, k *known) (works, told bool) {
	works, told = k.works[id]
	if told {
		return works, true
	}
	pod, err := r.Client.CoreV1().Pods(namespace).Get(ctx, podName, metav1.GetOptions{})
	if err != nil {
		return false, false
	}
	if len(k.works) > 1000 { // A container that restarts has a new ID.
		clear(k.works)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if strings.HasSuffix(status.ContainerID, "://"+id) {
			k.works[id] = !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
				return c.Name == status.Name && ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
			})
		}
	}
	works, told = k.works[id]
	return works, told
}

func anyInUse(devices []resourceapi.AllocatedDeviceStatus) metav1.ConditionStatus {
	is := func(status metav1.ConditionStatus) bool {
		return slices.ContainsFunc(devices, func(d resourceapi.AllocatedDeviceStatus) bool {
			return meta.IsStatusConditionPresentAndEqual(d.Conditions, v1alpha1.ConditionInUse, status)
		})
	}
	switch {
	case is(metav1.ConditionTrue):
		return metav1.ConditionTrue
	case is(metav1.ConditionUnknown) || len(devices) == 0:
		return metav1.ConditionUnknown
	}
	return metav1.ConditionFalse
}
