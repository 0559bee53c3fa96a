package suite

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// Container runs a shell script, within the restricted level. A claim is the name of a
// template, or "template/request".
func Container(name, script string, claims ...string) corev1.Container {
	container := corev1.Container{
		Name:    name,
		Command: []string{"bash", "-c", strings.ReplaceAll(script, "$", "$$")},
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                new(int64(1000)),
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	for _, claim := range claims {
		template, request, _ := strings.Cut(claim, "/")
		container.Resources.Claims = append(container.Resources.Claims, corev1.ResourceClaim{
			Name: template, Request: request,
		})
	}
	return container
}

// Pod returns a Pod for a node, with a claim from each template that its containers name.
func Pod(name, node string, containers ...corev1.Container) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		Containers:                    containers,
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(1)),
		AutomountServiceAccountToken:  new(false),
		Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Affinity:                      podstate.PinTo(node),
	}}
	for _, container := range containers {
		for _, claim := range container.Resources.Claims {
			if !slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
				return c.Name == claim.Name
			}) {
				pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{
					Name: claim.Name, ResourceClaimTemplateName: &claim.Name,
				})
			}
		}
	}
	return pod
}

// WithHostDevices runs the Pod as root, and mounts the host's /dev/infiniband at path. The
// node is then there to be opened, so only the device cgroup can refuse it.
func WithHostDevices(pod *corev1.Pod, path string) *corev1.Pod {
	return WithHostFolder(pod, "/dev/infiniband", path)
}

// WithHostFolder is WithHostDevices for another folder of the host.
func WithHostFolder(pod *corev1.Pod, folder, path string) *corev1.Pod {
	pod.Spec.Volumes = []corev1.Volume{{
		Name: "devices", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}},
	}}
	for i := range pod.Spec.Containers {
		pod.Spec.Containers[i].SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(0))}
		pod.Spec.Containers[i].VolumeMounts = []corev1.VolumeMount{{Name: "devices", MountPath: path}}
	}
	return pod
}

// Start creates Pods whose image is by default the driver's.
func (ns *Namespace) Start(pods ...*corev1.Pod) {
	ns.t.Helper()
	for _, pod := range pods {
		for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range containers {
				containers[i].Image = cmp.Or(containers[i].Image, ns.Image)
			}
		}
		_, err := ns.Client.CoreV1().Pods(ns.Name).Create(ns.t.Context(), pod, metav1.CreateOptions{})
		require.NoError(ns.t, err)
	}
}

// Get returns a Pod as it is now.
func (ns *Namespace) Get(name string) *corev1.Pod {
	ns.t.Helper()
	pod, err := ns.Client.CoreV1().Pods(ns.Name).Get(ns.t.Context(), name, metav1.GetOptions{})
	require.NoError(ns.t, err)
	return pod
}

