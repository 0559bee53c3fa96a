package diagnose

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// This file says what a Pod without a fault does with its grant.

// deviceCondition is one that the driver has written to a claim.
type deviceCondition struct {
	metav1.Condition

	claim, device string
}

func (p Pod) deviceConditions(kind string, status metav1.ConditionStatus) (found []deviceCondition) {
	for _, claim := range p.claims() {
		for _, d := range claim.Status.Devices {
			c := meta.FindStatusCondition(d.Conditions, kind)
			if d.Driver == v1alpha1.DriverName && c != nil && c.Status == status {
				found = append(found, deviceCondition{*c, claim.Name, d.Device})
			}
		}
	}
	return found
}

func citing(v *Verdict, conditions ...[]deviceCondition) *Verdict {
	for _, c := range slices.Concat(conditions...) {
		since := c.LastTransitionTime.UTC().Format(time.RFC3339)
		v = v.Because("claim %s, device %s: %s=%s since %s: %s", c.claim, c.device, c.Type, c.Status, since, c.Message)
	}
	return v
}

func (p Pod) use(status metav1.ConditionStatus) []deviceCondition {
	return p.deviceConditions(v1alpha1.ConditionInUse, status)
}

// InUse tells whether the Pod's claims hold verbs objects.
func (p Pod) InUse() bool { return len(p.use(metav1.ConditionTrue)) > 0 }

// Idle is nil unless the Pod is Ready, and the kernel says that it holds nothing. Since is the later of the two.
func (p Pod) Idle() (v *Verdict, since time.Time) {
	idle := p.use(metav1.ConditionFalse)
	if len(idle) == 0 || !podstate.IsReady(p.Pod) || p.InUse() || len(p.use(metav1.ConditionUnknown)) > 0 {
		return nil, since
	}
	since = idle[0].LastTransitionTime.Time
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodReady && c.LastTransitionTime.After(since) {
			since = c.LastTransitionTime.Time
		}
	}
	return New(Unused, Fabric, "the Pod is Ready and holds no verbs object, so its traffic does not use the fabric").
		Advise("look in its log for a fallback to TCP, and check that its image has the RDMA libraries; "+
			"`kubectl fabric check --nodes %s,OTHER` shows whether the adapters have a GID and a path",
			p.Spec.NodeName), since
}

// Use is the verdict on a Pod that holds our devices, has not ended, and has no Fault.
func (p Pod) Use() *Verdict {
	healthy := p.deviceConditions(v1alpha1.ConditionHealthy, metav1.ConditionTrue)
	idle := p.use(metav1.ConditionFalse)
	unknown := p.use(metav1.ConditionUnknown)
	degraded := slices.IndexFunc(healthy, func(c deviceCondition) bool { return c.Reason == v1alpha1.ReasonDegraded })
	slow := slices.IndexFunc(healthy, func(c deviceCondition) bool { return c.Reason == v1alpha1.ReasonLinkDegraded })
	isShared := func(c *resourceapi.ResourceClaim) bool { return holdsFabric(c) && len(c.Status.ReservedFor) > 1 }
	v, _ := p.Idle()
	switch {
	case p.Status.Phase != corev1.PodRunning:
		return New(Waiting, Unknown, "the Pod has its devices on %s, and is starting", p.Spec.NodeName)
	case degraded >= 0:
		v = New(PortDown, Fabric, "%s", healthy[degraded].Message).Advise(cluster.MendPort)
	case slow >= 0:
		v = New(Degraded, Fabric, "%s", healthy[slow].Message).
			Advise("have the link mended; to move the Pod meanwhile, delete it or run `kubectl fabric drain`")
	case p.InUse() && slices.ContainsFunc(p.claims(), isShared):
		v = New(Unproven, Unknown, "the Pod shares its claim, and the driver tells only that one of its Pods uses it").
			Advise("give each Pod a claim of its own, from a template")
	case p.InUse():
		v = New(AllWell, Unknown, "the Pod holds verbs objects on its adapters on %s, and no port is down",
			p.Spec.NodeName)
	case len(unknown) > 0 && unknown[0].Reason == string(Fake):
		v = New(Fake, Unknown, "the grant is of fake devices, which move no bytes")
	case len(idle) == 0 || len(unknown) > 0:
		v = New(Unproven, Unknown, "the Pod has its grant, and the driver has not said whether it is used").
			Advise("ask again in ten seconds; if this lasts, the node lacks the rdma cgroup controller, " +
				"or its driver is down")
	case v == nil:
		v = New(Waiting, Unknown, "the Pod has its grant and does not use it yet, but it is not Ready either")
	}
	return citing(p.CitingProbe(v), healthy, p.use(metav1.ConditionTrue), idle, unknown)
}

// Inconclusive is nil unless the Pod's probe has passed without proof.
func (p Pod) Inconclusive() *Verdict {
	report, container := p.Probe()
	if !report.Reason.Inconclusive() {
		return nil
	}
	return New(Reason(report.Reason), Unknown, "%s", report.Message).
		Because("fabric-probe says so in container %s", container)
}

// End is the verdict on a Pod that has ended without a Fault. Its claims are gone, so only the probe can tell.
func (p Pod) End() *Verdict {
	if v := p.Inconclusive(); v != nil {
		return v
	}
	if report, _ := p.Probe(); report.Usable && p.Status.Phase == corev1.PodSucceeded {
		return p.CitingProbe(New(AllWell, Unknown, "the Pod has ended, and its grant worked"))
	}
	phase := strings.ToLower(string(p.Status.Phase))
	return New(Unproven, Unknown, "the Pod has %s, and nothing tells any more what it did with its grant", phase).
		Advise("read its log, or ask again while it runs")
}
