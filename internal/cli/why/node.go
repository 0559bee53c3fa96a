package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/hook"
	"github.com/fabric-dra/fabric-dra/internal/operator/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/phrase"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// This file reads what the node has said: the kubelet, the driver and the probe.

func (p Pod) statuses() []corev1.ContainerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// lastEnd forgets a failure once the container is ready again.
func lastEnd(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	if status.State.Running != nil && status.Ready {
		return nil
	}
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}

// probe returns the report of the container that ran fabric-probe; of several, one that failed.
func (p Pod) probe() (found v1alpha1.ProbeReport, container string) {
	for _, status := range p.statuses() {
		if report, ok := diagnose.ParseReport(lastEnd(status)); ok && report.Kind == v1alpha1.KindProbeReport && (container == "" || found.Usable) {
			found, container = report, status.Name
		}
	}
	return found, container
}

func (p Pod) failedProbe() *Verdict {
	report, container := p.probe()
	if container == "" || report.Usable || report.Reason.Inconclusive() {
		return nil
	}
	// The probe's messages are a cause and a fix.
	cause, fix, _ := strings.Cut(report.Message, "; ")
	v := verdict(Reason(report.Reason), "%s", cause).fix("%s", fix).because("fabric-probe says so in container %s on %s", container, p.Spec.NodeName)
	var adapters []string
	for _, a := range report.Adapters {
		adapters = append(adapters, fmt.Sprintf("%s is %s", cmp.Or(a.IBDev, a.Node), a.Reason))
	}
	if len(adapters) > 0 {
		v.because("%s", cluster.Some(adapters))
	}
	return v
}

// ended has only the containers' last words to go by, since the claims go with the Pod's end.
func (p Pod) ended() *Verdict {
	if !podstate.HasEnded(p.Pod) || len(p.Spec.ResourceClaims) == 0 && p.Status.ExtendedResourceClaimStatus == nil {
		return nil
	}
	if report, container := p.probe(); report.Usable && p.Status.Phase == corev1.PodSucceeded {
		return verdict(AllWell, "the Pod has ended, and its grant worked").because("fabric-probe in container %s: %s", container, report.Message)
	} else if report.Reason == v1alpha1.ReasonFake {
		return fake().because("fabric-probe in container %s: %s", container, report.Message)
	}
	return cmp.Or(p.refusedStart(), verdict(Unproven, "the Pod has %s, and nothing tells any more what it did with its grant", strings.ToLower(string(p.Status.Phase))).
		fix("read its log, or ask again while it runs"))
}

func fake() *Verdict {
	return verdict(Fake, "the grant is of fake devices, which move no bytes")
}

const mendGrant = "mend what the message names; the kubelet tries again by itself"

func (p Pod) unprepared() *Verdict {
	if said := podstate.LatestEvent(p.Events, diagnose.EventNotPrepared); said != "" && !podstate.HasSandbox(p.Pod) && p.Status.Phase == corev1.PodPending {
		v := verdict(PrepareFailed, "%s could not prepare the Pod's claims", p.Spec.NodeName).because("the kubelet says: %s", said).fix(mendGrant)
		if strings.Contains(said, "not registered") {
			v.fix("start the driver on %s; `kubectl fabric doctor` says what it lacks", p.Spec.NodeName)
		}
		return v
	}
	return p.refusedStart()
}

func (p Pod) refusedStart() *Verdict {
	said := diagnose.NRIRefusal(p.Pod)
	for _, status := range p.statuses() {
		if end := lastEnd(status); end != nil && end.Reason == "StartError" && strings.Contains(end.Message, hook.Name) {
			said = end.Message
		}
	}
	if said == "" {
		return nil
	}
	return verdict(PrepareFailed, "a container was not started, since it would have lacked a part of its grant").because("the runtime says: %s", said).fix(mendGrant)
}

// deviceCondition is one that the driver has written to a claim.
type deviceCondition struct {
	metav1.Condition

	claim, device string
}

func (c deviceCondition) String() string {
	return fmt.Sprintf("claim %s, device %s: %s=%s since %s: %s", c.claim, c.device, c.Type, c.Status, c.LastTransitionTime.UTC().Format(time.RFC3339), c.Message)
}