// AwaitPod waits until a Pod satisfies a condition.
func (ns *Namespace) AwaitPod(name, what string, satisfied func(*corev1.Pod) bool) (pod *corev1.Pod) {
	ns.t.Helper()
	ns.awaitOfPod(name, "Pod "+name+" to "+what, func(ctx context.Context) (err error) {
		pod, err = ns.Client.CoreV1().Pods(ns.Name).Get(ctx, name, metav1.GetOptions{})
		switch {
		case err != nil || satisfied(pod):
			return err
		case ended(pod):
			return fmt.Errorf("it has %s, and %w", pod.Status.Phase, errHopeless)
		}
		return fmt.Errorf("it is %s", pod.Status.Phase)
	})
	return pod
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Running waits until a Pod runs.
func (ns *Namespace) Running(name string) *corev1.Pod {
	ns.t.Helper()
	return ns.AwaitPod(name, "run", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

// Output waits until a Pod has succeeded, and returns its first container's log.
func (ns *Namespace) Output(name string) string {
	ns.t.Helper()
	pod := ns.AwaitPod(name, "end", ended)
	log := ns.AwaitLog(name, pod.Spec.Containers[0].Name, "")
	require.Equal(ns.t, corev1.PodSucceeded, pod.Status.Phase, "Pod %s said:\n%s", name, log)
	return log
}

// AwaitLog waits until a container's log holds text, and returns it.
func (ns *Namespace) AwaitLog(pod, container, text string) (log string) {
	ns.t.Helper()
	ns.awaitOfPod(pod, fmt.Sprintf("%s/%s to say %q", pod, container, text), func(ctx context.Context) error {
		raw, err := ns.Client.CoreV1().Pods(ns.Name).GetLogs(pod, &corev1.PodLogOptions{Container: container}).
			DoRaw(ctx)
		log = string(raw)
		if err == nil && !strings.Contains(log, text) {
			err = fmt.Errorf("it said %q", log)
		}
		return err
	})
	return log
}

// AwaitEvent waits for an event of a Pod that holds text, and returns its message.
func (ns *Namespace) AwaitEvent(pod, text string) (message string) {
	ns.t.Helper()
	Await(ns.t, fmt.Sprintf("an event of %s that says %q", pod, text), func(ctx context.Context) error {
		messages, err := ns.events(ctx, pod)
		for _, message = range messages {
			if strings.Contains(message, text) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("they say %q", messages))
	})
	return message
}

// Report waits for a Pod that runs the probe, and returns its termination message.
func (ns *Namespace) Report(name string) (report v1alpha1.ProbeReport) {
	ns.t.Helper()
	pod := ns.AwaitPod(name, "end", ended)
	state := pod.Status.ContainerStatuses[0].State.Terminated
	require.NoError(ns.t, json.Unmarshal([]byte(state.Message), &report), "%+v", state)
	require.Equal(ns.t, report.Usable || report.Reason.Inconclusive(), state.ExitCode == 0,
		"the exit status must agree with %s", state.Message)
	require.JSONEq(ns.t, state.Message, ns.AwaitLog(name, pod.Spec.Containers[0].Name, ""),
		"the log and the termination message")
	return report
}

// Claim returns a Pod's first claim.
func (ns *Namespace) Claim(pod string) *resourceapi.ResourceClaim {
	ns.t.Helper()
	var name *string
	ns.AwaitPod(pod, "have a claim", func(pod *corev1.Pod) bool {
		name = pod.Spec.ResourceClaims[0].ResourceClaimName
		if len(pod.Status.ResourceClaimStatuses) > 0 {
			name = pod.Status.ResourceClaimStatuses[0].ResourceClaimName
		}
		return name != nil
	})
	claim, err := ns.Client.ResourceV1().ResourceClaims(ns.Name).Get(ns.t.Context(), *name, metav1.GetOptions{})
	require.NoError(ns.t, err)
	return claim
}

// Exec runs a shell script in a Pod's first container, through `kubectl exec`.
func (ns *Namespace) Exec(pod, script string) string {
	ns.t.Helper()
	return ns.ExecIn(pod, "", script)
}

// ExecIn is Exec in another container, once that is reported as running.
func (ns *Namespace) ExecIn(pod, container, script string) string {
	ns.t.Helper()
	ns.AwaitPod(pod, "have a running container", func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.Name == cmp.Or(container, pod.Spec.Containers[0].Name) && c.State.Running != nil
		})
	})
	return strings.TrimSpace(ns.MustKubectl(ns.t, "exec", "--namespace", ns.Name, "--quiet", pod,
		"--container="+container, "--", "bash", "-c", script))
}

// AwaitExec runs a script again until its output matches a pattern, for programs that give up after a time of their
// own.
func (ns *Namespace) AwaitExec(pod, script, pattern string) (said string) {
	ns.t.Helper()
	ns.awaitOfPod(pod, fmt.Sprintf("%q to say %q", script, pattern), func(context.Context) error {
		said = ns.Exec(pod, "("+script+") 2>&1 || true")
		if !regexp.MustCompile(pattern).MatchString(said) {
			return fmt.Errorf("it said %q", said)
		}
		return nil
	})
	return said
}

// AwaitClaim waits until the status of the first device of a Pod's claim satisfies a condition, and returns it.
func (ns *Namespace) AwaitClaim(
	pod, what string, satisfied func(resourceapi.AllocatedDeviceStatus) bool,
) (status resourceapi.AllocatedDeviceStatus) {
	ns.t.Helper()
	Await(ns.t, "the claim of "+pod+" to "+what, func(context.Context) error {
		devices := ns.Claim(pod).Status.Devices
		if len(devices) == 0 || !satisfied(devices[0]) {
			return fmt.Errorf("it has %+v", devices)
		}
		status = devices[0]
		return nil
	})
	return status
}

// WithClaim makes the Pod use a claim of its template's name, which other Pods can name too.
func WithClaim(pod *corev1.Pod) *corev1.Pod {
	claim := &pod.Spec.ResourceClaims[0]
	claim.ResourceClaimName, claim.ResourceClaimTemplateName = claim.ResourceClaimTemplateName, nil
	return pod
}

// Restarting makes the Pod's containers restart.
func Restarting(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	return pod
}

// Restarted waits until a Pod's first container runs again.
func (ns *Namespace) Restarted(name string) {
	ns.t.Helper()
	ns.AwaitPod(name, "restart", func(pod *corev1.Pod) bool {
		statuses := pod.Status.ContainerStatuses
		return len(statuses) > 0 && statuses[0].RestartCount > 0 && statuses[0].State.Running != nil
	})
}

// Pods returns the Pods of a namespace that have some labels and are not terminating, by node.
func (c *Cluster) Pods(t *testing.T, namespace, selector string) []corev1.Pod {
	t.Helper()
	list, err := c.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(t, err)
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
	return pods
}