func (p Pod) conditions(kind string, status metav1.ConditionStatus) (found []deviceCondition) {
	for _, claim := range p.fabricClaims() {
		for _, d := range claim.Status.Devices {
			if c := meta.FindStatusCondition(d.Conditions, kind); d.Driver == v1alpha1.DriverName && c != nil && c.Status == status {
				found = append(found, deviceCondition{*c, claim.Name, d.Device})
			}
		}
	}
	return found
}

func (v *Verdict) citing(conditions ...[]deviceCondition) *Verdict {
	for _, c := range slices.Concat(conditions...) {
		v.because("%s", c)
	}
	return v
}

func (p Pod) unhealthy() *Verdict {
	failed := p.conditions(v1alpha1.ConditionHealthy, metav1.ConditionFalse)
	if len(failed) == 0 {
		return nil
	}
	v := verdict(Reason(failed[0].Reason), "%s", failed[0].Message).citing(failed).fix(mendPort)
	if v.Reason != PortDown {
		v.fix("look at the node's kernel log, and restart the Pod once the adapter is back")
	}
	return v
}

func (p Pod) notRunning() *Verdict {
	for _, status := range p.statuses() {
		if waiting := diagnose.HeldUp(status); waiting != nil {
			return verdict(NotRunning, "the Pod has its devices, but container %s is in %s", status.Name, waiting.Reason).
				because("the kubelet says: %s", waiting.Message).fix("read the container's events and log")
		}
		if end := status.State.Terminated; end != nil && end.ExitCode != 0 {
			return verdict(NotRunning, "the Pod has its devices, but container %s has failed", status.Name).
				because("it ended as %s, with status %d", end.Reason, end.ExitCode).fix("read the container's log")
		}
	}
	said := cmp.Or(podstate.LatestEvent(p.Events, "FailedCreatePodSandBox"), podstate.LatestEvent(p.Events, "FailedMount"))
	if said != "" && !podstate.HasSandbox(p.Pod) {
		return verdict(NotRunning, "the Pod has its devices, but lacks its network or a volume").because("the kubelet says: %s", said).fix(mendGrant)
	}
	if p.Status.Phase != corev1.PodRunning {
		return verdict(Waiting, "the Pod has its devices on %s, and is starting", p.Spec.NodeName)
	}
	return nil
}

func (p Pod) use() *Verdict {
	healthy := p.conditions(v1alpha1.ConditionHealthy, metav1.ConditionTrue)
	used, idle, unknown := p.conditions(v1alpha1.ConditionInUse, metav1.ConditionTrue),
		p.conditions(v1alpha1.ConditionInUse, metav1.ConditionFalse), p.conditions(v1alpha1.ConditionInUse, metav1.ConditionUnknown)
	degraded := slices.IndexFunc(healthy, func(c deviceCondition) bool { return c.Reason == phrase.Degraded })
	var v *Verdict
	switch {
	case degraded >= 0:
		v = verdict(PortDown, "%s", healthy[degraded].Message).fix(mendPort)
	case len(used) > 0 && slices.ContainsFunc(p.fabricClaims(), func(c *resourceapi.ResourceClaim) bool { return len(c.Status.ReservedFor) > 1 }):
		v = verdict(Unproven, "the Pod shares its claim, and the driver tells only that one of its Pods uses it").fix("give each Pod a claim of its own, from a template")
	case len(used) > 0:
		v = verdict(AllWell, "the Pod holds verbs objects on its adapters on %s, and no port is down", p.Spec.NodeName)
	case len(unknown) > 0 && unknown[0].Reason == string(v1alpha1.ReasonFake):
		v = fake()
	case len(idle) == 0 || len(unknown) > 0:
		v = verdict(Unproven, "the Pod has its grant, and the driver has not said whether it is used").
			fix("ask again in ten seconds; if this lasts, the node lacks the rdma cgroup controller, or its driver is down")
	case !podstate.IsReady(p.Pod):
		v = verdict(Waiting, "the Pod has its grant and does not use it yet, but it is not Ready either")
	default:
		v = verdict(Unused, "the Pod is Ready and holds no verbs object, so its traffic does not use the fabric").
			fix("look in its log for a fallback to TCP, and check that its image has the RDMA libraries; "+
				"`kubectl fabric check --nodes %s,OTHER` shows whether the adapters have a GID and a path", p.Spec.NodeName)
	}
	if report, container := p.probe(); container != "" {
		v.because("fabric-probe in container %s: %s", container, report.Message)
	}
	return v.citing(healthy, used, idle, unknown)
}
